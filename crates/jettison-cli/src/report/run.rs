//! One run's outcome, held against the loss budgets.

use std::collections::BTreeMap;
use std::time::Duration;

use jettison::policy::LevelPolicy;
use jettison::{Judgement, Level, LossBudget, PerLevel, Policy, Standing};
use jettison_page::words::{duration, percent};
use jettison_sim::{LevelRow, Report};
use serde::Serialize;

use crate::drill::traffic::Sent;

#[derive(Serialize)]
pub struct Run {
    #[serde(skip)]
    pub title: String,
    #[serde(flatten)]
    pub report: Report,
    pub budgets: PerLevel<Budgeted>,
    /// The seconds over which loss is judged, if the run is longer.
    #[serde(skip)]
    pub window: Option<f64>,
    /// Why real requests were not served.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub causes: BTreeMap<String, u64>,
}

/// One level's budget, and how it fared.
#[derive(Serialize)]
pub struct Budgeted {
    #[serde(flatten)]
    pub budget: LossBudget,
    #[serde(flatten)]
    pub judgement: Judgement,
    pub lost: f64,
    /// The user's own name for the level.
    #[serde(skip)]
    pub name: Option<String>,
    #[serde(skip)]
    pub means: Option<String>,
}

impl Run {
    pub fn new(title: &str, report: Report, policy: &Policy) -> Self {
        let window = policy.budget_window.as_secs_f64();
        let worst = PerLevel::from_fn(|level| report.timeline.worst_loss(level, window));
        let budgets = PerLevel::from_fn(|level| {
            let (row, budget) = (report.levels.row(level), LossBudget::of(policy, level));
            let lost = row.lost().max(worst[level].unwrap_or(0.0));
            let judgement =
                budget.judge(level, lost, Duration::from_secs_f64(row.wait_ms.unwrap_or(0.0) / 1e3));
            let LevelPolicy { name, means, .. } = policy.levels[level].clone();
            Budgeted { budget, judgement, lost, name, means }
        });
        let window = worst[Level::default()].map(|_| window);
        Self { title: title.into(), report, budgets, window, causes: BTreeMap::new() }
    }

    pub fn sent(title: &str, sent: Sent, policy: &Policy) -> Self {
        Self { causes: sent.causes, ..Self::new(title, sent.report, policy) }
    }

    /// The levels that had any traffic.
    pub fn rows(&self) -> impl Iterator<Item = (Level, LevelRow)> {
        Level::ALL
            .into_iter()
            .map(|level| (level, self.report.levels.row(level)))
            .filter(|(_, row)| row.offered > 0)
    }

    /// The share of protected or of best-effort tasks that was served, if there were any.
    pub fn served(&self, protected: bool) -> Option<f64> {
        let rows = self.rows().filter(|(level, _)| level.is_protected() == protected);
        let (served, offered) = rows.fold((0, 0), |sum, (_, row)| (sum.0 + row.served, sum.1 + row.offered));
        (offered > 0).then(|| served as f64 / offered as f64)
    }

    pub fn standing(&self) -> Standing {
        self.budgets.iter().map(|(_, it)| it.judgement.standing).max().unwrap_or_default()
    }

    /// Each half of a budget that broke, in words.
    pub fn broken_budgets(&self) -> Vec<String> {
        let mut broken = Vec::new();
        let when =
            self.window.map(|window| format!(" in its worst {}", duration(window))).unwrap_or_default();
        for (level, row) in self.rows() {
            let Budgeted { budget, judgement, lost, ref name, .. } = self.budgets[level];
            let level = name.as_deref().unwrap_or(level.name());
            if judgement.lost_too_much {
                broken.push(format!(
                    "{level} lost {}{when} and may lose {}",
                    percent(lost),
                    percent(budget.may_lose)
                ));
            }
            if judgement.waited_too_long {
                let [waited, may] =
                    [row.wait_ms.unwrap_or(0.0) / 1e3, budget.may_wait.as_secs_f64()].map(duration);
                broken.push(format!("{level} waited {waited} and may wait {may}"));
            }
        }
        broken
    }

    /// The commonest first.
    pub fn causes(&self) -> Vec<(&str, u64)> {
        let mut causes: Vec<_> = self.causes.iter().map(|(cause, &count)| (cause.as_str(), count)).collect();
        causes.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        causes
    }
}

impl Budgeted {
    pub fn word(&self) -> &'static str {
        if self.judgement.is_broken() { "broken" } else { "held" }
    }
}
