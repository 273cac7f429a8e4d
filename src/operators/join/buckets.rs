//! The heads of an interval join's chains, and which of them a key's rows are behind.
//!
//! A bucket is chosen by key *and* by segment of time, each at least a join interval long. So a
//! row's partners are in two chains at most, and a hot key's chain does not grow with the grace
//! period.
//!
//! A key's consecutive segments have consecutive buckets, and a bucket holds both sides' heads, so
//! that storing a row and probing for its partners usually share one cache miss.

use multiversion::multiversion;
use prefetch_index::prefetch_index;

use super::chains::Probe;
use super::tags::Tags;
use crate::kernels::{entry_or, mapped, rows_where};

/// Odd, with its bits well mixed: 2⁶⁴ over the golden ratio.
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Default)]
pub(super) struct Buckets {
    /// By bucket and then side, the number of the newest row there, with [`Tags`]. One more at
    /// the end stays empty.
    heads: Vec<u32>,
    pub tags: Tags,
    /// Segments are `2^shift` milliseconds long.
    shift: u32,
    seed: u64,
}

/// The bucket of a row's key and segment, and the key's tag.
#[derive(Clone, Copy)]
pub(super) struct Home(u64);

/// Some rows that look for partners on one side.
pub(super) struct Seekers<'a> {
    pub first_row: usize,
    pub homes: &'a [Home],
    pub times: &'a [i64],
    /// The earliest time of each row's partners.
    pub earliest: &'a [i64],
    /// How far after its own time a row's partners may be.
    pub reach: i64,
}

/// What is known of all rows of the side that is probed.
#[derive(Clone, Copy)]
pub(super) struct Sought {
    pub side: usize,
    /// The lowest number that can be a partner.
    pub floor: u32,
    pub latest: i64,
}

impl Home {
    #[inline]
    fn bucket(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    pub fn tag(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

impl Buckets {
    /// `count` is a power of two.
    pub fn new(count: usize, shift: u32) -> Self {
        Self {
            heads: vec![0; 2 * count + 1],
            tags: Tags::beside(count),
            shift,
            seed: rand::random(),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.heads.len() / 2
    }

    pub fn homes(&self, codes: &[u64], times: &[i64]) -> Vec<Home> {
        homes_of(self, codes, times)
    }

    /// Has the cache fetch a row's bucket and the one before, which it is likely to probe.
    #[inline]
    pub fn expect(&self, home: Home) {
        let at = 2 * home.bucket() as usize;
        prefetch_index(&self.heads, at.wrapping_sub(2));
        prefetch_index(&self.heads, at);
    }

    #[inline]
    pub fn head(&mut self, home: Home, side: usize) -> &mut u32 {
        &mut self.heads[2 * home.bucket() as usize + side]
    }

    /// Lists the chains that may hold partners of `rows`.
    pub fn probe(&self, rows: &Seekers, sought: Sought, probes: &mut Vec<Probe>) {
        let (heads, chains) = (&self.heads[..], chains_of(self, rows, sought));
        let mut numbers = mapped(chains.as_flattened(), |at| entry_or(heads, at, 0));
        sift(numbers.as_chunks_mut().0, rows.homes, self.tags, sought.floor);
        probes.extend(rows_where(&numbers, |number| number != 0).into_iter().map(|at| Probe {
            chain: (2 * rows.first_row + at) as u32,
            number: numbers[at],
            tag: rows.homes[at / 2].tag(),
        }));
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.heads[..])
    }
}

/// The hash is two rounds of multiplication, since vectors lack the wide product of foldhash.
#[multiversion(targets = "simd")]
fn homes_of(buckets: &Buckets, codes: &[u64], times: &[i64]) -> Vec<Home> {
    let mut homes = vec![Home(0); codes.len()];
    let (&Buckets { tags, shift, seed, .. }, mask) = (buckets, buckets.len() as u64 - 1);
    for (home, (&code, &time)) in homes.iter_mut().zip(codes.iter().zip(times)) {
        let half_mixed = (code ^ seed).wrapping_mul(MIXER);
        let hash = (half_mixed ^ half_mixed >> 32).wrapping_mul(MIXER);
        let bucket = (hash >> 32).wrapping_add(time as u64 >> shift) & mask;
        *home = Home(u64::from(tags.of((hash >> 24) as u8)) << 32 | bucket);
    }
    homes
}

/// For each row, which heads start the chains of its partners' earlier and later segment. Where
/// those are one, the second is the empty head.
#[multiversion(targets = "simd")]
fn chains_of(buckets: &Buckets, rows: &Seekers, sought: Sought) -> Vec<[usize; 2]> {
    let (count, segment_end) = (buckets.len(), !(-1_i64 << buckets.shift));
    let (mut chains, reach) = (vec![[0; 2]; rows.homes.len()], rows.reach);
    let seekers = rows.homes.iter().zip(rows.times).zip(rows.earliest);
    for (chains, ((home, &time), &earliest)) in chains.iter_mut().zip(seekers) {
        // Counted from the start of the row's segment, which is longer than any reach.
        let offset = time & segment_end;
        let (first, last) = (earliest - (time - offset), offset + reach.min(sought.latest - time));
        let steps = [-i32::from(first < 0), i32::from(last > segment_end) - i32::from(last < 0)];
        let bucket = |step| (home.bucket().wrapping_add_signed(step) as usize) & (count - 1);
        let head = |step| 2 * bucket(step) + sought.side;
        *chains = [head(steps[0]), if steps[0] < steps[1] { head(steps[1]) } else { 2 * count }];
    }
    chains
}

/// Turns each row's heads into numbers, or into 0 if they lack its tag or are below `floor`.
#[multiversion(targets = "simd")]
fn sift(heads: &mut [[u32; 2]], homes: &[Home], tags: Tags, floor: u32) {
    for (heads, home) in heads.iter_mut().zip(homes) {
        for head in heads {
            let (number, has_key) = (tags.number(*head), *head & home.tag() == home.tag());
            *head = if has_key & (number >= floor) { number } else { 0 };
        }
    }
}
