//! The look that Jettison's dashboard and reports share: one self-contained page, with charts drawn here
//! and coloured by CSS, so that it follows the reader's light or dark theme.
//!
//! Markup is built with [`maud`], which escapes all text. No part relies on colour alone.
//!
//! ```
//! use jettison_page::{Chart, Ink, Mark, Page, Unit};
//!
//! let chart = Chart::new("Requests", Unit::PerSecond, [0.0, 1.0, 2.0])
//!     .series("served", Mark::Area, Ink::Primary, [90.0, 100.0, 100.0])
//!     .series("refused", Mark::Hatched, Ink::Loss, [0.0, 20.0, 200.0]);
//! let html = Page::new("A surge", maud::html! { section.card { (chart) } }).html();
//! assert!(html.contains("<svg"));
//! ```

mod chart;
mod page;
mod parts;
mod plot;

pub use jettison_core::words;

pub use self::chart::{Chart, Ink, Mark, Unit};
pub use self::page::Page;
pub use self::parts::{Tone, badge, figure, meter, table, verdict};
