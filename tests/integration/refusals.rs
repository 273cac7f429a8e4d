//! Bad input at the command line: a clear error or a reported row, and never a panic.

use std::fs::{self, File};
use std::process::Command;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use tempfile::TempDir;

const DECLARATION: &str =
    "CREATE STREAM s (k STRING KEY, ts BIGINT) WITH (TIMESTAMP='ts', TIMESTAMP_UNIT='ms');";
const COUNT: &str =
    "SELECT k, COUNT(*) AS n FROM s WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY k EMIT FINAL;";

/// A folder with `s.parquet`, which has a row for each of `times`.
fn folder_with(times: &[i64]) -> TempDir {
    let keys: ArrayRef = Arc::new(StringArray::from(vec!["a"; times.len()]));
    let times: ArrayRef = Arc::new(Int64Array::from(times.to_vec()));
    let batch = RecordBatch::try_from_iter([("k", keys), ("ts", times)]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let file = File::create(folder.path().join("s.parquet")).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    folder
}

/// Runs `script` from `s.parquet` to `out.csv`, and gives the exit status and stderr.
fn run(folder: &TempDir, script: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rowtime"));
    command.args(["run", "-e", script, "--input", "s=s.parquet", "--output", "out.csv"]);
    let output = command.current_dir(folder).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn assert_refused(folder: &TempDir, script: &str, status: i32, parts: &[&str]) {
    let out = folder.path().join("out.csv");
    fs::write(&out, "earlier").unwrap();
    let (actual, stderr) = run(folder, script);
    assert!(
        actual == status && parts.iter().all(|part| stderr.contains(part)),
        "{actual}: {stderr}"
    );
    assert_eq!(fs::read_to_string(out).unwrap(), "earlier");
}

#[test]
fn missing_file_is_named() {
    for declaration in ["", DECLARATION] {
        let folder = tempfile::tempdir().unwrap();
        assert_refused(&folder, &format!("{declaration}{COUNT}"), 2, &["s.parquet"]);
    }
}

#[test]
fn truncated_parquet_file_is_named() {
    let folder = folder_with(&[1, 2, 3]);
    let path = folder.path().join("s.parquet");
    let bytes = fs::read(&path).unwrap();
    for kept in [0, 4, bytes.len() / 2, bytes.len() - 1] {
        fs::write(&path, &bytes[..kept]).unwrap();
        assert_refused(&folder, &format!("{DECLARATION}{COUNT}"), 1, &["s.parquet"]);
    }
}

#[test]
fn column_of_the_wrong_type_is_named() {
    let script = "CREATE STREAM s (ts ARRAY<INT>); SELECT ts FROM s EMIT CHANGES;";
    assert_refused(&folder_with(&[1]), script, 2, &["s.parquet", "TS", "ARRAY"]);
}

#[test]
fn window_of_no_size_is_refused_at_its_place() {
    let script = format!("{DECLARATION}\n{}", COUNT.replace("1 HOUR", "0 HOURS"));
    assert_refused(&folder_with(&[1]), &script, 2, &["above zero", "SQL:2:39"]);
}

#[test]
fn times_near_the_limits_are_used_or_reported() {
    let folder = folder_with(&[i64::MIN, -1, 0, i64::MAX - 1, i64::MAX]);
    let windowed = |window: &str| {
        format!("SELECT COUNT(*) AS n FROM s WINDOW {window} GROUP BY k EMIT FINAL;")
    };
    let join = "SELECT a.k FROM s a FULL JOIN s b WITHIN 1 HOUR GRACE PERIOD 1 HOUR ON a.k = b.k EMIT CHANGES;";
    let cases = [
        (windowed("TUMBLING (SIZE 1 HOUR)"), "4 bad_timestamp", 1),
        (windowed("HOPPING (SIZE 2 HOURS, ADVANCE BY 1 HOUR)"), "4 bad_timestamp", 1),
        (windowed("TUMBLING (SIZE 1 MONTH, TIME ZONE 'Asia/Tokyo')"), "4 bad_timestamp", 1),
        (windowed("SESSION (1 HOUR)"), "2 bad_timestamp", 2),
        (join.into(), "2 bad_timestamp", 5),
    ];
    for (query, dropped, rows) in cases {
        let (status, stderr) = run(&folder, &format!("{DECLARATION}{query}"));
        assert!(status == 0 && stderr.contains(dropped), "{query}\n{stderr}");
        let written = fs::read_to_string(folder.path().join("out.csv")).unwrap();
        assert_eq!(written.lines().count() - 1, rows, "{query}\n{written}");
    }
}
