//! Daily runs under `--at-end hold`.

use std::fs;

use itertools::Itertools;
use rowtime::{AtEnd, Format, Output, Period, Report};

use super::{COUNTS, PAIRS, SESSIONS, Site, interrupt};

impl Site {
    fn daily(&self, queries: &str, at_end: AtEnd) -> Report {
        let run = self.resumable(queries).at_end(at_end);
        run.output(Output::file(self.path("daily.csv"))).execute().unwrap().report
    }

    fn assert_equals_one_run(&self, queries: &str, at_end: AtEnd) {
        let run = self.run(queries).at_end(at_end);
        run.output(Output::file(self.path("whole.csv"))).execute().unwrap();
        assert_eq!(self.read("daily.csv"), self.read("whole.csv"));
    }
}

/// Each source's rows read so far, and left.
fn progress(report: &Report) -> Vec<(u64, u64)> {
    report.sources.values().map(|source| (source.rows, source.left)).collect()
}

#[test]
fn file_holds_all_results_so_far_with_open_windows_as_they_stand() {
    for queries in [COUNTS, SESSIONS] {
        let site = Site::new();
        for day in [0..70, 70..75, 75..200] {
            site.add("a", day);
            site.daily(queries, AtEnd::Hold);
            site.assert_equals_one_run(queries, AtEnd::Hold);
        }
        site.daily(queries, AtEnd::Flush);
        site.assert_equals_one_run(queries, AtEnd::Flush);
    }
}

#[test]
fn folder_gains_parts_and_replaces_only_those_of_open_windows() {
    let site = Site::new();
    let hours = |name| Output::file(site.path(name)).partition_by(Period::Hour).format(Format::Csv);
    let rows = |folder| {
        let texts = site.files(folder).into_values().map(|bytes| String::from_utf8(bytes).unwrap());
        let lines = texts.flat_map(|text| text.lines().skip(1).map(String::from).collect_vec());
        lines.sorted().collect_vec()
    };
    site.add("a", 0..100);
    site.resumable(COUNTS).at_end(AtEnd::Hold).output(hours("daily")).execute().unwrap();
    let first = site.files("daily");
    site.add("a", 100..200);
    site.resumable(COUNTS).at_end(AtEnd::Hold).output(hours("daily")).execute().unwrap();
    let second = site.files("daily");

    let changed = first.iter().filter(|&(path, bytes)| second.get(path) != Some(bytes));
    let changed = changed.map(|(path, _)| path.to_str().unwrap()).collect_vec();
    assert_eq!((first.len(), changed), (3, vec!["date=1970-01-01/hour=02/part-00001.csv"]));
    site.run(COUNTS).at_end(AtEnd::Hold).output(hours("whole")).execute().unwrap();
    assert_eq!(rows("daily"), rows("whole"));
}

#[test]
fn run_stops_where_the_first_stream_with_new_rows_ends() {
    let site = Site::new();
    site.add("a", 0..50);
    site.add("b", 0..120);
    // A's row at minute 49 arrives before B's.
    assert_eq!(progress(&site.daily(PAIRS, AtEnd::Hold)), [(50, 0), (49, 71)]);
    assert_eq!(progress(&site.daily(PAIRS, AtEnd::Hold)), [(50, 0), (49, 71)]);
    site.add("a", 50..100);
    site.add("b", 120..130);
    interrupt(
        2,
        site.resumable(PAIRS).at_end(AtEnd::Hold).output(Output::file(site.path("x.csv"))),
    );
    assert_eq!(progress(&site.daily(PAIRS, AtEnd::Hold)), [(100, 0), (99, 31)]);
    // B brings nothing, so it holds nothing up.
    site.add("a", 100..200);
    assert_eq!(progress(&site.daily(PAIRS, AtEnd::Hold)), [(200, 0), (130, 0)]);
    site.daily(PAIRS, AtEnd::Flush);
    site.assert_equals_one_run(PAIRS, AtEnd::Flush);
}

#[test]
fn table_never_stops_a_run_and_waits_for_the_stream() {
    let query = "SELECT a.tag, t.tag FROM a JOIN t ON a.id = t.id EMIT CHANGES;";
    let site = Site::new();
    site.add("a", 0..50);
    site.add("t", 0..20);
    assert_eq!(progress(&site.daily(query, AtEnd::Hold)), [(50, 0), (20, 0)]);
    site.add("t", 50..100);
    assert_eq!(progress(&site.daily(query, AtEnd::Hold)), [(50, 0), (20, 50)]);
    site.add("a", 50..100);
    assert_eq!(progress(&site.daily(query, AtEnd::Hold)), [(100, 0), (70, 0)]);
    site.assert_equals_one_run(query, AtEnd::Hold);
}

#[test]
fn run_stops_where_the_first_partition_with_new_rows_ends() {
    let site = Site::new();
    let add = |partition: usize, first_offset: usize, times: &[i64]| {
        let row = |(time, offset)| format!("{partition},{offset},{time},1,p{partition}\n");
        let rows = times.iter().zip(first_offset..).map(row).join("");
        let path = site.path(&format!("a/{partition}-{first_offset}.csv"));
        fs::write(path, format!("partition,offset,ts,id,tag\n{rows}")).unwrap();
    };
    let query = "SELECT tag, ts FROM a EMIT CHANGES;";
    let run = || {
        let left = site.daily(query, AtEnd::Hold).sources["A"].left;
        (site.read("daily.csv").lines().skip(1).join(" "), left)
    };
    add(0, 0, &[1, 5]);
    add(1, 0, &[2, 5, 9]);
    assert_eq!(run(), ("p0,1 p1,2 p0,5".into(), 2));
    // A file that only repeats an offset brings nothing.
    add(0, 1, &[5]);
    assert_eq!(run(), ("p0,1 p1,2 p0,5".into(), 2));
    add(0, 2, &[4, 7, 12]);
    assert_eq!(run(), ("p0,1 p1,2 p0,5 p0,4 p1,5 p0,7 p1,9 p0,12".into(), 0));
    site.assert_equals_one_run(query, AtEnd::Hold);
}

#[test]
fn summary_says_how_much_is_left() {
    let site = Site::new();
    site.add("a", 0..50);
    site.add("b", 0..120);
    let output = site.command(PAIRS).args(["--at-end=hold", "--state=state"]).output().unwrap();
    let summary = String::from_utf8(output.stderr).unwrap();
    assert!(summary.contains("Left 71 rows of B for the next run"), "{summary}");
}
