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
use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::DataType;
use foldhash::fast::RandomState;
use itertools::izip;
use prefetch_index::prefetch_index;
use serde::{Deserialize, Serialize};

use super::chains::{CODE, Chains, LINK, MOST_LAG, ORDINAL, Probe, TIME, UNLINKED};
use super::tags::Tags;
use super::{LEFT, RIGHT};
use crate::error::Result;
use crate::state::{Flags, KeyPart, NO_ROW, RowStore};
use crate::time::extent;

/// How far ahead the cache is asked for buckets: enough rows to outlast a miss.
const ROWS_AHEAD: usize = 24;

/// How many rows of a side are chained before they probe: few enough that their buckets are still
/// in the cache.
const BLOCK_ROWS: usize = 512;

/// Past this many rows of a side the cache holds neither rows nor buckets, and chaining them anew
/// is slow. Until a row is forgotten, the buckets then grow fourfold at a time.
const MANY_ROWS: usize = 1 << 18;

/// The least distance between two marks.
const MARK_ROWS: u64 = 256;

#[derive(Serialize, Deserialize)]
pub(super) struct Buffers {
    pub sides: [Side; 2],
    /// Segments are `2^shift` milliseconds long.
    shift: u32,
    /// By bucket, each side's newest row there, counted from 1 at the side's `base`.
    #[serde(skip)]
    heads: Vec<[u32; 2]>,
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
    pub ordinals: &'a [u64],
    /// Whether its rows wait to be padded.
    pub waits: bool,
    /// The earliest time of each row's partners.
    pub earliest: &'a [i64],
    /// How far after its own time a row's partners may be.
    pub reach: i64,
    pub null_keys: Option<NullBuffer>,
    pub is_outer: bool,
    pub columns: Vec<ArrayRef>,
}

/// Where keys and times lie among the heads.
#[derive(Clone, Copy)]
struct Table {
    shift: u32,
    mask: u32,
    tags: Tags,
}

/// The bucket of a row's key and segment, and the key's tag.
#[derive(Clone, Copy)]
struct Home {
    bucket: u32,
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

    /// Stores the step's rows, and lists for each side the chains that its rows must walk. As links
    /// never change, a chain can be walked at any time. It may start with a few later arrivals.
    pub fn insert(&mut self, incoming: &[Incoming; 2]) -> Result<[Vec<Probe>; 2]> {
        self.make_room(incoming.each_ref().map(|rows| rows.times.len()));
        for (other, rows) in self.sides.iter_mut().rev().zip(incoming) {
            other.floor = other.first_reaching(extent(rows.earliest).0);
        }
        let (table, hasher) = (self.table(), &self.hasher);
        let homes: [Vec<Home>; 2] = incoming.each_ref().map(|rows| {
            let rows = rows.codes.iter().zip(rows.times);
            rows.map(move |(code, &time)| table.home(hasher.hash_one(code), time)).collect()
        });
        let mut links = homes.each_ref().map(|homes| vec![UNLINKED; homes.len()]);
        let mut probes = homes.each_ref().map(|homes| Vec::with_capacity(homes.len()));
        for block in blocks(incoming.each_ref().map(|rows| rows.ordinals)) {
            let keyed = [LEFT, RIGHT].map(|side| incoming[side].keyed(block[side].clone()));
            for side in [LEFT, RIGHT] {
                let link = [Self::link::<LEFT>, Self::link::<RIGHT>][side];
                for rows in keyed[side].iter().cloned() {
                    link(self, incoming[side].times, &homes[side], rows, &mut links[side]);
                }
            }
            for side in [LEFT, RIGHT] {
                let probe = [Self::probe::<RIGHT>, Self::probe::<LEFT>][side];
                for rows in keyed[side].iter().cloned() {
                    probe(self, &incoming[side], &homes[side], rows, &mut probes[side]);
                }
            }
        }
        for side in [LEFT, RIGHT] {
            self.sides[side].append(&incoming[side], &links[side])?;
        }
        Ok(probes)
    }

    /// Puts `rows` at the heads of their chains.
    #[inline(never)]
    fn link<const SIDE: usize>(
        &mut self,
        times: &[i64],
        homes: &[Home],
        rows: Range<usize>,
        links: &mut [u64],
    ) {
        let (own, heads, tags) = (&mut self.sides[SIDE], &mut self.heads[..], self.tags);
        let ids = own.rows.ids();
        let (mut number, oldest) =
            (own.head_of(ids.end) + rows.start as u32, own.head_of(ids.start));
        let mut later = homes.iter().skip(rows.start + ROWS_AHEAD);
        let mut latest = own.latest;
        for (home, &time, link) in
            izip!(&homes[rows.clone()], &times[rows.clone()], &mut links[rows])
        {
            if let Some(later) = later.next() {
                prefetch_index(&*heads, later.bucket.saturating_sub(1) as usize);
                prefetch_index(&*heads, later.bucket as usize);
            }
            let head = &mut heads[home.bucket as usize][SIDE];
            latest = latest.max(time);
            let lag = ((latest - time) as u64).min(MOST_LAG);
            *link = u64::from(tags.link(number, *head)) | lag << 32;
            let behind = select_unpredictable(tags.number(*head) >= oldest, *head, 0);
            *head = tags.push(number, home.tag, behind);
            number += 1;
        }
        own.latest = latest;
    }

    /// Lists the chains of the `OTHER` side that may hold partners of `rows`.
    #[inline(never)]
    fn probe<const OTHER: usize>(
        &self,
        incoming: &Incoming,
        homes: &[Home],
        rows: Range<usize>,
        probes: &mut Vec<Probe>,
    ) {
        let (Table { shift, mask, tags }, other) = (self.table(), &self.sides[OTHER]);
        let (heads, floor) = (&self.heads[..=mask as usize], other.head_of(other.floor));
        let (latest, reach, segment_end) = (other.latest, incoming.reach, !(-1_i64 << shift));
        let (mut found, mut count) = ([Probe::default(); 2 * BLOCK_ROWS], 0);
        let times = incoming.times[rows.clone()].iter().zip(&incoming.earliest[rows.clone()]);
        for (row, &Home { bucket, tag }, (&time, &earliest)) in
            izip!(rows.clone(), &homes[rows], times)
        {
            // Counted from the start of the row's segment, which is longer than any reach.
            let offset = time & segment_end;
            let (first, last) = (earliest - (time - offset), offset + reach.min(latest - time));
            let steps =
                [-i32::from(first < 0), i32::from(last > segment_end) - i32::from(last < 0)];
            for (later, is_new) in [(0, true), (1, steps[0] < steps[1])] {
                let head = heads[(bucket.wrapping_add_signed(steps[later]) & mask) as usize][OTHER];
                let (chain, number) = ((2 * row + later) as u32, tags.number(head));
                found[count % (2 * BLOCK_ROWS)] = Probe { chain, number, tag };
                count += usize::from(is_new & (number >= floor) & (head & tag == tag));
            }
        }
        probes.extend_from_slice(&found[..count]);
    }

    fn table(&self) -> Table {
        Table { shift: self.shift, mask: self.heads.len() as u32 - 1, tags: self.tags }
    }

    /// Keeps at least a bucket for each row of the larger side.
    fn make_room(&mut self, adding: [usize; 2]) {
        let rows = [LEFT, RIGHT].map(|side| self.sides[side].rows.len() + adding[side]);
        let needed = rows[LEFT].max(rows[RIGHT]).max(16);
        let from_base = |side: &Side| side.rows.ids().start - side.base + needed as u64;
        let worn = self.sides.iter().any(|side| from_base(side) >= self.tags.numbers());
        if needed < self.heads.len() && !worn {
            return;
        }
        let is_filling = self.sides.iter().all(|side| side.rows.ids().start == 0);
        let spare = if is_filling && needed > MANY_ROWS { needed } else { needed / 4 };
        self.heads = Vec::new();
        self.heads = vec![[0; 2]; (needed + spare + 1).next_power_of_two()];
        self.tags = Tags::beside(self.heads.len());
        [LEFT, RIGHT].into_iter().for_each(|side| self.relink(side));
    }

    /// Chains a side's rows anew, from empty heads.
    fn relink(&mut self, side: usize) {
        let (table, tags, own) = (self.table(), self.tags, &mut self.sides[side]);
        let (ids, mut homes) = (own.rows.ids(), Vec::with_capacity(BLOCK_ROWS));
        own.base = ids.start;
        for first in ids.clone().step_by(BLOCK_ROWS) {
            for id in first..ids.end.min(first + BLOCK_ROWS as u64) {
                let &[code, time, link] = own.rows.header(id);
                let home = table.home(self.hasher.hash_one(code), time as i64);
                let bucket = home.bucket as usize;
                prefetch_index(&self.heads, bucket);
                homes.extend((link & UNLINKED == 0).then_some((id, bucket, home.tag)));
            }
            for (id, bucket, tag) in homes.drain(..) {
                let (number, head) = (own.head_of(id), &mut self.heads[bucket][side]);
                let link = &mut own.rows.row_mut(id)[LINK];
                *link = *link >> 32 << 32 | u64::from(tags.link(number, *head));
                *head = tags.push(number, tag, *head);
            }
        }
    }

    pub fn chains(&self, side: usize) -> Chains<'_> {
        let side = &self.sides[side];
        let (origin, floor) = (side.base.wrapping_sub(1), side.head_of(side.floor));
        Chains { rows: &side.rows, origin, floor, tags: self.tags }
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
        self.heads.len() * 8 + self.sides.iter().map(|side| side.rows.bytes()).sum::<usize>()
    }
}

/// Cuts a step into stretches of its arrival order, with at most [`BLOCK_ROWS`] rows of each side.
fn blocks(ordinals: [&[u64]; 2]) -> impl Iterator<Item = [Range<usize>; 2]> {
    let mut next = [0; 2];
    std::iter::from_fn(move || {
        let rest = [LEFT, RIGHT].map(|side| &ordinals[side][next[side]..]);
        let end = rest.iter().filter_map(|rest| rest.get(BLOCK_ROWS)).min().unwrap_or(&u64::MAX);
        let block = [LEFT, RIGHT]
            .map(|side| next[side]..next[side] + rest[side].partition_point(|it| it < end));
        next = block.each_ref().map(|rows| rows.end);
        rest.iter().any(|rest| !rest.is_empty()).then_some(block)
    })
}

impl Incoming<'_> {
    /// The runs among `rows` that have a key.
    fn keyed(&self, rows: Range<usize>) -> Vec<Range<usize>> {
        let Some(keys) = &self.null_keys else { return vec![rows] };
        let shift = |(start, end)| rows.start + start..rows.start + end;
        keys.slice(rows.start, rows.len()).valid_slices().map(shift).collect()
    }
}

impl Table {
    #[inline]
    fn home(self, hash: u64, time: i64) -> Home {
        let bucket = (hash as u32).wrapping_add((time >> self.shift) as u32) & self.mask;
        Home { bucket, tag: self.tags.of(hash) }
    }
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

    /// An id before which every row is earlier than `time`.
    fn first_reaching(&self, time: i64) -> u64 {
        let marks = self.marks.partition_point(|&(_, latest)| latest < time);
        let marked = marks.checked_sub(1).map_or(0, |mark| self.marks[mark].0);
        marked.max(self.rows.ids().start)
    }

    fn append(&mut self, rows: &Incoming, links: &[u64]) -> Result<()> {
        if rows.is_outer {
            let first = self.rows.ids().end;
            self.unmatched.raise(first..first + rows.times.len() as u64);
        }
        self.has_keyless_rows |= rows.null_keys.is_some();
        let times = ScalarBuffer::<u64>::from(rows.times.inner().clone());
        let header = [rows.codes, &times, links, rows.ordinals];
        self.rows.append(
            links.len(),
            &header[..ORDINAL + usize::from(rows.waits)],
            &rows.columns,
        )?;
        let end = self.rows.ids().end;
        if self.marks.back().is_none_or(|&(marked, _)| end - marked >= MARK_ROWS) {
            self.marks.push_back((end, self.latest));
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
