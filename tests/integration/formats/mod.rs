//! Files in each format and place, read and written.

mod binary;
mod csv;
mod inference;
mod json;
mod locations;
mod round_trips;

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rowtime::{Error, Output, Run};
use tempfile::TempDir;

const SELECT_ALL: &str = "SELECT * FROM t EMIT CHANGES;";

struct Folder(TempDir);

/// What a run made of its input.
#[derive(Debug, Default)]
struct Read {
    /// Each row's values as JSON, joined by spaces.
    rows: Vec<String>,
    /// The `--dropped` file's lines.
    dropped: Vec<String>,
    notes: String,
}

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }
}

/// Selects everything from `location`, as `columns` if they are given.
fn select_all(location: &Path, columns: &str) -> Run {
    let declaration =
        if columns.is_empty() { String::new() } else { format!("CREATE STREAM t ({columns});") };
    Run::new(declaration + SELECT_ALL).input("t", location)
}

fn execute(run: Run) -> Result<Read, Error> {
    let out = Folder::new();
    let run = run.output(Output::file(out.path("rows.jsonl"))).dropped(out.path("dropped.jsonl"));
    let notes = run.execute()?.report.notes.join("\n");
    let lines =
        |name| fs::read_to_string(out.path(name)).unwrap().lines().map(String::from).collect_vec();
    let values = |line: &String| {
        let row: indexmap::IndexMap<String, &serde_json::value::RawValue> =
            serde_json::from_str(line).unwrap();
        row.values().join(" ")
    };
    Ok(Read {
        rows: lines("rows.jsonl").iter().map(values).collect(),
        dropped: lines("dropped.jsonl"),
        notes,
    })
}

fn read(
    name: &str,
    contents: impl AsRef<[u8]>,
    columns: &str,
    options: &[&str],
) -> Result<Read, Error> {
    let folder = Folder::new();
    let run = select_all(&folder.write(name, contents), columns);
    execute(options.iter().fold(run, |run, option| run.read_option("t", option)))
}

#[track_caller]
fn assert_mentions(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "{text}\nlacks one of {words:?}");
}

#[track_caller]
fn assert_refused(read: Result<Read, Error>, words: &[&str]) {
    assert_mentions(&read.unwrap_err().to_string(), words);
}
