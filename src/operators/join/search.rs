//! Finds the partners of an interval join's new rows, in output order: by arriving row, then by
//! its partners' time and arrival.
//!
//! Many chains are walked at once, one link each in turn, so that their cache misses overlap and no
//! branch waits for one.

use std::ops::Range;

use arrow::buffer::ScalarBuffer;

use super::buffer::{Buffers, Cursor, Probe};
use super::{LEFT, Pairs, RIGHT, by_side};
use crate::dataflow::Batch;
use crate::operators::keyed::Turn;

/// The most chains that are walked at once.
const MOST_CHAINS: usize = 256;

/// Fewer chains are walked at once where they would find more than this together.
const MOST_MATCHES: usize = 1 << 16;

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
    probes: Vec<Probe>,
    /// How many of `probes` have been walked.
    walked: usize,
    /// How many times [`MOST_CHAINS`] is halved.
    narrowing: u32,
    /// What the latest walk met, in that order. The index is that of its probe in the walk.
    met: Vec<(u32, Partner)>,
    matches: Vec<(Turn, Partner)>,
    /// How many of `matches` have been given.
    given: usize,
}

#[derive(Clone, Copy, Default)]
struct Partner {
    time: i64,
    id: u64,
}

struct Walker<'a> {
    cursor: Cursor<'a>,
    code: u64,
    earliest: i64,
    latest: i64,
}

impl Search {
    pub fn start(&mut self, arrived: Vec<Arrived>, probes: Vec<Probe>) {
        (self.arrived, self.probes, self.walked) = (arrived, probes, 0);
    }

    pub fn is_done(&self) -> bool {
        self.walked == self.probes.len() && self.given == self.matches.len()
    }

    /// The next `most` matches, or all that are left.
    pub fn next(&mut self, buffers: &Buffers, most: usize) -> Pairs {
        let mut pairs = Pairs::with_capacity(most.min(2 * (self.probes.len() - self.walked)));
        while pairs.len() < most && !self.is_done() {
            if self.given == self.matches.len() {
                self.find_more(buffers);
            }
            let end = self.matches.len().min(self.given + most - pairs.len());
            self.give(self.given..end, &mut pairs);
            self.given = end;
        }
        pairs
    }

    fn give(&self, matches: Range<usize>, pairs: &mut Pairs) {
        let matches = self.matches[matches].iter();
        let arrived = [LEFT, RIGHT].map(|side| &self.arrived[side]);
        let first_ids = arrived.map(|side| side.first_id);
        let (times, ordinals) = (
            arrived.map(|side| &side.rows.times[..]),
            arrived.map(|side| &side.rows.positions[..]),
        );
        for (side, ids) in pairs.ids.iter_mut().enumerate() {
            ids.extend(matches.clone().map(|(turn, partner)| {
                by_side(turn.side(), first_ids[turn.side()] + turn.row() as u64, partner.id)[side]
            }));
        }
        let time =
            |(turn, partner): &(Turn, Partner)| times[turn.side()][turn.row()].max(partner.time);
        pairs.times.extend(matches.clone().map(time));
        pairs.ordinals.extend(matches.map(|(turn, _)| ordinals[turn.side()][turn.row()]));
    }

    fn find_more(&mut self, buffers: &Buffers) {
        loop {
            let rest = &self.probes[self.walked..];
            let mut chains = rest.len().min(MOST_CHAINS >> self.narrowing).max(1);
            // A row's two chains go together.
            chains +=
                usize::from(rest.get(chains).is_some_and(|it| it.turn == rest[chains - 1].turn));
            let limit = if chains > 2 { MOST_MATCHES } else { usize::MAX };
            let probes = self.walked..self.walked + chains;
            let Some(count) = self.walk(probes.clone(), buffers, limit) else {
                self.narrowing += 1;
                continue;
            };
            self.narrowing = self.narrowing.saturating_sub((count < MOST_MATCHES / 4).into());
            self.walked = probes.end;
            return self.arrange(probes, count);
        }
    }

    /// Fills `met` with the partners in the chains of `probes`, unless there are over `limit`.
    fn walk(&mut self, probes: Range<usize>, buffers: &Buffers, limit: usize) -> Option<usize> {
        let sides = [LEFT, RIGHT].map(|side| {
            let Arrived { rows, codes, earliest, reach, .. } = &self.arrived[side];
            (&codes[..], &earliest[..codes.len()], &rows.times[..codes.len()], *reach)
        });
        let walker = |&probe: &Probe| {
            let ((codes, earliest, times, reach), row) =
                (sides[probe.turn.side()], probe.turn.row());
            let (code, earliest, latest) =
                (codes[row], earliest[row], times[row].saturating_add(reach));
            Walker { cursor: buffers.start(probe, code), code, earliest, latest }
        };
        let mut walkers: Vec<_> = self.probes[probes].iter().map(walker).collect();
        let mut active: Vec<u32> = (0..walkers.len() as u32).collect();
        let mut count = 0;
        while !active.is_empty() && count <= limit {
            if self.met.len() < count + active.len() {
                self.met.resize(2 * count + active.len(), Default::default());
            }
            let (met, mut going_on) = (&mut self.met[..], 0);
            for at in 0..active.len() {
                let index = active[at];
                let Walker { cursor, code, earliest, latest } = &walkers[index as usize];
                let time = cursor.time();
                met[count] = (index, Partner { time, id: cursor.id });
                count +=
                    usize::from((cursor.code() == *code) & (time >= *earliest) & (time <= *latest));
                active[going_on] = index;
                going_on += usize::from(cursor.goes_on(*earliest));
            }
            active.truncate(going_on);
            for &index in &active {
                let cursor = &mut walkers[index as usize].cursor;
                *cursor = cursor.next();
            }
        }
        (count <= limit).then_some(count)
    }

    /// Makes `matches` of the first `count` that were met. Each chain met its newest row first.
    fn arrange(&mut self, probes: Range<usize>, count: usize) {
        let (probes, met) = (&self.probes[probes], &self.met[..count]);
        let mut ends = [0_u32; MOST_CHAINS + 1];
        met.iter().for_each(|&(index, _)| ends[index as usize] += 1);
        let mut total = 0;
        for end in &mut ends[..probes.len()] {
            total += *end;
            *end = total;
        }
        self.matches.resize(count, (Turn::new(LEFT, 0), Partner::default()));
        let matches = &mut self.matches[..];
        for &(index, partner) in met {
            ends[index as usize] -= 1;
            matches[ends[index as usize] as usize] = (probes[index as usize].turn, partner);
        }
        // Partners that arrived out of time order are few.
        let mut at = 1;
        while at < count {
            let ((earlier_turn, earlier), (turn, partner)) = (matches[at - 1], matches[at]);
            if (earlier_turn == turn) & (earlier.time > partner.time) {
                let is_own = |(other, _): &&(Turn, Partner)| *other == turn;
                let start = at - matches[..at].iter().rev().take_while(is_own).count();
                at += matches[at..].iter().take_while(is_own).count();
                matches[start..at].sort_by_key(|&(_, partner)| partner.time);
            }
            at += 1;
        }
        self.given = 0;
    }
}
