//! The stored rows of both sides of an interval join, and how a row finds its partners.
//!
//! Each side's rows lie in arrival order, and are forgotten from the old end once none of the
//! oldest is visible. They are chained, newest first, from buckets chosen by key *and* by segment
//! of time, each at least a join interval long. So a row's partners are in two chains at most, and
//! a hot key's chain does not grow with the grace period.
//!
//! A key's consecutive segments have consecutive buckets, and a bucket holds both sides' heads, so
//! that storing a row and probing for its partners usually share one cache miss.
//!
//! Chains are never unlinked: a head or link that points before the oldest row just ends the chain.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::RangeInclusive;

use arrow::array::ArrayRef;
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use foldhash::fast::RandomState;
use serde::{Deserialize, Serialize};

use super::{LEFT, RIGHT};
use crate::error::Result;
use crate::operators::keyed::Turn;
use crate::state::{KeyPart, RowStore};

/// The words of a row's header.
const CODE: usize = 0;
const TIME: usize = 1;
/// From the low bits up: 32 for how many rows back the next in the chain is, or 0; 30 for how far
/// the row's time is behind its side's largest when it arrived; then two flags.
const LINK: usize = 2;
/// Only on a side whose rows wait to be padded.
const ORDINAL: usize = 3;

const MOST_LAG: u64 = (1 << 30) - 1;
/// The row has no key, and is in no chain.
const UNLINKED: u64 = 1 << 62;
/// The row is on an outer side, and has neither matched nor been padded.
const UNMATCHED: u64 = 1 << 63;

/// The least distance between two marks.
const MARK_ROWS: u64 = 256;

/// Heads count from a base in 32 bits, and are rebuilt long before they run out.
const MOST_ROWS_FROM_BASE: u64 = 1 << 31;

#[derive(Serialize, Deserialize)]
pub(super) struct Buffers {
    pub sides: [Side; 2],
    /// Segments are `2^shift` milliseconds long.
    shift: u32,
    /// Two for each bucket: for each side, its newest row there, counted from 1 at the side's
    /// `base`. The last pair is where rows without a key write and read.
    #[serde(skip)]
    heads: Vec<u32>,
    #[serde(skip)]
    hasher: RandomState,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Side {
    pub rows: RowStore,
    base: u64,
    latest: i64,
    /// Now and then, a row's id and the largest time before it.
    marks: VecDeque<(u64, i64)>,
}

/// One side's rows of a step.
pub(super) struct Incoming<'a> {
    pub codes: &'a [u64],
    pub times: &'a [i64],
    /// Given for a side whose rows wait to be padded.
    pub ordinals: Option<&'a [u64]>,
    /// The earliest time of each row's partners.
    pub earliest: &'a [i64],
    /// How far after its own time a row's partners may be.
    pub reach: i64,
    pub null_keys: Option<NullBuffer>,
    pub is_outer: bool,
    pub columns: Vec<ArrayRef>,
}

/// A row of the step, and the head of a chain as the row saw it.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    pub turn: Turn,
    head: u32,
}

/// The indices into the heads that one row writes and reads.
#[derive(Clone, Copy)]
struct Buckets {
    own: u32,
    partners: [u32; 2],
}

impl Buffers {
    pub fn new(span_ms: i64, columns: [usize; 2], waits: [bool; 2]) -> Self {
        let side = |side: usize| Side {
            rows: RowStore::new(ORDINAL + usize::from(waits[side]), columns[side]),
            base: 0,
            latest: -1,
            marks: VecDeque::new(),
        };
        let shift = (span_ms as u64 + 1).next_power_of_two().ilog2();
        Self {
            sides: [LEFT, RIGHT].map(side),
            shift,
            heads: Vec::new(),
            hasher: RandomState::default(),
        }
    }

    /// Stores the step's rows in `order`, and lists the chains that each must walk. As links never
    /// change, a chain holds just the rows that came before, whenever it is walked.
    pub fn insert(&mut self, incoming: &[Incoming; 2], order: &[Turn]) -> Result<Vec<Probe>> {
        self.make_room(incoming.each_ref().map(|rows| rows.times.len()));
        let buckets = [LEFT, RIGHT].map(|side| self.buckets(side, &incoming[side]));
        let first = self.sides.each_ref().map(|side| side.head_of(side.rows.ids().end));
        let floors = [LEFT, RIGHT].map(|side| {
            let earliest = incoming[side].earliest.iter().copied().min().unwrap_or(0);
            self.sides[1 - side].first_head_reaching(earliest)
        });
        let mut previous = buckets.each_ref().map(|buckets| vec![0; buckets.len()]);
        let mut probes = vec![Probe { turn: Turn::new(LEFT, 0), head: 0 }; 2 * order.len() + 1];
        let (heads, mut count) = (&mut self.heads[..], 0);
        // No branch here depends on what is read, so the cache misses overlap.
        for &turn in order {
            let (side, row) = (turn.side(), turn.row());
            let Buckets { own, partners } = buckets[side][row];
            for head in partners.map(|bucket| heads[bucket as usize]) {
                probes[count] = Probe { turn, head };
                count += usize::from(head >= floors[side]);
            }
            previous[side][row] =
                std::mem::replace(&mut heads[own as usize], first[side] + row as u32);
        }
        probes.truncate(count);
        for side in [LEFT, RIGHT] {
            self.sides[side].append(&incoming[side], &previous[side], first[side])?;
        }
        // Fetch every chain's first row together, rather than one by one behind a branch.
        let fetch = |probe: &Probe| {
            let other = &self.sides[1 - probe.turn.side()];
            let row = other.rows.row(other.id_of(probe.head));
            row[0] ^ row[row.len() - 1]
        };
        std::hint::black_box(probes.iter().map(fetch).fold(0, u64::wrapping_add));
        Ok(probes)
    }

    fn bucket(&self, hash: u64, time: i64, side: usize) -> u32 {
        let mask = self.heads.len() as u64 / 2 - 2;
        (hash.wrapping_add(time as u64 >> self.shift) & mask) as u32 * 2 + side as u32
    }

    fn buckets(&self, side: usize, rows: &Incoming) -> Vec<Buckets> {
        let (never_read, never_written) =
            (self.heads.len() as u32 - 2, self.heads.len() as u32 - 1);
        let buckets = |((&code, &time), &earliest): ((&u64, &i64), &i64)| {
            let hash = self.hasher.hash_one(code);
            let first = self.bucket(hash, earliest, 1 - side);
            let last = self.bucket(hash, time.saturating_add(rows.reach), 1 - side);
            let partners = [first, if last == first { never_written } else { last }];
            Buckets { own: self.bucket(hash, time, side), partners }
        };
        let mut buckets: Vec<_> =
            rows.codes.iter().zip(rows.times).zip(rows.earliest).map(buckets).collect();
        for row in rows
            .null_keys
            .iter()
            .flat_map(|nulls| nulls.iter().enumerate())
            .filter(|(_, valid)| !valid)
        {
            buckets[row.0] = Buckets { own: never_read, partners: [never_written; 2] };
        }
        buckets
    }

    /// Keeps at least a bucket for each row of the larger side.
    fn make_room(&mut self, adding: [usize; 2]) {
        let rows = [LEFT, RIGHT].map(|side| self.sides[side].rows.len() + adding[side]);
        let needed = rows[LEFT].max(rows[RIGHT]).max(16);
        let worn =
            self.sides.iter().any(|side| side.rows.ids().start - side.base > MOST_ROWS_FROM_BASE);
        if needed < self.heads.len() / 2 && !worn {
            return;
        }
        self.heads = Vec::new();
        self.heads = vec![0; 2 * (needed + needed / 4).next_power_of_two() + 2];
        for index in [LEFT, RIGHT] {
            let ids = self.sides[index].rows.ids();
            self.sides[index].base = ids.start;
            for (id, head) in ids.zip(1..) {
                let row = self.sides[index].rows.row(id);
                if row[LINK] & UNLINKED == 0 {
                    let bucket =
                        self.bucket(self.hasher.hash_one(row[CODE]), row[TIME] as i64, index);
                    let previous = std::mem::replace(&mut self.heads[bucket as usize], head);
                    let link = &mut self.sides[index].rows.row_mut(id)[LINK];
                    *link = *link >> 32 << 32 | rows_back(head, previous);
                }
            }
        }
    }

    /// Adds the time and id of each row in the probe's chain that has this key and a time in range.
    #[inline]
    pub fn walk(
        &self,
        probe: Probe,
        code: u64,
        times: RangeInclusive<i64>,
        found: &mut Vec<(i64, u64)>,
    ) {
        let side = &self.sides[1 - probe.turn.side()];
        let (mut id, oldest) = (side.id_of(probe.head), side.rows.ids().start);
        loop {
            let &[row_code, time, link, ..] = side.rows.row(id) else { return };
            if row_code == code && times.contains(&(time as i64)) {
                found.push((time as i64, id));
            }
            let (back, lag) = (link & u64::from(u32::MAX), link >> 32 & MOST_LAG);
            // No row before this one is later than its time plus its lag.
            let too_old = lag < MOST_LAG && time + lag < *times.start() as u64;
            if too_old || back.wrapping_sub(1) >= id - oldest {
                return;
            }
            id -= back;
        }
    }

    /// The rows of some keys, in their order. They are chained anew when the part is next used.
    pub fn part(&mut self, keys: &mut KeyPart, types: &[Vec<DataType>; 2]) -> Result<Self> {
        let [left, right] = [LEFT, RIGHT].map(|side| self.sides[side].part(keys, &types[side]));
        let (sides, hasher) = ([left?, right?], RandomState::default());
        Ok(Self { sides, shift: self.shift, heads: Vec::new(), hasher })
    }

    pub fn codes(&self) -> impl Iterator<Item = u64> {
        let rows = self.sides.iter().flat_map(|side| side.rows.ids().map(|id| side.rows.row(id)));
        rows.filter(|row| row[LINK] & UNLINKED == 0).map(|row| row[CODE])
    }

    pub fn bytes(&self) -> usize {
        self.heads.len() * 4 + self.sides.iter().map(|side| side.rows.bytes()).sum::<usize>()
    }
}

fn rows_back(head: u32, previous: u32) -> u64 {
    if previous == 0 { 0 } else { u64::from(head - previous) }
}

impl Side {
    fn head_of(&self, id: u64) -> u32 {
        (id - self.base) as u32 + 1
    }

    fn id_of(&self, head: u32) -> u64 {
        self.base + u64::from(head) - 1
    }

    /// An id before which every row is earlier than `time`.
    fn first_reaching(&self, time: i64) -> u64 {
        let marks = self.marks.partition_point(|&(_, latest)| latest < time);
        let marked = marks.checked_sub(1).map_or(0, |mark| self.marks[mark].0);
        marked.max(self.rows.ids().start)
    }

    fn first_head_reaching(&self, time: i64) -> u32 {
        self.head_of(self.first_reaching(time))
    }

    fn append(&mut self, rows: &Incoming, previous: &[u32], first_head: u32) -> Result<()> {
        let unmatched = if rows.is_outer { UNMATCHED } else { 0 };
        let mut latest = self.latest;
        let link = |(row, (&time, &previous)): (usize, (&i64, &u32))| {
            if rows.null_keys.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                return UNLINKED | unmatched;
            }
            latest = latest.max(time);
            let lag = ((latest - time) as u64).min(MOST_LAG);
            rows_back(first_head + row as u32, previous) | lag << 32 | unmatched
        };
        let links: Vec<u64> = rows.times.iter().zip(previous).enumerate().map(link).collect();
        let times: Vec<u64> = rows.times.iter().map(|&time| time as u64).collect();
        let header: Vec<_> =
            [rows.codes, &times, &links].into_iter().chain(rows.ordinals).collect();
        self.rows.append(links.len(), &header, &rows.columns)?;
        self.latest = latest;
        let end = self.rows.ids().end;
        if self.marks.back().is_none_or(|&(marked, _)| end - marked >= MARK_ROWS) {
            self.marks.push_back((end, latest));
        }
        Ok(())
    }

    fn part(&mut self, keys: &mut KeyPart, types: &[DataType]) -> Result<Self> {
        let linked = self.rows.ids().filter(|&id| self.rows.row(id)[LINK] & UNLINKED == 0);
        let rows = self.rows.part(linked.collect::<Vec<_>>().into_iter(), keys, types)?;
        let mut part = Self { rows, base: 0, latest: -1, marks: VecDeque::new() };
        for id in part.rows.ids() {
            if id % MARK_ROWS == 0 {
                part.marks.push_back((id, part.latest));
            }
            part.latest = part.latest.max(part.time(id));
        }
        Ok(part)
    }

    /// The largest time of any row with a key.
    pub fn latest(&self) -> i64 {
        self.latest
    }

    /// Forgets old rows that are all earlier than `time`, and returns the first id still needed.
    pub fn forget_before(&mut self, time: i64) -> u64 {
        let needed = self.first_reaching(time);
        self.rows.forget_before(needed);
        while self.marks.pop_front_if(|(marked, _)| *marked < needed).is_some() {}
        self.rows.ids().start
    }

    pub fn time(&self, id: u64) -> i64 {
        self.rows.row(id)[TIME] as i64
    }

    pub fn arrived(&self, id: u64) -> u64 {
        self.rows.row(id)[ORDINAL]
    }

    pub fn is_unmatched(&self, id: u64) -> bool {
        self.rows.row(id)[LINK] & UNMATCHED != 0
    }

    /// Notes that the row is in the output.
    pub fn settle(&mut self, id: u64) {
        self.rows.row_mut(id)[LINK] &= !UNMATCHED;
    }
}
