//! CSV files of arrival times.

use jettison_core::Policy;
use jettison_sim::arrivals::Reading;
use jiff::Timestamp;

use crate::Target;

/// What is read can be replayed, and does not depend on how lines end.
pub const ANY_TEXT: Target = Target {
    name: "csv",
    words: &[
        "time",
        "date",
        "time_ms",
        "min",
        "level",
        "total",
        "sheddable",
        "\n",
        "\n1",
        "\n2024-05-31 18:17:03",
        "\n31.05.2024 ",
        "\n1/2/24 ",
        "\n18:17:",
        "0",
        "1",
        "59",
        "250",
        "1700158623",
        "e19",
        ".",
        ",",
        ";",
        "\t",
        " ",
        "\"",
        "-",
        ":",
        "+01:00",
        " PM",
        "Z",
        "# ",
        "é",
    ],
    properties: any_text,
};

/// Times that were written in any of the usual forms are read back as they were, or refused as ambiguous.
pub const KNOWN_TIMES: Target = Target { name: "times", words: &[], properties: known_times };

fn seconds(text: &str) -> Result<Vec<f64>, String> {
    let arrivals = Reading::default().read(text, &Policy::default()).map_err(|error| error.to_string())?;
    Ok(arrivals.rows.iter().map(|row| row.second).collect())
}

fn any_text(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input).replace('\r', "");
    let read = seconds(&text);
    assert_eq!(seconds(&text.replace('\n', "\r\n")), read);
    let Ok(read) = read else { return false };
    assert!((1..=text.lines().count()).contains(&read.len()));
    assert!(
        read.is_sorted() && read.iter().all(|second| second.is_finite() && second.is_sign_positive()),
        "{read:?}"
    );
    true
}

const DAYS: [&str; 10] = [
    "%Y-%m-%dT",
    "%Y-%m-%d ",
    "%Y/%m/%d ",
    "%m/%d/%Y ",
    "%d/%m/%Y ",
    "%-m/%-d/%y ",
    "%d.%m.%Y ",
    "%d.%m.%y ",
    "%d-%b-%y ",
    "%b %-d, %Y ",
];
const TIMES: [&str; 4] = ["%H:%M:%S%.3f", "%H:%M:%S%.f", "%H:%M:%S%.6f%:z", "%H:%M:%S%.3f UTC"];
/// Between thousands, and before the fraction.
const SIGNS: [(&str, &str); 6] = [("", "."), ("", ","), (",", "."), (".", ","), ("\u{a0}", ","), ("'", ".")];

fn known_times(input: &[u8]) -> bool {
    let Some((&[form, style, layout, day, hour], gaps)) = input.split_first_chunk() else { return false };
    let [form, style, layout] = [form, style, layout].map(usize::from);
    // From the first of a month, where a day could be taken for a month.
    let start = 1_698_796_800_000 + (i64::from(day) * 48 + i64::from(hour)) * 3_600_000;
    // From a millisecond to days apart.
    let millis: Vec<i64> = (gaps.iter().take(6))
        .scan(start, |at, &gap| Some(std::mem::replace(at, *at + 1 + i64::from(gap).pow(4) / 16)))
        .collect();
    let (name, write): (_, &dyn Fn(i64) -> String) = match form % 7 {
        1 => ("time", &|at| decimal(at, SIGNS[style % SIGNS.len()])),
        2 => ("Time (ms)", &|at| decimal((at - start) * 1000, SIGNS[style % SIGNS.len()])),
        3 => ("timestamp", &|at| format!("{at}{}", "000".repeat(style % 3))),
        _ => ("timestamp", &|at| {
            let pattern = format!("{}{}", DAYS[style % DAYS.len()], TIMES[form / 7 % TIMES.len()]);
            Timestamp::from_millisecond(at).expect("it is in this century").strftime(&pattern).to_string()
        }),
    };
    let delimiter = [",", ";", "\t", "|"][layout % 4];
    let row = |time: &str, other: &str| {
        let time = if time.contains(delimiter) { format!("\"{time}\"") } else { time.into() };
        [format!("{time}\n"), format!("{time}{delimiter}{other}\n"), format!("{other}{delimiter}{time}\n")]
            [layout / 4 % 3]
            .clone()
    };
    let text = row(name, "bytes") + &millis.iter().map(|&at| row(&write(at), "512")).collect::<String>();
    let read = match seconds(&text) {
        _ if millis.len() < 2 => return false,
        Ok(read) => read,
        Err(error) if error.contains("could have") => return false,
        Err(error) => panic!("{error} in\n{text}"),
    };
    assert_eq!(read.len(), millis.len(), "{text}");
    for (second, at) in read.iter().zip(&millis) {
        assert!((second - (at - start) as f64 / 1e3).abs() < 1e-4, "{read:?} from\n{text}");
    }
    true
}

fn decimal(thousandths: i64, (grouping, point): (&str, &str)) -> String {
    let whole = (thousandths / 1000).to_string();
    let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{}{point}{:03}", groups.join(grouping), thousandths % 1000)
}
