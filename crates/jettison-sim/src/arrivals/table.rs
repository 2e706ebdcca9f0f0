//! Finds the header, the column of times and the column of levels.

use std::fmt;

use anyhow::{Context, bail, ensure};
use csv::StringRecord;

use super::{dates, numbers};

/// The header and the first row of data must be among this many rows.
const OPENING_ROWS: usize = 50;
/// Names of the column of times, the likeliest first.
const TIME_NAMES: [&str; 16] = [
    "arrival",
    "arrivaltime",
    "arrivedat",
    "starttime",
    "start",
    "timestamp",
    "datetime",
    "timelocal",
    "ts",
    "time",
    "createdat",
    "date",
    "offset",
    "seconds",
    "second",
    "t",
];

/// A value, and where to find it.
pub struct Cell {
    pub line: u64,
    pub text: String,
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {:?}", self.line, self.text.chars().take(60).collect::<String>())
    }
}

pub struct Table {
    /// The column of times, in words.
    pub column: String,
    /// Never empty.
    pub times: Vec<Cell>,
    pub level_column: String,
    /// One for each time, or none.
    pub levels: Vec<Cell>,
}

impl Table {
    pub fn read(text: &str, wanted: Option<&str>) -> anyhow::Result<Self> {
        ensure!(!text.starts_with("PK\x03\x04"), "this is a workbook or an archive; save it as CSV");
        ensure!(!text.contains('\0'), "this is not text; save it as CSV in UTF-8");
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        // The right delimiter splits the header and the first row alike. The first stands for a single column.
        let openings = [b'\0', b',', b';', b'\t', b'|'].into_iter().filter_map(|it| Opening::find(&text, it));
        let opening = openings.max_by_key(Opening::rank).context("found no row with a time in it")?;
        let header = opening.header.as_ref();
        let columns = opening.time_columns(wanted)?;
        let level_at = ["criticality", "level"].into_iter().find_map(|name| opening.named(name));

        let name = |at: usize| header.and_then(|header| header.get(at)).unwrap_or_default();
        let mut table = Self {
            column: match name(columns[0]) {
                "" => format!("column {}", columns[0] + 1),
                _ => format!("column {:?}", columns.iter().map(|&at| name(at)).collect::<Vec<_>>().join(" ")),
            },
            times: Vec::new(),
            level_column: level_at.map(|at| simplified(name(at))).unwrap_or_default(),
            levels: Vec::new(),
        };
        if let Some(unit) =
            opening.units.as_ref().and_then(|units| units.get(columns[0])).filter(|it| !it.is_empty())
        {
            table.column += &format!(" in {unit:?}");
        }
        for row in rows(&text, opening.delimiter).skip(opening.data_from) {
            let row = row?;
            let is_total = row.iter().find(|cell| !cell.is_empty()).is_some_and(|first| {
                ["total", "totals", "sum", "grandtotal"].contains(&simplified(first).as_str())
            });
            if is_total || Some(&row) == header {
                continue;
            }
            let line = line_of(&row, &text);
            let cell = |at: usize| row.get(at).unwrap_or_default();
            let time = columns.iter().map(|&at| cell(at)).collect::<Vec<_>>().join(" ");
            ensure!(!time.trim().is_empty(), "line {line} has no time in {}", table.column);
            table.times.push(Cell { line, text: time });
            table.levels.extend(level_at.map(|at| Cell { line, text: cell(at).into() }));
        }
        ensure!(!table.times.is_empty(), "found no row with a time in it");
        Ok(table)
    }
}

/// A record's position is that of the empty lines before it.
fn line_of(row: &StringRecord, text: &str) -> u64 {
    let Some(position) = row.position() else { return 0 };
    position.line() + text.bytes().skip(position.byte() as usize).take_while(|&b| b == b'\n').count() as u64
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    let is_content =
        |row: &StringRecord| row.iter().any(|cell| !cell.is_empty()) && !row[0].starts_with("# ");
    builder
        .from_reader(text.as_bytes())
        .into_records()
        .filter(move |row| row.as_ref().map_or(true, is_content))
}

/// How a file begins, if it is split at one delimiter.
struct Opening {
    delimiter: u8,
    header: Option<StringRecord>,
    /// A row of units under the header.
    units: Option<StringRecord>,
    first: StringRecord,
    data_from: usize,
}

impl Opening {
    fn find(text: &str, delimiter: u8) -> Option<Self> {
        let rows: Vec<_> = rows(text, delimiter).take(OPENING_ROWS).map_while(Result::ok).collect();
        let is_data =
            |row: &StringRecord| row.iter().any(|cell| numbers::is_number(cell) || dates::is_date(cell));
        let is_header = |row: &StringRecord| {
            !is_data(row) && row.iter().any(|cell| TIME_NAMES.contains(&without_unit(cell).as_str()))
        };
        // A title above the header may hold a date or a number too.
        let known = rows.iter().position(is_header).filter(|&at| at + 1 < rows.len());
        let data_from = known.map(|at| at + 1).or_else(|| rows.iter().position(is_data))?;
        let header = data_from.checked_sub(1).map(|at| rows[at].clone());
        let is_units = header.is_some() && !rows[data_from].as_slice().contains(char::is_numeric);
        let units = (is_units && data_from + 1 < rows.len()).then(|| rows[data_from].clone());
        let data_from = data_from + usize::from(units.is_some());
        Some(Self { delimiter, header, units, first: rows[data_from].clone(), data_from })
    }

    fn rank(&self) -> (bool, bool, usize, bool) {
        let filled = |row: &StringRecord| row.iter().filter(|cell| !cell.is_empty()).count();
        let width = self.header.as_ref().unwrap_or(&self.first).len();
        // `1,5` is one number only under a single name.
        let names = self.header.as_ref().map_or(",", |header| &header[0]);
        let is_misjoined = self.first.len() == 1
            && self.first[0].contains(',')
            && numbers::is_number(&self.first[0])
            && names.contains(',');
        let fits = filled(&self.first) <= width && !is_misjoined;
        (fits && self.time_columns(None).is_ok(), fits, width.min(self.first.len()), self.delimiter == 0)
    }

    fn named(&self, name: &str) -> Option<usize> {
        self.header.as_ref()?.iter().position(|cell| without_unit(cell) == name)
    }

    /// One column, or a date's and a time's.
    fn time_columns(&self, wanted: Option<&str>) -> anyhow::Result<Vec<usize>> {
        let names = || self.header.iter().flatten();
        let listed =
            || format!("{:?}", self.header.as_ref().unwrap_or(&self.first).iter().collect::<Vec<_>>());
        if let Some(wanted) = wanted {
            let by_number =
                || wanted.parse::<usize>().ok()?.checked_sub(1).filter(|&at| at < self.first.len());
            let at = names().position(|name| name.eq_ignore_ascii_case(wanted.trim())).or_else(by_number);
            return Ok(vec![at.with_context(|| format!("there is no column {wanted:?} in {}", listed()))?]);
        }
        if let (Some(date), Some(time)) = (self.named("date"), self.named("time"))
            && self.first.get(date).is_some_and(|date| !date.contains(':'))
            && self.first.get(time).is_some_and(|time| time.contains(':'))
        {
            return Ok(vec![date, time]);
        }
        let dated: Vec<_> = (0..self.first.len()).filter(|&at| dates::is_date(&self.first[at])).collect();
        let named = || TIME_NAMES.into_iter().filter_map(|name| self.named(name));
        // Beside a column of dates, a number under `time` is how long the request took.
        match (named().find(|at| dated.contains(at)), &dated[..], named().next()) {
            (Some(at), ..) | (_, &[at], _) | (_, [], Some(at)) => Ok(vec![at]),
            _ if self.first.len() == 1 => Ok(vec![0]),
            _ => bail!("cannot tell which of {} is the arrival time; name it with --time-column", listed()),
        }
    }
}

fn simplified(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// `Time (ms)` and `timestamp_utc` are `time` and `timestamp`.
fn without_unit(name: &str) -> String {
    let name = name.trim_end_matches([')', ']']);
    match name.rsplit_once(|c: char| !c.is_alphanumeric()) {
        Some((rest, last)) if numbers::unit(last).is_some() || last.eq_ignore_ascii_case("utc") => {
            simplified(rest)
        }
        _ => simplified(name),
    }
}
