//! The streams and tables of a script.

use std::collections::HashMap;
use std::ops::Deref;
use std::path::PathBuf;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::logical::{Column, Owner, Stamp, StepId};
use super::query::Selection;
use crate::record::Encoding;
use crate::source::{Origin, SourceColumn, TimeSpec};
use crate::sql::ast::Ident;
use crate::sql::{SqlError, SqlResult};

/// The columns that every row has, or every windowed row, without declaring them.
pub(super) const PSEUDOCOLUMNS: [&str; 5] =
    ["ROWTIME", "ROWPARTITION", "ROWOFFSET", "WINDOWSTART", "WINDOWEND"];

/// A stream or a table.
#[derive(Debug)]
pub(super) struct Relation {
    pub owner: Owner,
    /// As declared or selected. Its step merges its feeds, once the whole script is known.
    pub selection: Selection,
    pub topic: Option<String>,
    pub partitions: Option<u32>,
    pub encoding: Encoding,
    pub stamp: Option<Stamp>,
    /// `None` if a query defines it.
    pub declaration: Option<Declaration>,
    /// The relations that its defining query reads.
    pub reads: Vec<usize>,
    pub writers: Vec<Writer>,
    pub inserted: Vec<InsertedRow>,
    pub is_dropped: bool,
}

/// A query that writes a relation.
#[derive(Debug)]
pub(super) struct Writer {
    pub step: StepId,
    /// Whether it is the query of CREATE … AS, rather than of an INSERT INTO.
    pub defines: bool,
}

#[derive(Debug)]
pub(super) struct Declaration {
    /// Everything that its input can give, pseudocolumns last.
    pub fields: Vec<(Column, SourceColumn)>,
    pub path: Option<PathBuf>,
    /// Where ROWTIME comes from if no column gives it.
    pub time: TimeSpec,
    /// `CREATE SOURCE …`
    pub read_only: bool,
    /// Whether its columns are a file's, and so match in any letter case.
    pub inferred: bool,
}

/// The row of an `INSERT INTO … VALUES`.
#[derive(Debug, Clone)]
pub(super) struct InsertedRow {
    pub statement: usize,
    /// By column name. The rest are NULL.
    pub values: HashMap<String, ScalarValue>,
    pub rowtime: Option<i64>,
}

impl Deref for Relation {
    type Target = Selection;

    fn deref(&self) -> &Selection {
        &self.selection
    }
}

impl Relation {
    pub fn name(&self) -> &str {
        &self.owner.name
    }

    pub fn topic_or_name(&self) -> &str {
        self.topic.as_deref().unwrap_or(self.name())
    }

    /// Whether `name`, as an argument gives it, means this relation.
    pub fn answers_to(&self, name: &str) -> bool {
        self.name().eq_ignore_ascii_case(name) || self.topic_or_name().eq_ignore_ascii_case(name)
    }

    pub fn is_read_only(&self) -> bool {
        self.declaration.as_ref().is_some_and(|declaration| declaration.read_only)
    }

    pub fn writes_topic(&self) -> bool {
        !self.is_dropped && !self.writers.is_empty()
    }

    /// What its input gives. If a query defines it, that input is its inserted rows.
    pub fn input_fields(&self) -> Vec<(Column, SourceColumn)> {
        if let Some(declaration) = &self.declaration {
            return declaration.fields.clone();
        }
        let keys = self.rows.keys.iter().map(|_| Origin::Key);
        let origins = keys.chain(self.values().map(|_| Origin::Value));
        let origins = origins.chain([Origin::WindowStart, Origin::WindowEnd]);
        self.stored().cloned().zip(origins).map(|(column, origin)| field(column, origin)).collect()
    }

    /// Where the ROWTIME of its input comes from.
    pub fn time(&self) -> TimeSpec {
        let from_column = self.stamp.clone().and_then(|Stamp { column, unit, format }| {
            let index = self.input_fields().iter().position(|(own, _)| own.id == column.id)?;
            Some(TimeSpec::Column { index, unit, format })
        });
        from_column.or_else(|| Some(self.declaration.as_ref()?.time.clone())).unwrap_or_default()
    }

    /// The declared columns and pseudocolumns whose origin passes `test`.
    fn fields(&self, test: fn(&Origin) -> bool) -> impl Iterator<Item = &Column> {
        let fields = self.declaration.iter().flat_map(|declaration| &declaration.fields);
        fields.filter(move |(_, field)| test(&field.origin)).map(|(column, _)| column)
    }

    pub fn headers(&self) -> impl Iterator<Item = &Column> {
        self.fields(|origin| matches!(origin, Origin::Headers | Origin::Header(_)))
    }

    /// ROWPARTITION and ROWOFFSET, which only a declared relation has.
    pub fn coordinates(&self) -> impl Iterator<Item = &Column> {
        self.fields(Origin::is_coordinate)
    }
}

/// `column`, as it is read from this part of a record.
pub(super) fn field(column: Column, origin: Origin) -> (Column, SourceColumn) {
    let (name, data_type) = (column.name.clone(), column.data_type.clone());
    (column, SourceColumn { name, quoted: false, data_type, origin })
}

/// The type of a `HEADERS` column.
pub(super) fn headers_type() -> DataType {
    use rowtime_udfs::types::{array, structure};
    array(structure([("KEY", DataType::Utf8), ("VALUE", DataType::Binary)]))
}

#[derive(Debug, Default)]
pub(super) struct Catalog {
    /// In the order of creation. Those dropped or replaced stay, for the queries that read them.
    pub relations: Vec<Relation>,
    current: HashMap<String, usize>,
}

impl Catalog {
    pub fn add(&mut self, relation: Relation) -> usize {
        self.current.insert(relation.name().into(), self.relations.len());
        self.relations.push(relation);
        self.relations.len() - 1
    }

    /// Frees its name, and stops the queries that write it.
    pub fn remove(&mut self, index: usize) {
        self.current.remove(self.relations[index].name());
        self.relations[index].is_dropped = true;
    }

    fn is_current(&self, index: usize) -> bool {
        self.get(self.relations[index].name()) == Some(index)
    }

    pub fn get(&self, name: &str) -> Option<usize> {
        self.current.get(name).copied()
    }

    /// Those that have been neither dropped nor replaced.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Relation)> {
        self.relations.iter().enumerate().filter(|(index, _)| self.is_current(*index))
    }

    pub fn find(&self, name: &Ident) -> SqlResult<usize> {
        self.get(&name.name).ok_or_else(|| {
            let names = self.iter().map(|(_, relation)| relation.name());
            unknown("stream or table", name, names)
        })
    }
}

/// Offers a near name, with the quotes that it needs.
pub(super) fn unknown<'a>(
    what: &str,
    name: &Ident,
    candidates: impl IntoIterator<Item = &'a str>,
) -> SqlError {
    let error = SqlError::new(format!("unknown {what} {name}"), name.span);
    let mut error = error.suggest(&name.name, candidates);
    let nearest = error.help.as_deref().and_then(|help| help.strip_prefix("did you mean "));
    if let Some(nearest) = nearest.and_then(|rest| rest.strip_suffix('?'))
        && nearest != nearest.to_uppercase()
    {
        error.help = Some(format!("did you mean `{nearest}`, with the backticks?"));
    }
    error
}
