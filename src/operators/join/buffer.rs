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
//! Beside each head and link are the [`Tags`] of the keys behind it, which spare most rows of other
//! keys a visit.
//!
//! Chains are never unlinked: a head or link that points before the oldest row just ends the chain.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::hint::select_unpredictable;

use arrow::array::ArrayRef;
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::DataType;
use foldhash::fast::RandomState;
use prefetch_index::prefetch_index;
use serde::{Deserialize, Serialize};

use super::tags::Tags;
use super::{LEFT, RIGHT};
use crate::error::Result;
use crate::operators::keyed::Turn;
use crate::state::{Flags, KeyPart, NO_ROW, RowStore};
use crate::time::extent;

/// The words of a row's header.
const CODE: usize = 0;
const TIME: usize = 1;
/// From the low bits up: 32 for how many rows back the next in the chain is, or 0, with tags; 30 for how far
/// the row's time is behind its side's largest when it arrived; then a flag.
const LINK: usize = 2;
/// Only on a side whose rows wait to be padded.
const ORDINAL: usize = 3;

const MOST_LAG: u64 = (1 << 30) - 1;
/// The row has no key, and is in no chain.
const UNLINKED: u64 = 1 << 62;

/// How far ahead the cache is asked for buckets: enough rows to outlast a miss.
const ROWS_AHEAD: usize = 24;

/// The least distance between two marks.
const MARK_ROWS: u64 = 256;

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
    tags: Tags,
    #[serde(skip)]
    hasher: RandomState,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Side {
    pub rows: RowStore,
    base: u64,
    latest: i64,
    /// On an outer side, the rows that have neither matched nor been padded.
    pub unmatched: Flags,
    has_keyless_rows: bool,
    /// No row of the current step has a partner before this id.
    #[serde(skip)]
    floor: u64,
    /// Now and then, a row's id and the largest time before it.
    marks: VecDeque<(u64, i64)>,
}

/// One side's rows of a step.
pub(super) struct Incoming<'a> {
    pub codes: &'a [u64],
    pub times: &'a ScalarBuffer<i64>,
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

/// A row in a chain.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    side: &'a Side,
    pub id: u64,
    header: &'a [u64; 3],
    tags: Tags,
    /// Of the key that is looked for.
    tag: u32,
}

/// The indices into the heads that one row writes and reads.
#[derive(Clone, Copy)]
struct Buckets {
    own: u32,
    partners: [u32; 2],
    tag: u32,
}

impl Buffers {
    pub fn new(span_ms: i64, columns: [usize; 2], waits: [bool; 2]) -> Self {
        let side = |side: usize| {
            Side::new(RowStore::new(ORDINAL + usize::from(waits[side]), columns[side]))
        };
        let shift = (span_ms as u64 + 1).next_power_of_two().ilog2();
        Self {
            sides: [LEFT, RIGHT].map(side),
            shift,
            heads: Vec::new(),
            tags: Tags::default(),
            hasher: RandomState::default(),
        }
    }

    /// Stores the step's rows in `order`, and lists the chains that each must walk. As links never
    /// change, a chain holds just the rows that came before, whenever it is walked.
    pub fn insert(&mut self, incoming: &[Incoming; 2], order: &[Turn]) -> Result<Vec<Probe>> {
        self.make_room(incoming.each_ref().map(|rows| rows.times.len()));
        let latest =
            [LEFT, RIGHT].map(|side| self.sides[side].latest.max(extent(incoming[side].times).1));
        let buckets =
            [LEFT, RIGHT].map(|side| self.buckets(side, &incoming[side], latest[1 - side]));
        let first = self.sides.each_ref().map(|side| side.head_of(side.rows.ids().end));
        let floors = [LEFT, RIGHT].map(|side| {
            let earliest = extent(incoming[side].earliest).0;
            let other = &mut self.sides[1 - side];
            other.floor = other.first_reaching(earliest);
            other.head_of(other.floor)
        });
        let mut previous = buckets.each_ref().map(|buckets| vec![0; buckets.len()]);
        let mut probes = vec![Probe { turn: Turn::new(LEFT, 0), head: 0 }; 2 * order.len() + 1];
        let oldest = self.sides.each_ref().map(|side| side.head_of(side.rows.ids().start));
        let (heads, tags, mut count) = (&mut self.heads[..], self.tags, 0);
        for &turn in order {
            let (side, row) = (turn.side(), turn.row());
            let Buckets { own, partners, tag } = buckets[side][row];
            if let Some(later) = buckets[side].get(row + ROWS_AHEAD) {
                later.partners.into_iter().for_each(|at| prefetch_index(&*heads, at as usize));
            }
            for tagged in partners.map(|bucket| heads[bucket as usize]) {
                let head = tags.number(tagged);
                probes[count] = Probe { turn, head };
                count += usize::from((head >= floors[side]) & (tagged & tag == tag));
            }
            let (head, old) = (first[side] + row as u32, heads[own as usize]);
            previous[side][row] = tags.link(head, old);
            let behind = select_unpredictable(tags.number(old) >= oldest[side], old, 0);
            heads[own as usize] = tags.push(head, tag, behind);
        }
        probes.truncate(count);
        for side in [LEFT, RIGHT] {
            self.sides[side].append(&incoming[side], &previous[side])?;
        }
        Ok(probes)
    }

    fn mask(&self) -> u64 {
        self.heads.len() as u64 / 2 - 2
    }

    /// No partner is later than `latest`.
    fn buckets(&self, side: usize, rows: &Incoming, latest: i64) -> Vec<Buckets> {
        let (hasher, shift, mask, tags) = (&self.hasher, self.shift, self.mask(), self.tags);
        let bucket = |hash, time, side| bucket(hash, time, side, shift, mask);
        let (never_read, never_written) =
            (self.heads.len() as u32 - 2, self.heads.len() as u32 - 1);
        let buckets = |((&code, &time), &earliest): ((&u64, &i64), &i64)| {
            let hash = hasher.hash_one(code);
            let first = bucket(hash, earliest, 1 - side);
            let last =
                bucket(hash, time.saturating_add(rows.reach).min(latest).max(earliest), 1 - side);
            let partners = [first, select_unpredictable(last == first, never_written, last)];
            Buckets { own: bucket(hash, time, side), partners, tag: tags.of(hash) }
        };
        let mut buckets: Vec<_> =
            rows.codes.iter().zip(rows.times).zip(rows.earliest).map(buckets).collect();
        for row in rows
            .null_keys
            .iter()
            .flat_map(|nulls| nulls.iter().enumerate())
            .filter(|(_, valid)| !valid)
        {
            buckets[row.0] = Buckets { own: never_read, partners: [never_written; 2], tag: 0 };
        }
        buckets
    }

    /// Keeps at least a bucket for each row of the larger side.
    fn make_room(&mut self, adding: [usize; 2]) {
        let rows = [LEFT, RIGHT].map(|side| self.sides[side].rows.len() + adding[side]);
        let needed = rows[LEFT].max(rows[RIGHT]).max(16);
        let from_base = |side: &Side| side.rows.ids().start - side.base + needed as u64;
        let worn = self.sides.iter().any(|side| from_base(side) >= self.tags.numbers());
        if needed < self.heads.len() / 2 && !worn {
            return;
        }
        self.heads = Vec::new();
        self.heads = vec![0; 2 * (needed + needed / 4).next_power_of_two() + 2];
        self.tags = Tags::beside(self.heads.len() / 2);
        let (tags, mask) = (self.tags, self.mask());
        for (index, side) in self.sides.iter_mut().enumerate() {
            side.base = side.rows.ids().start;
            for (id, head) in side.rows.ids().zip(1..) {
                let row = side.rows.row_mut(id);
                if row[LINK] & UNLINKED == 0 {
                    let hash = self.hasher.hash_one(row[CODE]);
                    let at = bucket(hash, row[TIME] as i64, index, self.shift, mask) as usize;
                    row[LINK] = row[LINK] >> 32 << 32 | u64::from(tags.link(head, self.heads[at]));
                    self.heads[at] = tags.push(head, tags.of(hash), self.heads[at]);
                }
            }
        }
    }

    /// The first row of the probe's chain, on the way to those with the key `code`.
    #[inline]
    pub fn start(&self, probe: Probe, code: u64) -> Cursor<'_> {
        let side = &self.sides[1 - probe.turn.side()];
        Cursor::at(
            side,
            side.id_of(probe.head),
            self.tags,
            self.tags.of(self.hasher.hash_one(code)),
        )
    }

    /// The rows of some keys, in their order. They are chained anew when the part is next used.
    pub fn part(&mut self, keys: &mut KeyPart, types: [&[DataType]; 2]) -> Result<Self> {
        let [left, right] = [LEFT, RIGHT].map(|side| self.sides[side].part(keys, types[side]));
        let (sides, hasher) = ([left?, right?], RandomState::default());
        Ok(Self { sides, shift: self.shift, heads: Vec::new(), tags: Tags::default(), hasher })
    }

    pub fn codes(&self) -> impl Iterator<Item = u64> {
        let rows = self.sides.iter().flat_map(|side| side.rows.ids().map(|id| side.rows.row(id)));
        rows.filter(|row| row[LINK] & UNLINKED == 0).map(|row| row[CODE])
    }

    pub fn bytes(&self) -> usize {
        self.heads.len() * 4 + self.sides.iter().map(|side| side.rows.bytes()).sum::<usize>()
    }
}

impl<'a> Cursor<'a> {
    #[inline]
    fn at(side: &'a Side, id: u64, tags: Tags, tag: u32) -> Self {
        let header = side.rows.header(id);
        prefetch_index(header, CODE);
        prefetch_index(header, LINK);
        Self { side, id, header, tags, tag }
    }

    #[inline]
    pub fn code(&self) -> u64 {
        self.header[CODE]
    }

    #[inline]
    pub fn time(&self) -> i64 {
        self.header[TIME] as i64
    }

    /// Whether the chain goes on, to rows that may be at `earliest` or later.
    #[inline]
    pub fn goes_on(&self, earliest: i64) -> bool {
        let lag = self.header[LINK] >> 32 & MOST_LAG;
        // No row before this one is later than its time plus its lag.
        let is_recent = (lag == MOST_LAG) | (self.header[TIME] + lag >= earliest as u64);
        let has_key = self.header[LINK] as u32 & self.tag == self.tag;
        is_recent & has_key & (self.rows_back().wrapping_sub(1) < self.id - self.side.floor)
    }

    /// The chain's next row, which the cache starts to fetch.
    #[inline]
    pub fn next(&self) -> Self {
        Self::at(self.side, self.id - self.rows_back(), self.tags, self.tag)
    }

    fn rows_back(&self) -> u64 {
        self.tags.number(self.header[LINK] as u32).into()
    }
}

#[inline]
fn bucket(hash: u64, time: i64, side: usize, shift: u32, mask: u64) -> u32 {
    (hash.wrapping_add(time as u64 >> shift) & mask) as u32 * 2 + side as u32
}

impl Side {
    fn new(rows: RowStore) -> Self {
        Self {
            rows,
            base: 0,
            latest: -1,
            unmatched: Flags::default(),
            has_keyless_rows: false,
            floor: 0,
            marks: VecDeque::new(),
        }
    }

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

    fn append(&mut self, rows: &Incoming, previous: &[u32]) -> Result<()> {
        if rows.is_outer {
            let first = self.rows.ids().end;
            self.unmatched.raise(first..first + rows.times.len() as u64);
        }
        self.has_keyless_rows |= rows.null_keys.is_some();
        let mut latest = self.latest;
        let link = |(row, (&time, &previous)): (usize, (&i64, &u32))| {
            if rows.null_keys.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                return UNLINKED;
            }
            latest = latest.max(time);
            let lag = ((latest - time) as u64).min(MOST_LAG);
            u64::from(previous) | lag << 32
        };
        let links: Vec<u64> = rows.times.iter().zip(previous).enumerate().map(link).collect();
        let times = ScalarBuffer::<u64>::from(rows.times.inner().clone());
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
        let is_own = |&id: &u64| {
            let &[code, _, link] = self.rows.header(id);
            link & UNLINKED == 0 && keys.adopt(code).is_some()
        };
        let ids: Vec<u64> = self.rows.ids().filter(is_own).collect();
        let mut part = Self::new(self.rows.part(ids.iter().copied(), keys, types)?);
        for (id, _) in (0..).zip(ids).filter(|&(_, id)| self.unmatched.is_raised(id)) {
            part.unmatched.raise(id..id + 1);
        }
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
        self.unmatched.forget_before(self.rows.ids().start);
        while self.marks.pop_front_if(|(marked, _)| *marked < needed).is_some() {}
        self.rows.ids().start
    }

    /// The columns of the rows `ids`, and their keys' codes if those are `wanted`.
    pub fn gather(
        &mut self,
        ids: &[u64],
        types: &[DataType],
        wanted: bool,
    ) -> Result<(Vec<u64>, Vec<ArrayRef>)> {
        self.rows.gather_with(ids, wanted.then_some(CODE), types)
    }

    /// Which of the rows `ids` have a key, unless all do.
    pub fn null_keys(&self, ids: &[u64]) -> Option<NullBuffer> {
        let has_key = |&id: &u64| id != NO_ROW && self.rows.row(id)[LINK] & UNLINKED == 0;
        (self.has_keyless_rows || ids.contains(&NO_ROW)).then(|| ids.iter().map(has_key).collect())
    }

    /// Has the cache fetch the row's time.
    pub fn expect(&self, id: u64) {
        prefetch_index(self.rows.row(id), TIME);
    }

    pub fn time(&self, id: u64) -> i64 {
        self.rows.row(id)[TIME] as i64
    }

    pub fn arrived(&self, id: u64) -> u64 {
        self.rows.row(id)[ORDINAL]
    }
}
