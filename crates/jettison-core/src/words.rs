//! Numbers as people read them, the same in verdicts, pages and reports.

/// A share from 0 to 1 as a percentage. It reads `0%` only for none and `100%` only for all.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 0.1 => "<0.1%".into(),
        percent if percent > 99.9 && percent < 100.0 => ">99.9%".into(),
        percent if percent < 10.0 || (99.0..100.0).contains(&percent) => format!("{}%", trimmed(percent, 1)),
        percent => format!("{}%", number(percent.round())),
    }
}

/// A number with its thousands set apart, and with decimals only while it is small.
pub fn number(value: f64) -> String {
    match value.abs() {
        size if size > 0.0 && size < 0.01 => return "<0.01".into(),
        size if size < 1.0 => return trimmed(value, 2),
        size if size < 10.0 => return trimmed(value, 1),
        _ => {}
    }
    let mut text = format!("{value:.0}");
    let digits = text.trim_start_matches('-').len();
    for from_end in (1..=(digits - 1) / 3).rev() {
        text.insert(text.len() - 3 * from_end, ',');
    }
    text
}

/// A span of time, in the unit that suits it.
pub fn duration(seconds: f64) -> String {
    let (value, unit) = match seconds {
        0.0 => (0.0, "ms"),
        ..0.000_995 => (seconds * 1e6, "µs"),
        ..0.999_5 => (seconds * 1e3, "ms"),
        ..119.5 => (seconds, "s"),
        ..7_200.0 => (seconds / 60.0, "min"),
        _ => (seconds / 3_600.0, "h"),
    };
    format!("{} {unit}", number(value))
}

fn trimmed(value: f64, decimals: usize) -> String {
    // Adding zero turns a negative zero, which is the sum of no numbers, into a plain one.
    format!("{:.decimals$}", value + 0.0).trim_end_matches('0').trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_turns_some_into_none_or_all() {
        let shares = [0.0, 1e-7, 0.004, 0.2, 0.996, 0.99999, 1.0, 12.5];
        assert_eq!(shares.map(percent), ["0%", "<0.1%", "0.4%", "20%", "99.6%", ">99.9%", "100%", "1,250%"]);
    }

    #[test]
    fn numbers_and_durations_are_short() {
        let numbers = [-0.0, 0.25, 9.97, 999.6, 8_640_000.0, -123_456.0];
        assert_eq!(numbers.map(number), ["0", "0.25", "10", "1,000", "8,640,000", "-123,456"]);
        let spans = [0.0, 0.000_25, 0.042, 0.999_9, 90.0, 300.0, 9_000.0];
        assert_eq!(spans.map(duration), ["0 ms", "250 µs", "42 ms", "1 s", "90 s", "5 min", "2.5 h"]);
    }
}
