//! Reads arrival times from a CSV file, as logs, databases and spreadsheets save them.

mod dates;
mod numbers;
mod table;
#[cfg(test)]
mod tests;

use anyhow::{Context, ensure};
use jettison_core::{Level, Policy};

use self::table::{Cell, Table};

const NANOS: i128 = 1_000_000_000;

/// How to read a file that leaves room for doubt.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// The column of arrival times, by name or by number from 1.
    pub time_column: Option<String>,
    /// A unit such as `ms`, or a `strptime` pattern.
    pub time_format: Option<String>,
    /// How many times faster to replay.
    pub speed: Option<f64>,
}

/// One recorded request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    /// When it arrives, from the start of the run.
    pub second: f64,
    /// Its level, if the file has a column of them.
    pub level: Option<Level>,
}

/// A file's requests.
#[derive(Debug)]
pub struct Arrivals {
    /// In order of time, and never empty.
    pub rows: Vec<Row>,
    /// What was read and how, so that a misreading is seen.
    pub summary: String,
}

impl Reading {
    /// Reads a file's text, with the level names of `policy`. An error names the line and the way out.
    pub fn read(&self, text: &str, policy: &Policy) -> anyhow::Result<Arrivals> {
        let table = Table::read(text, self.time_column.as_deref())?;
        let format = self.time_format.as_deref();
        let is_pattern =
            format.map_or(!numbers::is_number(&table.times[0].text), |format| format.contains('%'));
        let (nanos, read_as) = match is_pattern {
            true => (dates::read(&table.times, format)?, "dates and times"),
            false => numbers::read(&table.times, format, &table.column)?,
        };
        let mut rows: Vec<_> = nanos.into_iter().zip(levels(&table, policy)?).collect();
        rows.sort_by_key(|&(nanos, _)| nanos);
        let (first, last) = (rows[0].0, rows[rows.len() - 1].0);
        ensure!(first < last || rows.len() == 1, "every row of {} has the same time", table.column);
        // Small numbers count from the start of the run already.
        let origin = if (0..=last - first).contains(&first) { 0 } else { first };

        let (tick, speed) = (tick(&rows), self.speed.unwrap_or(1.0));
        let spread = |equals: &[(i128, Option<Level>)]| {
            let step = tick.unwrap_or(0) / equals.len() as i128;
            let second = |at: usize| (equals[at].0 - origin + step * at as i128) as f64 / 1e9 / speed;
            (0..equals.len()).map(|at| Row { second: second(at), level: equals[at].1 }).collect::<Vec<_>>()
        };
        let rows: Vec<_> = rows.chunk_by(|a, b| a.0 == b.0).flat_map(spread).collect();
        let busiest = rows.chunk_by(|a, b| a.second.floor() == b.second.floor()).map(<[Row]>::len).max();
        let mut summary = format!(
            "{} rows, one request each, over {:.3} s and at most {} in a second; read {} as {read_as}",
            rows.len(),
            rows[rows.len() - 1].second,
            busiest.unwrap_or(0),
            table.column,
        );
        if let Some(tick) = tick {
            summary += &format!("; rows with equal times are spread over {} s", tick / NANOS);
        }
        Ok(Arrivals { rows, summary })
    }
}

/// The clock's step, if it is so coarse that equal times would pass for bursts.
fn tick<T>(rows: &[(i128, T)]) -> Option<i128> {
    let has_equals = rows.windows(2).any(|pair| pair[0].0 == pair[1].0);
    [60 * NANOS, NANOS].into_iter().find(|tick| has_equals && rows.iter().all(|(nanos, _)| nanos % tick == 0))
}

fn levels(table: &Table, policy: &Policy) -> anyhow::Result<Vec<Option<Level>>> {
    let named = |cell: &Cell| policy.level_named(cell.text.replace(' ', "_").as_bytes());
    // In a log, `level` is more often INFO or WARN, and CRITICAL is one of those too.
    let known = table.levels.iter().filter(|cell| named(cell).is_some()).count();
    let filled = table.levels.iter().filter(|cell| !cell.text.is_empty()).count();
    if table.levels.is_empty() || (table.level_column != "criticality" && known * 2 <= filled) {
        return Ok(vec![None; table.times.len()]);
    }
    let level = |cell: &Cell| match cell.text.as_str() {
        "" => Ok(Some(policy.default_level())),
        _ => named(cell).map(Some).with_context(|| format!("{cell} is not a level or a name from --config")),
    };
    table.levels.iter().map(level).collect()
}
