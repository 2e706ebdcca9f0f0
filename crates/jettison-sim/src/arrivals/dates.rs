//! Times that are written as dates, or as times of day.

use std::sync::LazyLock;

use anyhow::{bail, ensure};
use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime;
use jiff::tz::Offset;

use super::NANOS;
use super::table::Cell;

/// Each ends where the time begins. Two-digit years come first, since `%Y` would read them too.
const DAYS: [&str; 20] = [
    "%m/%d/%y ",
    "%d/%m/%y ",
    "%d.%m.%y ",
    "%d-%b-%y ",
    "%Y/%m/%d ",
    "%Y.%m.%d ",
    "%Y-%m-%d ",
    "%m/%d/%Y ",
    "%d/%m/%Y ",
    "%d.%m.%Y ",
    "%d-%m-%Y ",
    "%m-%d-%Y ",
    "%d/%b/%Y:",
    "%d-%b-%Y ",
    "%d %b %Y ",
    "%d %B %Y ",
    "%b %d %Y ",
    "%B %d %Y ",
    "%a %d %b %Y ",
    "",
];
const TIMES: [&str; 4] = ["%H:%M:%S%.f", "%I:%M:%S%.f %p", "%H:%M", "%I:%M %p"];
const ZONES: [&str; 3] = ["", " %z", " %:z"];

enum Format {
    Iso,
    Pattern(String),
}

static KNOWN: LazyLock<Vec<Format>> = LazyLock::new(|| {
    let with_day = |day| TIMES.iter().flat_map(move |time| ZONES.map(|zone| format!("{day}{time}{zone}")));
    // Alone, `17:03` is what a spreadsheet leaves of a time with fractions: minutes and seconds.
    let patterns = DAYS.iter().flat_map(with_day).filter(|it| it.contains("%S") || it.contains("%d"));
    std::iter::once(Format::Iso).chain(patterns.map(Format::Pattern)).collect()
});

impl Format {
    /// Nanoseconds from 1970. A time with no offset is taken as UTC, which keeps the gaps between times.
    fn read(&self, text: &str) -> Option<i128> {
        let (time, offset): (DateTime, _) = match self {
            Self::Iso => {
                let pieces = jiff::fmt::temporal::Pieces::parse(text).ok()?;
                (pieces.date().to_datetime(pieces.time()?), pieces.to_numeric_offset())
            }
            Self::Pattern(pattern) => {
                let parts = strtime::parse(pattern, text).ok()?;
                let date =
                    if parts.day().is_some() { parts.to_date().ok()? } else { Date::constant(2000, 1, 1) };
                (date.to_datetime(parts.to_time().ok()?), parts.offset())
            }
        };
        let moment = offset.unwrap_or(Offset::UTC).to_timestamp(time).ok()?;
        (time.year() >= 1900).then(|| moment.as_nanosecond())
    }

    fn has_day(&self) -> bool {
        !matches!(self, Self::Pattern(pattern) if pattern.starts_with("%H") || pattern.starts_with("%I"))
    }
}

/// Drops the punctuation and the names for UTC that exports put in and around a time.
fn tidy(text: &str) -> String {
    let text = text.trim_matches(['[', ']']).replace(", ", " ").replace(" @ ", " ").replace(',', ".");
    let words = text.split_whitespace().filter(|word| !["UTC", "GMT", "Z"].contains(word));
    words.collect::<Vec<_>>().join(" ").replace(" +", "+").replace(" -", "-")
}

pub fn is_date(text: &str) -> bool {
    let text = tidy(text);
    text.contains(':') && KNOWN.iter().any(|format| format.read(&text).is_some())
}

/// Nanoseconds from any origin. One format must fit every row, and if several do they must agree.
pub fn read(cells: &[Cell], pattern: Option<&str>) -> anyhow::Result<Vec<i128>> {
    let texts: Vec<_> =
        cells.iter().map(|it| if pattern.is_some() { it.text.clone() } else { tidy(&it.text) }).collect();
    let given = pattern.map(|pattern| Format::Pattern(pattern.into()));
    let formats = if given.is_some() { given.as_slice() } else { &KNOWN };
    let (mut readings, mut furthest) = (Vec::<(&Format, Vec<i128>)>::new(), 0);
    for format in formats {
        let nanos: Vec<_> = texts.iter().map_while(|text| format.read(text)).collect();
        furthest = furthest.max(nanos.len());
        if nanos.len() == cells.len() {
            readings.push((format, nanos));
            if matches!(format, Format::Iso) {
                break;
            }
        }
    }
    let Some((format, nanos)) = readings.pop() else {
        let cell = &cells[furthest];
        match pattern {
            Some(pattern) => bail!("{cell} does not fit --time-format {pattern:?}"),
            None if furthest > 0 => bail!("{cell} is not a time like those above it"),
            None => bail!(
                "{cell} is not a date with a time of day, or a number. Save the column in full, as in \
                 2024-05-31 18:17:03.979, or describe it with --time-format"
            ),
        }
    };
    for (_, other) in &readings {
        if let Some(at) = (0..cells.len()).find(|&at| other[at] - other[0] != nanos[at] - nanos[0]) {
            bail!(
                "{} could have the day or the month first; say which with a --time-format such as \
                 \"%d/%m/%Y %H:%M:%S%.f\"",
                cells[at]
            );
        }
    }
    let jump = nanos.windows(2).position(|pair| (pair[1] - pair[0]).abs() > 12 * 3600 * NANOS);
    if let Some(at) = jump {
        ensure!(format.has_day(), "{} seems to pass midnight; save the dates too", cells[at + 1]);
    }
    Ok(nanos)
}
