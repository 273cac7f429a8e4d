//! The core of every stateful operator: admits rows, deals them to shards, and merges the results.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::merge::{Head, merge};
use super::{Arrivals, Context, Keyed, Ranked, Shard, Stamped};
use crate::dataflow::{AtEnd, Batch, Core, Lane, Ledger, Operator, Runtime};
use crate::error::Result;
use crate::state::key_hashes;
use crate::time::{Clock, Watermark};

pub(in crate::operators) fn start<O: Keyed + Operator>(
    operator: Arc<O>,
    inputs: &[SchemaRef],
    ledger: Ledger,
    runtime: &Runtime,
) -> Result<Box<dyn Core>> {
    let output = operator.schema(inputs);
    let context = Context { inputs: inputs.into(), output, ledger, batch_size: runtime.batch_size };
    Ok(Box::new(Sharded::new(operator, context, runtime)))
}

struct Sharded {
    operator: Arc<dyn Keyed>,
    context: Context,
    watermark: Watermark,
    rows_seen: u64,
    step: Arc<Stamped>,
    /// How many of `shards` hold keys. A timekeeper may follow them.
    keyed: usize,
    shards: Vec<Lane<Box<dyn Shard>>>,
    heads: Vec<Head>,
}

impl Sharded {
    fn new(operator: Arc<dyn Keyed>, context: Context, runtime: &Runtime) -> Self {
        // Decoding and encoding keep the other half of the threads busy.
        let keyed =
            if operator.keys(0).is_empty() { 1 } else { runtime.workers.threads().div_ceil(2) };
        let shards = (0..keyed).map(|_| operator.clone().shard(&context));
        let shards = shards.chain(operator.clone().timekeeper(&context));
        Self {
            shards: shards.map(|shard| runtime.workers.lane(shard)).collect(),
            operator,
            context,
            watermark: Watermark::default(),
            rows_seen: 0,
            step: Arc::default(),
            keyed,
            heads: Vec::new(),
        }
    }

    /// Runs `job` on the shards whose heads are hungry, side by side, and pulls each once.
    fn fill<J>(&mut self, job: impl Fn(usize) -> J) -> Result<()>
    where
        J: FnOnce(&mut dyn Shard) -> Result<()> + Send + 'static,
    {
        let hungry = (0..self.shards.len()).filter(|&shard| self.heads[shard].is_hungry());
        let submit = |shard: usize| {
            let job = job(shard);
            let run = move |shard: &mut Box<dyn Shard>| {
                job(shard.as_mut())?;
                next_rows(shard.as_mut())
            };
            (shard, self.shards[shard].submit(run))
        };
        for (shard, rows) in hungry.map(submit).collect::<Vec<_>>() {
            let rows = rows.wait()?;
            self.heads[shard] = Head { done: rows.is_none(), rows };
        }
        Ok(())
    }

    /// For each shard, its rows of each input.
    fn deal(&self, inputs: &[Batch]) -> Result<Vec<Vec<Vec<u32>>>> {
        let mut hands = vec![vec![Vec::new(); inputs.len()]; self.shards.len()];
        for (input, batch) in inputs.iter().enumerate() {
            let hashes = match self.keyed {
                1 => vec![0; batch.len()],
                _ => key_hashes(&batch.select(self.operator.keys(input)))?,
            };
            for (row, hash) in hashes.into_iter().enumerate() {
                hands[(hash as usize * self.keyed) >> 32][input].push(row as u32);
            }
        }
        Ok(hands)
    }

    fn reset_heads(&mut self) {
        self.heads = self.shards.iter().map(|_| Head::default()).collect();
    }
}

impl Core for Sharded {
    fn push(&mut self, inputs: Vec<Option<Batch>>) -> Result<()> {
        let inputs = inputs.into_iter().zip(&self.context.inputs);
        let inputs = inputs.map(|(batch, schema)| batch.unwrap_or_else(|| Batch::empty(schema)));
        let mut arrivals = Arrivals::new(inputs.collect(), self.rows_seen, &self.context.ledger);
        let times = self.operator.admit(&mut arrivals, &mut self.watermark)?;
        let Arrivals { inputs, first, positions, ledger } = arrivals;
        ledger.stream_time.set(self.watermark.stream_time.max(0) as usize);
        self.rows_seen += positions.len() as u64;
        self.step = Arc::new(Stamped { clock: Clock { first, times }, positions });
        if let [only] = &self.shards[..] {
            return only.state().push(inputs, self.step.clone());
        }
        let (hands, step) = (Arc::new(self.deal(&inputs)?), self.step.clone());
        self.reset_heads();
        self.fill(|index| {
            let (inputs, hands, step) = (inputs.clone(), hands.clone(), step.clone());
            move |shard| {
                let own =
                    inputs.iter().zip(&hands[index]).map(|(all, rows)| all.take(rows.clone()));
                shard.push(own.collect::<Result<_>>()?, step)
            }
        })
    }

    fn finish(&mut self, at_end: AtEnd) -> Result<()> {
        if let [only] = &self.shards[..] {
            return only.state().finish(at_end);
        }
        self.reset_heads();
        self.fill(|_| move |shard| shard.finish(at_end))
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let rows = if let [only] = &self.shards[..] {
            next_rows(only.state().as_mut())?
        } else {
            self.fill(|_| |_| Ok(()))?;
            merge(&mut self.heads)?
        };
        Ok(rows.map(|Ranked { mut batch, .. }| {
            batch.positions = batch.positions.iter().map(|&row| self.step.position(row)).collect();
            batch
        }))
    }

    fn state_bytes(&self) -> usize {
        self.shards.iter().map(|shard| shard.state().bytes()).sum()
    }
}

fn next_rows(shard: &mut dyn Shard) -> Result<Option<Ranked>> {
    loop {
        match shard.pull()? {
            Some(rows) if rows.batch.is_empty() => {}
            rows => return Ok(rows),
        }
    }
}
