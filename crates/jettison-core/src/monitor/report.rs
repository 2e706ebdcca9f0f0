//! What the window shows.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::capacity::total;
use super::leaders::{self, Usage};
use super::sample::{self, Weighted};
use super::tally::{Tally, Tick};
use super::{Backlog, Demand, History, LimitChange, Monitor, RECENT, TICK};
use crate::{GateSnapshot, Judgement, Level, LossBudget, PerLevel, Policy, Reason, Time};

const TOP_TENANTS: usize = 10;
const TOP_ROUTES: usize = 20;
/// Seconds over which the queue's growth is taken.
const TREND: f64 = 3.0;

/// Turns the gate's keys back into words, where they are known.
pub trait Names {
    /// The name of a [`Work::tenant`](crate::Work::tenant).
    fn tenant(&mut self, key: u64) -> Option<String>;
    /// The name of a [`Work::route`](crate::Work::route).
    fn route(&mut self, key: u64) -> Option<String>;
}

/// The recent past of one gate.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The moment of the report.
    #[serde(skip)]
    pub at: Time,
    /// The time that it covers: `budget_window`, or less just after the start.
    pub window_seconds: f64,
    /// Each level against its budget.
    pub budgets: PerLevel<LevelReport>,
    /// How long nothing has been lost for, if anything was within the window.
    pub seconds_since_loss: Option<f64>,
    /// Demand over the last ten seconds, against capacity.
    pub demand: Demand,
    /// How the limit last moved.
    pub limit_change: Option<LimitChange>,
    /// The ten tenants that sent most.
    pub top_tenants: Vec<TenantReport>,
    /// The twenty routes with most requests that had no label, or one that names no level.
    pub unlabelled_routes: Vec<RouteReport>,
    /// At most six refusals of each level, the most valuable level first and then the latest. In shadow mode,
    /// the refusals that there would have been.
    pub refusal_sample: Vec<RefusalExample>,
    /// Each level's counts since the start.
    pub totals: PerLevel<Tally>,
    /// Counts for up to 100 tenants that the policy names, and for the first 20 others that were heavy.
    pub tenant_totals: BTreeMap<String, Usage>,
    /// The last five minutes.
    #[serde(skip)]
    pub history: History,
}

/// One level over the window.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LevelReport {
    /// The user's name for the level, or else its standard one.
    pub name: String,
    /// What users notice when it is refused.
    pub means: Option<String>,
    /// What was agreed.
    #[serde(flatten)]
    pub budget: LossBudget,
    /// Whether that was kept.
    #[serde(flatten)]
    pub judgement: Judgement,
    /// The share of its demand that was lost, or in shadow mode would have been.
    pub lost: f64,
    /// The wait that 99% of its admitted requests stayed within.
    pub wait_p99_seconds: Option<f64>,
    /// The median time that a served request held its slot.
    pub latency_p50_seconds: Option<f64>,
    /// The time that 99% of them stayed within.
    pub latency_p99_seconds: Option<f64>,
    /// What became of its requests.
    pub counts: Tally,
}

/// One tenant over the window.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TenantReport {
    /// Its name or address, or the start of its credential's hash. `None` until it has been learned.
    pub name: Option<String>,
    /// What became of its requests.
    #[serde(flatten)]
    pub usage: Usage,
}

/// One route's unlabelled requests over the window.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RouteReport {
    /// The method with the route's path, or with the shape of the request's. `None` until it has been learned.
    pub name: Option<String>,
    /// The level that they were given.
    pub level: Level,
    /// How many there were.
    pub requests: u64,
}

/// One refusal that stands for several.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RefusalExample {
    /// When it was.
    pub seconds_ago: f64,
    /// Its level.
    pub level: Level,
    /// Why it was refused.
    pub reason: Reason,
    /// Whose it was, if that has been learned.
    pub tenant: Option<String>,
    /// Its route, if that has been learned.
    pub route: Option<String>,
    /// How many earlier attempts there were.
    pub attempt: u8,
    /// How many refusals it stands for. A level's weights add up to the gate's refusals of it in the window.
    pub weight: f64,
}

impl Monitor {
    /// The window as of the last look, whose snapshot was `gate`.
    pub fn report(&self, policy: &Policy, gate: &GateSnapshot, names: &mut impl Names) -> Report {
        let stated = policy.budget_window.as_secs_f64();
        let (now, ticks) = (self.open.to, self.within(stated));
        let window = Tick::sum(ticks.clone());
        let lost_any =
            |tick: &&Tick| tick.levels.iter().any(|(_, tally)| tally.lost() + tally.would_refuse > 0);
        let estimate = gate.latency_seconds.filter(|&seconds| seconds > 0.0);
        let estimate = estimate.map(|seconds| f64::from(gate.limit) / seconds);

        let tenants = leaders::busiest(ticks.clone().flat_map(|tick| &tick.tenants).copied(), TOP_TENANTS);
        let routes = leaders::busiest(ticks.clone().flat_map(|tick| &tick.unlabelled).copied(), TOP_ROUTES);
        let mut refusals = thinned(ticks.clone().flat_map(|tick| &tick.refusals), self.phase);
        refusals.sort_by_key(|(example, _)| std::cmp::Reverse((example.level, example.at)));
        let top_tenants = (tenants.iter())
            .map(|tenant| TenantReport { name: names.tenant(tenant.key), usage: tenant.usage })
            .collect();
        let unlabelled_routes = (routes.iter())
            .map(|route| RouteReport {
                name: names.route(route.key),
                level: route.level,
                requests: route.usage.total(),
            })
            .collect();
        let mut tenant_totals = BTreeMap::<_, Usage>::new();
        for (&key, usage) in &self.followed.totals {
            names
                .tenant(key)
                .into_iter()
                .for_each(|name| tenant_totals.entry(name).or_default().merge(usage));
        }
        let example = |(example, weight): Weighted| RefusalExample {
            seconds_ago: now.seconds_since(example.at),
            level: example.level,
            reason: example.reason,
            tenant: names.tenant(example.tenant),
            route: names.route(example.route),
            attempt: example.attempt,
            weight,
        };
        Report {
            at: now,
            // Ticks do not end on the second, which is no reason for the figure to flicker.
            window_seconds: if (window.seconds() - stated).abs() < 2.0 * TICK {
                stated
            } else {
                window.seconds()
            },
            budgets: PerLevel::from_fn(|level| LevelReport::new(policy, level, window.levels[level])),
            seconds_since_loss: ticks.filter(lost_any).last().map(|tick| now.seconds_since(tick.to)),
            demand: self.capacity.demand(&Tick::sum(self.within(RECENT)), estimate),
            limit_change: self.limit_change.map(|change| change.seen_from(now)),
            top_tenants,
            unlabelled_routes,
            refusal_sample: refusals.into_iter().map(example).collect(),
            totals: self.totals,
            tenant_totals,
            history: self.history.clone(),
        }
    }

    /// The gate's queue as of the last look.
    pub fn queue(&self, policy: &Policy, gate: &GateSnapshot) -> Backlog {
        let (span, when_full) = (Tick::sum(self.within(TREND)), "The least valuable request is refused");
        // Under sustained overload the door holds the queue short, and its length only wanders.
        let is_held = gate.levels.iter().any(|(_, level)| level.sustained);
        let shrinking = if is_held { 0.0 } else { -span.rate(total(|level| span.queued[level])) };
        Backlog::new("queue", "requests", gate.waiting.into(), policy.limit.queue.into(), when_full)
            .draining(gate.waiting.into(), shrinking)
    }
}

impl LevelReport {
    fn new(policy: &Policy, level: Level, counts: Tally) -> Self {
        let budget = LossBudget::of(policy, level);
        let lost = ((counts.lost() + counts.would_refuse) as f64 / counts.demand().max(1) as f64).min(1.0);
        // Buckets blur the quantile, but the count of long waits is exact and says which side it is on.
        let is_over = counts.waited_too_long as f64
            > (1.0 - LossBudget::WAIT_QUANTILE + 1e-12) * counts.admitted as f64;
        let wait =
            counts.waits.quantile(LossBudget::WAIT_QUANTILE).map(Duration::from_secs_f64).map(|wait| {
                let just_over = budget.may_wait.saturating_add(Duration::from_nanos(1));
                if is_over { wait.max(just_over) } else { wait.min(budget.may_wait) }
            });
        let stated = &policy.levels[level];
        Self {
            name: stated.name.clone().unwrap_or_else(|| level.name().into()),
            means: stated.means.clone(),
            budget,
            judgement: budget.judge(level, lost, wait.unwrap_or_default()),
            lost,
            wait_p99_seconds: wait.map(|wait| wait.as_secs_f64()),
            latency_p50_seconds: counts.latencies.quantile(0.5),
            latency_p99_seconds: counts.latencies.quantile(0.99),
            counts,
        }
    }
}

pub(super) fn thinned<'a>(examples: impl Iterator<Item = &'a Weighted> + Clone, phase: f64) -> Vec<Weighted> {
    let of = |level| examples.clone().filter(|(example, _)| example.level == level).copied().collect();
    Level::ALL.into_iter().flat_map(|level| sample::thin(of(level), phase)).collect()
}
