//! Admits every member's stretch at once, though each depends on those before it.
//!
//! All that a stretch needs of the earlier ones is their number of rows and the [`Watermark`] that
//! they leave. Each member guesses the latter from its last rows, all admit on those guesses, and
//! they compare what came out. A member that started from a wrong guess admits again. The first
//! member's start is always right, so each pass settles at least one more; mostly one is enough.

use std::iter::once;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::out_of_order;
use crate::dataflow::team::{Parcel, Spool, Team};
use crate::dataflow::{Batch, Ledger};
use crate::error::Result;
use crate::operators::keyed::{Arrivals, Blueprint, Stamped};
use crate::time::{Clock, Watermark};

/// How many of each input's last rows a guess is made from.
const TAIL_ROWS: usize = 8192;

pub(super) struct Admission {
    blueprint: Blueprint,
    team: Team,
    /// These two are the team's, as the round began.
    watermark: Watermark,
    rows_seen: u64,
    steps: Spool,
    rows: u64,
    tails: Vec<Option<Batch>>,
    /// The ordinal that this member's shards must be given next.
    expected: u64,
}

pub(super) struct Admitted {
    /// Each has a [`Stamp`], the inputs, and then the rows at which the clock moves.
    pub steps: Spool,
    /// Of each step, with no times in its clock.
    pub positions: Vec<Stamped>,
    /// What was dropped.
    pub ledger: Ledger,
}

/// The ordinals of a step's rows, dropped or not.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Stamp {
    first: u64,
    rows: usize,
}

impl Stamp {
    pub fn ordinals(self) -> Range<u64> {
        self.first..self.first + self.rows as u64
    }
}

impl Admission {
    pub fn new(blueprint: &Blueprint, team: &Team) -> Self {
        Self {
            blueprint: blueprint.clone(),
            team: team.clone(),
            watermark: Watermark::default(),
            rows_seen: 0,
            steps: Spool::default(),
            rows: 0,
            tails: vec![None; blueprint.context.inputs.len()],
            expected: 0,
        }
    }

    pub fn has_rows(&self) -> bool {
        !self.steps.is_empty()
    }

    pub fn push(&mut self, inputs: Vec<Batch>) -> Result<()> {
        for (tail, rows) in self.tails.iter_mut().zip(&inputs).filter(|(_, it)| !it.is_empty()) {
            let len = rows.len().min(TAIL_ROWS);
            *tail = Some(rows.slice(rows.len() - len, len));
            self.rows += rows.len() as u64;
        }
        self.steps.push(Parcel::new(&(), inputs)?)
    }

    /// Every member must call it, with rows or without.
    pub fn admit(&mut self) -> Result<Admitted> {
        let (member, guess) = (self.team.member, self.guess()?);
        let told = self.team.confer(&(std::mem::take(&mut self.rows), guess))?;
        let (rows, guesses): (Vec<u64>, Vec<_>) = told.into_iter().unzip();
        let first = self.rows_seen + rows[..member].iter().sum::<u64>();
        self.rows_seen += rows.iter().sum::<u64>();

        let mut starts = self.starts(&guesses);
        let (mut admitted, mut end) = self.pass(first, starts[member].clone())?;
        loop {
            let found = self.starts(&self.team.confer(&end)?);
            if found[..self.team.size] == starts[..self.team.size] {
                (self.watermark, self.steps) = (found[self.team.size].clone(), Spool::default());
                admitted.ledger.stream_time.set(self.watermark.stream_time.max(0) as usize);
                return Ok(admitted);
            }
            if found[member] != starts[member] {
                (admitted, end) = self.pass(first, found[member].clone())?;
            }
            starts = found;
        }
    }

    /// The clock of the next step that this member's shards take, from the rows at which it moves.
    pub fn follow(&mut self, stamp: Stamp, moves: &Batch) -> Result<Clock> {
        if std::mem::replace(&mut self.expected, stamp.ordinals().end) != stamp.first {
            return Err(out_of_order());
        }
        let mut times = Vec::with_capacity(if moves.is_empty() { 0 } else { stamp.rows });
        let ends = moves.positions.iter().skip(1).map(|&row| row as usize).chain([stamp.rows]);
        moves.times.iter().zip(ends).for_each(|(&time, end)| times.resize(end, time));
        Ok(Clock { first: stamp.first, times: times.into() })
    }

    fn guess(&mut self) -> Result<Watermark> {
        let Blueprint { operator, context, .. } = &self.blueprint;
        let tails = context.fill(self.tails.iter_mut().map(Option::take).collect());
        let mut watermark = self.watermark.clone();
        if self.has_rows() && self.team.member + 1 < self.team.size {
            operator.admit(&mut Arrivals::new(tails, 0, &Ledger::default()), &mut watermark)?;
        }
        Ok(watermark)
    }

    /// Where each member starts and then where the round ends, if the members end at `ends`.
    fn starts(&self, ends: &[Watermark]) -> Vec<Watermark> {
        let later = |so_far: &mut Watermark, end: &Watermark| {
            *so_far = Watermark {
                stream_time: so_far.stream_time.max(end.stream_time),
                sides: [0, 1].map(|side| so_far.sides[side].max(end.sides[side])),
                released: so_far.released.max(end.released),
            };
            Some(so_far.clone())
        };
        once(&self.watermark).chain(ends).scan(self.watermark.clone(), later).collect()
    }

    fn pass(&self, mut first: u64, mut watermark: Watermark) -> Result<(Admitted, Watermark)> {
        let (mut steps, mut positions, ledger) = (Spool::default(), Vec::new(), Ledger::default());
        if self.blueprint.context.ledger.is_itemized() {
            ledger.itemize();
        }
        for step in self.steps.iter() {
            let mut arrivals = Arrivals::new(step?.batches, first, &ledger);
            let times = self.blueprint.operator.admit(&mut arrivals, &mut watermark)?;
            let stamp = Stamp { first, rows: arrivals.positions.len() };
            arrivals.inputs.push(moves(&times));
            steps.push(Parcel::new(&stamp, arrivals.inputs)?)?;
            let clock = Clock { first, ..Clock::default() };
            positions.push(Stamped { clock, positions: arrivals.positions });
            first = stamp.ordinals().end;
        }
        Ok((Admitted { steps, positions, ledger }, watermark))
    }
}

/// The first of `clock`'s rows and those at which it moves, with their numbers for positions.
fn moves(clock: &[i64]) -> Batch {
    let (mut times, mut rows) = (Vec::new(), Vec::new());
    let mut row = 0;
    for same in clock.chunk_by(|a, b| a == b) {
        times.push(same[0]);
        rows.push(row);
        row += same.len() as u64;
    }
    Batch { columns: Vec::new(), times: times.into(), positions: rows.into(), deleted: None }
}
