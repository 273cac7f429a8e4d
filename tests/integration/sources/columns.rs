//! Declared columns, and those that files have.

use std::sync::Arc;

use arrow::array::{Float64Array, Int8Array, UInt64Array};
use rowtime::{Reason, Run};
use serde_json::json;

use super::{Folder, columns, execute, refused};

#[test]
fn columns_match_in_any_case_and_convert_only_without_loss() {
    let batch = columns([
        ("Small", Arc::new(Int8Array::from(vec![1, 2, 3]))),
        ("unsigned", Arc::new(UInt64Array::from(vec![4, u64::MAX, 5]))),
        ("real", Arc::new(Float64Array::from(vec![6.0, 7.0, 8.5]))),
    ]);
    let script =
        "CREATE STREAM t (small DOUBLE, unsigned BIGINT, real INT); SELECT * FROM t EMIT CHANGES;";
    let folder = Folder::new();
    let ran = execute(Run::new(script).input("t", folder.write_batch("t.parquet", &batch)));
    assert_eq!((ran.dropped(Reason::Malformed), ran.rows), (2, vec!["1.0 4 6".into()]));
}

#[test]
fn a_type_that_cannot_fit_names_the_file_and_column() {
    let folder = Folder::new();
    let path = folder.write("t.parquet", &[json!({"n": [1]})]);
    let run = Run::new("CREATE STREAM t (n INT); SELECT n FROM t EMIT CHANGES;").input("t", path);
    refused(run, &["t.parquet, column N: ARRAY<BIGINT> cannot be read as INT"]);
}

#[test]
fn files_may_gain_columns_and_widen_them() {
    for extension in ["parquet", "json"] {
        let folder = Folder::new();
        folder.write(&format!("in/1.{extension}"), &[json!({"n": 1})]);
        folder.write(&format!("in/2.{extension}"), &[json!({"N": 2.5, "note": "new"})]);
        for declaration in ["", "CREATE STREAM t (n DOUBLE, note STRING);"] {
            let run = Run::new(format!("{declaration} SELECT * FROM t EMIT CHANGES;"));
            assert_eq!(execute(run.input("t", folder.path("in"))).rows, ["1.0 NULL", "2.5 new"]);
        }
    }
}

#[test]
fn a_column_that_one_file_in_hundreds_has_is_not_lost() {
    let folder = Folder::new();
    for n in 0..200 {
        let row = if n == 2 { json!({"n": n, "note": "rare"}) } else { json!({"n": n}) };
        folder.write(&format!("in/{n}.parquet"), &[row]);
    }
    let run = |sql: &str| execute(Run::new(sql).input("t", folder.path("in")));
    assert_eq!(run("SELECT * FROM t EMIT CHANGES;").rows[2], "2 rare");
    assert_eq!(run("SELECT note FROM t EMIT CHANGES;").rows[2], "rare");
}

#[test]
fn a_used_column_that_no_file_has_is_an_error_with_a_suggestion() {
    let folder = Folder::new();
    let declaration = "CREATE STREAM t (n INT, zipcode STRING) WITH (KAFKA_TOPIC='t');";
    let select =
        |column: &str| Run::new(format!("{declaration} SELECT {column} FROM t EMIT CHANGES;"));
    let row = [json!({"n": 1, "zip_code": "a"})];
    for name in ["t.parquet", "t.json", "t.arrow"] {
        let path = folder.write(name, &row);
        refused(
            select("zipcode").input("t", &path),
            &["has no column ZIPCODE", "Did you mean zip_code?"],
        );
        assert_eq!(execute(select("n").input("t", &path)).rows, ["1"]);
    }
    let log = folder.write("log.json", &[json!({"topic": "t", "value": row[0], "timestamp": 1})]);
    assert_eq!(execute(select("zipcode").records(log)).rows, ["NULL"]);
}
