//! The header of an interval join's stored row, and how to follow its link to an older row.

use prefetch_index::prefetch_index;

use super::tags::Tags;
use crate::state::RowStore;

/// The words of a row's header.
pub(super) const CODE: usize = 0;
pub(super) const TIME: usize = 1;
/// From the low bits up: 32 for how many rows back the next in the chain is, or 0, with tags; 30 for how far
/// the row's time is behind its side's largest when it arrived; then a flag.
pub(super) const LINK: usize = 2;
/// Only on a side whose rows wait to be padded.
pub(super) const ORDINAL: usize = 3;

pub(super) const MOST_LAG: u64 = (1 << 30) - 1;
/// The row has no key, and is in no chain.
pub(super) const UNLINKED: u64 = 1 << 62;

/// The words that every header has.
pub(super) type Header = [u64; ORDINAL];

/// A row of the step, on its way along a chain of the other side.
#[derive(Clone, Copy, Default)]
pub(super) struct Probe {
    /// Twice the row, plus one in the chain of the later segment.
    pub chain: u32,
    /// The stored row to visit.
    pub number: u32,
    pub tag: u32,
}

/// Reads one side's chains.
#[derive(Clone, Copy)]
pub(super) struct Chains<'a> {
    pub rows: &'a RowStore,
    /// The id of the row before number 1.
    pub origin: u64,
    /// The lowest number that can be a partner.
    pub floor: u32,
    pub tags: Tags,
}

/// A row in a chain.
pub(super) struct Visit {
    pub code: u64,
    pub time: i64,
    pub next: Probe,
    /// Whether the chain goes on, to rows that may be partners.
    pub goes_on: bool,
}

impl Probe {
    #[inline]
    pub fn row(self) -> usize {
        self.chain as usize / 2
    }

    /// 0 in the chain of the earlier segment, and 1 in that of the later.
    #[inline]
    pub fn segment(self) -> u32 {
        self.chain % 2
    }
}

impl<'a> Chains<'a> {
    #[inline]
    pub fn id(self, number: u32) -> u64 {
        self.origin.wrapping_add(number.into())
    }

    /// The header of the row that `probe` visits. The cache starts to fetch it, and the next word.
    #[inline]
    pub fn fetch(self, probe: Probe) -> &'a Header {
        let row = self.rows.row(self.id(probe.number));
        prefetch_index(row, CODE);
        prefetch_index(row, row.len().min(ORDINAL + 1) - 1);
        row.first_chunk().expect("a row starts with its header")
    }

    /// No partner of the probe's row is before `earliest`.
    #[inline]
    pub fn visit(self, probe: Probe, &[code, time, link]: &Header, earliest: i64) -> Visit {
        let (lag, back) = (link >> 32 & MOST_LAG, self.tags.number(link as u32));
        // No row before this one is later than its time plus its lag.
        let is_recent = (lag == MOST_LAG) | (time + lag >= earliest as u64);
        let has_key = link as u32 & probe.tag == probe.tag;
        Visit {
            code,
            time: time as i64,
            next: Probe { number: probe.number.wrapping_sub(back), ..probe },
            goes_on: is_recent & has_key & (back.wrapping_sub(1) < probe.number - self.floor),
        }
    }
}
