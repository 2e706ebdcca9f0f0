//! Shows mistakes under the lines that hold them.

use std::io::{IsTerminal, stderr};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use jettison::policy_file::{LoadError, Problem};

/// An error that quotes the file, for a terminal. For logs, display the [`LoadError`] itself.
pub fn render(error: &LoadError) -> anyhow::Error {
    if error.problems().iter().all(|problem| problem.span.is_none()) {
        return error.clone().into();
    }
    let in_colour = stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|v| v.is_empty());
    let renderer = if in_colour { Renderer::styled() } else { Renderer::plain() };
    let reports: Vec<_> =
        error.problems().iter().map(|problem| renderer.render(&[group(error, problem)])).collect();
    let count = if reports.len() == 1 { "a mistake".into() } else { format!("{} mistakes", reports.len()) };
    anyhow::anyhow!("{} has {count}\n\n{}", error.origin(), reports.join("\n\n"))
}

fn group<'a>(error: &'a LoadError, problem: &'a Problem) -> Group<'a> {
    let snippet = problem.span.clone().map(|span| {
        Snippet::source(error.text()).path(error.origin()).annotation(AnnotationKind::Primary.span(span))
    });
    Group::with_title(Level::ERROR.primary_title(&problem.message))
        .elements(snippet)
        .elements(problem.help.iter().map(|help| Level::HELP.message(help)))
}
