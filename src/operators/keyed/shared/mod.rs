//! The core of a stateful operator whose shards are spread over a team.
//!
//! ```text
//!  its stretch            its keys                 its stretch
//! member 0: admit ─┬─► shards of member 0 ─┬─► member 0: merge by (ordinal, rank)
//! member 1: admit ─┴─► shards of member 1 ─┴─► member 1: merge by (ordinal, rank)
//! ```
//!
//! It falls behind for a round, as a spilled operator does, and all members catch up together.
//! Results go back to the member whose row caused them, so to the operators around it the member's
//! stretch looks as it would on one machine. What the end of input gives goes to the last member.

mod admission;
mod results;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::resident::Resident;
use super::{Blueprint, Stamped, hashes};
use crate::dataflow::team::{Mail, Parcel, Spool, Team};
use crate::dataflow::{AtEnd, Batch, Core, END_OF_INPUT, Promise, Totals, Workers};
use crate::error::{Error, Result};
use admission::{Admission, Admitted, Stamp};
use results::Results;

pub(super) struct SharedCore {
    blueprint: Blueprint,
    team: Team,
    workers: Workers,
    /// By member. If rows cannot be split, only the first has one.
    shares: Arc<[Range<u64>]>,
    shards: Option<Resident>,
    admission: Admission,
    results: Results,
}

impl SharedCore {
    pub fn new(blueprint: Blueprint, team: &Team, workers: &Workers) -> Self {
        let parts = |most: usize| if blueprint.can_split() { most } else { 1 };
        let shares = hashes::divide(&hashes::ALL, parts(team.size));
        let shards = shares.get(team.member).map(|share| {
            let mut own = hashes::divide(share, parts(workers.threads()));
            own.extend((team.member == 0 && blueprint.has_timekeeper()).then_some(hashes::NONE));
            Resident::new(&blueprint, own, workers)
        });
        Self {
            admission: Admission::new(&blueprint, team),
            results: Results::default(),
            team: team.clone(),
            workers: workers.clone(),
            shares: shares.into(),
            blueprint,
            shards,
        }
    }

    fn round(&mut self, at_end: Option<AtEnd>) -> Result<()> {
        let Admitted { steps, positions, ledger: admitted } = self.admission.admit()?;
        self.deal(steps)?;
        self.apply(at_end)?;
        let ledger = &self.blueprint.context.ledger;
        ledger.add(&admitted.totals(), &Totals::default());
        ledger.list(admitted.take_dropped(END_OF_INPUT)?);
        self.results = Results::new(self.shares.len(), positions);
        Ok(())
    }

    /// Sends each member its rows of each step, with the step's whole clock.
    fn deal(&self, mut steps: Spool) -> Result<()> {
        let mut dealing: VecDeque<Promise<Result<Vec<Mail>>>> = VecDeque::new();
        loop {
            while dealing.len() < self.workers.threads()
                && let Some(step) = steps.pop()
            {
                let (team, shares) = (self.team.clone(), self.shares.clone());
                let operator = self.blueprint.operator.clone();
                dealing.push_back(self.workers.spawn(move || {
                    let mut step = step.open()?;
                    let (stamp, clock) = (step.note::<Stamp>()?, step.pop()?);
                    let key = |input, rows: &mut Batch| Ok(rows.select(operator.keys(input)));
                    let hands = hashes::deal_step(&mut step.batches, key, &shares)?;
                    let seal = |(to, mut hand): (usize, Vec<Batch>)| {
                        hand.push(clock.clone());
                        team.seal(to, Parcel::new(&Some(stamp), hand)?)
                    };
                    hands.into_iter().enumerate().map(seal).collect()
                }));
            }
            let Some(dealt) = dealing.pop_front() else { break };
            dealt
                .wait()?
                .into_iter()
                .enumerate()
                .try_for_each(|(to, it)| self.team.send(to, it))?;
        }
        let end = Parcel::new(&None::<Stamp>, Vec::new())?;
        (0..self.shares.len()).try_for_each(|to| self.team.send(to, end.clone()))
    }

    /// Takes every member's stretch through this member's shards, and sends the results back.
    fn apply(&mut self, at_end: Option<AtEnd>) -> Result<()> {
        let (Some(shards), team) = (&mut self.shards, &self.team) else { return Ok(()) };
        let ledger = &self.blueprint.context.ledger;
        for owner in 0..team.size {
            loop {
                let mut step = team.receive(owner)?;
                let Some(stamp) = step.note::<Option<Stamp>>()? else { break };
                let clock = self.admission.follow(stamp, &step.pop()?)?;
                team.applied_rows.add(step.batches.iter().map(Batch::len).sum());
                // Only the owner knows positions, so a dropped row is listed under its ordinal.
                let listed = if ledger.is_itemized() { stamp.ordinals() } else { 0..0 };
                shards
                    .push(step.batches, Arc::new(Stamped { clock, positions: listed.collect() }))?;
                results::send(shards, team, owner)?;
            }
            if let Some(at_end) = at_end.filter(|_| owner == team.size - 1) {
                shards.finish(at_end)?;
                results::send(shards, team, owner)?;
            }
            results::send_end(ledger, team, owner)?;
        }
        Ok(())
    }
}

impl Core for SharedCore {
    fn push(&mut self, inputs: Vec<Option<Batch>>) -> Result<()> {
        self.admission.push(self.blueprint.context.fill(inputs))
    }

    fn finish(&mut self, at_end: AtEnd) -> Result<()> {
        self.round(Some(at_end))
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        self.results.pull(&self.team, &self.blueprint.context.ledger)
    }

    fn state_bytes(&self) -> usize {
        self.shards.as_ref().map_or(0, Resident::bytes)
    }

    fn spill(&mut self) -> Result<()> {
        let more = if self.blueprint.can_split() { ", or add workers" } else { "" };
        Err(Error::Failed(format!(
            "the state of {} has outgrown the memory limit, and a worker cannot move it to disk; \
             start the workers with a higher --memory-limit{more}",
            self.blueprint.name
        )))
    }

    fn is_behind(&self) -> bool {
        self.admission.has_rows()
    }

    fn catch_up(&mut self) -> Result<()> {
        self.round(None)
    }

    fn is_split_by_key(&self) -> Option<bool> {
        Some(self.blueprint.can_split())
    }
}

fn out_of_order() -> Error {
    Error::Failed(
        "rows came from a worker out of arrival order, so the results would be wrong".into(),
    )
}
