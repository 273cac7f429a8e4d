//! `--state`: takes a run's checkpoints, and continues from the last.
//!
//! A checkpoint is taken between steps, with every result of the input so far written. Its pieces
//! are the reader's, the outputs' accounts, their writers', and then the operators'. The one after
//! a flush needs no writers, and of the operators only their counts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

use super::driver::Pipeline;
use super::outputs::Outputs;
use super::{Run, overlap};
use crate::checkpoint::{Drafts, Identity, Partner, Pieces, Saved, Schedule, Store};
use crate::dataflow::{OperatorExec, Role, snapshot};
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::source::Reader;

/// A transaction is committed at this age whatever the schedule, long before Kafka gives it up.
const OLDEST_TRANSACTION: Duration = Duration::from_secs(60);

pub(super) struct State {
    store: Store,
    schedule: Schedule,
    /// What is left to restore.
    pieces: Option<Pieces>,
    /// How many rows earlier runs read, if they left a checkpoint.
    earlier_rows: Option<u64>,
    /// Whether an earlier run closed every window, so that this one can only repeat it.
    pub was_flushed: bool,
}

impl State {
    /// Restores `reader`. That comes before the outputs are opened, so that a run on the wrong
    /// input prints nothing.
    pub fn open(
        run: &Run,
        plan: &Plan,
        nodes: &[&OperatorExec],
        reader: &mut Reader,
        partner: Option<Arc<dyn Partner>>,
    ) -> Result<Option<Self>> {
        let Some(folder) = &run.state else { return Ok(None) };
        overlap::refuse_state(folder, run, plan)?;
        let (store, saved) = Store::open(folder, identity(run, nodes)?, partner)?;
        run.staging.belong_to(&folder.canonicalize()?);
        let schedule = Schedule::new(run.checkpoint_every);
        let mut state =
            Self { store, schedule, pieces: None, earlier_rows: None, was_flushed: false };
        let Some(Saved { is_flushed, mut pieces }) = saved else { return Ok(Some(state)) };
        reader.restore(&pieces.next()?)?;
        state.earlier_rows = Some(reader.progress().rows);
        // A run that a LIMIT ended has left input unread, and no more could change it.
        if is_flushed
            && !snapshot::from_bytes::<bool>(&pieces.next()?)?
            && reader.next_step()?.is_some()
        {
            return Err(Error::Invalid(format!(
                "there is new input, but the run in {} has flushed its windows and cannot go on; \
                 start again with an empty --state folder, and give --at-end hold to every run \
                 that more input will follow",
                folder.display()
            )));
        }
        Ok(Some(Self { pieces: Some(pieces), was_flushed: is_flushed, ..state }))
    }

    pub fn drafts(&self) -> &Drafts {
        self.store.drafts()
    }

    /// Restores all but the reader.
    pub fn restore(&mut self, pipeline: &mut Pipeline, nodes: &[&OperatorExec]) -> Result<()> {
        let Some(mut pieces) = self.pieces.take() else { return Ok(()) };
        let loader = &mut || pieces.next();
        pipeline.outputs.restore_accounts(loader)?;
        if self.was_flushed {
            // The replay never ends, so the drafts stay as they are.
            return nodes.iter().try_for_each(|node| node.ledger.restore(&loader()?));
        }
        pipeline.outputs.restore_writers(loader)?;
        self.store.drafts().end_replay();
        pipeline.outputs.release_parts()?;
        pipeline.dataflow.restore(loader)
    }

    pub fn is_due(&self) -> bool {
        let is_old = |start: Instant| start.elapsed() > OLDEST_TRANSACTION;
        self.schedule.is_due() || self.store.transaction_start().is_some_and(is_old)
    }

    /// Whether results wait for a checkpoint, and the user has not said when to take it.
    pub fn holds_back_results(&self) -> bool {
        !self.schedule.is_stated() && self.store.transaction_start().is_some()
    }

    pub fn checkpoint(&mut self, pipeline: &mut Pipeline) -> Result<()> {
        let started = Instant::now();
        pipeline.catch_up()?;
        let Pipeline { reader, dataflow, outputs, .. } = pipeline;
        let prepared = self.store.prepare(false, |saver| {
            saver(&reader.save()?)?;
            outputs.save_accounts(saver)?;
            outputs.save_writers(saver)?;
            dataflow.save(saver)
        })?;
        prepared.commit()?;
        self.schedule.taken(started);
        outputs.release_parts()
    }

    /// Records that the run is over for good, with the drafts as `finish` leaves them.
    pub fn conclude<T: Default>(
        &self,
        pipeline: &mut Pipeline,
        nodes: &[&OperatorExec],
        finish: impl FnOnce(&mut Outputs) -> Result<T>,
    ) -> Result<T> {
        let mut finished = T::default();
        let prepared = self.store.prepare(true, |saver| {
            saver(&pipeline.reader.save()?)?;
            saver(&snapshot::to_bytes(&pipeline.dataflow.is_satisfied())?)?;
            pipeline.outputs.save_accounts(saver)?;
            nodes.iter().try_for_each(|node| saver(&node.ledger.save()?))?;
            finish(&mut pipeline.outputs).map(|results| finished = results)
        })?;
        prepared.commit().map(|()| finished)
    }

    /// For the closing summary.
    pub fn note(&self) -> Option<String> {
        let (folder, rows) = (self.store.folder().display(), self.earlier_rows?);
        Some(if self.was_flushed {
            format!("the run in {folder} had finished, so nothing was read; these are its counts")
        } else {
            format!("continued from {folder}; the counts include {rows} rows that were read before")
        })
    }
}

/// Threads, batch size, memory limit, `--at-end` and the outputs' places may change between runs.
fn identity(run: &Run, nodes: &[&OperatorExec]) -> Result<Identity> {
    let (options, bindings) = (&run.options, &run.bindings);
    let pairs = |pairs: &[(String, String)]| {
        let by_name = pairs.iter().sorted_by_key(|(name, _)| name);
        by_name.map(|(name, value)| format!("{name}={value}")).join("\n")
    };
    let number = |number: Option<i64>| number.iter().join("");
    let mut times = options.times.iter().map(|time| format!("{time:?}")).sorted();
    let mut sources =
        nodes.iter().filter(|node| matches!(node.role, Role::Source(_))).map(|node| {
            node.schema()
                .fields()
                .iter()
                .map(|f| format!("{} {}", f.name(), f.data_type()))
                .join(",")
        });
    Ok(Identity::default()
        .with("the script", run.script.trim().lines().join("\n"))
        .with("--set", pairs(&options.settings))
        .with("--define", pairs(&options.variables))
        .with("--time", times.join("\n"))
        .with("--order-by", pairs(&bindings.order_by))
        .with("--read", pairs(&bindings.options))
        .with("--grace", number(options.grace_ms))
        .with("--from", number(options.range.0))
        .with("--to", number(options.range.1))
        .with("--follow", if run.follows_into_files() { "yes" } else { "" })
        .with("--emit", options.emit.iter().map(|emit| format!("{emit:?}")).join(""))
        .with("the choice of outputs or their formats", Outputs::describe(run)?)
        .with("the input's list of columns", sources.join("\n"))
        .with(
            "the plan that rowtime makes of the script",
            nodes.iter().map(|n| n.name()).join(","),
        ))
}
