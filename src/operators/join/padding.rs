//! Which rows of an outer interval join come out padded, and when.
//!
//! Each step lists the *candidates*: rows that will be padded at some row of the step unless they
//! have matched by then. They are woven in among the matches, which settle that.

use arrow::buffer::BooleanBuffer;
use serde::{Deserialize, Serialize};

use super::buffer::{Buffers, Side};
use super::{IntervalJoin, LEFT, Pairs, RIGHT, by_side};
use crate::dataflow::{Batch, END_OF_INPUT};
use crate::kernels::mapped;
use crate::operators::keyed::{Rank, Ranked};
use crate::state::{Deadlines, NO_ROW};
use crate::time::Clock;

/// How many rows ahead a sweep asks the cache for. Whole words of flags, so a block stays in one.
const AHEAD: u64 = 4 * u64::BITS as u64;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Pending {
    /// For each side, the times of its rows that wait for a partner.
    waiting: [Deadlines; 2],
    /// The next one last.
    #[serde(skip)]
    candidates: Vec<Candidate>,
}

/// The fields are in the order that padded rows come out in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Candidate {
    trigger: u64,
    /// Whether the trigger is the row itself, which looks for its matches first.
    at_once: bool,
    time: i64,
    is_left: bool,
    id: u64,
}

impl Pending {
    /// Between steps, every row that is still unmatched waits.
    pub fn of(buffers: &Buffers) -> Self {
        let mut pending = Self::default();
        for (side, waiting) in buffers.sides.iter().zip(&mut pending.waiting) {
            let unmatched = side.rows.ids().filter(|&id| side.unmatched.is_raised(id));
            unmatched.for_each(|id| waiting.set(id, side.time(id).min(Deadlines::NEVER - 1)));
        }
        pending
    }

    /// Takes note of an outer side's new rows, whose ids start at `first`.
    pub fn add(&mut self, side: usize, rows: &Batch, first: u64, at_once: &BooleanBuffer) {
        for row in at_once.set_indices() {
            let (trigger, time, id) = (rows.positions[row], rows.times[row], first + row as u64);
            self.candidates.push(Candidate {
                trigger,
                at_once: true,
                time,
                is_left: side == LEFT,
                id,
            });
        }
        for (start, end) in (!at_once).set_slices() {
            self.waiting[side].set_all(first + start as u64, &rows.times[start..end]);
        }
    }

    /// Lists the waiting rows that `clock` releases, or all of them if there is no clock.
    ///
    /// With `WITHIN 10 GRACE PERIOD 2`, a left row at 5 is released when the clock passes 17.
    pub fn release(&mut self, join: &IntervalJoin, buffers: &Buffers, clock: Option<&Clock>) {
        let mut due = Vec::new();
        for side in [RIGHT, LEFT].into_iter().filter(|&side| join.waits(side)) {
            let rows = &buffers.sides[side];
            let wait = join.reach(side).saturating_add(join.grace_ms);
            let limit = clock.map_or(i64::MAX, |clock| (clock.now() - wait).saturating_sub(1));
            let first = due.len();
            self.waiting[side].sweep(rows.rows.ids(), limit.min(Deadlines::NEVER - 1), |ids| {
                let (mut earliest, later) = (Deadlines::NEVER, ids.start + AHEAD..ids.end + AHEAD);
                rows.unmatched.raised(later).for_each(|id| rows.expect(id));
                for id in rows.unmatched.raised(ids) {
                    let (time, is_left) = (rows.time(id), side == LEFT);
                    if time <= limit {
                        let trigger = END_OF_INPUT;
                        due.push(Candidate { trigger, at_once: false, time, is_left, id });
                    } else {
                        earliest = earliest.min(time).min(Deadlines::NEVER - 1);
                    }
                }
                earliest
            });
            due[first..]
                .sort_unstable_by_key(|it| u128::from(it.time as u64) << 64 | u128::from(it.id));
            if let Some(clock) = clock {
                let ends = mapped(&due[first..], |candidate| candidate.time + wait + 1);
                for (candidate, trigger) in due[first..].iter_mut().zip(clock.reaches_each(&ends)) {
                    candidate.trigger = trigger.unwrap_or(END_OF_INPUT);
                }
            }
        }
        // A sweep also meets the step's rows that pad at once, and those may be old enough.
        let at_once = |c: &Candidate| (!c.is_left, c.id);
        let is_listed =
            |c: &Candidate| self.candidates.binary_search_by_key(&at_once(c), at_once).is_ok();
        due.retain(|candidate| !is_listed(candidate));
        self.candidates.append(&mut due);
        self.candidates.sort();
        self.candidates.reverse();
    }

    pub fn is_empty(&self) -> bool {
        self.candidates.is_empty()
    }

    /// Adds to `pairs` the padded rows that come before or among them, then up to `more` others.
    /// Gives those, each with its row.
    pub fn weave(
        &mut self,
        pairs: &mut Pairs,
        more: usize,
        sides: &mut [Side; 2],
    ) -> Vec<(usize, Candidate)> {
        let (matches, mut settled) = (pairs.len(), 0);
        let last = pairs.ordinals.last().map(|&ordinal| (ordinal, true));
        let is_among = |it: &Candidate| Some((it.trigger, it.at_once)) < last;
        let first = self.candidates.partition_point(|it| !is_among(it)).saturating_sub(more);
        let mut padded = Vec::with_capacity(self.candidates.len() - first);
        let mut order = Vec::with_capacity(matches + padded.capacity());
        // Takes the matches that come before the row `end`.
        let mut settle = |pairs: &Pairs, end: u64, sides: &mut [Side; 2], order: &mut Vec<u32>| {
            let [left, right] = pairs.ids.each_ref().map(|ids| &ids[..matches]);
            while settled < matches && pairs.ordinals[settled] < end {
                sides[LEFT].unmatched.lower(left[settled]);
                sides[RIGHT].unmatched.lower(right[settled]);
                order.push(settled as u32);
                settled += 1;
            }
        };
        for candidate in self.candidates.drain(first..).rev() {
            let Candidate { trigger, at_once, time, id, .. } = candidate;
            settle(pairs, trigger.saturating_add(at_once.into()), sides, &mut order);
            let unmatched = &mut sides[candidate.side()].unmatched;
            if unmatched.is_raised(id) {
                unmatched.lower(id);
                padded.push((order.len(), candidate));
                order.push(pairs.len() as u32);
                pairs.push(by_side(candidate.side(), id, NO_ROW), time, trigger);
            }
        }
        settle(pairs, END_OF_INPUT, sides, &mut order);
        if !padded.is_empty() {
            pairs.take(&order);
        }
        padded
    }

    /// No row of `side` that waits is earlier than this.
    pub fn earliest(&self, side: usize) -> i64 {
        self.waiting[side].earliest()
    }

    pub fn forget_before(&mut self, side: usize, id: u64) {
        self.waiting[side].forget_before(id);
    }
}

impl Candidate {
    fn side(self) -> usize {
        if self.is_left { LEFT } else { RIGHT }
    }

    pub fn rank(self, sides: &[Side; 2]) -> Rank {
        match self.at_once {
            true => Ranked::LAST,
            false => (self.time, self.is_left.into(), sides[self.side()].arrived(self.id)),
        }
    }
}
