//! The operators. Each reads its keys and arguments from input columns by index.

mod aggregate;
mod explode;
mod filter;
mod join;
mod keyed;
mod limit;
mod project;
mod restamp;
mod stateless;
mod table;
mod trim;
mod union;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

pub(crate) use aggregate::{
    Emit, Grouping, RunningAggregate, SessionAggregate, StreamTime, WindowAggregate,
};
pub(crate) use explode::Explode;
pub(crate) use filter::Filter;
pub(crate) use join::{
    ForeignKeyJoin, IntervalJoin, Join, JoinKind, JoinSide, Padding, StreamTableJoin, TableJoin,
    TemporalJoin,
};
pub(crate) use limit::Limit;
pub(crate) use project::{Project, Projected};
pub(crate) use restamp::Restamp;
pub(crate) use table::{FinalContents, OldRow, Retract, TableFilter};
pub(crate) use trim::Trim;
pub(crate) use union::Union;

fn schema_of<N: Into<String>>(columns: impl IntoIterator<Item = (N, DataType)>) -> SchemaRef {
    let fields = columns.into_iter().map(|(name, data_type)| Field::new(name, data_type, true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// The names and types of `schema`'s columns at `indices`.
fn columns_at(schema: &Schema, indices: &[usize]) -> Vec<(String, DataType)> {
    let fields = indices.iter().map(|&index| schema.field(index));
    fields.map(|field| (field.name().clone(), field.data_type().clone())).collect()
}
