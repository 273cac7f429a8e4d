//! Joins. The output is the left side's `columns`, then the right side's.

use arrow::datatypes::SchemaRef;

use super::{columns_at, schema_of};
use crate::expression::Expression;

/// What every join is told.
#[derive(Debug, Clone)]
pub(crate) struct Join {
    pub kind: JoinKind,
    /// Left and right.
    pub sides: [JoinSide; 2],
    /// The rest of ON, over the output's columns. A pair that fails it is no match.
    pub condition: Option<Expression>,
}

#[derive(Debug, Clone)]
pub(crate) struct JoinSide {
    /// Of the same types on both sides. A NULL in any of them matches nothing.
    pub keys: Vec<usize>,
    /// The columns to carry to the output, where they are NULL if the row is padded on this side.
    pub columns: Vec<usize>,
}

/// A RIGHT JOIN is planned as `Left` with its sides swapped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum JoinKind {
    Inner,
    Left,
    Full,
}

impl Join {
    /// The carried columns, then the columns at `key` of the left input.
    fn schema(&self, inputs: &[SchemaRef], key: &[usize]) -> SchemaRef {
        let sides = self.sides.iter().zip(inputs);
        let carried = sides.flat_map(|(side, input)| columns_at(input, &side.columns));
        schema_of(carried.chain(columns_at(&inputs[0], key)))
    }
}

/// Stream with stream: rows match if `left − before ≤ right ≤ left + after`.
#[derive(Debug)]
pub(crate) struct IntervalJoin {
    pub join: Join,
    pub before_ms: i64,
    pub after_ms: i64,
    pub grace_ms: i64,
    pub padding: Padding,
}

/// When an outer join gives a row that has no match.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Padding {
    /// On arrival, as ksqlDB does without GRACE PERIOD.
    Eager,
    /// When its grace period has passed.
    AtClose,
}

/// Stream (left) with a table (right, keyed by its `keys`) as it stands when the row arrives.
#[derive(Debug)]
pub(crate) struct StreamTableJoin {
    pub join: Join,
}

/// Stream (left) with the version of a table (right) that was valid at the row's ROWTIME.
#[derive(Debug)]
pub(crate) struct TemporalJoin {
    pub join: Join,
    pub grace_ms: i64,
}

/// Table with table, key to key. The output ends with the key, which even tombstones have.
#[derive(Debug)]
pub(crate) struct TableJoin {
    pub join: Join,
}

/// Table with table, where the left `keys` are a foreign key to the right table's.
/// The output ends with the left table's own key, which even tombstones have.
#[derive(Debug)]
pub(crate) struct ForeignKeyJoin {
    pub join: Join,
    pub primary_key: Vec<usize>,
}

crate::operators::unbuilt!(IntervalJoin, |s, i| s.join.schema(i, &[]));
crate::operators::unbuilt!(StreamTableJoin, |s, i| s.join.schema(i, &[]));
crate::operators::unbuilt!(TemporalJoin, |s, i| s.join.schema(i, &[]));
crate::operators::unbuilt!(TableJoin, |s, i| s.join.schema(i, &s.join.sides[0].keys));
crate::operators::unbuilt!(ForeignKeyJoin, |s, i| s.join.schema(i, &s.primary_key));
