use std::ops::Range;
use std::{fmt, io};

/// One mistake in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The bytes at fault. `None` if the fault is with the whole file.
    pub span: Option<Range<usize>>,
    /// What is wrong.
    pub message: String,
    /// How to put it right.
    pub help: Option<String>,
}

/// Why a file gave no policy. It displays as one `file:line:column: message` for each mistake.
///
/// Neither `Display` nor `Debug` shows any value from the file, so both are fit for logs.
#[derive(Clone)]
pub struct LoadError {
    origin: String,
    text: String,
    problems: Vec<Problem>,
}

impl LoadError {
    /// Mistakes in `text`, which was read from the file called `origin`.
    pub fn new(origin: &str, text: &str, mut problems: Vec<Problem>) -> Self {
        problems.sort_by_key(|problem| problem.span.as_ref().map_or(usize::MAX, |span| span.start));
        Self { origin: origin.to_owned(), text: text.to_owned(), problems }
    }

    pub(super) fn unreadable(origin: &str, error: &io::Error) -> Self {
        let help = (error.kind() == io::ErrorKind::InvalidData).then(|| "save the file as UTF-8".into());
        Self::new(origin, "", vec![Problem { span: None, message: format!("cannot be read: {error}"), help }])
    }

    /// The file's name.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The file's text, which the spans point into. Environment variables are not filled in.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The mistakes, in the file's order.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, problem) in self.problems.iter().enumerate() {
            write!(f, "{}{}", if position == 0 { "" } else { "\n" }, self.origin)?;
            if let Some(before) = problem.span.as_ref().and_then(|span| self.text.get(..span.start)) {
                let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
                write!(f, ":{}:{column}", before.matches('\n').count() + 1)?;
            }
            write!(f, ": {}", problem.message)?;
            problem.help.iter().try_for_each(|help| write!(f, "; {help}"))?;
        }
        Ok(())
    }
}

impl fmt::Debug for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for LoadError {}
