//! The shards' results on their way back to the member whose rows caused them.

use serde::{Deserialize, Serialize};

use super::out_of_order;
use crate::dataflow::team::{Parcel, Team};
use crate::dataflow::{Batch, Dropped, END_OF_INPUT, Ledger};
use crate::error::Result;
use crate::operators::keyed::merge::{Head, merge, take_settled};
use crate::operators::keyed::resident::Resident;
use crate::operators::keyed::{Ranked, Stamped};

#[derive(Serialize, Deserialize)]
enum Given {
    Rows,
    RankedRows,
    /// No more for this stretch, in which the shards dropped the rows with these ordinals.
    End(Vec<Dropped>),
}

/// Pulls `shards` dry.
pub(super) fn send(shards: &mut Resident, team: &Team, owner: usize) -> Result<()> {
    while let Some(rows) = shards.pull_ranked()? {
        let (given, batch) = match rows.ranks.is_empty() {
            true => (Given::Rows, rows.batch),
            false => (Given::RankedRows, rows.into_batch()),
        };
        team.send(owner, Parcel::new(&given, vec![batch])?)?;
    }
    Ok(())
}

pub(super) fn send_end(ledger: &Ledger, team: &Team, owner: usize) -> Result<()> {
    team.send(owner, Parcel::new(&Given::End(ledger.take_dropped(END_OF_INPUT)?), Vec::new())?)
}

/// The results of one stretch.
#[derive(Default)]
pub(super) struct Results {
    /// By member.
    heads: Vec<Head>,
    /// To turn ordinals back into positions.
    steps: Vec<Stamped>,
    last_ordinal: u64,
}

impl Results {
    pub fn new(members: usize, steps: Vec<Stamped>) -> Self {
        let last_ordinal = steps.first().map_or(END_OF_INPUT, |step| step.clock.first);
        Self { heads: (0..members).map(|_| Head::default()).collect(), steps, last_ordinal }
    }

    pub fn pull(&mut self, team: &Team, ledger: &Ledger) -> Result<Option<Batch>> {
        for from in 0..self.heads.len() {
            if self.heads[from].is_hungry() {
                let rows = self.receive(team.receive(from)?, ledger)?;
                self.heads[from] = Head { done: rows.is_none(), rows };
            }
        }
        let Some(Ranked { batch, .. }) = merge(take_settled(&mut self.heads))? else {
            *self = Self::default();
            return Ok(None);
        };
        let (mut ordinals, mut positions) = (&batch.positions[..], Vec::with_capacity(batch.len()));
        if !ordinals.is_sorted() || ordinals.first().is_some_and(|&it| it < self.last_ordinal) {
            return Err(out_of_order());
        }
        self.last_ordinal = ordinals.last().copied().unwrap_or(self.last_ordinal);
        for step in &self.steps {
            let end = step.clock.first + step.positions.len() as u64;
            let own;
            (own, ordinals) = ordinals.split_at(ordinals.partition_point(|&ordinal| ordinal < end));
            positions.extend(own.iter().map(|&ordinal| step.position(ordinal)));
        }
        if ordinals.first().is_some_and(|&ordinal| ordinal != END_OF_INPUT) {
            return Err(out_of_order());
        }
        positions.extend(ordinals);
        Ok(Some(Batch { positions: positions.into(), ..batch }))
    }

    fn receive(&self, mut parcel: Parcel, ledger: &Ledger) -> Result<Option<Ranked>> {
        Ok(match parcel.note()? {
            Given::Rows => Some(parcel.pop()?.into()),
            Given::RankedRows => Some(Ranked::from_batch(parcel.pop()?)),
            Given::End(dropped) => {
                let placed =
                    |row: Dropped| Dropped { position: self.position(row.position), ..row };
                ledger.list(dropped.into_iter().map(placed));
                None
            }
        })
    }

    fn position(&self, ordinal: u64) -> u64 {
        let begun = self.steps.partition_point(|step| step.clock.first <= ordinal);
        self.steps[..begun].last().map_or(END_OF_INPUT, |step| step.position(ordinal))
    }
}
