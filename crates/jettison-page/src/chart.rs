//! A chart over time. `plot` draws it; the labels are HTML, so that they stay sharp at any width.

use maud::{Markup, PreEscaped, Render, html};

use crate::{plot, words};

/// How a series is drawn. Give each series of a chart its own, so that it reads without colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// A solid line.
    Line,
    /// A dashed line.
    Dashed,
    /// A dotted line.
    Dotted,
    /// A solid area. Areas of all kinds are stacked in the order in which they were added.
    Area,
    /// A striped area.
    Hatched,
    /// A dotted area.
    Stippled,
}

/// A series' colour, which the theme chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ink {
    /// What was served, or matters most.
    Primary,
    /// What comes second to it.
    Secondary,
    /// What was refused.
    Loss,
    /// What failed or timed out.
    Failure,
    /// A bound, such as the limit or the capacity.
    Strong,
    /// Background, or what is compared against.
    Muted,
}

/// What the values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Plain numbers.
    Count,
    /// Events a second.
    PerSecond,
    /// Spans of time, in seconds.
    Seconds,
    /// Shares, from 0 to 1.
    Share,
}

/// Series over one time axis. Splice it into markup to draw it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Chart {
    title: String,
    unit: Unit,
    pub(crate) times: Vec<f64>,
    pub(crate) series: Vec<Series>,
    pub(crate) span: Option<(f64, f64)>,
    pub(crate) least_top: f64,
    if_zero: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub(crate) struct Series {
    name: String,
    pub(crate) mark: Mark,
    ink: Ink,
    pub(crate) values: Vec<Option<f64>>,
}

impl Chart {
    /// A chart with a point at each of `times`, which are rising seconds. Times up to zero read as the past.
    /// The title is for screen readers: put a heading above the chart yourself.
    pub fn new(title: impl Into<String>, unit: Unit, times: impl IntoIterator<Item = f64>) -> Self {
        let times = times.into_iter().collect();
        Self {
            title: title.into(),
            unit,
            times,
            series: Vec::new(),
            span: None,
            least_top: 0.0,
            if_zero: None,
        }
    }

    /// Adds one value for each time. `None`, or a number that is not finite, leaves a gap.
    pub fn series(
        mut self,
        name: impl Into<String>,
        mark: Mark,
        ink: Ink,
        values: impl IntoIterator<Item = impl Into<Option<f64>>>,
    ) -> Self {
        let values = values.into_iter().map(|value| value.into().filter(|value| value.is_finite()));
        let values = values.chain(std::iter::repeat(None)).take(self.times.len()).collect();
        self.series.push(Series { name: name.into(), mark, ink, values });
        self
    }

    /// Shows these times, however many of them have points.
    pub fn span(self, from: f64, to: f64) -> Self {
        Self { span: Some((from, to)), ..self }
    }

    /// Makes the value axis reach at least `top`, so that charts can share a scale.
    pub fn reaching(self, top: f64) -> Self {
        Self { least_top: top, ..self }
    }

    /// Shows `text` in place of a chart whose values are all zero or missing.
    pub fn unless_zero(self, text: &'static str) -> Self {
        Self { if_zero: Some(text), ..self }
    }

    fn legend(&self, series: &Series) -> Markup {
        let text = |value: &Option<f64>| value.map_or("–".into(), |value| self.unit.format(value));
        let values: Vec<_> = series.values.iter().map(text).collect();
        html! {
            li { span class={ "swatch " (series.class()) } {} (series.name) output data-values=(values.join("|")) {} }
        }
    }
}

impl Render for Chart {
    fn render(&self) -> Markup {
        let is_zero =
            self.series.iter().flat_map(|series| series.values.iter().flatten()).all(|&value| value == 0.0);
        let in_place = self.if_zero.filter(|_| is_zero && !self.times.is_empty());
        let Some(drawn) = plot::draw(self).filter(|_| in_place.is_none()) else {
            return html! { figure.chart { p.empty { (in_place.unwrap_or("Nothing to draw yet.")) } } };
        };
        let is_past = self.times.last().is_some_and(|&last| last <= 0.0);
        let moment = |time: f64| match time.abs() {
            0.0 => (if is_past { "now" } else { "0" }).to_owned(),
            seconds => format!("{}{}", if time < 0.0 { "−" } else { "" }, words::duration(seconds)),
        };
        let places: Vec<_> = self.times.iter().map(|&time| format!("{:.1}", drawn.across(time))).collect();
        let moments: Vec<_> = self.times.iter().map(|&time| moment(time)).collect();
        html! {
            figure.chart {
                div.plot role="img" aria-label=(self.title) data-places=(places.join("|")) {
                    (PreEscaped(&drawn.svg))
                    @for &value in &drawn.value_ticks {
                        span.y style={ "bottom:" (format!("{:.1}%", drawn.up(value))) } { (self.unit.tick(value)) }
                    }
                    @for &time in &drawn.time_ticks {
                        span.x style={ "left:" (format!("{:.1}%", drawn.across(time))) } { (moment(time)) }
                    }
                    span.cursor { output data-values=(moments.join("|")) {} }
                }
                ul.legend { @for series in &self.series { (self.legend(series)) } }
            }
        }
    }
}

impl Series {
    pub(crate) fn class(&self) -> String {
        format!("{:?} {:?}", self.mark, self.ink).to_lowercase()
    }
}

impl Mark {
    pub(crate) fn is_area(self) -> bool {
        matches!(self, Self::Area | Self::Hatched | Self::Stippled)
    }
}

impl Unit {
    fn format(self, value: f64) -> String {
        match self {
            Self::Count => words::number(value),
            Self::PerSecond => words::number(value) + "/s",
            Self::Seconds => words::duration(value),
            Self::Share => words::percent(value),
        }
    }

    /// Short enough for the margin.
    fn tick(self, value: f64) -> String {
        match self {
            _ if value == 0.0 => "0".into(),
            Self::PerSecond => Self::Count.tick(value) + "/s",
            Self::Count if value >= 1e6 => words::number(value / 1e6) + "M",
            Self::Count if value >= 1e3 => words::number(value / 1e3) + "k",
            _ => self.format(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(times: &[f64], mark: Mark, values: &[f64]) -> String {
        let chart = Chart::new("<b>", Unit::Count, times.iter().copied());
        chart.series("<i>", mark, Ink::Loss, values.iter().copied()).render().into_string()
    }

    #[test]
    fn names_stay_text_and_the_theme_chooses_every_colour() {
        let html = chart(&[0.0, 1.0], Mark::Hatched, &[1.0, 2.0]);
        assert!(!html.contains("<b>") && !html.contains("<i>") && !html.contains("\"#"), "{html}");
        assert!(html.contains(r#"<polygon opacity="1" class="hatched loss""#), "{html}");
    }

    #[test]
    fn a_missing_value_breaks_the_line() {
        let html = chart(&[0.0, 1.0, 2.0, 3.0, 4.0], Mark::Line, &[1.0, 2.0, f64::NAN, 2.0, 1.0]);
        assert_eq!(html.matches("<polyline").count(), 2);
    }

    #[test]
    fn odd_data_is_drawn_or_declared_missing() {
        assert!(chart(&[], Mark::Line, &[]).contains("Nothing to draw"));
        assert!(chart(&[5.0], Mark::Line, &[1.0]).contains("Nothing to draw"));
        assert!(chart(&[0.0, f64::INFINITY], Mark::Line, &[1.0, 1.0]).contains("Nothing to draw"));
        for values in [&[0.0, 0.0][..], &[1e300, -1.0], &[1.0], &[1e-300, 0.0]] {
            assert!(chart(&[0.0, 1.0], Mark::Area, values).contains("<svg"), "{values:?}");
        }
    }
}
