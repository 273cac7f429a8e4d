//! The two halves of an operator: an immutable description, and a core that holds its state.

use std::any::Any;
use std::fmt::{Debug, Display};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, UnboundedMemoryPool};

use super::snapshot::{Loader, Saver};
use super::{Batch, Ledger, Workers};
use crate::error::Result;

/// What to compute. `Display` gives the settings that `explain` shows after the name.
pub(crate) trait Operator: Any + Debug + Display + Send + Sync {
    /// Such as `WindowAggregateExec`.
    fn name(&self) -> &'static str;

    /// The output's columns, given the inputs'. Every field is nullable.
    fn schema(&self, inputs: &[SchemaRef]) -> SchemaRef {
        inputs[0].clone()
    }

    /// What limits this operator's state, in words; `None` if it keeps none.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only `explain` asks"))]
    fn state_bound(&self) -> Option<String> {
        None
    }

    /// Whether it gives nothing until its input ends.
    fn waits_for_end(&self) -> bool {
        false
    }

    /// Whether its core can be [satisfied](Core::is_satisfied).
    fn may_stop_early(&self) -> bool {
        false
    }

    /// A core with empty state.
    fn start(
        self: Arc<Self>,
        inputs: &[SchemaRef],
        ledger: Ledger,
        runtime: &Runtime,
    ) -> Result<Box<dyn Core>>;
}

/// A running operator. After each `push`, and after `finish`, it is pulled until it gives `None`.
pub(crate) trait Core: Send {
    /// Takes the rows of each input, which together cover one stretch of the arrival order.
    fn push(&mut self, inputs: Vec<Option<Batch>>) -> Result<()>;

    /// The input has ended.
    fn finish(&mut self, _at_end: AtEnd) -> Result<()> {
        Ok(())
    }

    /// The next batch of results, which stays near the batch size however far rows multiply.
    fn pull(&mut self) -> Result<Option<Batch>>;

    /// Whether further input can no longer change the output, as after a LIMIT.
    fn is_satisfied(&self) -> bool {
        false
    }

    /// The memory that its state takes.
    fn state_bytes(&self) -> usize {
        0
    }

    /// Moves the state to disk. From then on the core may fall behind.
    fn spill(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether it owes results for more input than [`Runtime::lag`] allows.
    fn is_behind(&self) -> bool {
        false
    }

    /// Makes all results of the input so far ready to be pulled.
    fn catch_up(&mut self) -> Result<()> {
        Ok(())
    }

    /// If a team shares its state, whether each member has some of the keys.
    #[cfg(feature = "cluster")]
    fn is_split_by_key(&self) -> Option<bool> {
        None
    }

    /// Called only when the core has caught up and has been pulled dry.
    fn save(&mut self, _saver: Saver) -> Result<()> {
        Ok(())
    }

    fn restore(&mut self, _loader: Loader) -> Result<()> {
        Ok(())
    }
}

/// What the end of input does to windows that are still open.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum AtEnd {
    /// Closes them, and pads the rows that outer joins still hold.
    #[default]
    Flush,
    /// Leaves them open, as ksqlDB does.
    Hold,
}

/// With two more for each thread, enough work for a shard to outlast the longest job that the
/// driver may take on.
const LAG_STEPS: usize = 4;

/// What the input of a step in flight may take on average, unless memory is short.
const STEP_BYTES: usize = 4 << 20;

/// The same for all steps in flight at one operator.
const LAG_BYTES: usize = 128 << 20;

/// The means of a run. None of them changes its results.
#[derive(Clone)]
pub(crate) struct Runtime {
    pub workers: Workers,
    pub batch_size: usize,
    pub memory: Arc<dyn MemoryPool>,
    /// How many steps an operator's results may trail its input by, until it is told to catch up or
    /// to finish. Other threads work on those steps meanwhile.
    pub lag: usize,
    /// The machines that share the run, if it is shared.
    #[cfg(feature = "cluster")]
    pub team: Option<super::team::Team>,
}

impl Runtime {
    pub const DEFAULT_BATCH_SIZE: usize = 8192;

    /// With no limit on memory.
    pub fn new(threads: usize, batch_size: usize) -> Self {
        Self {
            workers: Workers::new(threads),
            batch_size: batch_size.max(1),
            memory: Arc::new(UnboundedMemoryPool::default()),
            lag: 0,
            #[cfg(feature = "cluster")]
            team: None,
        }
    }

    /// For a run in which nobody waits for a step's results, or asks which step they came from.
    pub fn lagging(self) -> Self {
        let threads = self.workers.threads();
        Self { lag: if threads > 1 { LAG_STEPS + 2 * threads } else { 0 }, ..self }
    }

    /// [`Self::lag`], or less if steps of this size would take too much memory.
    pub fn lag_at(&self, step_bytes: impl FnOnce() -> usize) -> usize {
        let mut room = LAG_BYTES.min(self.lag * STEP_BYTES);
        if let MemoryLimit::Finite(limit) = self.memory.memory_limit() {
            room = room.min(limit / 8);
        }
        if self.lag == 0 { 0 } else { self.lag.min(room / step_bytes().max(1)) }
    }
}
