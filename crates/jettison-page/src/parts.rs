//! Small pieces of a page.

use jettison_core::Standing;
use maud::{Markup, Render, html};

/// What a state means for the reader. Each has a shape as well as a colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    /// There is nothing to say yet.
    Quiet,
    /// All is well.
    Good,
    /// Worth knowing, and no cause for action.
    Notice,
    /// Someone should look.
    Bad,
}

impl Tone {
    fn class(self) -> &'static str {
        match self {
            Self::Quiet => "quiet",
            Self::Good => "good",
            Self::Notice => "notice",
            Self::Bad => "bad",
        }
    }

    fn icon(self) -> Markup {
        let outline = match self {
            Self::Quiet => "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 1 0 0-13M5.5 8h5",
            Self::Good => "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 1 0 0-13M5.2 8.2l2 2l3.6-4",
            Self::Notice => "M2 2h12v12H2zM8 5v6M5.5 8.5L8 11l2.5-2.5",
            Self::Bad => "M8 1.5L15 14H1zM8 6.5v3M8 11.7v.1",
        };
        html! { svg.icon viewBox="0 0 16 16" aria-hidden="true" { path d=(outline) {} } }
    }
}

impl From<Standing> for Tone {
    fn from(standing: Standing) -> Self {
        match standing {
            Standing::Healthy => Self::Good,
            Standing::Expected => Self::Notice,
            Standing::Investigate => Self::Bad,
        }
    }
}

/// A state in a word or two.
pub fn badge(tone: impl Into<Tone>, text: &str) -> Markup {
    let tone = tone.into();
    html! { span class={ "badge " (tone.class()) } { (tone.icon()) (text) } }
}

/// The banner that opens a page: a word, one sentence, and whatever else should be known at once.
pub fn verdict(tone: impl Into<Tone>, word: &str, sentence: &str, notes: &[String]) -> Markup {
    let tone = tone.into();
    html! {
        section #verdict class={ "verdict " (tone.class()) } {
            (badge(tone, word))
            h1 { (sentence) }
            @if !notes.is_empty() { ul { @for note in notes { li { (note) } } } }
        }
    }
}

/// A number with its name. Put several in a `dl.figures`.
pub fn figure(name: &str, value: impl Render) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}

/// A bar that is filled to `share`, with a notch at `bound`. It illustrates a number that stands beside it.
pub fn meter(share: f64, bound: Option<f64>) -> Markup {
    let percent = |share: f64| format!("{:.1}%", 100.0 * share.clamp(0.0, 1.0));
    html! {
        span.meter aria-hidden="true" {
            span.filled.over[bound.is_some_and(|bound| share > bound)] style={ "width:" (percent(share)) } {}
            @if let Some(bound) = bound { span.notch style={ "left:" (percent(bound)) } {} }
        }
    }
}

/// A table that scrolls sideways on a narrow screen. A heading that starts with `>` is aligned right, as
/// are cells of the class `number`.
pub fn table(headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll tabindex="0" { table {
            thead { tr { @for heading in headings {
                th.number[heading.starts_with('>')] scope="col" { (heading.trim_start_matches('>')) }
            } } }
            tbody { (rows) }
        } }
    }
}
