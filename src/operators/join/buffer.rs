//! The stored rows of both sides of an interval join, and how a row finds its partners.
//!
//! Each side's rows lie in arrival order, and are forgotten from the old end once none of the
//! oldest is visible. They are chained, newest first, from [`Buckets`].
//!
//! Beside each head and link are the [tags](super::tags) of the keys behind it, which spare most
//! rows of other keys a visit.
//!
//! Chains are never unlinked: a head or link that points before the oldest row just ends the chain.

use std::collections::VecDeque;
use std::hint::select_unpredictable;
use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::DataType;
use itertools::izip;
use prefetch_index::prefetch_index;
use serde::{Deserialize, Serialize};

use super::buckets::{Buckets, Home, Seekers, Sought};
use super::chains::{CODE, Chains, LINK, MOST_LAG, ORDINAL, Probe, TIME, UNLINKED};
use super::{LEFT, RIGHT};
use crate::error::Result;
use crate::state::{Flags, KeyPart, NO_ROW, RowStore};
use crate::time::extent;

/// How far ahead the cache is asked for buckets: enough rows to outlast a miss.
const ROWS_AHEAD: usize = 48;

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
    /// Each side's rows are numbered from 1 at its `base`.
    #[serde(skip)]
    buckets: Buckets,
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

impl Buffers {
    pub fn new(span_ms: i64, columns: [usize; 2], waits: [bool; 2]) -> Self {
        let side = |side: usize| {
            Side::new(RowStore::new(ORDINAL + usize::from(waits[side]), columns[side]))
        };
        let shift = (span_ms as u64 + 1).next_power_of_two().ilog2();
        Self { sides: [LEFT, RIGHT].map(side), shift, buckets: Buckets::default() }
    }

    /// Stores the step's rows, and lists for each side the chains that its rows must walk. As links
    /// never change, a chain can be walked at any time. It may start with a few later arrivals.
    pub fn insert(&mut self, incoming: &[Incoming; 2]) -> Result<[Vec<Probe>; 2]> {
        self.make_room(incoming.each_ref().map(|rows| rows.times.len()));
        for (other, rows) in self.sides.iter_mut().rev().zip(incoming) {
            other.floor = other.first_reaching(extent(rows.earliest).0);
        }
        let homes = incoming.each_ref().map(|rows| self.buckets.homes(rows.codes, rows.times));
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
                for rows in keyed[side].iter().cloned() {
                    let seekers = incoming[side].seekers(&homes[side], rows);
                    self.buckets.probe(&seekers, self.sought(1 - side), &mut probes[side]);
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
        let (own, tags, buckets) = (&mut self.sides[SIDE], self.buckets.tags, &mut self.buckets);
        let ids = own.rows.ids();
        let (mut number, oldest) =
            (own.head_of(ids.end) + rows.start as u32, own.head_of(ids.start));
        let mut later = homes.iter().skip(rows.start + ROWS_AHEAD);
        let mut latest = own.latest;
        for (home, &time, link) in
            izip!(&homes[rows.clone()], &times[rows.clone()], &mut links[rows])
        {
            later.next().inspect(|&&later| buckets.expect(later));
            let head = buckets.head(*home, SIDE);
            latest = latest.max(time);
            let lag = ((latest - time) as u64).min(MOST_LAG);
            *link = u64::from(tags.link(number, *head)) | lag << 32;
            let behind = select_unpredictable(tags.number(*head) >= oldest, *head, 0);
            *head = tags.push(number, home.tag(), behind);
            number += 1;
        }
        own.latest = latest;
    }

    fn sought(&self, side: usize) -> Sought {
        let own = &self.sides[side];
        Sought { side, floor: own.head_of(own.floor), latest: own.latest }
    }

    /// Keeps at least a bucket for each row of the larger side.
    fn make_room(&mut self, adding: [usize; 2]) {
        let rows = [LEFT, RIGHT].map(|side| self.sides[side].rows.len() + adding[side]);
        let needed = rows[LEFT].max(rows[RIGHT]).max(16);
        let from_base = |side: &Side| side.rows.ids().start - side.base + needed as u64;
        let worn = self.sides.iter().any(|side| from_base(side) >= self.buckets.tags.numbers());
        if needed < self.buckets.len() && !worn {
            return;
        }
        let is_filling = self.sides.iter().all(|side| side.rows.ids().start == 0);
        let spare = if is_filling && needed > MANY_ROWS { needed } else { needed / 4 };
        self.buckets = Buckets::default();
        self.buckets = Buckets::new((needed + spare + 1).next_power_of_two(), self.shift);
        [LEFT, RIGHT].into_iter().for_each(|side| self.relink(side));
    }

    /// Chains a side's rows anew, from empty heads.
    fn relink(&mut self, side: usize) {
        let (tags, buckets, own) = (self.buckets.tags, &mut self.buckets, &mut self.sides[side]);
        own.base = own.rows.ids().start;
        let ((stretches, stride), mut number) = (own.rows.stretches_mut(), 0);
        for words in stretches {
            let rows = words.chunks_exact(stride);
            let (codes, times): (Vec<_>, Vec<_>) =
                rows.map(|row| (row[CODE], row[TIME] as i64)).unzip();
            let homes = buckets.homes(&codes, &times);
            homes.iter().take(ROWS_AHEAD).for_each(|&home| buckets.expect(home));
            let mut later = homes.iter().skip(ROWS_AHEAD);
            for (row, &home) in words.chunks_exact_mut(stride).zip(&homes) {
                later.next().inspect(|&&later| buckets.expect(later));
                number += 1;
                if row[LINK] & UNLINKED == 0 {
                    let head = buckets.head(home, side);
                    row[LINK] = row[LINK] >> 32 << 32 | u64::from(tags.link(number, *head));
                    *head = tags.push(number, home.tag(), *head);
                }
            }
        }
    }

    pub fn chains(&self, side: usize) -> Chains<'_> {
        let (Side { rows, base, .. }, tags) = (&self.sides[side], self.buckets.tags);
        Chains { rows, origin: base.wrapping_sub(1), floor: self.sought(side).floor, tags }
    }

    /// The rows of some keys, in their order. They are chained anew when the part is next used.
    pub fn part(&mut self, keys: &mut KeyPart, types: [&[DataType]; 2]) -> Result<Self> {
        let [left, right] = [LEFT, RIGHT].map(|side| self.sides[side].part(keys, types[side]));
        Ok(Self { sides: [left?, right?], shift: self.shift, buckets: Buckets::default() })
    }

    pub fn codes(&self) -> impl Iterator<Item = u64> {
        let rows = self.sides.iter().flat_map(|side| side.rows.ids().map(|id| side.rows.row(id)));
        rows.filter(|row| row[LINK] & UNLINKED == 0).map(|row| row[CODE])
    }

    pub fn bytes(&self) -> usize {
        self.buckets.bytes() + self.sides.iter().map(|side| side.rows.bytes()).sum::<usize>()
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
    fn seekers<'a>(&'a self, homes: &'a [Home], rows: Range<usize>) -> Seekers<'a> {
        Seekers {
            first_row: rows.start,
            homes: &homes[rows.clone()],
            times: &self.times[rows.clone()],
            earliest: &self.earliest[rows],
            reach: self.reach,
        }
    }

    /// The runs among `rows` that have a key.
    fn keyed(&self, rows: Range<usize>) -> Vec<Range<usize>> {
        let Some(keys) = &self.null_keys else { return vec![rows] };
        let shift = |(start, end)| rows.start + start..rows.start + end;
        keys.slice(rows.start, rows.len()).valid_slices().map(shift).collect()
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
            let row = self.rows.row(id);
            row[LINK] & UNLINKED == 0 && keys.adopt(row[CODE]).is_some()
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
