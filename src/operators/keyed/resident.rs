//! Shards in memory, each applying its rows of a step on a thread of its own.

use std::ops::Range;
use std::sync::Arc;

use super::merge::{Head, merge};
use super::{Blueprint, Keyed, Ranked, Shard, Stamped, hashes, next_rows};
use crate::dataflow::{AtEnd, Batch, Lane, Workers};
use crate::error::Result;

pub(super) struct Resident {
    operator: Arc<dyn Keyed>,
    shares: Vec<Range<u64>>,
    shards: Vec<Lane<Ahead>>,
    heads: Vec<Head>,
    step: Arc<Stamped>,
}

/// A shard that is pulled one batch ahead, so that the merge knows its last without asking again.
struct Ahead {
    shard: Box<dyn Shard>,
    next: Option<Ranked>,
}

impl Ahead {
    fn pull(&mut self) -> Result<Head> {
        let rows = match self.next.take() {
            None => next_rows(self.shard.as_mut())?,
            rows => rows,
        };
        if rows.is_some() {
            self.next = next_rows(self.shard.as_mut())?;
        }
        Ok(Head { rows, done: self.next.is_none() })
    }
}

impl Resident {
    pub fn new(blueprint: &Blueprint, shares: Vec<Range<u64>>, workers: &Workers) -> Self {
        Self {
            operator: blueprint.operator.clone(),
            shards: shares
                .iter()
                .map(|share| workers.lane(Ahead { shard: blueprint.shard(share), next: None }))
                .collect(),
            shares,
            heads: Vec::new(),
            step: Arc::default(),
        }
    }

    pub fn push(&mut self, inputs: Vec<Batch>, step: Arc<Stamped>) -> Result<()> {
        self.step = step.clone();
        if let [only] = &self.shards[..] {
            return only.state().shard.push(inputs, step);
        }
        let deal = |(input, batch)| hashes::deal(batch, self.operator.keys(input), &self.shares);
        let mut hands = inputs.iter().enumerate().map(deal).collect::<Result<Vec<_>>>()?;
        self.heads = self.shards.iter().map(|_| Head::default()).collect();
        self.fill(|index| {
            let rows: Vec<_> =
                hands.iter_mut().map(|hand| std::mem::take(&mut hand[index])).collect();
            let (inputs, step) = (inputs.clone(), step.clone());
            move |shard| {
                let own = inputs.iter().zip(rows).map(|(all, rows)| all.take(rows));
                shard.push(own.collect::<Result<_>>()?, step)
            }
        })
    }

    pub fn finish(&mut self, at_end: AtEnd) -> Result<()> {
        if let [only] = &self.shards[..] {
            return only.state().shard.finish(at_end);
        }
        self.heads = self.shards.iter().map(|_| Head::default()).collect();
        self.fill(|_| move |shard| shard.finish(at_end))
    }

    /// With ordinals for positions.
    pub fn pull_ranked(&mut self) -> Result<Option<Ranked>> {
        if let [only] = &self.shards[..] {
            return next_rows(only.state().shard.as_mut());
        }
        self.fill(|_| |_| Ok(()))?;
        merge(&mut self.heads)
    }

    pub fn pull(&mut self) -> Result<Option<Batch>> {
        Ok(self.pull_ranked()?.map(|Ranked { batch, .. }| Batch {
            positions: self.step.positions_of(&batch.positions),
            ..batch
        }))
    }

    /// Runs a job on each shard whose head is hungry, side by side, and then pulls it once.
    fn fill<J>(&mut self, mut job: impl FnMut(usize) -> J) -> Result<()>
    where
        J: FnOnce(&mut dyn Shard) -> Result<()> + Send + 'static,
    {
        let mut job = |index: usize| {
            let job = job(index);
            move |ahead: &mut Ahead| job(ahead.shard.as_mut()).and_then(|()| ahead.pull())
        };
        let mut hungry = (0..self.heads.len()).filter(|&index| self.heads[index].is_hungry());
        let Some(own) = hungry.next() else { return Ok(()) };
        let others: Vec<_> = hungry.map(|at| (at, self.shards[at].submit(job(at)))).collect();
        // This thread takes the first, so that its state stays in this core's cache.
        self.heads[own] = job(own)(&mut self.shards[own].state())?;
        for (index, head) in others {
            self.heads[index] = head.wait()?;
        }
        Ok(())
    }

    pub fn shares(&self) -> &[Range<u64>] {
        &self.shares
    }

    pub fn for_each(
        &self,
        mut visit: impl FnMut(&Range<u64>, &mut dyn Shard) -> Result<()>,
    ) -> Result<()> {
        let mut shards = self.shares.iter().zip(&self.shards);
        shards.try_for_each(|(share, shard)| visit(share, shard.state().shard.as_mut()))
    }

    pub fn bytes(&self) -> usize {
        self.shards.iter().map(|shard| shard.state().shard.bytes()).sum()
    }
}
