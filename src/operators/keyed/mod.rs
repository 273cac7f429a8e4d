//! What all stateful operators share: their state is by key, so it can be split across threads.
//!
//! ```text
//!                                ┌─ shard ─┐
//! number rows ─ admit ─ split ───┼─ shard ─┼─── merge by (ordinal, rank)
//!                                └─ shard ─┘
//! ```
//!
//! `admit` does everything that depends on other keys: it drops rows and stamps stream time. Every
//! shard gets the whole step's [`Clock`], so it closes its windows at the same row as one shard
//! with all the keys would.

mod arrivals;
mod merge;
mod sharded;

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};

pub(super) use arrivals::{Arrivals, Turn, merge_order, null_keys};
pub(super) use merge::{Rank, Ranked};
pub(super) use sharded::start;

use crate::dataflow::{AtEnd, Batch, Ledger};
use crate::error::{Error, Result};
use crate::time::{Clock, Watermark};

pub(super) trait Keyed: Send + Sync + 'static {
    /// The columns of `input` that its rows can be split by. None means that they cannot.
    fn keys(&self, input: usize) -> &[usize];

    /// Drops the rows that the operator cannot use, and returns the times of the step's [`Clock`].
    fn admit(&self, arrivals: &mut Arrivals, watermark: &mut Watermark) -> Result<Vec<i64>>;

    fn shard(self: Arc<Self>, context: &Context) -> Box<dyn Shard>;

    /// A shard that is given no rows, only the clock.
    fn timekeeper(self: Arc<Self>, _context: &Context) -> Option<Box<dyn Shard>> {
        None
    }
}

/// The state of some keys. After each `push`, and after `finish`, it is pulled until `None`.
/// The positions of its input and output are ordinals.
pub(super) trait Shard: Send {
    fn push(&mut self, inputs: Vec<Batch>, step: Arc<Stamped>) -> Result<()>;

    fn finish(&mut self, _at_end: AtEnd) -> Result<()> {
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Ranked>>;

    fn bytes(&self) -> usize;

    fn save(&self) -> Result<Vec<u8>>;

    fn restore(&mut self, saved: &[u8]) -> Result<()>;
}

/// What every shard knows of a step.
#[derive(Debug, Default)]
pub(super) struct Stamped {
    pub clock: Clock,
    /// By ordinal, from the clock's first.
    positions: Vec<u64>,
}

impl Stamped {
    /// The position in the run of the row with this ordinal.
    pub fn position(&self, ordinal: u64) -> u64 {
        let row = ordinal.wrapping_sub(self.clock.first) as usize;
        self.positions.get(row).copied().unwrap_or(crate::dataflow::END_OF_INPUT)
    }
}

#[derive(Clone)]
pub(super) struct Context {
    pub inputs: Vec<SchemaRef>,
    pub output: SchemaRef,
    pub ledger: Ledger,
    pub batch_size: usize,
}

impl Context {
    pub fn types(&self, input: usize, columns: &[usize]) -> Vec<DataType> {
        columns.iter().map(|&index| self.inputs[input].field(index).data_type().clone()).collect()
    }
}

pub(super) fn save(state: &impl serde::Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(state).map_err(|error| Error::Failed(format!("cannot save state: {error}")))
}

pub(super) fn load<'a, T: serde::Deserialize<'a>>(saved: &'a [u8]) -> Result<T> {
    let damaged = |error| Error::Failed(format!("the saved state is damaged: {error}"));
    postcard::from_bytes(saved).map_err(damaged)
}
