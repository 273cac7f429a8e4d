//! A hostile session gives the command line's rows.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use arrow::ipc::reader::FileReader;
use rowtime::SessionContextExt;

use super::*;

const SOURCES: &str = "
    CREATE STREAM events (seq BIGINT, ts BIGINT, k STRING, v DOUBLE) WITH (TIMESTAMP='ts');
    CREATE STREAM others (seq BIGINT, ts BIGINT, k STRING) WITH (KAFKA_TOPIC='more', TIMESTAMP='ts');
    CREATE TABLE latest (k STRING PRIMARY KEY, seq BIGINT, ts BIGINT)
        WITH (KAFKA_TOPIC='more', TIMESTAMP='ts');";

/// Each result starts with a key `k`.
const QUERIES: [&str; 6] = [
    COUNTS,
    "CREATE TABLE t AS SELECT k, SUM(v) AS total FROM events
     WINDOW HOPPING (SIZE 1 SECOND, ADVANCE BY 300 MILLISECONDS, GRACE PERIOD 0 SECONDS) GROUP BY k;",
    "SELECT k, COUNT(*) AS n FROM events
     WINDOW SESSION (150 MILLISECONDS, GRACE PERIOD 50 MILLISECONDS) GROUP BY k EMIT CHANGES;",
    "SELECT k, COLLECT_LIST(seq) AS seen FROM events
     WINDOW SESSION (150 MILLISECONDS, GRACE PERIOD 50 MILLISECONDS) GROUP BY k EMIT FINAL;",
    "SELECT e.k AS k, e.seq AS a, o.seq AS b FROM events e
     LEFT JOIN others o WITHIN 60 MILLISECONDS GRACE PERIOD 100 MILLISECONDS ON e.k = o.k EMIT CHANGES;",
    "SELECT e.k AS k, e.seq AS a, l.seq AS b FROM events e JOIN latest l ON e.k = l.k EMIT CHANGES;",
];

fn command_line(folder: &Path, script: &str) -> Vec<String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rowtime"));
    command.current_dir(folder).args(["run", "-e", script, "--output", "out.arrow"]);
    let ran = command.args(["--input", "events=events", "--input", "more=more"]).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    let reader = FileReader::try_new(File::open(folder.join("out.arrow")).unwrap(), None).unwrap();
    lines(&reader.map(Result::unwrap).collect_vec())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn many_files_under_an_outer_where_and_limit_give_the_command_lines_rows() {
    let folder = tempfile::tempdir().unwrap();
    // A filter that keeps every row makes DataFusion, not rowtime, read the files.
    let (direct, through_a_view) = (hostile(), hostile());
    for (seed, name) in (0..).zip(["events", "more"]) {
        let path = folder.path().join(name);
        write_parquet(&path, &pieces(&events(720, seed), 30));
        direct.register_parquet(name, path.to_str().unwrap(), Default::default()).await.unwrap();
        let all = direct.table(name).await.unwrap().filter(col("seq").gt_eq(lit(0))).unwrap();
        through_a_view.register_table(name, all.into_view()).unwrap();
    }
    for query in QUERIES {
        let script = format!("{SOURCES}{query}");
        let expected = command_line(folder.path(), &script);
        let of_one_key =
            expected.iter().filter(|row| row.starts_with("k3 ")).cloned().collect_vec();
        assert!(of_one_key.len() > 10, "{query}");
        for (ctx, reader) in [(&direct, "24 Parquet files"), (&through_a_view, "DataSourceExec")] {
            let result = ctx.ksql(&script).await.unwrap();
            let plan = rows(result.clone().explain(false, false).unwrap()).await.concat();
            assert!(plan.contains(&format!("EVENTS={reader}")), "{plan}");
            assert_eq!(rows(result.clone()).await, expected, "{query}");

            let filtered = result.filter(col("k").eq(lit("k3"))).unwrap();
            assert_eq!(rows(filtered.clone()).await, of_one_key, "{query}");
            assert_eq!(
                rows(filtered.limit(0, Some(10)).unwrap()).await,
                of_one_key[..10],
                "{query}"
            );
        }
    }
}

#[tokio::test]
async fn table_function_under_where_and_limit_gives_the_command_lines_rows() {
    let (folder, ctx) = (tempfile::tempdir().unwrap(), hostile());
    for name in ["events", "more"] {
        write_parquet(&folder.path().join(name), &pieces(&events(720, 3), 30));
    }
    let path = folder.path().join("events");
    ctx.register_parquet("events", path.to_str().unwrap(), Default::default()).await.unwrap();
    ctx.register_ksql();
    let script = format!("{SOURCES}{COUNTS}");
    let sql = format!(
        "SELECT * FROM ksql('{}') WHERE k = 'k3' AND latest > 300 LIMIT 12",
        script.replace('\'', "''")
    );
    let is_late_in_the_run =
        |row: &String| row.split(' ').nth(2).unwrap().parse::<i64>().unwrap() > 300;
    let expected = command_line(folder.path(), &script).into_iter();
    let expected = expected.filter(|row| row.starts_with("k3 ") && is_late_in_the_run(row));
    assert_eq!(rows(ctx.sql(&sql).await.unwrap()).await, expected.take(12).collect_vec());
}
