//! Serde stops at the first mistake. To find them all, each one is noted and cut out, and serde runs again.

use std::ops::Range;

use jettison_core::Policy;
use jettison_core::policy::{Mistake, Step};
use serde_path_to_error::Segment;
use toml::de::{DeValue, ValueDeserializer};

use super::Problem;
use super::document::{self, Node};
use super::environment::{self, Variables};
use super::explain::{self, Complaint};

/// Each mistake costs a pass over the file, and nobody reads more than this.
const MOST_PROBLEMS: usize = 100;

pub(super) fn read(
    text: &str,
    variables: Variables<'_>,
    finish: impl FnOnce(&mut Policy) -> Vec<Mistake>,
) -> Result<Policy, Vec<Problem>> {
    let mut reader =
        Reader { root: parse(text)?, problems: Vec::new(), incomplete: Vec::new(), cut: Vec::new() };
    reader.fill_in(variables);
    let Some(mut policy) = reader.deserialize() else { return Err(reader.problems) };
    for mistake in policy.validate().into_iter().chain(finish(&mut policy)) {
        reader.report(mistake);
    }
    if reader.problems.is_empty() { Ok(policy) } else { Err(reader.problems) }
}

/// Parses the syntax, keeping each line's first error, since the rest usually follow from it.
fn parse(text: &str) -> Result<Node<'_>, Vec<Problem>> {
    let (table, errors) = toml::de::DeTable::parse_recoverable(text);
    if errors.is_empty() {
        return Ok(Node::new(table.span(), DeValue::Table(table.into_inner())));
    }
    let mut lines = std::collections::HashSet::new();
    let line = |span: Range<usize>| text.as_bytes().iter().take(span.start).rposition(|byte| *byte == b'\n');
    let firsts = errors.iter().filter(|error| lines.insert(error.span().map(line))).take(MOST_PROBLEMS);
    Err(firsts
        .map(|error| Problem {
            span: error.span(),
            message: error.message().into(),
            help: error.span().and_then(|span| explain::look_alike(text, span)),
        })
        .collect())
}

struct Reader<'i> {
    root: Node<'i>,
    problems: Vec<Problem>,
    /// The tables that something was cut from. What they now lack is not the author's mistake.
    incomplete: Vec<Range<usize>>,
    /// The way to each value that was cut.
    cut: Vec<Vec<Step>>,
}

impl<'i> Reader<'i> {
    fn fill_in(&mut self, variables: Variables<'_>) {
        let mut failures = Vec::new();
        document::edit_strings(&mut self.root, &mut Vec::new(), &mut |at, text| {
            let expanded = match at {
                [Step::Key(routes), _, Step::Key(key)]
                    if routes == "routes" && key == "path" && text.contains("${") =>
                {
                    Err("a path is shown in reports, so it cannot come from the environment".into())
                }
                _ => environment::expand(text, variables),
            };
            expanded.map_err(|message| failures.push(Mistake::new(at.to_vec(), message))).ok()
        });
        // From the end, so that cutting an item of a list moves none that is still to come.
        for mistake in failures.into_iter().rev() {
            let at = mistake.at.clone();
            self.report(mistake);
            self.cut_out(&at);
        }
    }

    fn deserialize(&mut self) -> Option<Policy> {
        while self.problems.len() < MOST_PROBLEMS {
            let error = match serde_path_to_error::deserialize(ValueDeserializer::from(self.root.clone())) {
                Ok(policy) => return Some(policy),
                Err(error) => error,
            };
            let steps = error.path().iter().map_while(|segment| match segment {
                Segment::Map { key } => Some(Step::from(key.as_str())),
                Segment::Seq { index } => Some(Step::from(*index)),
                _ => None,
            });
            let mut at: Vec<Step> = steps.collect();
            // Serde sees a date as a table, with a key that is not in the file.
            at.truncate(document::along(&self.root, &at).count());
            match explain::complaint(error.inner().message(), &at, document::get(&self.root, &at)) {
                Complaint::UnknownKey { known } => self.unknown_key(&at, &known)?,
                Complaint::Other(mistake) => {
                    self.report(mistake);
                    self.cut_out(&at)?;
                }
            }
        }
        None
    }

    /// Carries on with the key that was meant, so that mistakes under it are found too.
    fn unknown_key(&mut self, at: &[Step], known: &[String]) -> Option<()> {
        let (help, meant) = explain::unknown_key(at, known);
        let message = Mistake::new(at.to_vec(), "unknown key").to_string();
        self.problems.push(Problem { span: document::key_span(&self.root, at), message, help: Some(help) });
        let value = self.cut_out(at)?;
        if let Some(meant) = meant {
            document::insert(&mut self.root, &at[..at.len() - 1], meant, value);
        }
        Some(())
    }

    fn cut_out(&mut self, at: &[Step]) -> Option<Node<'i>> {
        let removed = document::remove(&mut self.root, at)?;
        self.incomplete.extend(document::along(&self.root, &at[..at.len() - 1]).map(Node::span));
        self.cut.push(at.to_vec());
        Some(removed)
    }

    fn report(&mut self, mistake: Mistake) {
        let span = document::along(&self.root, &mistake.at).last().map(Node::span);
        let value = document::get(&self.root, &mistake.at);
        let follows_from_a_cut = match value {
            Some(value) => self.incomplete.contains(&value.span()),
            None => self.cut.contains(&mistake.at),
        };
        if !follows_from_a_cut {
            let help = explain::choices(value.and_then(|value| value.get_ref().as_str()), &mistake.choices);
            self.problems.push(Problem { span, message: mistake.to_string(), help });
        }
    }
}
