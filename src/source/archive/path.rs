//! A column, or a field within one, such as `redpanda.offset`.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Fields};
use itertools::Itertools;

use crate::error::Result;
use crate::source::conform::{Name, nested};

#[derive(Debug, Clone)]
pub(in crate::source) struct Path {
    pub column: Name,
    fields: Vec<String>,
    /// As the stored schema has it. Inside JSON text, it is text.
    pub data_type: DataType,
}

impl Path {
    /// `None` if `stored` has nothing at `text`. A column's own name may hold dots.
    pub fn find(text: &str, stored: &Fields) -> Option<Self> {
        let field = |name: &str, fields: &Fields| {
            Some(fields[Name::unquoted(name).find(fields).ok()??].data_type().clone())
        };
        if let Some(data_type) = field(text, stored) {
            return Some(Self { column: Name::unquoted(text), fields: Vec::new(), data_type });
        }
        let (column, rest) = text.split_once('.')?;
        let data_type =
            rest.split('.').try_fold(field(column, stored)?, |parent, name| match &parent {
                DataType::Struct(fields) => field(name, fields),
                _ => parent.is_string().then_some(parent),
            })?;
        let fields = rest.split('.').map(String::from).collect();
        Some(Self { column: Name::unquoted(column), fields, data_type })
    }

    /// The same, for a path that the user gave.
    pub fn require(text: &str, stored: &Fields, location: &str) -> Result<Self> {
        Self::find(text, stored).ok_or_else(|| Name::unquoted(text).missing_from(location, stored))
    }

    /// Its type in another file.
    pub fn type_in(&self, stored: &Fields) -> Option<DataType> {
        let text = [&self.column.text].into_iter().chain(&self.fields).join(".");
        Some(Self::find(&text, stored)?.data_type)
    }

    /// Its name, if it is a whole column.
    pub fn whole_column(&self) -> Option<&Name> {
        self.fields.is_empty().then_some(&self.column)
    }

    pub fn read(&self, batch: &RecordBatch) -> Result<Option<ArrayRef>> {
        let column = self.column.find(batch.schema_ref().fields())?;
        let mut array = column.map(|index| batch.column(index).clone());
        for field in &self.fields {
            array = array.map(|parent| nested::child(&parent, field)).transpose()?.flatten();
        }
        Ok(array)
    }
}
