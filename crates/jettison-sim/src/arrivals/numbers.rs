//! Times that are written as numbers.

use anyhow::{Context, bail, ensure};

use super::NANOS;
use super::table::Cell;

/// Nanoseconds in one, and its name.
type Unit = (i128, &'static str);

const SECONDS: Unit = (NANOS, "seconds");
const MILLIS: Unit = (1_000_000, "milliseconds");
const MICROS: Unit = (1_000, "microseconds");
const NANOSECONDS: Unit = (1, "nanoseconds");
/// The years 2000 to 2100, as spreadsheets count days.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 36_526.0..73_051.0;
const GROUPING: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '_'];

pub fn unit(name: &str) -> Option<Unit> {
    match name.to_lowercase().as_str() {
        "s" | "sec" | "secs" | "seconds" => Some(SECONDS),
        "ms" | "millis" | "milliseconds" => Some(MILLIS),
        "us" | "µs" | "micros" | "microseconds" => Some(MICROS),
        "ns" | "nanos" | "nanoseconds" => Some(NANOSECONDS),
        "min" | "minutes" => Some((60 * NANOS, "minutes")),
        "days" => Some((86_400 * NANOS, "days")),
        _ => None,
    }
}

pub fn is_number(text: &str) -> bool {
    ['.', ','].into_iter().any(|point| parse(text, point).is_some())
}

/// Nanoseconds from any origin, and the name of the unit that the numbers were taken to have.
pub fn read(cells: &[Cell], format: Option<&str>, column: &str) -> anyhow::Result<(Vec<i128>, &'static str)> {
    let numbers = parse_all(cells)?;
    let stated =
        format.map(|name| unit(name).context("--time-format is s, ms, us, ns, days or a pattern with %"));
    let in_name = column.split(|c: char| !c.is_alphanumeric()).rfind(|word| !word.is_empty()).and_then(unit);
    let (nanos, name) = match stated.transpose()?.or(in_name) {
        Some(unit) => unit,
        None => unit_by_size(&numbers, &cells[0])?,
    };
    let scaled =
        |number: &f64| number.trunc() as i128 * nanos + (number.fract() * nanos as f64).round() as i128;
    Ok((numbers.iter().map(scaled).collect(), name))
}

/// Counts from 1970 differ a thousandfold from one unit to the next. Anything smaller is seconds.
fn unit_by_size(numbers: &[f64], first: &Cell) -> anyhow::Result<Unit> {
    let (least, most) = numbers.iter().fold((f64::MAX, f64::MIN), |(a, b), &n| (a.min(n), b.max(n)));
    ensure!(
        !(SPREADSHEET_DAYS.contains(&least) && most - least < 366.0),
        "{first} could be seconds or a spreadsheet's date; say which with --time-format s or --time-format days"
    );
    Ok(match least {
        1e17.. => NANOSECONDS,
        1e14.. => MICROS,
        1e11.. => MILLIS,
        _ => SECONDS,
    })
}

/// The whole column must agree on its decimal sign.
fn parse_all(cells: &[Cell]) -> anyhow::Result<Vec<f64>> {
    let with = |point| cells.iter().map(move |cell| parse(&cell.text, point).ok_or(cell));
    let numbers = match ['.', ','].map(|point| with(point).collect::<Result<Vec<_>, _>>()) {
        [Ok(_), Ok(_)] if let Some(cell) = cells.iter().find(|cell| cell.text.contains(',')) => {
            bail!("{cell} could have a decimal comma or a thousands separator; save it with neither")
        }
        [Ok(numbers), _] | [_, Ok(numbers)] => numbers,
        [Err(a), Err(b)] => {
            bail!("{} is not a number like those above it", if a.line > b.line { a } else { b })
        }
    };
    // Shown in a narrow column, a count from 1970 is saved as 1.70016E+12.
    let is_rounded = |(cell, number): &(&Cell, &f64)| {
        **number >= 1e9 && cell.text.split_once(['E', 'e']).is_some_and(|(digits, _)| digits.len() < 11)
    };
    if cells.iter().zip(&numbers).all(|pair| is_rounded(&pair)) {
        bail!("{} has lost its last digits; save the column as plain numbers", cells[0]);
    }
    Ok(numbers)
}

fn parse(text: &str, point: char) -> Option<f64> {
    let (whole, fraction) = text.split_once(point).unwrap_or((text, ""));
    let is_separator = |c: char| GROUPING.contains(&c) || c == '.' || c == ',';
    let mut groups = whole.split(is_separator);
    let lead = groups.next()?;
    let is_grouped = (1..=3).contains(&lead.len()) && lead != "0" && groups.all(|group| group.len() == 3);
    let number: f64 = match (whole.contains(is_separator), fraction) {
        (true, _) if !is_grouped => return None,
        (_, "") => whole.replace(is_separator, "").parse().ok()?,
        _ => format!("{}.{fraction}", whole.replace(is_separator, "")).parse().ok()?,
    };
    (number.abs() < 1e20).then_some(number)
}
