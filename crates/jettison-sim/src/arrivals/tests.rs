use jettison_core::{Level, Policy};

use super::Reading;

fn seconds(reading: &Reading, text: &str) -> anyhow::Result<Vec<f64>> {
    let rows = reading.read(text, &Policy::default())?.rows;
    Ok(rows.iter().map(|row| (row.second * 1e3).round() / 1e3).collect())
}

#[test]
fn one_trace_reads_the_same_however_it_is_saved() {
    for text in [
        "0\n0.5\n61.25",
        "seconds\n0\n0,5\n61,25\n",
        "id,Time (ms)\n7,0\n8,500\n9,\"61,250.0\"\n",
        "time,size\n[ms],B\n0,1\n500,1\n61250,1",
        "ts\n1700158623\n1700158623.5\n1700158684.25",
        "size,timestamp\n1,1700158623000\n2,1700158623500\n3,1700158684250",
        "timestamp\n1700158623000000000\n1700158623500000000\n1700158684250000000",
        "TIMESTAMP,n\r\n2023-11-16 18:17:03.0000000,1\r\n2023-11-16 18:17:03.5,2\r\n2023-11-16 18:18:04.25,3\r\n",
        "when\r2023-11-16T18:18:04.25Z\r2023-11-16T19:17:03.5+01:00\r2023-11-16 13:17:03 -0500\r",
        "time,logged\n9,2023-11-16 18:17:03 UTC\n4,\"2023-11-16 18:17:03,5 UTC\"\n5,2023-11-16 18:18:04.25 UTC",
        "sep=;\nExport;2023\n;\nZeit;Time\na;16.11.2023 18:17:03\n\nb;16.11.2023 18:17:03,5\nc;16.11.2023 18:18:04,25\nTotal;3",
        "Date\tTime\n1/2/2023\t6:17:03 PM\n1/2/2023\t6:17:03.5 PM\n1/2/2023\t6:18:04.25 PM",
        "@timestamp\n\"Nov 16, 2023 @ 18:17:03.000\"\n\"Nov 16, 2023 @ 18:17:03.500\"\n\"Nov 16, 2023 @ 18:18:04.250\"",
        "a|[16/Nov/2023:18:17:03 +0000]\nb|[16/Nov/2023:18:17:03.5 +0000]\nc|[16/Nov/2023:18:18:04.25 +0000]",
        "# from the gateway\ntime\n18:17:03\n18:17:03.5\ntime\n18:18:04.25",
    ] {
        let read = seconds(&Reading::default(), text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!(read, [0.0, 0.5, 61.25], "{text:?}");
    }
}

#[test]
fn doubt_is_an_error_that_names_the_line_and_the_way_out() {
    for (text, message) in [
        ("", "no row with a time"),
        ("timestamp,n\n", "no row with a time"),
        ("a,b\n1,2\n3,4", "--time-column"),
        ("time\n01/02/2024 10:00\n02/02/2024 10:00", "line 3: \"02/02/2024 10:00\" could have the day"),
        ("time\n45246.7618\n45246.7619", "--time-format days"),
        ("time;n\n1,250;1\n2,500;1", "decimal comma"),
        ("ts\n1.70016E+12\n1.70017E+12", "lost its last digits"),
        ("time,n\n17:04.0,1\n17:04.1,2", "line 2: \"17:04.0\" is not a date"),
        ("time\n23:59:59\n00:00:01", "midnight"),
        ("time,n\n1,1\n\n,2", "line 4 has no time"),
        ("time\n1\n2\nNaN", "line 4: \"NaN\" is not a number"),
        ("time\n2024-01-02 10:00:00\nsoon", "line 3: \"soon\" is not a time"),
        ("time\n5\n5", "same time"),
        ("time,criticality\n1,urgent", "line 2: \"urgent\" is not a level"),
    ] {
        let error = seconds(&Reading::default(), text).expect_err(text).to_string();
        assert!(error.contains(message), "{text:?}: {error}");
    }
}

#[test]
fn options_settle_the_doubt() {
    let format = |format: &str| Reading { time_format: Some(format.into()), ..Reading::default() };
    let days = "time\n01/02/2024 10:00\n02/02/2024 10:00";
    assert_eq!(seconds(&format("%d/%m/%Y %H:%M"), days).unwrap(), [0.0, 86_400.0]);
    assert_eq!(seconds(&format("days"), "time\n45246.5\n45246.75").unwrap(), [0.0, 21_600.0]);
    for column in ["B", "2"] {
        let reading = Reading { time_column: Some(column.into()), speed: Some(2.0), ..Reading::default() };
        assert_eq!(seconds(&reading, "a,b\n1,100\n3,104").unwrap(), [0.0, 2.0]);
    }
}

#[test]
fn a_coarse_clock_makes_no_bursts() {
    let text = "time\n10:00:01\n10:00:01\n10:00:01\n10:00:01\n10:00:03";
    assert_eq!(seconds(&Reading::default(), text).unwrap(), [0.0, 0.25, 0.5, 0.75, 2.0]);
}

#[test]
fn a_column_gives_levels_unless_they_are_a_logs() {
    let levels = |text| {
        let rows = Reading::default().read(text, &Policy::default()).unwrap().rows;
        rows.iter().map(|row| row.level).collect::<Vec<_>>()
    };
    assert_eq!(
        levels("time,Level\n2,Sheddable Plus\n1,\n"),
        [Some(Level::Critical), Some(Level::SheddablePlus)]
    );
    assert_eq!(levels("time,level\n1,INFO\n2,CRITICAL\n3,INFO"), [None; 3]);
}
