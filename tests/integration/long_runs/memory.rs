//! Runs whose state is on disk. The properties compare each operator's rows there with the model.

use std::fs;

use itertools::Itertools;
use rowtime::{Output, Run};
use serde_json::json;

use super::{COUNTS, MINUTE, PAIRS, SESSIONS, SOURCES, Site, interrupt};

#[test]
fn records_keep_their_order_and_headers_and_dropped_rows_their_description() {
    let site = Site::new();
    let record = |n: i64| {
        let time = (n + if n % 7 == 6 { 0 } else { 60 }) * MINUTE;
        let value = json!({"ts": if n % 17 == 16 { -1 } else { time }, "tag": format!("tag {n}")});
        let headers = json!([{"key": format!("record {n}"), "value": null}]);
        let topic = ["a", "a", "b"][n as usize % 3];
        json!({"topic": topic, "key": n % 5, "value": value, "headers": headers})
    };
    fs::write(site.path("log.jsonl"), (0..200).map(record).join("\n")).unwrap();
    let copy = "CREATE STREAM copied AS SELECT * FROM b;";
    for queries in [SESSIONS.into(), [SESSIONS, copy, COUNTS, PAIRS].concat()] {
        let run = |folder: &str| {
            let run = Run::new(format!("{SOURCES}{queries}")).records(site.path("log.jsonl"));
            let path = |name| site.path(&format!("{folder}/{name}"));
            run.batch_size(16).emit_records(path("records.jsonl")).dropped(path("dropped.jsonl"))
        };
        let report = run("free").execute().unwrap().report;
        assert!(report.operators.iter().all(|operator| !operator.spilled));
        assert!(site.read("free/records.jsonl").contains(r#""headers":[{"key":"record "#));
        assert!(site.read("free/dropped.jsonl").contains("touches no open session"));

        let report = run("limited").memory_limit(1).execute().unwrap().report;
        assert!(report.operators.iter().any(|operator| operator.spilled));
        let resumed = || run("resumed").state(site.path(&format!("state {}", queries.len())));
        interrupt(3, resumed().memory_limit(1));
        resumed().execute().unwrap();
        for name in ["records.jsonl", "dropped.jsonl"] {
            let [free, limited, resumed] =
                ["free", "limited", "resumed"].map(|run| site.read(&format!("{run}/{name}")));
            assert_eq!(limited, free);
            assert_eq!(resumed, free);
        }
    }
}

/// A join that keeps 12 MB, under this many keys.
fn wide_join(site: &Site, keys: usize) -> Run {
    site.run(&format!(
        "CREATE STREAM wide AS SELECT ts % {keys} AS slot, LPAD(tag, 60000, 'x') AS text FROM a
           PARTITION BY ts % {keys};
         SELECT LEN(text) AS size, b.tag FROM wide JOIN b WITHIN 1 DAY ON slot = b.id EMIT CHANGES;"
    ))
    .output(Output::memory())
}

#[test]
fn key_whose_state_cannot_fit_is_refused_with_the_remedy() {
    let site = Site::filled();
    let error = wide_join(&site, 1).memory_limit(1 << 20).execute().unwrap_err().to_string();
    assert!(error.contains("IntervalJoinExec cannot keep one key's state"), "{error}");
    assert!(error.contains("raise --memory-limit"), "{error}");
}
