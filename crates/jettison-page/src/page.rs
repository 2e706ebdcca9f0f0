//! The document around the content.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

const STYLE: &str = include_str!("style.css");
const READOUT: &str = include_str!("readout.js");
/// Two crates on deck and one going over the side.
const LOGO: &str = "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24' aria-hidden='true'>\
    <path d='M2 13h9v9H2zM2 2h9v9H2z' fill='rgb(59,125,216)'/>\
    <path d='M16 11l7 3-3 7-7-3z' fill='none' stroke='rgb(222,104,38)' stroke-width='2'/></svg>";

/// A whole HTML document that loads nothing else.
#[derive(Debug)]
#[must_use]
pub struct Page {
    title: String,
    main: Markup,
    aside: Markup,
    script: String,
}

impl Page {
    /// A page whose `main` is a column of sections.
    pub fn new(title: impl Into<String>, main: Markup) -> Self {
        Self { title: title.into(), main, aside: html! {}, script: READOUT.into() }
    }

    /// Puts `aside` at the right of the page's header.
    pub fn aside(self, aside: Markup) -> Self {
        Self { aside, ..self }
    }

    /// Adds a script. It is part of the program, so that no user's text can become code.
    pub fn script(mut self, script: &'static str) -> Self {
        self.script.push_str(script);
        self
    }

    /// The document. Its content security policy runs no script but its own, and loads nothing.
    pub fn html(&self) -> String {
        let policy = format!(
            "default-src 'none'; script-src 'sha256-{}'; style-src 'unsafe-inline'; img-src data:; \
             connect-src 'self'; base-uri 'none'; form-action 'none'",
            STANDARD.encode(Sha256::digest(&self.script))
        );
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(policy);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Jettison" }
                    link rel="icon" href={ "data:image/svg+xml," (LOGO) };
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    (patterns())
                    header { span.brand { (PreEscaped(LOGO)) "Jettison" } div.aside { (self.aside) } }
                    main { (self.main) }
                    script type="module" { (PreEscaped(&self.script)) }
                }
            }
        };
        document.into_string()
    }
}

/// The textures that tell areas apart without colour. They are cut out of the area's ink.
fn patterns() -> Markup {
    html! {
        svg.patterns aria-hidden="true" {
            pattern #hatched width="7" height="7" patternUnits="userSpaceOnUse" patternTransform="rotate(50)" {
                rect width="3.5" height="7" {}
            }
            pattern #stippled width="8" height="6" patternUnits="userSpaceOnUse" {
                ellipse cx="4" cy="3" rx="2" ry="1.4" {}
            }
        }
    }
}
