//! Scripts and expressions, from the parser through to a run.

use std::fs;

use rowtime::{Error, Run, evaluate};
use serde_json::json;
use tempfile::TempDir;

use super::mutate::Mutator;
use super::survive;
use crate::seeds::seeds;

/// Each with the space after it.
const TOKEN: &str = r"(?s)('[^']*'|\d+(\.\d+)?|\w+|->|=>|[<>!]=|\|\||.)\s*";

const EXTREMES: &[&str] = &[
    "0 ",
    "1 ",
    "77 ",
    "2147483647 ",
    "2147483648 ",
    "106751991167 ",
    "9223372036854775807 ",
    "9223372036854775808 ",
    "0.000000000000000000000000000000000000001 ",
    "99999999999999999999999999999999999999.9 ",
    "1E308 ",
    "1E999999999999 ",
    "'' ",
    "'İ𝒳é' ",
    "'-9223372036854775808' ",
    "'+999999999-12-31' ",
    "NULL ",
];

/// Anything else would be a fault in rowtime, or a message in DataFusion's words.
fn assert_explained<T>(outcome: rowtime::Result<T>) {
    if let Err(error) = outcome {
        assert!(matches!(error, Error::Invalid(_) | Error::Failed(_)), "{error:?}");
    }
}

#[test]
fn damaged_expressions_give_a_value_or_a_message() {
    let files = glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sql/functions/*.expr"));
    let checks: String =
        files.unwrap().map(|path| fs::read_to_string(path.unwrap()).unwrap()).collect();
    let expressions = checks.lines().filter_map(|check| Some(check.rsplit_once(" =>")?.0));
    let mutator = Mutator::new(expressions, TOKEN, EXTREMES);
    let mutants = seeds(3000).map(|mut rng| mutator.mutant(&mut rng));
    survive(mutants, |expression| assert_explained(evaluate(expression)));
}

/// For the topics of `scripts.sql`, with NULLs, tombstones and times at both ends of their range.
fn record_log() -> String {
    let times = [0, 5, 3, 3, 90_000, 7, 1_700_000_000_000, i64::MAX - 1, i64::MAX, 12];
    let line = |(at, time): (usize, i64), topic| {
        let value = match at % 5 {
            3 => json!(null),
            4 => json!({}),
            _ => json!({
                "N": at % 2, "B": time, "D": 0.5, "P": 12.25, "S": "1970-01-02", "T": time,
                "A": [1, null], "M": {"x": 1}, "R": {"X": 1, "Y": "y"},
            }),
        };
        let key = (at != 5).then_some(at % 2);
        format!("{}\n", json!({"topic": topic, "timestamp": time, "key": key, "value": value}))
    };
    let records = times.into_iter().enumerate();
    records.flat_map(|record| ["U", "V", "L", "O"].map(|topic| line(record, topic))).collect()
}

#[test]
fn damaged_scripts_run_or_give_a_message() {
    let folder = TempDir::new().unwrap();
    let [records, emitted] = ["in.jsonl", "out.jsonl"].map(|name| folder.path().join(name));
    fs::write(&records, record_log()).unwrap();
    let (sources, scripts) = include_str!("scripts.sql").split_once("\n\n").unwrap();
    let run = |script: &str| {
        let run = Run::new(format!("{sources}\n{script}")).threads(1);
        run.records(&records).emit_records(&emitted).execute()
    };
    for script in scripts.split("\n\n") {
        run(script).unwrap_or_else(|error| panic!("{script}\n{error}"));
    }
    let mutator = Mutator::new(scripts.split("\n\n"), TOKEN, EXTREMES);
    let mutants = seeds(1000).map(|mut rng| mutator.mutant(&mut rng));
    survive(mutants, |script| assert_explained(run(script)));
}
