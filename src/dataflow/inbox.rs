//! Rows that wait at an operator with several inputs until the others have caught up.

use std::collections::VecDeque;

use super::{Batch, Extent, SpillFile};
use crate::error::Result;

/// What one input may keep in memory. Only a join whose rows multiply, or one that waits for a
/// spilled operator, brings more.
const MEMORY_BYTES: usize = 16 << 20;

/// Small batches are joined up to this many rows.
const GATHERED_ROWS: usize = 8192;

pub(crate) struct Inbox(Vec<Queue>);

#[derive(Default)]
struct Queue {
    /// Rows taken from `waiting` but not yet handed on.
    front: Option<Batch>,
    waiting: VecDeque<Waiting>,
    bytes: usize,
    file: SpillFile,
}

enum Waiting {
    InMemory(Batch, usize),
    OnDisk(Extent),
}

impl Inbox {
    pub fn new(inputs: usize) -> Self {
        Self((0..inputs).map(|_| Queue::default()).collect())
    }

    pub fn push(&mut self, input: usize, batch: Batch) -> Result<()> {
        let queue = &mut self.0[input];
        if queue.front.is_none() && queue.waiting.is_empty() {
            queue.front = Some(batch);
        } else if queue.bytes < MEMORY_BYTES {
            let bytes = batch.bytes();
            queue.bytes += bytes;
            queue.waiting.push_back(Waiting::InMemory(batch, bytes));
        } else {
            queue.waiting.push_back(Waiting::OnDisk(queue.file.write_batch(&batch)?));
        }
        Ok(())
    }

    /// The next stretch of the arrival order, in which the earlier input goes first on a tie.
    /// Every input must have been pushed up to the same position.
    pub fn pop(&mut self) -> Result<Option<Vec<Option<Batch>>>> {
        self.0.iter_mut().try_for_each(Queue::gather)?;
        if self.0.iter().all(|queue| queue.front.is_none()) {
            return Ok(None);
        }
        let continued = self.0.iter().enumerate().filter(|(_, queue)| !queue.waiting.is_empty());
        let last = |(input, queue): (usize, &Queue)| {
            Some((*queue.front.as_ref()?.positions.last()?, input))
        };
        let bound = continued.filter_map(last).min();
        let cut = |(input, queue): (usize, &mut Queue)| {
            let batch = queue.front.take()?;
            let Some(bound) = bound else { return Some(batch) };
            let rows = batch.positions.partition_point(|&position| (position, input) <= bound);
            queue.front = (rows < batch.len()).then(|| batch.slice(rows, batch.len() - rows));
            (rows > 0).then(|| batch.slice(0, rows))
        };
        Ok(Some(self.0.iter_mut().enumerate().map(cut).collect()))
    }
}

impl Queue {
    fn gather(&mut self) -> Result<()> {
        let mut batches: Vec<Batch> = self.front.take().into_iter().collect();
        let mut rows = batches.first().map_or(0, Batch::len);
        while rows < GATHERED_ROWS
            && let Some(next) = self.waiting.pop_front()
        {
            let batch = match next {
                Waiting::InMemory(batch, bytes) => {
                    self.bytes -= bytes;
                    batch
                }
                Waiting::OnDisk(extent) => extent.read_batch()?,
            };
            rows += batch.len();
            batches.push(batch);
        }
        if self.waiting.is_empty() {
            self.file = SpillFile::default();
        }
        self.front = Batch::concat(batches)?;
        Ok(())
    }
}
