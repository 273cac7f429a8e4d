//! A shard's *share* of the keys: a range of their 32-bit hashes.

use std::ops::Range;

use crate::dataflow::Batch;
use crate::error::Result;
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

/// For each of `shares`, which are in order and cover all hashes, its rows of `batch`.
pub(super) fn deal(batch: &Batch, keys: &[usize], shares: &[Range<u64>]) -> Result<Vec<Vec<u32>>> {
    let mut hands = vec![Vec::new(); shares.len()];
    if shares[0] == ALL {
        hands[0].extend(0..batch.len() as u32);
        return Ok(hands);
    }
    let hashes = key_hashes(&batch.select(keys))?;
    let ends: Vec<u64> = shares.iter().map(|share| share.end).collect();
    for (row, hash) in hashes.into_iter().enumerate() {
        hands[ends.partition_point(|&end| end <= u64::from(hash))].push(row as u32);
    }
    Ok(hands)
}

/// The rows of `batch` that are in `share`.
pub(super) fn select(batch: &Batch, keys: &[usize], share: &Range<u64>) -> Result<Batch> {
    let hashes = key_hashes(&batch.select(keys))?;
    batch.filter(hashes.into_iter().map(|hash| share.contains(&hash.into())).collect())
}
