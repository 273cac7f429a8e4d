//! Shards in memory, each applying its rows of step after step on a lane of its own.
//!
//! A job gives one batch of a shard's output. One is queued for each step that is pushed, and
//! another whenever a batch turns out not to be its step's last. So a shard never waits for the
//! others, nor for the driver, and yet has no more batches in flight than there are steps.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::merge::{Head, merge};
use super::{Blueprint, Keyed, Ranked, Shard, Stamped, hashes, next_rows};
use crate::dataflow::{AtEnd, Batch, Lane, Ledger, Promise, Workers};
use crate::error::{Error, Result};

pub(super) struct Resident {
    operator: Arc<dyn Keyed>,
    ledger: Ledger,
    shares: Vec<Range<u64>>,
    shards: Vec<Running>,
    /// The steps whose output has not all been given. `heads` are of the first.
    steps: VecDeque<Arc<Stamped>>,
    heads: Vec<Head>,
}

struct Running {
    lane: Lane<Applier>,
    /// Each batch comes with the size of the shard's state.
    owed: VecDeque<Promise<Result<(Head, usize)>>>,
    bytes: usize,
}

/// Gives a shard a step's rows, or the end of input.
type Task = Box<dyn FnOnce(&mut dyn Shard) -> Result<()> + Send>;

struct Applier {
    shard: Box<dyn Shard>,
    tasks: VecDeque<Task>,
    /// The shard is pulled one batch ahead, so that a step's last batch is known as such.
    next: Option<Ranked>,
    has_failed: bool,
}

impl Applier {
    fn advance(&mut self) -> Result<(Head, usize)> {
        if std::mem::replace(&mut self.has_failed, true) {
            return Err(Error::Cancelled);
        }
        let (shard, mut rows) = (self.shard.as_mut(), self.next.take());
        if let Some(task) = self.tasks.pop_front_if(|_| rows.is_none()) {
            task(shard)?;
            rows = next_rows(shard)?;
        }
        if rows.is_some() {
            self.next = next_rows(shard)?;
        }
        self.has_failed = false;
        Ok((Head { rows, done: self.next.is_none() }, shard.bytes()))
    }
}

impl Running {
    fn request(&mut self, task: Option<Task>) {
        self.owed.push_back(self.lane.submit(|applier| {
            applier.tasks.extend(task);
            applier.advance()
        }));
    }

    fn receive(&mut self) -> Result<Head> {
        let head;
        (head, self.bytes) = self.owed.pop_front().expect("a job for each step").wait()?;
        if !head.done {
            self.request(None);
        }
        Ok(head)
    }
}

impl Resident {
    pub fn new(blueprint: &Blueprint, shares: Vec<Range<u64>>, workers: &Workers) -> Self {
        let start = |share| {
            let shard = blueprint.shard(share);
            let applier = Applier { shard, tasks: VecDeque::new(), next: None, has_failed: false };
            Running { lane: workers.urgent_lane(applier), owed: VecDeque::new(), bytes: 0 }
        };
        Self {
            operator: blueprint.operator.clone(),
            ledger: blueprint.context.ledger.clone(),
            shards: shares.iter().map(start).collect(),
            steps: VecDeque::new(),
            heads: shares.iter().map(|_| Head::default()).collect(),
            shares,
        }
    }

    pub fn push(&mut self, inputs: Vec<Batch>, step: Arc<Stamped>) -> Result<()> {
        self.steps.push_back(step.clone());
        if let [only] = &mut self.shards[..] {
            only.request(Some(Box::new(|shard| shard.push(inputs, step))));
            return Ok(());
        }
        let deal = |(input, batch)| hashes::deal(batch, self.operator.keys(input), &self.shares);
        let mut hands = inputs.iter().enumerate().map(deal).collect::<Result<Vec<_>>>()?;
        for (index, running) in self.shards.iter_mut().enumerate() {
            let rows: Vec<_> =
                hands.iter_mut().map(|hand| std::mem::take(&mut hand[index])).collect();
            let (inputs, step) = (inputs.clone(), step.clone());
            running.request(Some(Box::new(move |shard| {
                let own = inputs.iter().zip(rows).map(|(all, rows)| all.take(rows));
                shard.push(own.collect::<Result<_>>()?, step)
            })));
        }
        Ok(())
    }

    pub fn finish(&mut self, at_end: AtEnd) {
        self.steps.push_back(Arc::default());
        for running in &mut self.shards {
            running.request(Some(Box::new(move |shard| shard.finish(at_end))));
        }
    }

    /// The next results, leaving those of the latest `lag` steps. Their positions are ordinals.
    pub fn pull_ranked(&mut self, lag: usize) -> Result<Option<Ranked>> {
        while self.steps.len() > lag {
            for (head, running) in self.heads.iter_mut().zip(&mut self.shards) {
                if head.is_hungry() {
                    *head = running.receive()?;
                }
            }
            if let Some(rows) = merge(&mut self.heads)? {
                return Ok(Some(rows));
            }
            self.steps.pop_front();
            self.heads.fill_with(Head::default);
            self.ledger.peak_state_bytes.set_max(self.bytes());
        }
        Ok(None)
    }

    pub fn pull(&mut self, lag: usize) -> Result<Option<Batch>> {
        Ok(self.pull_ranked(lag)?.map(|Ranked { batch, .. }| Batch {
            positions: self.steps[0].positions_of(&batch.positions),
            ..batch
        }))
    }

    /// Whether every step's results have been given.
    pub fn is_idle(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn shares(&self) -> &[Range<u64>] {
        &self.shares
    }

    /// Only while it is idle.
    pub fn for_each(
        &mut self,
        mut visit: impl FnMut(&Range<u64>, &mut dyn Shard) -> Result<()>,
    ) -> Result<()> {
        for (share, running) in self.shares.iter().zip(&mut self.shards) {
            let shard = &mut running.lane.state().shard;
            visit(share, shard.as_mut())?;
            running.bytes = shard.bytes();
        }
        Ok(())
    }

    /// As of the last results given.
    pub fn bytes(&self) -> usize {
        self.shards.iter().map(|running| running.bytes).sum()
    }
}
