//! Asks for what the flags left open.

use std::io::{BufRead, IsTerminal, Write, stderr, stdin};

use anyhow::{bail, ensure};

/// Questions go to standard error, so that standard output holds only the advice.
pub struct Interview {
    terminal: Option<Box<dyn BufRead>>,
}

impl Interview {
    pub fn on_terminal() -> Self {
        Self { terminal: stdin().is_terminal().then(|| Box::new(stdin().lock()) as _) }
    }

    pub fn absent() -> Self {
        Self { terminal: None }
    }

    pub fn is_possible(&self) -> bool {
        self.terminal.is_some()
    }

    /// The flag's value, or else the answer. A question is repeated until the answer makes sense.
    pub fn ask<T>(
        &mut self,
        given: Option<T>,
        flag: &str,
        question: &str,
        parse: fn(&str) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let terminal = match (given, &mut self.terminal) {
            (Some(given), _) => return Ok(given),
            (None, Some(terminal)) => terminal,
            (None, None) => bail!("{flag} is missing, and there is no terminal to ask on: {question}"),
        };
        loop {
            write!(stderr(), "{question} ")?;
            let mut line = String::new();
            ensure!(terminal.read_line(&mut line)? > 0, "the input ended with no answer for {flag}");
            match parse(line.trim()) {
                Ok(answer) => return Ok(answer),
                Err(error) => writeln!(stderr(), "  {error}")?,
            }
        }
    }
}
