//! What all stateful operators share: their state is by key, so it can be split across threads,
//! or between memory and disk.
//!
//! ```text
//!                                ┌─ shard ─┐
//! number rows ─ admit ─ deal ────┼─ shard ─┼─── merge by (ordinal, rank)
//!                                └─ shard ─┘
//! ```
//!
//! `admit` does everything that depends on other keys: it drops rows and stamps stream time. Every
//! shard gets the whole step's [`Clock`], so it closes its windows at the same row as one shard
//! with all the keys would.

mod arrivals;
mod backlog;
mod core;
mod hashes;
mod merge;
mod resident;
#[cfg(feature = "cluster")]
mod shared;
mod spilled;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, SchemaRef};

pub(super) use self::core::start;
pub(super) use arrivals::{Arrivals, Turn, merge_order, null_keys};
pub(super) use merge::{Rank, Ranked};

use crate::dataflow::{AtEnd, Batch, END_OF_INPUT, Ledger};
use crate::error::Result;
use crate::kernels::{entry_or, mapped};
use crate::time::{Clock, Watermark};

/// Decoding, dealing, merging and encoding a row, in the unit of [`Keyed::weight`].
const WEIGHT_OF_THE_REST: usize = 50;

/// Merging the sources and admitting a row, which only the driver can do.
const WEIGHT_OF_THE_DRIVER: usize = 4;

pub(super) trait Keyed: Send + Sync + 'static {
    /// The columns of `input` that its rows can be split by. None means that they cannot.
    fn keys(&self, input: usize) -> &[usize];

    /// Drops the rows that the operator cannot use, and returns the times of the step's [`Clock`].
    fn admit(&self, arrivals: &mut Arrivals, watermark: &mut Watermark) -> Result<Vec<i64>>;

    /// Readies admitted rows for a shard, on any thread, and gives their key.
    fn prepare(&self, input: usize, rows: &mut Batch) -> Result<Vec<ArrayRef>> {
        Ok(rows.select(self.keys(input)))
    }

    /// Roughly how many nanoseconds a shard spends on a row. It decides how many shards there are.
    fn weight(&self) -> usize {
        45
    }

    fn shard(self: Arc<Self>, context: &Context) -> Box<dyn Shard>;

    /// A shard that is given no rows, only the clock.
    fn timekeeper(self: Arc<Self>, _context: &Context) -> Option<Box<dyn Shard>> {
        None
    }

    /// Whether `output` may be cut before `row`.
    fn may_cut(&self, _output: &Batch, _row: usize) -> bool {
        true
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

    /// The state of the keys whose hashes are in `share`, as if saved by a shard with only those.
    fn save_part(&mut self, share: &Range<u64>) -> Result<Vec<u8>>;

    fn restore(&mut self, saved: &[u8]) -> Result<()>;
}

/// What every shard knows of a step.
#[derive(Debug, Default)]
pub(super) struct Stamped {
    pub clock: Clock,
    /// By ordinal, from the clock's first.
    positions: ScalarBuffer<u64>,
}

impl Stamped {
    /// The position in the run of the row with this ordinal.
    #[inline]
    pub fn position(&self, ordinal: u64) -> u64 {
        entry_or(&self.positions, ordinal.wrapping_sub(self.clock.first) as usize, END_OF_INPUT)
    }

    fn positions_of(&self, ordinals: &ScalarBuffer<u64>) -> ScalarBuffer<u64> {
        // Rows that pass through a lone shard one for one may never have been renumbered.
        if ordinals.ptr_eq(&self.positions) && ordinals.first() == Some(&self.clock.first) {
            return ordinals.clone();
        }
        mapped(ordinals, |ordinal| self.position(ordinal)).into()
    }
}

#[derive(Clone)]
pub(super) struct Context {
    pub inputs: Vec<SchemaRef>,
    pub output: SchemaRef,
    pub ledger: Ledger,
    pub batch_size: usize,
    /// Whether the shard's output is merged with others'. If not, it need give no ranks.
    pub wants_ranks: bool,
}

impl Context {
    /// With an empty batch for each input that has none.
    fn fill(&self, inputs: Vec<Option<Batch>>) -> Vec<Batch> {
        let inputs = inputs.into_iter().zip(&self.inputs);
        inputs.map(|(batch, schema)| batch.unwrap_or_else(|| Batch::empty(schema))).collect()
    }

    pub fn types(&self, input: usize, columns: &[usize]) -> Vec<DataType> {
        columns.iter().map(|&index| self.inputs[input].field(index).data_type().clone()).collect()
    }
}

/// What it takes to make an operator's shards.
#[derive(Clone)]
struct Blueprint {
    name: &'static str,
    operator: Arc<dyn Keyed>,
    context: Context,
}

impl Blueprint {
    fn can_split(&self) -> bool {
        !self.operator.keys(0).is_empty()
    }

    /// Enough shards that they keep up with the threads which do the rest of the work. More would
    /// only add to it: dealing and merging take longer than a plain window's whole shard.
    fn shards_for(&self, threads: usize) -> usize {
        let weight = self.operator.weight();
        let most = if self.can_split() { weight.div_ceil(WEIGHT_OF_THE_DRIVER) } else { 1 };
        (threads * weight).div_ceil(weight + WEIGHT_OF_THE_REST).min(most)
    }

    fn has_timekeeper(&self) -> bool {
        self.operator.clone().timekeeper(&self.context).is_some()
    }

    fn shard(&self, share: &Range<u64>) -> Box<dyn Shard> {
        let timekeeper = share.is_empty().then(|| self.operator.clone().timekeeper(&self.context));
        let wants_ranks = *share != hashes::ALL || self.has_timekeeper();
        let context = Context { wants_ranks, ..self.context.clone() };
        timekeeper.flatten().unwrap_or_else(|| self.operator.clone().shard(&context))
    }
}

/// The shard's next batch that has rows.
fn next_rows(shard: &mut dyn Shard) -> Result<Option<Ranked>> {
    loop {
        match shard.pull()? {
            Some(rows) if rows.batch.is_empty() => {}
            rows => return Ok(rows),
        }
    }
}
