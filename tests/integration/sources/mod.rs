//! Sources: their time, their order, archives of topics, and the accounts of every row.

mod accounts;
mod columns;
mod layouts;
mod order;
mod range;
mod restarts;
mod time;
mod topic;

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::json::ReaderBuilder;
use arrow::json::reader::infer_json_schema_from_iterator;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use rowtime::{Error, Output, Reason, Report, Run};
use serde_json::Value;
use tempfile::TempDir;

/// 2024-03-10T00:00:00Z
pub const START: i64 = 1_710_028_800_000;
pub const HOUR: i64 = 3_600_000;

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Creates the folders on the way.
    pub fn path(&self, name: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// As JSON Lines, Arrow IPC or Parquet, whichever `name` says.
    pub fn write(&self, name: &str, rows: &[Value]) -> PathBuf {
        if name.ends_with(".json") {
            fs::write(self.path(name), rows.iter().map(|row| format!("{row}\n")).join("")).unwrap();
            return self.path(name);
        }
        self.write_batch(name, &batch_of(rows))
    }

    /// Parquet gets row groups of 100 rows.
    pub fn write_batch(&self, name: &str, batch: &RecordBatch) -> PathBuf {
        let file = File::create(self.path(name)).unwrap();
        if name.ends_with(".arrow") {
            let mut writer =
                arrow::ipc::writer::FileWriter::try_new(file, &batch.schema()).unwrap();
            writer.write(batch).and_then(|()| writer.finish()).unwrap();
        } else {
            let groups = WriterProperties::builder().set_max_row_group_row_count(Some(100)).build();
            let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(groups)).unwrap();
            writer.write(batch).and_then(|()| writer.close()).unwrap();
        }
        self.path(name)
    }
}

fn batch_of(rows: &[Value]) -> RecordBatch {
    let schema = Arc::new(infer_json_schema_from_iterator(rows.iter().map(Ok)).unwrap());
    let mut decoder =
        ReaderBuilder::new(schema).with_batch_size(rows.len()).build_decoder().unwrap();
    decoder.serialize(rows).unwrap();
    decoder.flush().unwrap().unwrap()
}

fn columns<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

#[derive(Debug)]
struct Ran {
    /// Each row's values, joined by spaces.
    rows: Vec<String>,
    report: Report,
}

impl Ran {
    fn notes(&self) -> String {
        self.report.notes.join("\n")
    }

    fn dropped(&self, reason: Reason) -> u64 {
        self.report.dropped[reason]
    }

    fn rows_read(&self) -> u64 {
        self.report.sources.values().map(|source| source.rows).sum()
    }
}

fn attempt(run: Run) -> Result<Ran, Error> {
    let outcome = run.output(Output::memory()).execute()?;
    Ok(Ran {
        rows: outcome.results[0].batches.iter().flat_map(texts).collect(),
        report: outcome.report,
    })
}

fn texts(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let columns = batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &options).unwrap());
    let columns = columns.collect_vec();
    (0..batch.num_rows()).map(|row| columns.iter().map(|it| it.value(row)).join(" ")).collect()
}

#[track_caller]
fn execute(run: Run) -> Ran {
    attempt(run).unwrap()
}

/// Asserts that the run fails with a message that has all of `parts`.
#[track_caller]
fn refused(run: Run, parts: &[&str]) -> Error {
    let error = attempt(run).unwrap_err();
    let message = error.to_string();
    parts.iter().for_each(|part| assert!(message.contains(part), "no `{part}` in: {message}"));
    error
}
