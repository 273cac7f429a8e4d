//! Which input each name is bound to, and what the user has said about it.

use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use crate::error::{Error, Result};

/// Where a source's rows are.
#[derive(Debug, Clone)]
pub(crate) enum Input {
    /// A file, folder, glob or URL, or `-` for standard input.
    Location(String),
    Batches(SchemaRef, Vec<RecordBatch>),
}

/// The arguments about input. Each name is a source's or a topic's, in any letter case.
#[derive(Debug, Default)]
pub(crate) struct Bindings {
    /// `--input`
    pub inputs: Vec<(String, Input)>,
    /// `--order-by`: a column, or `file` to confirm the stored order.
    pub order_by: Vec<(String, String)>,
    /// `--read NAME=KEY=VALUE`, as a name and `KEY=VALUE`: the format, a CSV's dialect, or where an
    /// archive keeps a part of its records, such as `offset=meta.position`.
    pub options: Vec<(String, String)>,
    /// `--records`
    pub records: Option<PathBuf>,
    /// Whether dropped rows are kept for `Reader::take_dropped`. The reader then fetches the
    /// columns that the plan leaves out, which must not decide whether a row is malformed.
    pub itemize: bool,
}

impl Bindings {
    /// The names that are bound.
    pub fn names(&self) -> Vec<String> {
        self.inputs.iter().map(|(name, _)| name.clone()).collect()
    }

    /// The columns, in SQL types, of the input bound to `name`.
    pub fn schema(&self, _name: &str) -> Result<Option<SchemaRef>> {
        Err(Error::Invalid("files cannot be read yet".into()))
    }

    /// The same, for `WITH (PATH=…)`.
    pub fn schema_at(&self, _path: &Path) -> Result<SchemaRef> {
        Err(Error::Invalid("files cannot be read yet".into()))
    }
}
