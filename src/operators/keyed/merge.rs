//! Puts the shards' output back into the order that a single shard would have given.

use std::sync::Arc;

use arrow::array::{AsArray, UInt64Array};
use arrow::datatypes::UInt64Type;
use itertools::izip;

use crate::dataflow::Batch;
use crate::error::Result;
use crate::kernels::{least_and_greatest, sort_by_counting};

/// Orders the rows that one input row releases from many keys, such as a closing window's.
pub(in crate::operators) type Rank = (i64, i64, u64);

/// A shard's output, in order of ordinal and then rank.
pub(in crate::operators) struct Ranked {
    pub batch: Batch,
    /// One for each row, or none if all are [`Ranked::LAST`].
    pub ranks: Vec<Rank>,
}

impl From<Batch> for Ranked {
    fn from(batch: Batch) -> Self {
        Self { batch, ranks: Vec::new() }
    }
}

impl Ranked {
    /// The rank of an input row's own results, which follow whatever it releases.
    pub const LAST: Rank = (i64::MAX, i64::MAX, u64::MAX);

    /// With the ranks as three more columns, to be spilled.
    pub(super) fn into_batch(self) -> Batch {
        let parts: [fn(Rank) -> u64; 3] = [|r| r.0 as u64, |r| r.1 as u64, |r| r.2];
        let ranks = parts
            .map(|part| (0..self.batch.len()).map(|row| part(self.key(row).1)).collect::<Vec<_>>());
        let mut batch = self.batch;
        batch.columns.extend(ranks.map(|part| Arc::new(UInt64Array::from(part)) as _));
        batch
    }

    pub(super) fn from_batch(mut batch: Batch) -> Self {
        let ranks = batch.columns.split_off(batch.columns.len() - 3);
        let [a, b, c] = [0, 1, 2].map(|part| ranks[part].as_primitive::<UInt64Type>().values());
        Self { batch, ranks: izip!(a, b, c).map(|(&a, &b, &c)| (a as i64, b as i64, c)).collect() }
    }

    fn key(&self, row: usize) -> (u64, Rank) {
        (self.batch.positions[row], self.ranks.get(row).copied().unwrap_or(Self::LAST))
    }

    /// Splits off the rows up to and including `bound`.
    fn take_through(&mut self, bound: (u64, Rank)) -> Self {
        let (mut low, mut high) = (0, self.batch.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.key(middle) <= bound { low = middle + 1 } else { high = middle }
        }
        let rest = self.batch.slice(low, self.batch.len() - low);
        let batch = std::mem::replace(&mut self.batch, rest).slice(0, low);
        Self { batch, ranks: self.ranks.drain(..low.min(self.ranks.len())).collect() }
    }
}

/// What the merge has of one shard's output.
#[derive(Default)]
pub(super) struct Head {
    pub rows: Option<Ranked>,
    /// Whether the shard has nothing after `rows`.
    pub done: bool,
}

impl Head {
    pub fn is_hungry(&self) -> bool {
        self.rows.is_none() && !self.done
    }
}

/// Takes from `heads`, none of which is hungry, every row that nothing yet to come can precede.
pub(super) fn take_settled(heads: &mut [Head]) -> Vec<Ranked> {
    if let [only] = heads {
        return only.rows.take().into_iter().collect();
    }
    let unfinished = heads.iter().filter(|head| !head.done).filter_map(|head| head.rows.as_ref());
    let Some(bound) = unfinished.map(|rows| rows.key(rows.batch.len() - 1)).min() else {
        return heads.iter_mut().filter_map(|head| head.rows.take()).collect();
    };
    let mut parts = Vec::new();
    for head in heads {
        if let Some(rows) = &mut head.rows {
            parts.push(rows.take_through(bound));
            head.rows.take_if(|rows| rows.batch.is_empty());
        }
    }
    parts.retain(|part| !part.batch.is_empty());
    parts
}

/// `None` if there is no part.
pub(super) fn merge(mut parts: Vec<Ranked>) -> Result<Option<Ranked>> {
    if parts.len() <= 1 {
        return Ok(parts.pop());
    }
    let mut ranks = Vec::new();
    if parts.iter().any(|part| !part.ranks.is_empty()) {
        for Ranked { batch, ranks: own } in &parts {
            let end = ranks.len() + batch.len();
            ranks.extend(own);
            ranks.resize(end, Ranked::LAST);
        }
    }
    let Some(all) = Batch::concat(parts.into_iter().map(|part| part.batch).collect())? else {
        return Ok(None);
    };
    let mut order = by_ordinal(&all.positions);
    // Only the rows that one input row releases can be from several shards.
    let mut at = 1;
    while at < order.len().min(ranks.len()) {
        let key = |at: usize| (all.positions[order[at] as usize], &ranks[order[at] as usize]);
        let (ordinal, rank) = key(at);
        if key(at - 1).0 == ordinal && key(at - 1).1 > rank {
            let start = (0..at).rev().take_while(|&at| key(at).0 == ordinal).last().unwrap_or(at);
            at += (at..order.len()).take_while(|&at| key(at).0 == ordinal).count();
            order[start..at].sort_by_key(|&row| ranks[row as usize]);
        }
        at += 1;
    }
    let ranks = order.iter().take(ranks.len()).map(|&row| ranks[row as usize]).collect();
    Ok(Some(Ranked { batch: all.take(order)?, ranks }))
}

/// A stable sort of the rows: by counting where the ordinals are close together.
fn by_ordinal(ordinals: &[u64]) -> Vec<u32> {
    let mut order: Vec<u32> = (0..ordinals.len() as u32).collect();
    let (first, last) = least_and_greatest(ordinals).unwrap_or_default();
    if last - first > 16 * ordinals.len() as u64 {
        order.sort_by_key(|&row| ordinals[row as usize]);
        return order;
    }
    let rows = ordinals.iter().map(|ordinal| (ordinal - first) as usize).zip(0..);
    sort_by_counting(rows, (last - first) as usize + 1, &mut order);
    order
}
