//! Finds the partners of an interval join's new rows, in output order: by arriving row, then by
//! its partners' time and arrival.
//!
//! Many chains are walked at once, one link each in turn, so that their cache misses overlap and no
//! branch waits for one.

use std::hint::select_unpredictable;

use arrow::buffer::ScalarBuffer;

use super::buffer::Buffers;
use super::chains::{Chains, Header, Probe};
use super::{LEFT, Pairs, RIGHT};
use crate::dataflow::Batch;
use crate::kernels::{rows_where, sort_by_counting};
use crate::operators::keyed::Turn;

/// The most chains of a side that are walked at once.
const MOST_CHAINS: usize = 512;

/// Fewer chains are walked at once where they would visit more rows than this together.
const MOST_VISITS: usize = 1 << 14;

/// How many visits ahead the cache is asked for rows: enough to outlast a miss.
const VISITS_AHEAD: usize = 32;

/// One side's rows of the current step.
pub(super) struct Arrived {
    pub rows: Batch,
    pub codes: ScalarBuffer<u64>,
    /// The earliest time of each row's partners.
    pub earliest: ScalarBuffer<i64>,
    /// How far after its own time a row's partners may be.
    pub reach: i64,
    pub first_id: u64,
}

#[derive(Default)]
pub(super) struct Search {
    arrived: Vec<Arrived>,
    probes: [Vec<Probe>; 2],
    /// How many of each side's `probes` have been walked.
    walked: [usize; 2],
    /// How many times [`MOST_CHAINS`] is halved.
    narrowing: u32,
    /// Room for a walk's visits, for its finds, and for the matches among those.
    queue: Vec<Probe>,
    finds: Vec<Find>,
    met: Vec<(Match, Seat)>,
    /// The seats in `met` count from this.
    first_ordinal: u64,
    /// The latest walk's matches in order, and how many of them have been given.
    ready: Vec<Match>,
    given: usize,
}

/// A stored row that has the probe's key, and is not too early for it.
#[derive(Clone, Copy, Default)]
struct Find {
    probe: Probe,
    time: i64,
}

#[derive(Clone, Copy, Default)]
struct Match {
    arriving: Turn,
    partner_number: u32,
    partner_time: i64,
}

/// Twice the arriving row's place in the walk, plus the chain's segment.
type Seat = u32;

impl Arrived {
    /// Takes each probe in `queue` one link along its chain, and drops those that reach its end.
    /// Gives how many `finds` they made.
    #[inline(never)]
    fn advance(&self, queue: &mut Vec<Probe>, stored: Chains, finds: &mut [Find]) -> usize {
        let (codes, earliest) = (&self.codes[..], &self.earliest[..self.codes.len()]);
        let (probes, mut found, mut going_on) = (&mut queue[..], 0, 0);
        let mut headers: [&Header; VISITS_AHEAD] = [&[0; _]; _];
        headers.iter_mut().zip(&*probes).for_each(|(header, &probe)| *header = stored.fetch(probe));
        for at in 0..probes.len() {
            let (probe, header) = (probes[at], headers[at % VISITS_AHEAD]);
            if let Some(&later) = probes.get(at + VISITS_AHEAD) {
                headers[at % VISITS_AHEAD] = stored.fetch(later);
            }
            let (code, earliest) = (codes[probe.row()], earliest[probe.row()]);
            let visit = stored.visit(probe, header, earliest);
            finds[found] = Find { probe, time: visit.time };
            found += usize::from((visit.code == code) & (visit.time >= earliest));
            probes[going_on] = visit.next;
            going_on += usize::from(visit.goes_on);
        }
        queue.truncate(going_on);
        found
    }
}

impl Search {
    pub fn start(&mut self, arrived: Vec<Arrived>, probes: [Vec<Probe>; 2]) {
        (self.arrived, self.probes, self.walked) = (arrived, probes, [0; 2]);
    }

    fn unwalked(&self, side: usize) -> &[Probe] {
        &self.probes[side][self.walked[side]..]
    }

    pub fn is_done(&self) -> bool {
        self.unwalked(LEFT).is_empty()
            && self.unwalked(RIGHT).is_empty()
            && self.given == self.ready.len()
    }

    /// The next `most` matches, or all that are left.
    pub fn next(&mut self, buffers: &Buffers, most: usize) -> Pairs {
        let chains = self.unwalked(LEFT).len() + self.unwalked(RIGHT).len();
        let mut pairs = Pairs::with_capacity(most.min(2 * chains));
        while pairs.len() < most && !self.is_done() {
            if self.given == self.ready.len() {
                self.find_more(buffers);
            }
            let end = self.ready.len().min(self.given + most - pairs.len());
            self.give(&self.ready[self.given..end], buffers, &mut pairs);
            self.given = end;
        }
        pairs
    }

    #[inline(never)]
    fn give(&self, matches: &[Match], buffers: &Buffers, pairs: &mut Pairs) {
        let sides = [LEFT, RIGHT].map(|side| &self.arrived[side]);
        for (side, ids) in pairs.ids.iter_mut().enumerate() {
            let (first_id, stored) = (sides[side].first_id, buffers.chains(side));
            ids.extend(matches.iter().map(move |&Match { arriving, partner_number, .. }| {
                let ids = (first_id + arriving.row() as u64, stored.id(partner_number));
                select_unpredictable(arriving.side() == side, ids.0, ids.1)
            }));
        }
        let times = sides.map(|side| &side.rows.times[..]);
        pairs.times.extend(matches.iter().map(move |&Match { arriving, partner_time, .. }| {
            times[arriving.side()][arriving.row()].max(partner_time)
        }));
        let ordinals = sides.map(|side| &side.rows.positions[..]);
        let arriving = matches.iter().map(|found| found.arriving);
        pairs.ordinals.extend(arriving.map(move |it| ordinals[it.side()][it.row()]));
    }

    /// Walks the chains of the next rows to arrive.
    fn find_more(&mut self, buffers: &Buffers) {
        loop {
            // A row's two chains go together.
            let chains = (MOST_CHAINS >> self.narrowing).max(2);
            let ordinal =
                |side: usize, probe: &Probe| self.arrived[side].rows.positions[probe.row()];
            let earliest_at = |at: usize| {
                let of = |side| Some(ordinal(side, self.unwalked(side).get(at)?));
                [LEFT, RIGHT].into_iter().filter_map(of).min().unwrap_or(u64::MAX)
            };
            let (first, end) = (earliest_at(0), earliest_at(chains));
            let taken = [LEFT, RIGHT]
                .map(|side| self.unwalked(side).partition_point(|it| ordinal(side, it) < end));
            self.first_ordinal = first;
            let limit = if chains > 2 { MOST_VISITS } else { usize::MAX };
            let walk = |count, side| self.walk(side, taken[side], buffers, count, limit);
            let Some(count) = [LEFT, RIGHT].into_iter().try_fold(0, walk) else {
                self.narrowing += 1;
                continue;
            };
            self.narrowing = self.narrowing.saturating_sub((count < MOST_VISITS / 8).into());
            self.walked = [LEFT, RIGHT].map(|side| self.walked[side] + taken[side]);
            arrange(&self.met[..count], &mut self.ready);
            self.given = 0;
            return;
        }
    }

    /// Adds the matches in the next `chains` of `side` to the `count` that are in `met`, and gives
    /// the new count, unless that takes over `limit` visits.
    fn walk(
        &mut self,
        side: usize,
        chains: usize,
        buffers: &Buffers,
        count: usize,
        limit: usize,
    ) -> Option<usize> {
        let Self { arrived, queue, finds, met, probes, walked, .. } = self;
        let stored = buffers.chains(1 - side);
        queue.clear();
        queue.extend_from_slice(&probes[side][walked[side]..][..chains]);
        let (mut visits, mut found) = (0, 0);
        while !queue.is_empty() {
            visits += queue.len();
            if visits > limit {
                return None;
            }
            finds.resize(finds.len().max(found + queue.len()), Find::default());
            found += arrived[side].advance(queue, stored, &mut finds[found..]);
        }
        met.resize(met.len().max(count + found), Default::default());
        let confirm = [Self::confirm::<LEFT>, Self::confirm::<RIGHT>][side];
        Some(count + confirm(self, stored, found, count))
    }

    /// Of the first `found` finds, puts those that are not too late, and that arrived first, in
    /// `met` from `start`. Gives their number.
    #[inline(never)]
    fn confirm<const SIDE: usize>(&mut self, stored: Chains, found: usize, start: usize) -> usize {
        let (own, other) = (&self.arrived[SIDE], &self.arrived[1 - SIDE]);
        let (times, ordinals) = (&own.rows.times[..], &own.rows.positions[..own.rows.times.len()]);
        let others = if other.rows.is_empty() { &[0] } else { &other.rows.positions[..] };
        let (other_first, reach) = (other.first_id, own.reach);
        let (met, first, mut count) = (&mut self.met[start..], self.first_ordinal, 0);
        for &Find { probe, time: partner_time } in &self.finds[..found] {
            let (row, id) = (probe.row(), stored.id(probe.number));
            let (time, ordinal) = (times[row], ordinals[row]);
            let found = Match {
                arriving: Turn::new(SIDE, row),
                partner_number: probe.number,
                partner_time,
            };
            met[count] = (found, 2 * (ordinal - first) as u32 + probe.segment());
            let arrival = others[id.saturating_sub(other_first) as usize];
            let came_first = (id < other_first) | (arrival < ordinal);
            count += usize::from(came_first & (partner_time - time <= reach));
        }
        count
    }
}

/// Puts the matches in order, by counting. Each chain met its newest row first.
#[inline(never)]
fn arrange(met: &[(Match, Seat)], ready: &mut Vec<Match>) {
    let seats = met.iter().map(|&(_, seat)| seat).max().map_or(0, |last| last as usize + 1);
    ready.resize(met.len(), Match::default());
    let (ready, mut sorted) = (&mut ready[..], 0);
    sort_by_counting(met.iter().rev().map(|&(found, seat)| (seat as usize, found)), seats, ready);
    // Partners that arrived out of time order are few.
    for at in rows_where(&falls(ready), |falls| falls) {
        if at >= sorted {
            let is_own = |found: &&Match| found.arriving == ready[at].arriving;
            let start = at - ready[..at].iter().rev().take_while(is_own).count();
            sorted = at + ready[at..].iter().take_while(is_own).count();
            ready[start..sorted].sort_by_key(|found| found.partner_time);
        }
    }
}

/// Whether each match's partner is later than that of the same row's next match.
fn falls(matches: &[Match]) -> Vec<bool> {
    let falls = |[found, next]: &[Match; 2]| {
        (found.arriving == next.arriving) & (found.partner_time > next.partner_time)
    };
    matches.array_windows().map(falls).collect()
}
