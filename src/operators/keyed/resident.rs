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
    shards: Vec<Lane<Box<dyn Shard>>>,
    heads: Vec<Head>,
    step: Arc<Stamped>,
}

impl Resident {
    pub fn new(blueprint: &Blueprint, shares: Vec<Range<u64>>, workers: &Workers) -> Self {
        Self {
            operator: blueprint.operator.clone(),
            shards: shares.iter().map(|share| workers.lane(blueprint.shard(share))).collect(),
            shares,
            heads: Vec::new(),
            step: Arc::default(),
        }
    }

    pub fn push(&mut self, inputs: Vec<Batch>, step: Arc<Stamped>) -> Result<()> {
        self.step = step.clone();
        if let [only] = &self.shards[..] {
            return only.state().push(inputs, step);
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
            return only.state().finish(at_end);
        }
        self.heads = self.shards.iter().map(|_| Head::default()).collect();
        self.fill(|_| move |shard| shard.finish(at_end))
    }

    /// With ordinals for positions.
    pub fn pull_ranked(&mut self) -> Result<Option<Ranked>> {
        if let [only] = &self.shards[..] {
            return next_rows(only.state().as_mut());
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
        let hungry = (0..self.heads.len()).filter(|&index| self.heads[index].is_hungry());
        let submit = |index: usize| {
            let job = job(index);
            let run = move |shard: &mut Box<dyn Shard>| {
                job(shard.as_mut())?;
                next_rows(shard.as_mut())
            };
            (index, self.shards[index].submit(run))
        };
        for (index, rows) in hungry.map(submit).collect::<Vec<_>>() {
            let rows = rows.wait()?;
            self.heads[index] = Head { done: rows.is_none(), rows };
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
        shards.try_for_each(|(share, shard)| visit(share, shard.state().as_mut()))
    }

    pub fn bytes(&self) -> usize {
        self.shards.iter().map(|shard| shard.state().bytes()).sum()
    }
}
