//! The live page. It is drawn whole from one snapshot; `live.js` fetches it again and swaps what changed.

mod levels;
mod load;
mod tables;

use jettison_core::monitor::Point;
use jettison_page::words::duration;
use jettison_page::{Chart, Page, Tone, Unit, badge, verdict};
use maud::html;

use crate::{Snapshot, Standing};

/// Charts show the shortest of these spans, in seconds, that holds all the history.
const SPANS: [f64; 4] = [30.0, 60.0, 120.0, 300.0];

pub(super) fn page(snapshot: &Snapshot, ready: bool) -> String {
    let (tone, word) = match snapshot.verdict.standing {
        Standing::Healthy if snapshot.verdict.idle => (Tone::Quiet, "Idle"),
        Standing::Healthy if snapshot.verdict.failing => (Tone::Notice, "Check the service"),
        standing => (standing.into(), name_of(standing)),
    };
    let timeline = Timeline::of(snapshot);
    let main = html! {
        (verdict(tone, word, &snapshot.verdict.sentence, &snapshot.verdict.notes))
        div.quarters { (levels::cards(snapshot, &timeline)) }
        div.halves { (load::demand(snapshot, &timeline)) (load::limit(snapshot, &timeline)) }
        div.halves { (tables::tenants(snapshot)) (tables::dependencies(snapshot)) }
        (tables::buffers(snapshot))
        div.halves { (tables::unlabelled(snapshot)) (tables::refusals(snapshot)) }
    };
    let aside = html! {
        span #modes data-live {
            @if !ready { (badge(Tone::Notice, "Draining")) " " }
            @if snapshot.shadow { (badge(Tone::Notice, "Shadow mode")) " " }
            "This instance, over the last " (duration(snapshot.report.window_seconds.round().max(1.0)))
        }
        span #connection { "Not updating: reload to refresh" }
        button #pause type="button" hidden { "Pause" }
    };
    Page::new(word, main).aside(aside).script(include_str!("live.js")).html()
}

fn name_of(standing: Standing) -> &'static str {
    match standing {
        Standing::Healthy => "Healthy",
        Standing::Expected => "Expected",
        Standing::Investigate => "Investigate",
    }
}

/// The history, on the time axis that all charts share.
struct Timeline<'a> {
    points: Vec<&'a Point>,
    /// Each point's age, as negative seconds.
    times: Vec<f64>,
    span: f64,
}

impl<'a> Timeline<'a> {
    fn of(Snapshot { report, .. }: &'a Snapshot) -> Self {
        let (newest, longest) = (report.history.back().map_or(report.at, |point| point.at), SPANS[3]);
        let points: Vec<_> = report.history.iter().collect();
        let times: Vec<_> = points.iter().map(|point| -newest.seconds_since(point.at)).collect();
        let span = SPANS.into_iter().find(|&span| times.iter().all(|&time| -time <= span)).unwrap_or(longest);
        Self { points, times, span }
    }

    fn chart(&self, title: &str, unit: Unit) -> Chart {
        Chart::new(title, unit, self.times.iter().copied()).span(-self.span, 0.0)
    }

    fn values<T>(&self, of: impl Fn(&Point) -> T) -> Vec<T> {
        self.points.iter().map(|point| of(point)).collect()
    }
}
