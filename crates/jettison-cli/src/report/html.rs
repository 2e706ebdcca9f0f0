//! The report as one page with charts.

use jettison::{Level, PerLevel, Standing};
use jettison_page::words::{duration, number, percent};
use jettison_page::{Chart, Ink, Mark, Page, Unit, badge, table, verdict};
use jettison_sim::{Slice, Timeline};
use maud::{Markup, html};

use super::{Rehearsal, Run};

pub fn page(title: &str, rehearsals: &[Rehearsal]) -> String {
    let main = html! {
        @if let [only] = rehearsals {
            (verdict(only.standing(), word(only.standing()), &only.verdict(), &only.notes))
        } @else {
            (overview(rehearsals))
        }
        @for (index, rehearsal) in rehearsals.iter().enumerate() {
            (summary(index, rehearsal, rehearsals.len() > 1))
            @for run in &rehearsal.runs { (outcome(rehearsal, run)) }
            (limit(rehearsal))
        }
    };
    Page::new(title, main).aside(html! { (title) }).html()
}

fn word(standing: Standing) -> &'static str {
    match standing {
        Standing::Healthy => "Healthy",
        Standing::Expected => "Expected",
        Standing::Investigate => "Investigate",
    }
}

fn overview(rehearsals: &[Rehearsal]) -> Markup {
    let worst = rehearsals.iter().map(Rehearsal::standing).max().unwrap_or_default();
    let sound = rehearsals.iter().filter(|it| it.standing() != Standing::Investigate).count();
    let sentence = format!("{sound} of {} scenarios gave up only what was agreed.", rehearsals.len());
    let rows = html! {
        @for (index, it) in rehearsals.iter().enumerate() { tr {
            td { a href={ "#scenario-" (index) } { (it.name) } }
            td { (badge(it.standing(), word(it.standing()))) }
            td { (it.verdict()) }
        } }
    };
    html! {
        (verdict(worst, word(worst), &sentence, &[]))
        section.card { (table(&["Scenario", "Standing", "Outcome"], rows)) }
    }
}

fn summary(index: usize, rehearsal: &Rehearsal, with_notes: bool) -> Markup {
    let Rehearsal { name, scenario, runs, notes } = rehearsal;
    let columns: &[&str] = if runs.len() > 1 { &[">With Jettison", ">Without"] } else { &[">Measured"] };
    let wanted: &[&str] = if scenario.want.is_empty() { &[] } else { &["Wanted"] };
    let rows = html! {
        @for figure in rehearsal.figures() { tr {
            th scope="row" { code { (figure) } }
            td { (figure.meaning()) }
            @for run in runs {
                td.number { (run.report.figures.get(&figure).map_or("–".into(), |got| format!("{got:.2}"))) }
            }
            @if !wanted.is_empty() { td { (rehearsal.want(figure).unwrap_or_default()) } }
        } }
    };
    html! {
        section.card id={ "scenario-" (index) } {
            h2 { (name) }
            p.note {
                (scenario.about)
                @if scenario.score_from > 0.0 { " The tables leave out the first " (duration(scenario.score_from)) "." }
            }
            @for note in notes.iter().filter(|_| with_notes) { p.note { (note) } }
            (table(&[&["Figure", "Meaning"], columns, wanted].concat(), rows))
        }
    }
}

fn outcome(rehearsal: &Rehearsal, run: &Run) -> Markup {
    let time = |ms: Option<f64>| ms.map_or("–".into(), |ms| duration(ms / 1e3));
    let counts = ["Level", ">Offered", ">Served", ">Refused", ">Failed", ">Median", ">p99"];
    let headings = [&counts[..], &[">Lost", ">May lose", ">p99 wait", ">May wait", "Budget"]].concat();
    let rows = html! {
        @for (level, row) in run.rows() {
            @let it = &run.budgets[level];
            tr {
                th scope="row" title=[&it.means] { (level) @if let Some(name) = &it.name { " (" (name) ")" } }
                @for count in [row.offered, row.served, row.refused, row.failed] { td.number { (number(count as f64)) } }
                td.number { (time(row.p50_ms)) }
                td.number { (time(row.p99_ms)) }
                td.number { (percent(it.lost)) }
                td.number { (percent(it.budget.may_lose)) }
                td.number { (time(row.wait_ms)) }
                td.number { (duration(it.budget.may_wait.as_secs_f64())) }
                td { (badge(it.judgement.standing, it.word())) }
            }
        }
    };
    let causes: Vec<_> =
        run.causes().iter().map(|(cause, count)| format!("{} {cause}", number(*count as f64))).collect();
    let axis = Axis { timeline: &run.report.timeline, seconds: rehearsal.scenario.seconds };
    html! {
        section.card {
            h2 { (run.title) }
            (table(&headings, rows))
            @if let Some(window) = run.window { p.note { "Lost is the share in each level's worst " (duration(window)) "." } }
            @if !causes.is_empty() { p.note { "Not served: " (causes.join("; ")) "." } }
            div.halves {
                @for (level, _) in run.rows() { div { h3 { (level) ", requests a second" } (axis.outcomes(level)) } }
            }
            h3 { "Mean latency of served requests" }
            (axis.latency(run).reaching(slowest(rehearsal)))
        }
    }
}

/// The highest mean latency of any run, so that their charts share a scale.
fn slowest(rehearsal: &Rehearsal) -> f64 {
    let slices = rehearsal.runs.iter().flat_map(|run| &run.report.timeline.slices);
    slices.flat_map(|slice| [true, false].map(|kind| mean_latency(slice, kind))).flatten().fold(0.0, f64::max)
}

fn mean_latency(slice: &PerLevel<Slice>, protected: bool) -> Option<f64> {
    let levels = slice.iter().filter(|(level, _)| level.is_protected() == protected);
    let (total, count) =
        levels.fold((0.0, 0), |sum, (_, it)| (sum.0 + it.latency_seconds, sum.1 + it.served));
    (count > 0).then(|| total / count as f64)
}

fn limit(rehearsal: &Rehearsal) -> Markup {
    let (limits, scenario) = (&rehearsal.runs[0].report.limits, &rehearsal.scenario);
    let title = "The limit on requests in flight";
    let mut chart = Chart::new(title, Unit::Count, limits.iter().map(|&(second, _)| second))
        .span(0.0, scenario.seconds)
        .series("limit", Mark::Line, Ink::Primary, limits.iter().map(|&(_, limit)| f64::from(limit)));
    if let Some(workers) = &scenario.workers {
        let workers = limits.iter().map(|&(second, _)| workers.at(second));
        chart = chart.series("workers, which the gate is not told", Mark::Dashed, Ink::Strong, workers);
    }
    html! { @if !limits.is_empty() { section.card { h2 { (title) } (chart) } } }
}

struct Axis<'a> {
    timeline: &'a Timeline,
    seconds: f64,
}

impl Axis<'_> {
    /// Each slice with its start and length. A last sliver would only be noise, and is left out.
    fn slices(&self) -> impl Iterator<Item = (f64, f64, &PerLevel<Slice>)> {
        let width = self.timeline.slice_seconds;
        let starts = (0..).map(move |index| f64::from(index) * width);
        let slices =
            starts.zip(&self.timeline.slices).map(move |(at, it)| (at, width.min(self.seconds - at), it));
        slices.filter(move |&(at, length, _)| at == 0.0 || length >= width / 2.0)
    }

    fn chart(&self, title: String, unit: Unit) -> Chart {
        Chart::new(title, unit, self.slices().map(|(start, ..)| start)).span(0.0, self.seconds)
    }

    fn outcomes(&self, level: Level) -> Chart {
        let rates = |count: fn(&Slice) -> u64| {
            self.slices().map(move |(_, length, it)| count(&it[level]) as f64 / length)
        };
        self.chart(format!("Outcomes of {level} requests"), Unit::PerSecond)
            .series("served", Mark::Area, Ink::Primary, rates(|slice| slice.served))
            .series("refused", Mark::Hatched, Ink::Loss, rates(|slice| slice.refused))
            .series("failed or timed out", Mark::Stippled, Ink::Failure, rates(|slice| slice.failed))
    }

    fn latency(&self, run: &Run) -> Chart {
        let kinds = [
            (true, "protected", Mark::Line, Ink::Primary),
            (false, "best-effort", Mark::Dashed, Ink::Secondary),
        ];
        let present = kinds.into_iter().filter(|&(protected, ..)| run.served(protected).is_some());
        present.fold(
            self.chart("Mean latency".into(), Unit::Seconds),
            |chart, (protected, name, mark, ink)| {
                let means = self.slices().map(|(.., slice)| mean_latency(slice, protected));
                chart.series(name, mark, ink, means)
            },
        )
    }
}
