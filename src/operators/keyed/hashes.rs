//! A shard's *share* of the keys: a range of their 32-bit hashes.

use std::ops::Range;

use arrow::array::ArrayRef;
use itertools::Itertools;

use crate::dataflow::Batch;
use crate::error::Result;
use crate::kernels::sort_by_counting;
use crate::state::key_hashes;

pub(super) const ALL: Range<u64> = 0..1 << 32;

/// The timekeeper's.
pub(super) const NONE: Range<u64> = ALL.end..ALL.end;

/// `share` in up to `parts` equal parts.
pub(super) fn divide(share: &Range<u64>, parts: usize) -> Vec<Range<u64>> {
    let edge = |part: u64| share.start + (share.end - share.start) * part / parts as u64;
    (0..parts as u64)
        .map(|part| edge(part)..edge(part + 1))
        .filter(|part| !part.is_empty())
        .collect()
}

/// For each of `shares`, which are in order and cover all of its hashes, its rows of `batch`.
pub(super) fn deal(batch: &Batch, key: &[ArrayRef], shares: &[Range<u64>]) -> Result<Vec<Batch>> {
    let mut hands = match &shares[..shares.partition_point(|share| *share != NONE)] {
        [_] => vec![batch.clone()],
        several => split(batch, &owners(key_hashes(key)?, several), several.len())?,
    };
    hands.resize_with(shares.len(), || batch.slice(0, 0));
    Ok(hands)
}

/// [`deal`] for all of a step's inputs: by share, then by input.
pub(super) fn deal_step(
    inputs: &mut [Batch],
    key: impl Fn(usize, &mut Batch) -> Result<Vec<ArrayRef>>,
    shares: &[Range<u64>],
) -> Result<Vec<Vec<Batch>>> {
    let mut hands = vec![Vec::new(); shares.len()];
    for (input, rows) in inputs.iter_mut().enumerate() {
        let key = key(input, rows)?;
        hands.iter_mut().zip(deal(rows, &key, shares)?).for_each(|(hand, rows)| hand.push(rows));
    }
    Ok(hands)
}

/// The rows of each of `count` owners.
fn split(batch: &Batch, owners: &[u32], count: usize) -> Result<Vec<Batch>> {
    let mut order = vec![0; batch.len()];
    let ends = sort_by_counting(owners.iter().map(|&it| it as usize).zip(0..), count, &mut order);
    let hand = |(start, end): (u32, u32)| match &order[start as usize..end as usize] {
        all if all.len() == batch.len() => Ok(batch.clone()),
        some => batch.take(some.to_vec()),
    };
    [0].into_iter().chain(ends).tuple_windows().map(hand).collect()
}

/// Turns each hash into the index of its share. Unless one was split again, the shares are equal,
/// and the first guess is right.
fn owners(mut hashes: Vec<u32>, shares: &[Range<u64>]) -> Vec<u32> {
    let (first, last) = (shares[0].start, shares.len() - 1);
    let scale = ((shares.len() as u64) << 32) / (shares[last].end - first);
    for entry in &mut hashes {
        let hash = u64::from(*entry);
        let mut owner = last.min(((hash.saturating_sub(first) * scale) >> 32) as usize);
        if !shares[owner].contains(&hash) {
            owner = shares[..last].partition_point(|share| share.end <= hash);
        }
        *entry = owner as u32;
    }
    hashes
}

/// The rows of `batch` that are in `share`.
pub(super) fn select(batch: &Batch, key: &[ArrayRef], share: &Range<u64>) -> Result<Batch> {
    batch.filter(key_hashes(key)?.into_iter().map(|hash| share.contains(&hash.into())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_at_any_edge_of_unequal_shares_finds_its_own() {
        for whole in [ALL, 1000..1007, divide(&ALL, 3).remove(2)] {
            let mut shares = divide(&whole, 7);
            shares.splice(1..2, divide(&shares[1], 8));
            let edges =
                shares.iter().flat_map(|share| [share.start as u32, (share.end - 1) as u32]);
            let expected = (0..shares.len() as u32).flat_map(|owner| [owner; 2]);
            assert_eq!(owners(edges.collect(), &shares), expected.collect_vec());
        }
    }
}
