//! Runs a query on rowtime, and gives its result as text.

use std::fmt;
use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;
use rowtime::{AtEnd, Contents, Output, Reason, Run};
use tempfile::TempDir;

use super::input::{Keys, SOURCES};
use crate::model::{Drops, Record};

/// The cells of one result row.
pub type Row = Vec<String>;

/// A script that ends in the stream or table RESULT, and how to run it.
pub struct Query {
    pub script: String,
    pub keys: Keys,
    /// The columns to compare.
    pub columns: Vec<String>,
    /// Whether the result's other columns, which are its key, follow them.
    pub keyed: bool,
    /// Final contents, or every change.
    pub contents: bool,
    pub flush: bool,
    /// Whether the one source is a Parquet file, and not a topic of a record log.
    pub parquet: bool,
}

/// The options that must not change a result.
#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    pub batch_size: usize,
    pub threads: usize,
}

/// Records in a file.
pub struct Input {
    path: PathBuf,
    _folder: TempDir,
}

impl Query {
    pub fn new(script: String, keys: Keys, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        let columns = columns.into_iter().map_into().collect();
        Self { script, keys, columns, keyed: false, contents: false, flush: true, parquet: false }
    }

    pub fn input(&self, records: &[Record]) -> Input {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join(if self.parquet { "a.parquet" } else { "records.jsonl" });
        if self.parquet {
            self.keys.write_parquet(records, &path);
        } else {
            std::fs::write(&path, self.keys.record_log(records)).unwrap();
        }
        Input { path, _folder: folder }
    }

    pub fn run(&self, input: &Input, tuning: Tuning) -> rowtime::Result<(Vec<Row>, Drops)> {
        let run = Run::new(&self.script)
            .output(Output::memory().of("RESULT"))
            .emit(if self.contents { Contents::Table } else { Contents::Changes })
            .at_end(if self.flush { AtEnd::Flush } else { AtEnd::Hold })
            .batch_size(tuning.batch_size)
            .threads(tuning.threads);
        let run = match self.parquet {
            true => run.input(SOURCES[0], &input.path).order_by(SOURCES[0], "file"),
            false => run.records(&input.path),
        };
        let outcome = run.execute()?;
        let drops = Drops {
            late: outcome.report.dropped[Reason::Late],
            partly_late: outcome.report.partly_late,
            null_key: outcome.report.dropped[Reason::NullKey],
        };
        Ok((outcome.results[0].batches.iter().flat_map(|batch| self.rows(batch)).collect(), drops))
    }

    fn rows(&self, batch: &RecordBatch) -> Vec<Row> {
        let options = FormatOptions::new().with_null("null");
        let all = batch.schema_ref().fields().iter().map(|field| field.name());
        let others = all.filter(|name| self.keyed && !self.columns.contains(name));
        let column = |name: &String| match batch.column_by_name(name) {
            Some(column) => Some(ArrayFormatter::try_new(column, &options).unwrap()),
            // A result that can hold no tombstone goes without.
            None if name == "_DELETED" => None,
            None => panic!("{}\nhas no {name} among {}", self.script, batch.schema()),
        };
        let columns = self.columns.iter().chain(others).map(column).collect_vec();
        let cell = |row, column: &Option<ArrayFormatter>| {
            column.as_ref().map_or("false".into(), |column| column.value(row).to_string())
        };
        (0..batch.num_rows()).map(|row| columns.iter().map(|c| cell(row, c)).collect()).collect()
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { script, columns, contents, flush, parquet, .. } = self;
        write!(f, "{script}\n{columns:?}; contents {contents}, flush {flush}, Parquet {parquet}")
    }
}
