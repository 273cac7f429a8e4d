//! Shards in memory, each applying its rows of step after step on a lane of its own.
//!
//! A job gives one batch of a shard's output. One is queued for each step that has been dealt, and
//! another whenever a batch turns out not to be its step's last. So a shard never waits for the
//! others, and yet has no more batches in flight than there are steps.
//!
//! With several shards, dealing a step is a job too, and so is merging results that may lag. Either
//! can take longer than all that only the driver can do.

use std::collections::VecDeque;
use std::iter;
use std::ops::Range;
use std::sync::Arc;

use super::merge::{Head, merge, take_settled};
use super::{Blueprint, Keyed, Ranked, Shard, Stamped, hashes, next_rows};
use crate::dataflow::{AtEnd, Batch, Lane, Ledger, Promise, Workers, take_due};
use crate::error::{Error, Result};

pub(super) struct Resident {
    operator: Arc<dyn Keyed>,
    ledger: Ledger,
    workers: Workers,
    shares: Arc<[Range<u64>]>,
    shards: Vec<Running>,
    /// For the latest steps, each shard's task.
    dealing: VecDeque<Promise<Result<Vec<Task>>>>,
    /// The steps whose output has not all been given. `heads` are of the first.
    steps: VecDeque<Arc<Stamped>>,
    heads: Vec<Head>,
    merging: VecDeque<Promise<Result<Option<Batch>>>>,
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
            workers: workers.clone(),
            shards: shares.iter().map(start).collect(),
            dealing: VecDeque::new(),
            steps: VecDeque::new(),
            heads: shares.iter().map(|_| Head::default()).collect(),
            merging: VecDeque::new(),
            shares: shares.into(),
        }
    }

    pub fn push(&mut self, mut inputs: Vec<Batch>, step: Arc<Stamped>) -> Result<()> {
        let (operator, shares) = (self.operator.clone(), self.shares.clone());
        self.begin(step.clone(), move || {
            let key = |input, rows: &mut Batch| operator.prepare(input, rows);
            let hands = hashes::deal_step(&mut inputs, key, &shares)?;
            let task = |(hand, step)| -> Task { Box::new(|shard| shard.push(hand, step)) };
            Ok(hands.into_iter().zip(iter::repeat(step)).map(task).collect())
        })
    }

    pub fn finish(&mut self, at_end: AtEnd) -> Result<()> {
        let task = |_| -> Task { Box::new(move |shard| shard.finish(at_end)) };
        let tasks = self.shards.iter().map(task).collect();
        self.begin(Arc::default(), || Ok(tasks))
    }

    fn begin(
        &mut self,
        step: Arc<Stamped>,
        deal: impl FnOnce() -> Result<Vec<Task>> + Send + 'static,
    ) -> Result<()> {
        self.steps.push_back(step);
        match self.shards.len() {
            1 => self.hand_out(deal()?),
            _ => self.dealing.push_back(self.workers.spawn(deal)),
        }
        Ok(())
    }

    fn hand_out(&mut self, tasks: Vec<Task>) {
        self.shards.iter_mut().zip(tasks).for_each(|(running, task)| running.request(Some(task)));
    }

    /// The shards' next results, unmerged, leaving those of the latest `lag` steps.
    fn next_parts(&mut self, lag: usize) -> Result<Vec<Ranked>> {
        while let Some(tasks) = take_due(&mut self.dealing, lag / 3) {
            self.hand_out(tasks?);
        }
        while self.steps.len() > lag {
            for (head, running) in self.heads.iter_mut().zip(&mut self.shards) {
                if head.is_hungry() {
                    *head = running.receive()?;
                }
            }
            let parts = take_settled(&mut self.heads);
            if !parts.is_empty() {
                return Ok(parts);
            }
            self.steps.pop_front();
            self.heads.fill_with(Head::default);
            self.ledger.peak_state_bytes.set_max(self.bytes());
        }
        Ok(Vec::new())
    }

    /// The next results. Their positions are ordinals.
    #[cfg(feature = "cluster")]
    pub fn pull_ranked(&mut self) -> Result<Option<Ranked>> {
        merge(self.next_parts(0)?)
    }

    /// The next results, leaving up to `lag` steps' worth in flight.
    pub fn pull(&mut self, lag: usize) -> Result<Option<Batch>> {
        let merges = if self.shards.len() > 1 { lag / 4 } else { 0 };
        loop {
            if let Some(batch) = take_due(&mut self.merging, merges) {
                return batch;
            }
            let parts = self.next_parts(lag - merges)?;
            let Some(step) = self.steps.front().filter(|_| !parts.is_empty()).cloned() else {
                return Ok(None);
            };
            let place = move |Ranked { batch, .. }| Batch {
                positions: step.positions_of(&batch.positions),
                ..batch
            };
            let job = move || Ok(merge(parts)?.map(place));
            if merges == 0 {
                return job();
            }
            self.merging.push_back(self.workers.spawn(job));
        }
    }

    /// Whether every step's results have been given.
    pub fn is_idle(&self) -> bool {
        self.steps.is_empty() && self.merging.is_empty()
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
