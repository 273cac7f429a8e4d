//! GROUP BY, with and without windows.
//!
//! The output is the keys, then one column for each call, then WINDOWSTART and WINDOWEND if there
//! are windows. Tombstones and rows with a NULL in any key are dropped, and do not advance stream
//! time.

mod groups;
mod panes;
mod router;
mod running;
mod session;
mod sessions;
mod slider;
mod ticks;
mod window;

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, SchemaRef};
use itertools::Itertools;

pub(crate) use running::RunningAggregate;
pub(crate) use session::SessionAggregate;
pub(crate) use window::WindowAggregate;

use super::keyed::Arrivals;
use super::{columns_at, schema_of};
use crate::aggregate::AggregateCall;
use crate::dataflow::{AtEnd, Batch, Reason};
use crate::error::Result;
use crate::state::{Keys, pack_key};
use crate::time::Watermark;

/// What to aggregate, by what.
#[derive(Debug, Clone)]
pub(crate) struct Grouping {
    /// With none, all rows form one group.
    pub keys: Vec<usize>,
    pub calls: Vec<AggregateCall>,
}

/// When an aggregate gives its rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Emit {
    /// After every row.
    Changes,
    /// Once, when the window closes.
    Final,
    /// Like `Final`, but the end of input gives even the windows that it holds open.
    Contents,
    /// Like `Final`, for a window over these windows. Each row's ROWTIME is its WINDOWSTART, and
    /// among the rows are *ticks*: tombstones whose time no later row will be before.
    Rollup,
}

/// What advances a windowed aggregate's stream time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StreamTime {
    Rows,
    /// Only the ticks of an [`Emit::Rollup`] upstream, so that no row is late.
    Ticks,
}

impl Grouping {
    fn schema(&self, input: &SchemaRef, windowed: bool) -> SchemaRef {
        let mut columns = columns_at(input, &self.keys);
        columns
            .extend(self.calls.iter().map(|call| (call.name.clone(), call.function.return_type())));
        if windowed {
            columns.extend(["WINDOWSTART", "WINDOWEND"].map(|name| (name.into(), DataType::Int64)));
        }
        schema_of(columns)
    }

    /// [`Keyed::weight`](super::keyed::Keyed::weight), given that of finding a plain key's group.
    fn weight(&self, finding: usize) -> usize {
        let heavy_calls = self.calls.iter().filter(|call| !call.function.is_light()).count();
        finding + 20 * (heavy_calls + usize::from(self.keys.len() > 1))
    }

    /// Appends a composite key packed into one column. That takes about as long as finding its
    /// group, and needs no state, so the shard is spared it.
    fn prepare(&self, rows: &mut Batch) -> Result<Vec<ArrayRef>> {
        let mut key = rows.select(&self.keys);
        if key.len() > 1 {
            key = vec![pack_key(&key)?];
            rows.columns.extend_from_slice(&key);
        }
        Ok(key)
    }

    /// The codes of the rows' keys. It takes off the column that [`Self::prepare`] added.
    fn encode(&self, rows: &mut Batch, keys: &mut Keys) -> Result<ScalarBuffer<u64>> {
        let packed = rows.columns.pop_if(|_| self.keys.len() > 1);
        keys.encode(&packed.map_or_else(|| rows.select(&self.keys), |key| vec![key]), rows.len())
    }
}

impl Emit {
    fn closes_everything(self, at_end: AtEnd) -> bool {
        self == Self::Contents || (self != Self::Changes && at_end == AtEnd::Flush)
    }
}

impl StreamTime {
    /// Drops what a windowed aggregate cannot use, and stamps stream time over the rest.
    fn admit(
        self,
        grouping: &Grouping,
        latest_time: i64,
        arrivals: &mut Arrivals,
        watermark: &mut Watermark,
    ) -> Result<Vec<i64>> {
        let ticks = (self == Self::Ticks).then(|| take_ticks(arrivals)).transpose()?;
        arrivals.drop_tombstones(0)?;
        arrivals.drop_null_keys(0, &grouping.keys)?;
        let before = watermark.clone();
        let clock = watermark.stamp(&ticks.map_or_else(|| arrivals.times(), Into::into));
        let times = arrivals.inputs[0].times.clone();
        // Stream time shows whether any row is out of range, without a pass over the rows.
        if self == Self::Rows && watermark.stream_time <= latest_time {
            return Ok(clock);
        }
        let fits = BooleanBuffer::collect_bool(times.len(), |row| times[row] <= latest_time);
        let detail = |time| format!("ROWTIME {time} is too large for its window to have an end");
        arrivals.drop_unless(0, fits, Reason::BadTimestamp, detail)?;
        if self == Self::Ticks {
            return Ok(clock);
        }
        *watermark = before;
        Ok(watermark.stamp(&arrivals.times()))
    }
}

/// Removes the ticks from the input, and gives their times by ordinal, with −1 for other rows.
fn take_ticks(arrivals: &mut Arrivals) -> Result<Vec<i64>> {
    let input = &mut arrivals.inputs[0];
    let mut times = vec![-1; input.len()];
    if let Some(ticks) = input.deleted.take() {
        ticks.set_indices().for_each(|row| times[row] = input.times[row]);
        *input = input.filter(!&ticks)?;
    }
    Ok(times)
}

/// WINDOWSTART and WINDOWEND.
fn bounds(starts: Vec<i64>, ends: Vec<i64>) -> [ArrayRef; 2] {
    [starts, ends].map(|bound| Arc::new(Int64Array::from(bound)) as ArrayRef)
}

impl fmt::Display for Grouping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.calls.iter().map(|call| &call.name).format(", "))
    }
}

impl fmt::Display for Emit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Changes => "every change",
            Self::Final | Self::Rollup => "final rows",
            Self::Contents => "final contents",
        })
    }
}
