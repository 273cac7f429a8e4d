//! The cases in `tests/sql/scripts/*.test`. `tests/sql/README.md` gives their form.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use itertools::Itertools;

/// A case's text by section. The script is the section with no name.
type Sections<'a> = HashMap<&'a str, Vec<&'a str>>;

/// The lines of `case`, each after those of the same section in `shared`.
fn sections<'a>(shared: &'a str, case: &'a str) -> Sections<'a> {
    let mut sections = Sections::new();
    for text in [shared, case] {
        let mut current = "";
        for line in text.lines().filter(|line| !line.is_empty()) {
            match line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                Some(name) => current = name,
                None => sections.entry(current).or_default().push(line),
            }
        }
    }
    sections
}

/// `topic timestamp key value` as a line of a record log.
fn record(line: &str) -> String {
    if line.starts_with('{') {
        return line.into();
    }
    let (topic, time, key, value) = line.splitn(4, ' ').collect_tuple().expect("four parts");
    format!(r#"{{"topic": "{topic}", "timestamp": {time}, "key": {key}, "value": {value}}}"#)
}

/// What the case gives, if that is not what it says.
fn mismatch(sections: &Sections, batch_size: &str) -> Option<String> {
    let lines = |name: &str| sections.get(name).cloned().unwrap_or_default();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("case.sql"), lines("").join("\n")).unwrap();
    fs::write(folder.path().join("in.jsonl"), lines("in").into_iter().map(record).join("\n"))
        .unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_rowtime"));
    if sections.contains_key("ksqldb") {
        command.args(["check", "case.sql", "--ksqldb"]);
    } else {
        command.args(["run", "case.sql", "--records", "in.jsonl", "--format", "csv"]);
        command.args(["--batch-size", batch_size]);
    }
    command.args(lines("args").iter().flat_map(|line| line.split(' ')));
    let output = command.current_dir(&folder).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));

    let refusal = [lines("error"), lines("ksqldb")].concat();
    let is_said = |part: &&str| stderr.contains(part);
    let passes = output.status.code() == Some(if refusal.is_empty() { 0 } else { 2 })
        && stdout.lines().eq(lines("out"))
        && refusal.iter().chain(&lines("summary")).all(is_said);
    (!passes).then(|| format!("at batch size {batch_size}:\n{stdout}{stderr}"))
}

fn assert_cases(file: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/sql/scripts/{file}.test"));
    let text = fs::read_to_string(path).unwrap();
    let mut parts = text.split("\n== ");
    let shared = parts.next().unwrap();
    let cases = parts.map(|case| case.split_once('\n').expect("a case has a body")).collect_vec();
    assert!(!cases.is_empty());
    let fault = |(name, body): (&str, &str)| {
        let sections = sections(shared, body);
        let sizes = if sections.contains_key("out") { &["1", "8192"][..] } else { &["8192"] };
        sizes
            .iter()
            .find_map(|size| mismatch(&sections, size))
            .map(|it| format!("== {name}, {it}\n"))
    };
    let faults: String = cases.into_iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "\n{faults}");
}

macro_rules! files {
    ($($file:ident),*) => {$(
        #[test]
        fn $file() {
            assert_cases(stringify!($file));
        }
    )*};
}

files!(statements, queries, windows, stream_joins, table_joins, results, errors, ksqldb);
