//! `--from` and `--to` give exactly a full run's results in that range, whatever input they skip.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rowtime::{AtEnd, Output, Run};

const ROWS: i64 = 400;

const PREAMBLE: &str = "
    CREATE STREAM s (k BIGINT KEY, ts BIGINT, v BIGINT) WITH (TIMESTAMP='ts');
    CREATE STREAM pairs AS SELECT a.k AS k, b.v AS v FROM s a
        LEFT JOIN s b WITHIN (3 MILLISECONDS, 9 MILLISECONDS) GRACE PERIOD 12 MILLISECONDS ON a.k = b.v;
    CREATE STREAM moved WITH (TIMESTAMP='ts') AS SELECT k, ts + 90 AS ts, v FROM s;
    CREATE TABLE small AS SELECT k, SUM(v) AS v FROM s
        WINDOW HOPPING (SIZE 30 MILLISECONDS, ADVANCE BY 5 MILLISECONDS, GRACE PERIOD 4 MILLISECONDS) GROUP BY k;
    CREATE TABLE totals AS SELECT k, SUM(v) AS v FROM s GROUP BY k;";

/// Small row groups of rows that are mostly in order, with a few far ahead or behind.
fn write_input(path: &Path, rng: &mut StdRng) {
    let mut column = |value: fn(i64, &mut StdRng) -> i64| {
        Arc::new(Int64Array::from_iter_values((0..ROWS).map(|row| value(row, rng)))) as ArrayRef
    };
    let time = |row, rng: &mut StdRng| {
        let spread = if rng.random_ratio(1, 40) { 60 } else { 6 };
        100 + row + rng.random_range(-spread..spread)
    };
    let small = |_, rng: &mut StdRng| rng.random_range(0..8);
    let columns = [("k", column(small)), ("ts", column(time)), ("v", column(small))];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(7)).build();
    let file = File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

/// Each row's first three columns, and how many rows were read.
fn results(run: Run) -> (Vec<[Option<i64>; 3]>, u64) {
    let outcome =
        run.order_by("s", "file").batch_size(16).output(Output::memory()).execute().unwrap();
    let mut rows = Vec::new();
    for batch in &outcome.results[0].batches {
        let [a, b, c] = [0, 1, 2].map(|index| batch.column(index).as_primitive::<Int64Type>());
        rows.extend(itertools::izip!(a, b, c).map(<[_; 3]>::from));
    }
    (rows, outcome.report.sources["S"].rows)
}

#[test]
fn range_gives_the_full_runs_rows_and_skips_what_it_can() {
    let windowed = |from: &str, window: &str, emit: &str| {
        format!("SELECT WINDOWSTART, k, SUM(v) FROM {from} WINDOW {window} GROUP BY k EMIT {emit};")
    };
    let tumbling = "TUMBLING (SIZE 20 MILLISECONDS, GRACE PERIOD 5 MILLISECONDS)";
    let queries = [
        ("SELECT ROWTIME, k, v FROM s WHERE v > 2 EMIT CHANGES;".into(), true),
        ("SELECT ROWTIME, k, v FROM pairs EMIT CHANGES;".into(), true),
        ("SELECT WINDOWSTART, k, v FROM small;".into(), true),
        ("SELECT WINDOWSTART, k, v FROM small WHERE v % 2 = 0 EMIT CHANGES;".into(), true),
        (windowed("s", tumbling, "FINAL"), true),
        (windowed("pairs", tumbling, "CHANGES"), true),
        (windowed("small", tumbling, "FINAL"), true),
        (windowed("moved", tumbling, "FINAL"), false),
        (windowed("s", "SESSION (9 MILLISECONDS, GRACE PERIOD 5 MILLISECONDS)", "FINAL"), false),
        ("SELECT ROWTIME, s.v, t.v FROM s JOIN totals t ON s.k = t.k EMIT CHANGES;".into(), false),
    ];
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(1));
    let path = folder.path().join("s.parquet");
    for (query, skips) in queries {
        for at_end in [AtEnd::Flush, AtEnd::Flush, AtEnd::Hold] {
            write_input(&path, &mut rng);
            let run = || Run::new(format!("{PREAMBLE}{query}")).input("s", &path).at_end(at_end);
            let from = rng.random_range(200..300);
            let to = from + rng.random_range(20..80);
            let (mut expected, _) = results(run());
            expected.retain(|[time, ..]| time.is_some_and(|time| (from..to).contains(&time)));
            let (mut actual, read) = results(run().range(Some(from), Some(to)));
            // The keys of a hopping window that is given whole may come in another order.
            if query.ends_with("FROM small;") {
                actual.sort();
                expected.sort();
            }
            assert!(!expected.is_empty());
            assert_eq!(actual, expected, "{query} in {from}..{to}");
            assert!(at_end == AtEnd::Hold || (read < ROWS as u64) == skips, "{query} read {read}");
        }
    }
}
