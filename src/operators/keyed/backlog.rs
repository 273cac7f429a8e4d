//! The admitted rows that a spilled operator has yet to apply, dealt to its shards on disk.

use std::ops::Range;

use arrow::buffer::{MutableBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, ToByteSlice};

use super::{Keyed, Stamped, hashes};
use crate::dataflow::{Batch, Extent, SpillFile};
use crate::error::Result;
use crate::time::Clock;

/// Steps are joined up to about this size, so that each shard's part is still a fair batch.
const STRETCH_BYTES: usize = 16 << 20;

pub(super) struct Backlog {
    stretch_bytes: usize,
    steps: Vec<(Vec<Batch>, Stamped)>,
    step_bytes: usize,
    stretches: Vec<Stretch>,
    written: usize,
    file: SpillFile,
}

/// Consecutive steps as one.
pub(super) struct Stretch {
    /// The ordinal of its first row.
    pub first: u64,
    clock: Extent,
    positions: Extent,
    /// By input, then by shard.
    rows: Vec<Vec<Extent>>,
}

impl Backlog {
    pub fn new(budget: usize) -> Self {
        Self {
            stretch_bytes: STRETCH_BYTES.min(budget / 8),
            steps: Vec::new(),
            step_bytes: 0,
            stretches: Vec::new(),
            written: 0,
            file: SpillFile::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty() && self.stretches.is_empty()
    }

    pub fn written(&self) -> usize {
        self.written
    }

    /// Returns whether it is time to [`Self::write`].
    pub fn add(&mut self, inputs: Vec<Batch>, step: Stamped) -> bool {
        self.step_bytes +=
            inputs.iter().map(Batch::bytes).sum::<usize>() + 16 * step.positions.len();
        self.steps.push((inputs, step));
        self.step_bytes >= self.stretch_bytes
    }

    pub fn write(&mut self, operator: &dyn Keyed, shares: &[Range<u64>]) -> Result<()> {
        let steps = std::mem::take(&mut self.steps);
        let Some((inputs, first)) = steps.first() else { return Ok(()) };
        self.written += std::mem::take(&mut self.step_bytes);
        let mut rows = Vec::new();
        for (input, earliest) in inputs.iter().enumerate() {
            let all =
                Batch::concat(steps.iter().map(|(inputs, _)| inputs[input].clone()).collect())?;
            let all = all.as_ref().unwrap_or(earliest);
            let hands = hashes::deal(all, &all.select(operator.keys(input)), shares)?;
            rows.push(hands.iter().map(|hand| self.file.write_batch(hand)).collect::<Result<_>>()?);
        }
        let clock: Vec<&[i64]> = steps.iter().map(|(_, step)| &step.clock.times[..]).collect();
        let positions: Vec<&[u64]> = steps.iter().map(|(_, step)| &step.positions[..]).collect();
        self.stretches.push(Stretch {
            first: first.clock.first,
            clock: self.file.write(clock.concat().to_byte_slice())?,
            positions: self.file.write(positions.concat().to_byte_slice())?,
            rows,
        });
        Ok(())
    }

    /// All that has been written.
    pub fn take(&mut self) -> Vec<Stretch> {
        (self.file, self.written) = (SpillFile::default(), 0);
        std::mem::take(&mut self.stretches)
    }
}

impl Stretch {
    pub fn rows(&self, shard: usize) -> Result<Vec<Batch>> {
        self.rows.iter().map(|input| input[shard].read_batch()).collect()
    }

    /// With only the parts that are asked for.
    pub fn stamped(&self, clock: bool, positions: bool) -> Result<Stamped> {
        Ok(Stamped {
            clock: Clock { first: self.first, times: read(&self.clock, clock)? },
            positions: read(&self.positions, positions)?,
        })
    }
}

fn read<T: ArrowNativeType>(extent: &Extent, wanted: bool) -> Result<ScalarBuffer<T>> {
    let mut bytes = MutableBuffer::from_len_zeroed(if wanted { extent.len() } else { 0 });
    extent.read_into(&mut bytes).map(|()| bytes.into())
}
