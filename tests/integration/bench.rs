//! `rowtime bench`, its jobs and its generator.

use std::process::{Command, Output};

use rowtime::bench::{Events, functions, operators};
use rowtime::{Run, function_reference};
use serde_json::Value;

fn events(rows: usize) -> Events {
    Events { rows, keys: 20.try_into().unwrap(), rate: 2.try_into().unwrap(), seed: 7 }
}

fn bench(arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rowtime"));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).arg("bench").args(arguments).output().unwrap()
}

fn figures(arguments: &[&str]) -> Vec<Value> {
    let output = bench(&[arguments, &["--json"]].concat());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn every_job_gives_rows_and_drops_none() {
    for job in operators().chain(functions()) {
        let name = job.name();
        let outcome = job.prepare(&events(200)).and_then(Run::execute);
        let report = outcome.unwrap_or_else(|error| panic!("{name}: {error}")).report;
        assert!(report.sources.values().all(|source| source.rows == 200), "{name}");
        assert!(report.outputs[0].rows > 0, "{name}");
        assert_eq!((report.dropped.total(), report.failed_expressions), (0, 0), "{name}");
    }
}

#[test]
fn every_documented_function_has_a_job() {
    let reference = function_reference();
    let mut documented: Vec<_> =
        reference.lines().filter_map(|it| it.strip_prefix("### ")).collect();
    let mut timed: Vec<_> = functions().map(|job| job.name()).collect();
    documented.sort_unstable();
    timed.sort_unstable();
    assert_eq!(timed, documented);
}

#[test]
fn generator_fills_every_type_and_repeats_itself_for_a_seed() {
    let sql = "CREATE STREAM s (k STRING KEY, a BOOLEAN, b INT, c DOUBLE, d DECIMAL(2, 2),
                 e DECIMAL(50, 4), f BYTES, g DATE, h TIME, i TIMESTAMP,
                 j STRUCT<x ARRAY<BIGINT>, y MAP<STRING, DOUBLE>>)
               WITH (KAFKA_TOPIC='s', FORMAT='JSON');
               SELECT * FROM s EMIT CHANGES;";
    let generate = |seed| {
        let run = Run::new(sql).output(rowtime::Output::memory());
        let run = Events { seed, ..events(50) }.supply(run).unwrap();
        run.execute().unwrap().results.remove(0).batches
    };
    let batches = generate(1);
    assert_eq!((batches[0].num_rows(), batches[0].num_columns()), (50, 11));
    assert!(batches[0].columns().iter().all(|column| column.null_count() == 0));
    assert_eq!(batches, generate(1));
    assert_ne!(batches, generate(2));
}

#[test]
fn generator_writes_time_as_the_source_declares_it() {
    for (column, properties) in [
        ("BIGINT", ""),
        ("BIGINT", ", TIMESTAMP='t'"),
        ("BIGINT", ", TIMESTAMP='t', TIMESTAMP_UNIT='s'"),
        ("TIMESTAMP", ", TIMESTAMP='t'"),
        ("STRING", ", TIMESTAMP='t', TIMESTAMP_FORMAT='dd/MM/yyyy HH:mm:ss'"),
    ] {
        let sql = format!(
            "CREATE STREAM s (t {column}) WITH (KAFKA_TOPIC='s', FORMAT='JSON'{properties});
             SELECT COUNT(*) FROM s WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY 1 EMIT FINAL;"
        );
        // At two rows a second, these span two and a half minutes.
        let run = events(300).supply(Run::new(sql).output(rowtime::Output::nowhere())).unwrap();
        let report = run.execute().unwrap().report;
        assert_eq!((report.outputs[0].rows, report.dropped.total()), (3, 0), "{properties}");
    }
}

#[test]
fn table_has_a_line_for_each_job() {
    let output = bench(&["--only", "filter,FILTER,md5", "--rows", "1000"]);
    let table = String::from_utf8(output.stdout).unwrap();
    let lines: Vec<Vec<_>> =
        table.lines().map(|it| it.split_whitespace().take(2).collect()).collect();
    assert_eq!(
        lines,
        [["job", "rows"], ["filter", "1,000"], ["FILTER", "1,000"], ["MD5", "1,000"]]
    );
}

#[test]
fn script_reads_its_own_input_and_generates_the_rest() {
    let sql = "CREATE TABLE names (id BIGINT PRIMARY KEY, name STRING)
                 WITH (KAFKA_TOPIC='names', FORMAT='JSON');
               SELECT o.amount, n.name FROM orders o LEFT JOIN names n ON o.orderId = n.id
               EMIT CHANGES;";
    let figures = figures(&["-e", sql, "--input", "orders=data/orders.parquet", "--rows", "50"]);
    assert_eq!((&figures[0]["rows_in"], &figures[0]["rows_out"]), (&1050.into(), &1000.into()));
}

#[cfg(unix)]
#[test]
fn memory_leaves_out_the_generated_input() {
    // A job that keeps nothing, on rows of over 40 bytes each.
    let figures = figures(&["--only", "project", "--rows", "1000000"]);
    assert!(figures[0]["peak_memory_bytes"].as_u64().unwrap() < 40_000_000);
}

#[test]
fn unknown_job_and_input_without_a_script_are_refused() {
    for (arguments, expected) in [
        (["--only", "sesion"], "sesion is neither a function nor one of"),
        (["--input", "orders=data/orders.parquet"], "need a script"),
    ] {
        let output = bench(&arguments);
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(expected));
    }
}

#[test]
fn documented_commands_run() {
    let page = include_str!("../../docs/benchmarks.md");
    let commands: Vec<_> =
        page.lines().filter_map(|it| it.strip_prefix("rowtime bench ")).collect();
    assert!(!commands.is_empty());
    for command in commands {
        let output = bench(&command.split(' ').collect::<Vec<_>>());
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    }
}
