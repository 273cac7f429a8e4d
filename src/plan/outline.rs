//! What a script defines, without any operators.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::catalog::{Relation, unknown};
use super::logical::Column;
use super::statement::Script;
use super::statement::insert::constant;
use super::{Inputs, Options};
use crate::error::Result;
use crate::record::{Encoding, WindowKind};
use crate::source::TimeSpec;
use crate::sql::SqlResult;
use crate::sql::ast::{Expr, Ident, RelationKind};

#[derive(Debug, Default)]
pub(crate) struct Outline {
    /// In the order of creation.
    pub relations: Vec<Described>,
    /// The results that no other reads. Computing these runs every query.
    pub results: Vec<String>,
}

/// A stream or a table.
#[derive(Debug)]
pub(crate) struct Described {
    pub name: String,
    pub kind: RelationKind,
    /// The key's first.
    pub columns: Vec<(String, DataType)>,
    pub key_columns: usize,
    pub window: Option<WindowKind>,
    pub topic: String,
    pub encoding: Encoding,
    pub time_column: Option<String>,
    /// Whether a query writes it.
    pub is_written: bool,
}

impl Outline {
    /// Checks the statements of `text`. Each of the inputs `undeclared` that they do not read is
    /// listed as the stream that it would become.
    pub fn of(
        text: &str,
        options: &Options,
        inputs: &dyn Inputs,
        undeclared: &[String],
    ) -> Result<Self> {
        let script = super::read(text, options, inputs).and_then(|mut script| {
            for name in undeclared {
                if !script.catalog.iter().any(|(_, relation)| relation.answers_to(name)) {
                    script.subject(Some(name))?;
                }
            }
            Ok(script)
        });
        let Script { catalog, queries, .. } = script.map_err(|fault| options.error(fault, text))?;
        let read: HashSet<_> = catalog.iter().flat_map(|(_, relation)| &relation.reads).collect();
        let last = catalog.iter().filter(|(index, it)| it.writes_topic() && !read.contains(index));
        let results = last.map(|(_, relation)| relation.name().into());
        Ok(Self {
            relations: catalog.iter().map(|(_, relation)| Described::of(relation)).collect(),
            results: results.chain(queries.into_iter().map(|query| query.owner.name)).collect(),
        })
    }

    pub fn find(&self, name: &Ident) -> SqlResult<&Described> {
        let names = self.relations.iter().map(|relation| relation.name.as_str());
        let found = self.relations.iter().find(|relation| relation.name == name.name);
        found.ok_or_else(|| unknown("stream or table", name, names))
    }

    pub fn answers_to(&self, name: &str) -> bool {
        self.relations.iter().any(|relation| relation.answers_to(name))
    }
}

/// What `expr` would insert into a column of this name and type.
pub(crate) fn value_of(expr: &Expr, name: &str, data_type: &DataType) -> SqlResult<ScalarValue> {
    constant(expr, &Column { name: name.into(), data_type: data_type.clone(), ..Column::rowtime() })
}

impl Described {
    /// Whether `name`, as an argument gives it, means this relation.
    pub fn answers_to(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name) || self.topic.eq_ignore_ascii_case(name)
    }

    fn of(relation: &Relation) -> Self {
        let columns = relation.rows.keys.iter().chain(relation.values());
        Self {
            name: relation.name().into(),
            kind: relation.rows.kind,
            columns: columns
                .map(|column| (column.name.clone(), column.data_type.clone()))
                .collect(),
            key_columns: relation.rows.keys.len(),
            window: relation.rows.window.as_ref().map(|window| window.kind),
            topic: relation.topic_or_name().into(),
            encoding: relation.encoding.clone(),
            time_column: match relation.time() {
                TimeSpec::Column { index, .. } => {
                    Some(relation.input_fields().swap_remove(index).1.name)
                }
                _ => None,
            },
            is_written: relation.writes_topic(),
        }
    }
}
