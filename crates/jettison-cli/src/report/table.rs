//! Reports for a terminal.

use jettison_sim::LevelRow;

use super::{Rehearsal, Run};

impl Run {
    /// A line for each level.
    pub fn table(&self) -> String {
        let mut text =
            "level            offered    served   refused    failed  served %       p99  budget\n".to_owned();
        for (level, LevelRow { offered, served, refused, failed, p99_ms, .. }) in self.rows() {
            // Rounded down, so that 100.0 means all.
            let share = (served * 1000 / offered) as f64 / 10.0;
            let p99 = p99_ms.map_or("-".into(), |ms| format!("{ms:.0} ms"));
            let budget = self.budgets[level].word();
            text += &format!(
                "{level:14}{offered:10}{served:10}{refused:10}{failed:10}{share:10.1}{p99:>10}  {budget}\n"
            );
        }
        text
    }
}

pub fn rehearsal(rehearsal: &Rehearsal) -> String {
    let Rehearsal { name, scenario, runs, notes } = rehearsal;
    let mut lines = vec![format!("== {name}")];
    lines.extend(Some(scenario.about.clone()).filter(|about| !about.is_empty()));
    lines.extend(notes.iter().map(|note| format!("note: {note}")));
    for run in runs {
        lines.extend([String::new(), run.title.clone()]);
        lines.extend(run.table().lines().map(String::from));
        lines.extend(run.causes().iter().map(|(cause, count)| format!("{count:24}  {cause}")));
    }
    lines.push(String::new());
    if runs.len() > 1 {
        lines.push(format!("{:14}{:>10}{:>10}", "", "with", "without"));
    }
    for figure in rehearsal.figures() {
        let got = |run: &Run| run.report.figures.get(&figure).map_or("-".into(), |got| format!("{got:.2}"));
        let cells: String = runs.iter().map(|run| format!("{:>10}", got(run))).collect();
        lines.push(format!(
            "{:14}{cells}   {}",
            figure.to_string(),
            rehearsal.want(figure).unwrap_or_default()
        ));
    }
    let mut limits: Vec<_> = runs[0].report.limits.iter().map(|&(_, limit)| limit).collect();
    limits.sort_unstable();
    if let [lowest, .., highest] = limits[..] {
        lines.push(format!(
            "{:14}{:10}   median, from {lowest} to {highest}",
            "limit",
            limits[limits.len() / 2]
        ));
    }
    lines.extend([String::new(), rehearsal.verdict(), String::new()]);
    // Names and descriptions come from files, and must not move the cursor.
    lines.iter().map(|line| line.trim_end().replace(char::is_control, " ") + "\n").collect()
}
