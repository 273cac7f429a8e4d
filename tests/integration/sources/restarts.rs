//! A reader that is stopped and continued gives each row once.

use std::fs;
use std::path::Path;
use std::time::Duration;

use itertools::Itertools;
use rowtime::{Error, Output, Report, Run};
use serde_json::json;

use super::Folder;
use super::topic::{ORDERS, arrival_order, partitions, segments, write_archive};

fn ids(out: &Folder) -> Run {
    let run = Run::new(ORDERS.to_owned() + "SELECT id, amount, ROWTIME FROM orders EMIT CHANGES;");
    run.output(Output::file(out.path("rows.csv")))
}

fn stop_after(steps: usize, out: &Folder, run: Run) -> Result<Report, Error> {
    let (canceller, mut taken) = (run.canceller(), 0);
    let run =
        run.state(out.path("state")).checkpoint_every(Duration::ZERO).on_progress(move |_| {
            taken += 1;
            if taken == steps {
                canceller.cancel();
            }
        });
    Ok(run.execute()?.report)
}

/// Each restart has another batch size.
#[track_caller]
fn check(bind: impl Fn(Run) -> Run, what: &Path) {
    let (whole, pieces) = (Folder::new(), Folder::new());
    let expected = bind(ids(&whole)).execute().unwrap().report;
    let attempt = |restart: usize| {
        let run = bind(ids(&pieces)).batch_size([40, 7, 100][restart % 3]);
        match stop_after(3, &pieces, run) {
            Err(Error::Cancelled) => None,
            report => Some((restart, report.unwrap())),
        }
    };
    let (restarts, report) = (0..100).find_map(attempt).unwrap();
    assert!(restarts > 1);
    let rows = |out: &Folder| fs::read_to_string(out.path("rows.csv")).unwrap();
    assert_eq!(rows(&pieces), rows(&whole), "{}", what.display());
    assert_eq!(
        (report.sources[0].rows, report.dropped),
        (expected.sources[0].rows, expected.dropped)
    );
}

#[test]
fn every_kind_of_input_continues_where_it_stopped() {
    let (folder, mut topic) = (Folder::new(), partitions(150));
    topic[1][70].time = -1;
    let mut files = segments(&topic, 60);
    files.push(&topic[0][55..65]);
    for layout in ["confluent.json", "aiven.parquet", "spark.parquet"] {
        let location = write_archive(&folder, layout, &files);
        check(|run| run.input("orders", &location), &location);
        check(|run| run.input("orders", &location).order_by("orders", "amount"), &location);
    }
    let ordered = arrival_order(&topic);
    let flat = ordered.iter().map(|r| r.flat(json!({"id": r.id}))).collect_vec();
    folder.write("plain/1.parquet", &flat[..250]);
    folder.write("plain/2.json", &flat[250..]);
    check(|run| run.input("orders", folder.path("plain")), &folder.path("plain"));
    let log = ordered.iter().map(|r| json!({"topic": "orders", "key": r.id, "value": r.value()}));
    let log = folder.write("log.json", &log.collect_vec());
    check(|run| run.records(&log), &log);
}

#[test]
fn input_that_has_changed_is_refused() {
    let rows = |amount: i64| vec![json!({"id": "k", "amount": amount, "ts": 1}); 10];
    type Change<'a> = &'a dyn Fn(&Folder);
    let changes: [(Change, &str); 3] = [
        (&|it| drop(it.write("in/2.json", &rows(8))), "2.json has changed"),
        (
            &|it| drop(it.write("in/1.json", &rows(7))),
            "1.json comes before files that have been read",
        ),
        (&|it| fs::rename(it.path("in/2.json"), it.path("in/3.json")).unwrap(), "2.json has gone"),
    ];
    for (change, message) in changes {
        let folder = Folder::new();
        folder.write("in/2.json", &rows(7));
        let run = || {
            stop_after(2, &folder, ids(&folder).input("orders", folder.path("in")).batch_size(1))
        };
        assert!(matches!(run(), Err(Error::Cancelled)));
        change(&folder);
        let error = run().unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
