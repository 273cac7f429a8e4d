//! `--state` and `--memory-limit`. Each test compares a run with one that nothing disturbed.
//! `tests/kills.py` does the same with real kills.

mod incremental;
mod memory;
mod refusals;
mod resume;
mod sample;

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rowtime::{Error, Run};
use tempfile::TempDir;

const SOURCES: &str = "
    CREATE STREAM a (ts BIGINT, id BIGINT KEY, tag STRING)
      WITH (KAFKA_TOPIC='a', VALUE_FORMAT='JSON', TIMESTAMP='ts');
    CREATE STREAM b (ts BIGINT, id BIGINT KEY, tag STRING)
      WITH (KAFKA_TOPIC='b', VALUE_FORMAT='JSON', TIMESTAMP='ts');
    CREATE TABLE t (ts BIGINT, id BIGINT PRIMARY KEY, tag STRING)
      WITH (KAFKA_TOPIC='t', VALUE_FORMAT='JSON', TIMESTAMP='ts');";

const COUNTS: &str = "CREATE TABLE counts AS SELECT id, COUNT(*) AS n FROM a
    WINDOW TUMBLING (SIZE 30 MINUTES, GRACE PERIOD 1 MINUTE) GROUP BY id;";

const SESSIONS: &str = "CREATE TABLE sessions AS SELECT id, COLLECT_LIST(tag) AS tags FROM a
    WINDOW SESSION (8 MINUTES, GRACE PERIOD 1 MINUTE) GROUP BY id EMIT FINAL;";

const PAIRS: &str = "CREATE STREAM pairs AS SELECT a.id AS id, a.tag AS mine, b.tag AS theirs
    FROM a LEFT JOIN b WITHIN 2 MINUTES GRACE PERIOD 1 MINUTE ON a.id = b.id;";

const MINUTE: i64 = 60_000;

/// A folder with a subfolder of input for each source.
struct Site(TempDir);

impl Site {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With the first 200 minutes of every source.
    fn filled() -> Self {
        let site = Self::new();
        ["a", "b", "t"].into_iter().for_each(|source| site.add(source, 0..200));
        site
    }

    /// Makes the folder that it lies in.
    fn path(&self, name: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Adds a file with a row for each of `minutes`. One in 23 is an hour late, and one in 31 has
    /// no key.
    fn add(&self, source: &str, minutes: Range<i64>) {
        let path = self.path(&format!("{source}/{:05}.csv", minutes.start));
        let row = |n: i64| {
            let time = (n + if n % 23 == 22 { 0 } else { 60 }) * MINUTE;
            let id = if n % 31 == 30 { String::new() } else { (n * n % 11).to_string() };
            format!("{time},{id},{source}{n}\n")
        };
        fs::write(path, format!("ts,id,tag\n{}", minutes.map(row).collect::<String>())).unwrap();
    }

    fn sources(&self) -> impl Iterator<Item = (&'static str, PathBuf)> {
        let sources = ["a", "b", "t"].into_iter().map(|source| (source, self.path(source)));
        sources.filter(|(_, folder)| folder.exists())
    }

    fn run(&self, queries: &str) -> Run {
        let run = Run::new(format!("{SOURCES}{queries}")).batch_size(16);
        self.sources().fold(run, |run, (source, folder)| run.input(source, folder))
    }

    fn resumable(&self, queries: &str) -> Run {
        self.run(queries).state(self.path("state"))
    }

    /// The same as a command, to be run in this folder.
    fn command(&self, queries: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rowtime"));
        command.current_dir(&self.0).args(["run", "-e", &format!("{SOURCES}{queries}")]);
        command.args(self.sources().map(|(source, _)| format!("--input={source}={source}")));
        command
    }

    /// Every file beneath `folder`, by its path in there.
    fn files(&self, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let root = self.path(folder);
        let read =
            |path: PathBuf| (path.strip_prefix(&root).unwrap().into(), fs::read(path).unwrap());
        files_in(&root).into_iter().map(read).collect()
    }
}

fn files_in(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_in(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

/// Has `run` take a checkpoint after every step, and cancels it in the step after `steps` of them.
pub fn cancelled_after(steps: usize, run: Run) -> Run {
    let (canceller, mut taken) = (run.canceller(), 0);
    run.checkpoint_every(Duration::ZERO).on_progress(move |_| {
        taken += 1;
        if taken == steps {
            canceller.cancel();
        }
    })
}

fn interrupt(steps: usize, run: Run) {
    let outcome = cancelled_after(steps, run).execute();
    assert!(matches!(outcome, Err(Error::Cancelled)), "{outcome:?}");
}
