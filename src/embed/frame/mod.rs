//! Windows and joins as methods of a `DataFrame`. They assemble operators, and write no SQL.

mod aggregate;
mod columns;
mod join;
mod window;

use std::path::PathBuf;
use std::time::Duration;

use arrow::datatypes::Schema;
use datafusion::common::{DFSchema, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::prelude::{DataFrame, Expr, ident};

pub use join::Within;
pub use window::Window;

use super::query::Query;
use super::save;
use columns::result_name;

/// Adds event time, and rowtime's Parquet writer, to DataFusion's [`DataFrame`].
pub trait DataFrameExt {
    /// These rows as a stream of events, each at `time`: a timestamp, or epoch milliseconds.
    fn event_time(self, time: Expr) -> Events;

    /// Writes the rows to one local Parquet file, as `rowtime run` does, and gives their number.
    ///
    /// It encodes integers several times as fast as [`DataFrame::write_parquet`]. The file appears
    /// whole or not at all: after an error, or if the future is dropped, an earlier one remains.
    ///
    /// ```
    /// use datafusion::prelude::*;
    /// use rowtime::DataFrameExt;
    ///
    /// # #[tokio::main] async fn main() -> datafusion::error::Result<()> {
    /// # let folder = tempfile::tempdir()?;
    /// let views = dataframe!("ts" => [1_000_i64, 2_000], "page" => ["a", "b"])?;
    /// assert_eq!(views.save_parquet(folder.path().join("views.parquet")).await?, 2);
    /// # Ok(()) }
    /// ```
    fn save_parquet(self, path: impl Into<PathBuf>) -> impl Future<Output = Result<u64>> + Send;
}

impl DataFrameExt for DataFrame {
    fn event_time(self, time: Expr) -> Events {
        Events { frame: self, time, order_by: None }
    }

    fn save_parquet(self, path: impl Into<PathBuf>) -> impl Future<Output = Result<u64>> + Send {
        save::save_parquet(self, path.into())
    }
}

/// A [`DataFrame`]'s rows as events, to [`aggregate`](Self::aggregate) or [`join`](Self::join).
///
/// A row whose time is NULL or before 1970 is dropped, and counted in `EXPLAIN ANALYZE`.
#[derive(Debug, Clone)]
#[must_use]
pub struct Events {
    frame: DataFrame,
    time: Expr,
    order_by: Option<String>,
}

impl Events {
    /// Makes the rows arrive in the order of `column`, by a stable sort. `"file"` confirms the
    /// stored order, partition after partition.
    pub fn order_by(mut self, column: &str) -> Self {
        self.order_by = Some(column.into());
        self
    }
}

/// The rows of `query` with the `selected` columns, each an alias of an expression over its own.
///
/// The query computes them itself. For a projection that computes anything, DataFusion would deal
/// the batches out to its partitions, and so lose the order of a changelog.
fn frame_of(query: Query, selected: Vec<Expr>, state: SessionState) -> Result<DataFrame> {
    let own = query.schema.fields().iter().enumerate();
    let own = own.map(|(index, field)| (**field).clone().with_name(result_name(index)));
    let own = DFSchema::try_from(Schema::new(own.collect::<Vec<_>>()))?;
    let (mut columns, mut renamed) = (Vec::new(), Vec::new());
    for (index, expr) in selected.into_iter().enumerate() {
        let (relation, name) = expr.qualified_name();
        renamed.push(ident(result_name(index)).alias_qualified(relation, name));
        columns.push((state.create_physical_expr(expr.unalias(), &own)?, result_name(index)));
    }
    query.select(columns)?.into_frame(state)?.select(renamed)
}

/// A span too long to write down is as good as endless.
fn millis(what: &str, duration: Duration) -> Result<i64> {
    if duration != Duration::MAX && !duration.subsec_nanos().is_multiple_of(1_000_000) {
        return Err(plan_datafusion_err!("{what} must be whole milliseconds, not {duration:?}"));
    }
    Ok(duration.as_millis().try_into().unwrap_or(i64::MAX))
}
