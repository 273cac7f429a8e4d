//! The core of every stateful operator: admits rows, and has its shards apply them.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};

use super::resident::Resident;
use super::spilled::Spilled;
use super::{Arrivals, Blueprint, Context, Keyed, Stamped, hashes};
use crate::dataflow::snapshot::{self, Loader, Saver};
use crate::dataflow::{AtEnd, Batch, Core, Ledger, Operator, Runtime};
use crate::error::Result;
use crate::time::{Clock, Watermark};

pub(in crate::operators) fn start<O: Keyed + Operator>(
    operator: Arc<O>,
    inputs: &[SchemaRef],
    ledger: Ledger,
    runtime: &Runtime,
) -> Result<Box<dyn Core>> {
    let output = operator.schema(inputs);
    let (inputs, batch_size) = (inputs.into(), runtime.batch_size);
    let context = Context { inputs, output, ledger, batch_size, wants_ranks: true };
    let blueprint = Blueprint { name: operator.name(), operator, context };
    #[cfg(feature = "cluster")]
    if let Some(team) = &runtime.team {
        return Ok(Box::new(super::shared::SharedCore::new(blueprint, team, &runtime.workers)));
    }
    let mut shares = hashes::divide(&hashes::ALL, blueprint.shards_for(runtime.workers.threads()));
    shares.extend(blueprint.has_timekeeper().then_some(hashes::NONE));
    Ok(Box::new(KeyedCore {
        shards: Shards::Resident(Resident::new(&blueprint, shares, &runtime.workers).into()),
        blueprint,
        runtime: runtime.clone(),
        progress: Progress::default(),
        lag: runtime.lag,
        surplus: None,
    }))
}

struct KeyedCore {
    blueprint: Blueprint,
    runtime: Runtime,
    progress: Progress,
    shards: Shards,
    /// What the latest step allows, or none from a call to catch up until the next step.
    lag: usize,
    /// What is left of a batch that was too large to give whole.
    surplus: Option<Batch>,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    watermark: Watermark,
    rows_seen: u64,
}

enum Shards {
    Resident(Box<Resident>),
    Spilled(Box<Spilled>),
}

impl Core for KeyedCore {
    fn push(&mut self, inputs: Vec<Option<Batch>>) -> Result<()> {
        let (Blueprint { operator, context, .. }, progress) = (&self.blueprint, &mut self.progress);
        let mut arrivals = Arrivals::new(context.fill(inputs), progress.rows_seen, &context.ledger);
        let times = operator.admit(&mut arrivals, &mut progress.watermark)?.into();
        let Arrivals { inputs, first, positions, ledger } = arrivals;
        ledger.stream_time.set(progress.watermark.stream_time.max(0) as usize);
        progress.rows_seen += positions.len() as u64;
        let step = Stamped { clock: Clock { first, times }, positions };
        self.lag = self.runtime.lag_at(|| inputs.iter().map(Batch::bytes).sum());
        match &mut self.shards {
            Shards::Resident(shards) => shards.push(inputs, Arc::new(step)),
            Shards::Spilled(shards) => shards.push(inputs, step),
        }
    }

    fn finish(&mut self, at_end: AtEnd) -> Result<()> {
        self.lag = 0;
        match &mut self.shards {
            Shards::Resident(shards) => shards.finish(at_end),
            Shards::Spilled(shards) => shards.catch_up(Some(at_end)),
        }
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let batch = match (self.surplus.take(), &mut self.shards) {
            (Some(surplus), _) => Some(surplus),
            (None, Shards::Resident(shards)) => shards.pull(self.lag)?,
            (None, Shards::Spilled(shards)) => shards.pull()?,
        };
        let most = 4 * self.runtime.batch_size;
        Ok(batch.map(|batch| {
            let may_cut = |&row: &usize| self.blueprint.operator.may_cut(&batch, row);
            let Some(rows) = (most..batch.len()).find(may_cut) else { return batch };
            self.surplus = Some(batch.slice(rows, batch.len() - rows));
            batch.slice(0, rows)
        }))
    }

    fn state_bytes(&self) -> usize {
        match &self.shards {
            Shards::Resident(shards) => shards.bytes(),
            Shards::Spilled(_) => 0,
        }
    }

    /// While steps are in flight, it only stops lagging, and is asked again after the next.
    fn spill(&mut self) -> Result<()> {
        self.runtime.lag = 0;
        if let Shards::Resident(resident) = &mut self.shards
            && resident.is_idle()
        {
            let mut spilled = Spilled::new(&self.blueprint, &self.runtime);
            let count = resident.shares().len();
            resident.for_each(|share, shard| spilled.adopt(share, shard, count))?;
            self.shards = Shards::Spilled(spilled.into());
            self.blueprint.context.ledger.spills.add(1);
        }
        Ok(())
    }

    fn is_behind(&self) -> bool {
        matches!(&self.shards, Shards::Spilled(shards) if shards.is_behind())
    }

    fn catch_up(&mut self) -> Result<()> {
        self.lag = 0;
        match &mut self.shards {
            Shards::Spilled(shards) if shards.is_behind() => shards.catch_up(None),
            _ => Ok(()),
        }
    }

    fn save(&mut self, saver: Saver) -> Result<()> {
        match &mut self.shards {
            Shards::Resident(shards) => {
                saver(&snapshot::to_bytes(&(&self.progress, false, shards.shares()))?)?;
                shards.for_each(|_, shard| saver(&shard.save()?))
            }
            Shards::Spilled(shards) => {
                saver(&snapshot::to_bytes(&(&self.progress, true, shards.shares()))?)?;
                shards.save(saver)
            }
        }
    }

    /// Keeps the saved division of keys, whatever the number of threads is now.
    fn restore(&mut self, loader: Loader) -> Result<()> {
        let (is_spilled, shares): (bool, Vec<Range<u64>>);
        (self.progress, is_spilled, shares) = snapshot::from_bytes(&loader()?)?;
        self.shards = if is_spilled {
            let mut spilled = Spilled::new(&self.blueprint, &self.runtime);
            shares.into_iter().try_for_each(|share| spilled.restore(share, &loader()?))?;
            Shards::Spilled(spilled.into())
        } else {
            let mut resident = Resident::new(&self.blueprint, shares, &self.runtime.workers);
            resident.for_each(|_, shard| shard.restore(&loader()?))?;
            Shards::Resident(resident.into())
        };
        Ok(())
    }
}
