//! Puts serde's complaints in the file's own terms, leaving out the values that they quote.

use std::ops::Range;

use jettison_core::policy::{Mistake, Step};

use super::document::Node;
use super::schema;

/// Below this Jaro-Winkler similarity, a suggestion is more often wrong than right.
const ALIKE: f64 = 0.8;

pub(super) enum Complaint {
    UnknownKey { known: Vec<String> },
    Other(Mistake),
}

pub(super) fn complaint(message: &str, at: &[Step], value: Option<&Node<'_>>) -> Complaint {
    let mistake = |message: &str| Mistake::new(at.to_vec(), message);
    let expected = message.rsplit_once(", expected ").map_or("", |(_, expected)| expected);
    let quoted = || expected.split('`').skip(1).step_by(2).map(String::from).collect();
    if value.is_some_and(|value| value.get_ref().is_datetime()) {
        return Complaint::Other(mistake("no setting takes a date or a time of day"));
    }
    if message.starts_with("unknown field") {
        return Complaint::UnknownKey { known: quoted() };
    }
    Complaint::Other(if message.starts_with("unknown variant") {
        Mistake { choices: quoted(), ..mistake("unknown value") }
    } else if message.starts_with("invalid ") {
        let is_table = value.is_some_and(|value| value.get_ref().is_table());
        mistake(match expected {
            "a sequence" if is_table => {
                "expected a list of tables, each under a heading in `[[double]]` brackets"
            }
            "a sequence" => "expected a list in square brackets, even for one item",
            _ if is_table && matches!(at.last(), Some(Step::Index(_))) => {
                "expected no list of tables here; a table's heading has `[single]` brackets"
            }
            "u16" => "expected a whole number from 0 to 65535, without quotes",
            "u32" => "expected a whole number from 0 to 4294967295, without quotes",
            "a boolean" => "expected true or false, without quotes",
            "a string" | "path string" => "expected a string in quotes",
            _ => "expected a table, as in `{ key = \"value\" }`",
        })
    } else if message.starts_with("wanted ") {
        mistake("expected a string in quotes")
    } else {
        mistake(&message.replace("missing field", "missing key"))
    })
}

/// Advice on a key that is not among the `known` ones, and the key that was probably meant.
pub(super) fn unknown_key<'a>(at: &[Step], known: &'a [String]) -> (String, Option<&'a str>) {
    let key = match at.last() {
        Some(Step::Key(key)) => key.as_str(),
        _ => "",
    };
    let meant = nearest(key, known);
    // A slip of one letter, as in `header` for `headers`, is likelier than a key in the wrong table.
    let is_slip = meant.is_some_and(|meant| strsim::damerau_levenshtein(key, meant) <= 1);
    match (schema::home_of(key).filter(|_| !is_slip), meant) {
        (Some(home), _) => (format!("this key belongs {home}"), None),
        (None, Some(meant)) => (format!("did you mean `{meant}`?"), Some(meant)),
        (None, None) => (format!("the keys here are {}", list(known)), None),
    }
}

/// Advice on a word that is not among the `choices`.
pub(super) fn choices(written: Option<&str>, choices: &[String]) -> Option<String> {
    let all = (!choices.is_empty()).then(|| list(choices))?;
    Some(match written.and_then(|written| nearest(written, choices)) {
        Some(meant) => format!("did you mean `{meant}`? The choices are {all}"),
        None => format!("the choices are {all}"),
    })
}

/// Advice on a syntax error that comes from a character which word processors and web pages put in.
pub(super) fn look_alike(text: &str, span: Range<usize>) -> Option<String> {
    let at_fault = text.get(span.start..)?.char_indices().take_while(|(at, _)| *at < span.len().max(1));
    let character = at_fault.map(|(_, character)| character).find(|character| !character.is_ascii())?;
    Some(format!("U+{:04X} is not ASCII; type the key, spaces and quotes again", u32::from(character)))
}

fn nearest<'a>(written: &str, choices: &'a [String]) -> Option<&'a str> {
    let written = written.to_lowercase().replace('-', "_");
    let written = match written.as_str() {
        "level" | "priority" => "criticality",
        "deadline" => "timeout",
        "prefix" => "path",
        "backend" | "target" => "upstream",
        "bind" | "port" => "listen",
        "dry_run" => "shadow",
        other => other,
    };
    let scored = choices.iter().map(|choice| (strsim::jaro_winkler(written, choice), choice.as_str()));
    scored.filter(|(score, _)| *score >= ALIKE).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice)
}

fn list(words: &[String]) -> String {
    words.iter().map(|word| format!("`{}`", word.escape_debug())).collect::<Vec<_>>().join(", ")
}
