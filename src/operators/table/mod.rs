//! Operators on a table's changes: upserts and tombstones by key.
//!
//! The `keys` of a windowed table include its window bounds.

use arrow::datatypes::DataType;

use super::{columns_at, schema_of};
use crate::expression::Expression;

/// WHERE or HAVING on changes. A row that stops passing becomes a tombstone, and a tombstone
/// passes only if the row that it deletes did.
#[derive(Debug)]
pub(crate) struct TableFilter {
    pub predicate: Expression,
    pub keys: Vec<usize>,
    /// For a windowed table, whose keys can be forgotten: the WINDOWEND column, and how long after
    /// it, by the largest ROWTIME seen here, a window can still change.
    pub expiry: Option<(usize, i64)>,
}

/// Turns changes into rows to add and rows to take back, for an aggregate. The output has one more
/// column, a BOOLEAN that is true for the old row of an update or delete, and no tombstones.
#[derive(Debug)]
pub(crate) struct Retract {
    pub keys: Vec<usize>,
}

/// Gives each key's last row at the end of input, in the order those rows arrived.
#[derive(Debug)]
pub(crate) struct FinalContents {
    pub keys: Vec<usize>,
}

crate::operators::unbuilt!(TableFilter, |_s, i| i[0].clone());
crate::operators::unbuilt!(FinalContents, |_s, i| i[0].clone());
crate::operators::unbuilt!(Retract, |_s, i| {
    let all: Vec<_> = (0..i[0].fields().len()).collect();
    schema_of(columns_at(&i[0], &all).into_iter().chain([("RETRACTION".into(), DataType::Boolean)]))
});
