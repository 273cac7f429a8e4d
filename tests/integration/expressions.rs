//! The checks in `tests/sql/functions/*.expr`, and those in the documentation.
//!
//! A check is one line: an expression, ` => `, and then its result cast to STRING, `NULL`,
//! `fails: ` and part of the row's failure, or `error: ` and part of the statement's error.

use std::fs;
use std::path::{Path, PathBuf};

use datafusion::common::ScalarValue;
use rowtime::{Evaluation, evaluate, function_reference};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// What the check's expression gives, if that is not what it says.
fn mismatch(check: &str) -> Option<String> {
    let (expression, expected) = check.rsplit_once(" =>").expect("a check has an arrow");
    let expected = expected.strip_prefix(' ').unwrap_or(expected);
    let outcome = evaluate(expression).and_then(|evaluation| match evaluation.value.is_null() {
        true => Ok(evaluation),
        false => evaluate(&format!("CAST({expression} AS STRING)")),
    });
    let passes = match (&outcome, expected.split_once(": ")) {
        (Err(error), Some(("error", part))) => {
            // The script's own line is quoted in the error, and must not satisfy the check.
            error.to_string().lines().any(|line| !line.starts_with("1 |") && line.contains(part))
        }
        (Err(_), _) => false,
        (Ok(Evaluation { value, failure }), Some(("fails", part))) => {
            value.is_null() && failure.as_ref().is_some_and(|failure| failure.contains(part))
        }
        (Ok(Evaluation { value, .. }), _) if expected == "NULL" => value.is_null(),
        (Ok(Evaluation { value, .. }), _) => *value == ScalarValue::from(expected),
    };
    (!passes).then(|| format!("{check}\n    gives {outcome:?}\n"))
}

fn assert_checks<'a>(lines: impl Iterator<Item = &'a str>) {
    let checks: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with("--")).collect();
    assert!(!checks.is_empty());
    let mismatches: String = checks.into_iter().filter_map(mismatch).collect();
    assert!(mismatches.is_empty(), "\n{mismatches}");
}

#[test]
fn expressions_give_what_the_check_files_say() {
    let files = fs::read_dir(in_repository("tests/sql/functions")).unwrap();
    let paths = files.map(|file| file.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "expr"));
    let texts: Vec<_> = paths.map(|path| fs::read_to_string(path).unwrap()).collect();
    assert_checks(texts.iter().flat_map(|text| text.lines()));
}

#[test]
fn scalar_functions_give_what_their_examples_say() {
    assert_checks(rowtime_udfs::all().map(|function| function.example));
}

#[test]
fn examples_in_the_manual_hold() {
    let page = fs::read_to_string(in_repository("docs/expressions.md")).unwrap();
    assert_checks(
        page.split("```text")
            .skip(1)
            .flat_map(|block| block.lines().take_while(|line| *line != "```")),
    );
}

#[test]
fn function_reference_is_current() {
    let (path, generated) = (in_repository("docs/functions.md"), function_reference());
    if std::env::var_os("ROWTIME_REWRITE").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    let is_current = fs::read_to_string(path).unwrap() == generated;
    assert!(is_current, "run: ROWTIME_REWRITE=1 cargo test function_reference");
}
