//! Shards on disk, for state that does not fit in memory.
//!
//! Loading a shard for every step would move all the state for a few rows. So the operator falls
//! behind: it writes each shard's rows to disk too, and catches up later, one shard at a time, each
//! into a run of output. Merging the runs gives what the shards would have given in memory.
//!
//! It catches up at the end of input, at a checkpoint, or once the waiting rows are several times
//! the state, which keeps the cost of moving state in proportion to the input.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use datafusion::execution::memory_pool::MemoryLimit;

use super::backlog::{Backlog, Stretch};
use super::merge::{Head, merge, take_settled};
use super::{Blueprint, Ranked, Shard, Stamped, hashes, next_rows};
use crate::dataflow::snapshot::Saver;
use crate::dataflow::{AtEnd, Batch, END_OF_INPUT, Extent, Runtime, SpillFile};
use crate::error::{Error, Result};

/// Each shard reads the whole clock again, 8 bytes a row, so more would cost more than they save.
const FIRST_SHARDS: usize = 32;

/// Into how many a shard is split when it outgrows memory in turn.
const SPLIT_INTO: usize = 8;

/// The room for one shard, however low the limit: an almost empty one needs some.
const LEAST_BUDGET: usize = 4 << 20;

/// Fewer bytes of waiting rows than this are no reason to catch up.
const LEAST_BACKLOG: usize = 4 << 30;

pub(super) struct Spilled {
    blueprint: Blueprint,
    budget: usize,
    /// In order of their shares.
    shards: Vec<(Range<u64>, Extent)>,
    file: SpillFile,
    backlog: Backlog,
    output: Output,
}

/// A shard that has the backlog from `next` on still to apply.
struct Task {
    share: Range<u64>,
    state: Extent,
    /// Its rows are among those dealt to this shard.
    dealt_to: usize,
    is_split: bool,
    next: usize,
}

#[derive(Default)]
struct Output {
    runs: Vec<VecDeque<Extent>>,
    heads: Vec<Head>,
    /// To turn ordinals back into positions: those not yet reached, and the current one.
    stretches: VecDeque<Stretch>,
    step: Stamped,
}

impl Spilled {
    pub fn new(blueprint: &Blueprint, runtime: &Runtime) -> Self {
        let budget = match runtime.memory.memory_limit() {
            MemoryLimit::Finite(limit) => limit.max(LEAST_BUDGET),
            MemoryLimit::Infinite | MemoryLimit::Unknown => 1 << 30,
        };
        Self {
            blueprint: blueprint.clone(),
            budget,
            shards: Vec::new(),
            file: SpillFile::default(),
            backlog: Backlog::new(budget),
            output: Output::default(),
        }
    }

    /// Takes over one of `count` shards that were in memory.
    pub fn adopt(&mut self, share: &Range<u64>, shard: &mut dyn Shard, count: usize) -> Result<()> {
        let parts = if self.blueprint.can_split() && !share.is_empty() {
            self.split(share, shard, FIRST_SHARDS.div_ceil(count))?
        } else {
            vec![(share.clone(), self.file.write(&shard.save()?)?)]
        };
        self.shards.extend(parts);
        Ok(())
    }

    pub fn restore(&mut self, share: Range<u64>, saved: &[u8]) -> Result<()> {
        self.shards.push((share, self.file.write(saved)?));
        Ok(())
    }

    pub fn shares(&self) -> Vec<Range<u64>> {
        self.shards.iter().map(|(share, _)| share.clone()).collect()
    }

    pub fn save(&self, saver: Saver) -> Result<()> {
        self.shards.iter().try_for_each(|(_, state)| saver(&state.read()?))
    }

    pub fn is_behind(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn push(&mut self, inputs: Vec<Batch>, step: Stamped) -> Result<()> {
        if self.backlog.add(inputs, step) {
            self.backlog.write(&*self.blueprint.operator, &self.shares())?;
        }
        let state: usize = self.shards.iter().map(|(_, state)| state.len()).sum();
        if self.backlog.written() > LEAST_BACKLOG.max(4 * state) {
            return self.catch_up(None);
        }
        Ok(())
    }

    /// Applies the backlog and then, if it has come, the end of input.
    pub fn catch_up(&mut self, at_end: Option<AtEnd>) -> Result<()> {
        self.backlog.write(&*self.blueprint.operator, &self.shares())?;
        let stretches = self.backlog.take();
        self.file = SpillFile::default();
        let task =
            |(dealt_to, (share, state))| Task { share, state, dealt_to, is_split: false, next: 0 };
        let mut tasks: Vec<_> = self.shards.drain(..).enumerate().map(task).rev().collect();
        let (mut runs, mut output) = (Vec::new(), SpillFile::default());
        while let Some(task) = tasks.pop() {
            let mut run = VecDeque::new();
            let mut emit = |shard: &mut dyn Shard| {
                while let Some(rows) = next_rows(shard)? {
                    run.push_back(output.write_batch(&rows.into_batch())?);
                }
                Ok(())
            };
            tasks.extend(self.run(task, &stretches, at_end, &mut emit)?.into_iter().rev());
            runs.push(run);
        }
        let heads = runs.iter().map(|_| Head::default()).collect();
        self.output = Output { runs, heads, stretches: stretches.into(), step: Stamped::default() };
        Ok(())
    }

    /// Brings one shard up to date, or gives the parts that it had to be split into.
    fn run(
        &mut self,
        task: Task,
        stretches: &[Stretch],
        at_end: Option<AtEnd>,
        emit: &mut dyn FnMut(&mut dyn Shard) -> Result<()>,
    ) -> Result<Vec<Task>> {
        let Blueprint { operator, context, .. } = self.blueprint.clone();
        let mut shard = self.blueprint.shard(&task.share);
        shard.restore(&task.state.read()?)?;
        for (stretch, next) in stretches[task.next..].iter().zip(task.next + 1..) {
            let mut inputs = stretch.rows(task.dealt_to)?;
            for (input, rows) in inputs.iter_mut().enumerate() {
                let key = operator.prepare(input, rows)?;
                if task.is_split {
                    *rows = hashes::select(rows, &key, &task.share)?;
                }
            }
            shard.push(inputs, Arc::new(stretch.stamped(true, context.ledger.is_itemized())?))?;
            emit(shard.as_mut())?;
            context.ledger.spill_dropped()?;
            context.ledger.peak_state_bytes.set_max(shard.bytes());
            if shard.bytes() > self.budget {
                let parts = self.split(&task.share, shard.as_mut(), SPLIT_INTO)?.into_iter();
                let part = |(share, state)| Task { share, state, is_split: true, next, ..task };
                return Ok(parts.map(part).collect());
            }
        }
        match at_end {
            Some(at_end) => shard.finish(at_end).and_then(|()| emit(shard.as_mut()))?,
            None => self.restore(task.share, &shard.save()?)?,
        }
        Ok(Vec::new())
    }

    fn split(
        &mut self,
        share: &Range<u64>,
        shard: &mut dyn Shard,
        parts: usize,
    ) -> Result<Vec<(Range<u64>, Extent)>> {
        if share.end - share.start <= 1 || !self.blueprint.can_split() {
            let whose = if self.blueprint.can_split() { "one key's state" } else { "its state" };
            return Err(Error::Failed(format!(
                "{} cannot keep {whose} in the {} MiB that the memory limit leaves it; raise \
                 --memory-limit, shorten the grace period, or use a finer key",
                self.blueprint.name,
                self.budget >> 20
            )));
        }
        let part =
            |part: Range<u64>| Ok((part.clone(), self.file.write(&shard.save_part(&part)?)?));
        hashes::divide(share, parts).into_iter().map(part).collect()
    }

    pub fn pull(&mut self) -> Result<Option<Batch>> {
        let Output { runs, heads, stretches, step } = &mut self.output;
        for (head, run) in heads.iter_mut().zip(runs).filter(|(head, _)| head.is_hungry()) {
            let rows = run.pop_front().map(|rows| rows.read_batch()).transpose()?;
            *head = Head { rows: rows.map(Ranked::from_batch), done: run.is_empty() };
        }
        let Some(Ranked { batch, .. }) = merge(take_settled(heads))? else {
            self.output = Output::default();
            return Ok(None);
        };
        let mut positions = Vec::with_capacity(batch.len());
        for &ordinal in &batch.positions {
            while ordinal != END_OF_INPUT
                && let Some(stretch) = stretches.pop_front_if(|stretch| stretch.first <= ordinal)
            {
                *step = stretch.stamped(false, true)?;
            }
            positions.push(step.position(ordinal));
        }
        Ok(Some(Batch { positions: positions.into(), ..batch }))
    }
}
