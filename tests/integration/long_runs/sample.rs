//! The state folder in `tests/state`, which an earlier build saved and this one must continue.
//!
//! Users' folders must open in every later release. So a change to what is saved raises `VERSION` in
//! `src/checkpoint/file.rs`, migrates the old format, and keeps a copy of this sample to test that.
//! Then save the new format's:
//!
//! ```sh
//! ROWTIME_SAVE_SAMPLE=1 cargo test --test integration stored_state
//! ```

use std::fs;
use std::ops::Range;
use std::path::Path;

use itertools::Itertools;
use rowtime::{AtEnd, Format, Output, Period, Run};

use super::{COUNTS, MINUTE, PAIRS, SESSIONS, Site, files_in};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/state");

const QUERIES: &str = "
    CREATE TABLE hops AS SELECT id, SUM(ts) AS total, MAX(tag) AS top FROM a
      WINDOW HOPPING (SIZE 30 MINUTES, ADVANCE BY 5 MINUTES, GRACE PERIOD 1 MINUTE)
      GROUP BY id EMIT FINAL;
    CREATE TABLE rollup AS SELECT id, SUM(n) AS n FROM counts WINDOW TUMBLING (SIZE 2 HOURS)
      GROUP BY id EMIT FINAL;
    CREATE TABLE every AS SELECT id, ATTR(id), AVG(ts), COLLECT_SET(ts % 7), CORRELATION(ts, ts % 7),
        COUNT(*) AS n, COUNT_DISTINCT(ts % 7), EARLIEST_BY_OFFSET(tag), HISTOGRAM(SUBSTRING(tag, 1, 2)),
        LATEST_BY_OFFSET(tag, 2), MIN(ts), STDDEV_SAMPLE(ts), SUM(ts / 7e0), SUM_LIST(ARRAY[id, ts]),
        SUM(CAST(ts AS DECIMAL(12, 2))), TOPK(ts % 7, 2), TOPKDISTINCT(tag, 2)
      FROM a GROUP BY id;
    CREATE TABLE regrouped AS SELECT ts % 7 AS slot, COUNT(*) AS n FROM t GROUP BY ts % 7;
    CREATE TABLE filtered AS SELECT id, tag FROM t WHERE ts % 7 < 3;
    CREATE STREAM enriched AS SELECT a.id, t.tag FROM a JOIN t ON a.id = t.id;
    CREATE STREAM as_it_was AS SELECT a.id, t.tag
      FROM a JOIN t FOR SYSTEM_TIME AS OF a.ROWTIME GRACE PERIOD 10 MINUTES ON a.id = t.id;
    CREATE TABLE keyed AS SELECT t.id, t.tag, e.n FROM t JOIN every e ON t.id = e.id;
    CREATE TABLE referred AS SELECT t.id, t.tag, e.n FROM t JOIN every e ON t.ts % 11 = e.id;
    CREATE STREAM archived AS SELECT ts FROM topic;
    SELECT tag FROM b EMIT CHANGES LIMIT 150;";

const STATEFUL_OPERATORS: [&str; 12] = [
    "FinalContentsExec",
    "ForeignKeyJoinExec",
    "IntervalJoinExec",
    "LimitExec",
    "RetractExec",
    "RunningAggregateExec",
    "SessionAggregateExec",
    "StreamTableJoinExec",
    "TableFilterExec",
    "TableJoinExec",
    "TemporalJoinExec",
    "WindowAggregateExec",
];

impl Site {
    /// Also adds those minutes to an archive of two partitions.
    fn add_everywhere(&self, minutes: Range<i64>) {
        ["a", "b", "t"].into_iter().for_each(|source| self.add(source, minutes.clone()));
        let row = |n: i64| format!("{},{},{}\n", n % 2, n / 2, (n + 60) * MINUTE);
        let path = self.path(&format!("topic/{}.csv", minutes.start));
        fs::write(path, format!("partition,offset,ts\n{}", minutes.map(row).join(""))).unwrap();
    }

    /// Writes every result beneath `folder`.
    fn everything(&self, folder: &str) -> Run {
        let output = |name: &str| {
            let result = name.split('.').next().unwrap();
            Output::file(self.path(&format!("{folder}/{name}"))).of(result)
        };
        let files = "counts.csv sessions.jsonl pairs.parquet hops.txt rollup.csv every.jsonl \
            regrouped.csv filtered.csv enriched.csv as_it_was.csv keyed.csv referred.csv query_1.csv";
        let hours = output("archived").partition_by(Period::Hour).format(Format::Csv);
        let run = self.run(&[COUNTS, SESSIONS, PAIRS, QUERIES].concat()).threads(1);
        let run = run.input("topic", self.path("topic")).time("topic", "ts", None);
        files.split(' ').map(output).chain([hours]).fold(run, Run::output)
    }
}

fn copy(from: &Path, to: &Path) {
    for file in files_in(from).into_iter().filter(|file| !file.ends_with("rowtime.lock")) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

#[test]
fn stored_state_continues_as_one_run_would() {
    let site = Site::new();
    site.add_everywhere(0..100);
    if std::env::var_os("ROWTIME_SAVE_SAMPLE").is_some() {
        site.everything("first").state(site.path("new")).at_end(AtEnd::Hold).execute().unwrap();
        fs::remove_dir_all(SAMPLE).unwrap();
        copy(&site.path("new"), Path::new(SAMPLE));
    }
    copy(Path::new(SAMPLE), &site.path("state"));
    site.add_everywhere(100..200);
    let continued = site.everything("continued").state(site.path("state")).execute();
    let report = continued.expect("the saved state has changed: see the top of this file").report;
    assert!(report.notes.iter().any(|note| note.starts_with("continued from")));
    for kind in STATEFUL_OPERATORS {
        assert!(report.operators.iter().any(|it| it.kind == kind && it.rows_out > 0), "{kind}");
    }

    assert_eq!(report.dropped, site.everything("whole").execute().unwrap().report.dropped);
    // The hour in which the first run ended has two parts.
    let archived = |folder: &str| {
        let parts = site.files(&format!("{folder}/archived")).into_values();
        let text = String::from_utf8(parts.concat()).unwrap();
        fs::remove_dir_all(site.path(&format!("{folder}/archived"))).unwrap();
        text.lines().filter(|line| !line.starts_with("TS")).join(" ")
    };
    assert_eq!(archived("continued"), archived("whole"));
    let continued = site.files("continued");
    for (path, bytes) in site.files("whole") {
        assert!(continued[&path] == bytes, "{path:?}");
    }
}
