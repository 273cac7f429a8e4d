//! `--from` and `--to` give exactly that range of a full run's results.

use std::path::Path;

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rowtime::Run;
use serde_json::json;

use super::topic::{ORDERS, partitions, segments, write_archive};
use super::{Folder, HOUR, START, execute};

const WINDOWS: [&str; 2] = [
    "TUMBLING (SIZE 10 MINUTES, GRACE PERIOD 1 MINUTE)",
    "HOPPING (SIZE 30 MINUTES, ADVANCE BY 10 MINUTES, GRACE PERIOD 1 MINUTE)",
];

/// Returns how many rows the ranged run read. A result's first value is the time that is ranged.
#[track_caller]
fn check(run: impl Fn() -> Run, from: i64, to: i64) -> u64 {
    let is_in_range =
        |row: &String| (from..to).contains(&row.split(' ').next().unwrap().parse().unwrap());
    let expected = execute(run()).rows.into_iter().filter(is_in_range).collect_vec();
    let ranged = execute(run().range(Some(from), Some(to)));
    assert!(!expected.is_empty());
    assert_eq!(ranged.rows, expected);
    ranged.rows_read()
}

fn sums(window: &str, location: &Path) -> Run {
    let query = format!(
        "SELECT WINDOWSTART, item, SUM(amount) FROM orders WINDOW {window} GROUP BY item EMIT CHANGES;"
    );
    Run::new(ORDERS.to_owned() + &query).input("orders", location)
}

/// A row a minute. With `strays`, some are hours early or late.
fn write_plain(folder: &Folder, name: &str, seed: u64, strays: bool) {
    let mut random = StdRng::seed_from_u64(seed);
    let rows = (0..1500).map(|n| {
        let stray =
            if strays && random.random_ratio(1, 150) { random.random_range(-400..100) } else { 0 };
        let ts = START + (n + stray + random.random_range(0..4)) * 60_000;
        json!({"id": format!("k{}", n % 7), "item": "i", "amount": n, "ts": ts})
    });
    for (part, rows) in rows.collect_vec().chunks(400).enumerate() {
        folder.write(&format!("{name}/{part}.parquet"), rows);
    }
}

#[test]
fn a_few_hours_of_plain_files_take_a_few_hours_reading() {
    let folder = Folder::new();
    write_plain(&folder, "in", 0, false);
    for window in WINDOWS {
        let run = || sums(window, &folder.path("in")).batch_size(50);
        let read = check(run, START + 10 * HOUR, START + 12 * HOUR);
        // Three row groups touch the range, and one more batch shows that it has ended.
        assert!(read <= 350, "{read}");
    }
}

#[test]
fn rows_outside_the_range_still_decide_what_is_late() {
    for seed in 0..6 {
        let folder = Folder::new();
        write_plain(&folder, "in", seed, true);
        let from = START + (seed as i64 * 3 + 1) * HOUR;
        check(|| sums(WINDOWS[seed as usize % 2], &folder.path("in")), from, from + 3 * HOUR);
    }
}

#[test]
fn an_archive_is_read_only_around_the_range() {
    let (folder, topic) = (Folder::new(), partitions(600));
    for layout in ["confluent.parquet", "confluent-by-time.parquet", "aiven.parquet"] {
        let location = write_archive(&folder, layout, &segments(&topic, 50));
        let read = check(|| sums(WINDOWS[0], &location), START + 4 * HOUR, START + 5 * HOUR);
        assert!(read <= 600 || layout == "aiven.parquet", "{layout}: {read}");
    }
}

#[test]
fn an_interval_join_reads_both_sides_around_the_range() {
    for (seed, strays) in [(1, false), (2, true), (3, true)] {
        let folder = Folder::new();
        write_plain(&folder, "a", seed, strays);
        write_plain(&folder, "b", seed + 10, strays);
        let run = || {
            let script = "CREATE STREAM j AS SELECT a.id, a.amount AS x, b.amount AS y FROM a LEFT JOIN b
                WITHIN 5 MINUTES GRACE PERIOD 2 MINUTES ON a.id = b.id; SELECT ROWTIME, x, y FROM j EMIT CHANGES;";
            ["a", "b"].iter().fold(Run::new(script), |run, it| {
                run.input(it, folder.path(it)).time(it, "ts", None)
            })
        };
        let read = check(run, START + 8 * HOUR, START + 11 * HOUR);
        assert!(strays || read <= 800, "{read}");
    }
}
