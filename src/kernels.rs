//! Loops over whole columns of numbers. Each is compiled for every width of vector, and the
//! processor's widest is chosen at run time: baseline x86-64 cannot even compare 64-bit lanes.
//!
//! A closure given to one must be small and free of panics, or the loop stays scalar.

use multiversion::multiversion;

/// How many values [`leading`] looks at.
pub(crate) const LANES: usize = 8;

/// In place of a number that has not been given yet.
pub(crate) const UNKNOWN: u32 = u32::MAX;

#[multiversion(targets = "simd")]
pub(crate) fn least_and_greatest<T: Ord + Copy>(values: &[T]) -> Option<(T, T)> {
    let (mut least, mut greatest) = (*values.first()?, values[0]);
    for &value in values {
        (least, greatest) = (least.min(value), greatest.max(value));
    }
    Some((least, greatest))
}

/// The value that all of `values` have, if there is one.
#[multiversion(targets = "simd")]
pub(crate) fn only<T: Eq + Copy>(values: &[T]) -> Option<T> {
    let (first, mut differ) = (*values.first()?, false);
    for &value in values {
        differ |= value != first;
    }
    (!differ).then_some(first)
}

pub(crate) fn mapped<T: Copy, U: Copy + Default>(values: &[T], map: impl Fn(T) -> U) -> Vec<U> {
    let mut results = vec![U::default(); values.len()];
    map_into(values, &mut results, map);
    results
}

#[multiversion(targets = "simd")]
pub(crate) fn map_into<T: Copy, U>(values: &[T], results: &mut [U], map: impl Fn(T) -> U) {
    for (result, &value) in results.iter_mut().zip(values) {
        *result = map(value);
    }
}

/// `table[index]`, or `absent` past its end, in a form that vectors can gather.
#[inline]
pub(crate) fn entry_or<T: Copy>(table: &[T], index: usize, absent: T) -> T {
    if index < table.len() { table[index] } else { absent }
}

/// The indices of the values that pass `test`.
pub(crate) fn rows_where<T: Copy>(values: &[T], test: impl Fn(T) -> bool + Copy) -> Vec<usize> {
    let mut rows = Vec::new();
    for (first, values) in (0..).step_by(64).zip(values.chunks(64)) {
        let mut bits = bits_where(values, test);
        rows.extend((0..bits.count_ones()).map(move |_| {
            let row = first + bits.trailing_zeros() as usize;
            bits &= bits - 1;
            row
        }));
    }
    rows
}

#[multiversion(targets = "simd")]
fn bits_where<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> u64 {
    let mut bits = 0;
    for (at, &value) in values.iter().enumerate() {
        bits |= u64::from(test(value)) << (at % 64);
    }
    bits
}

/// How many of the first [`LANES`] values pass `test`, with no branch on any. For use in a kernel.
#[inline(always)]
pub(crate) fn leading<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> usize {
    let count = |values: &[T]| values.iter().map(|&value| usize::from(test(value))).sum();
    match values.first_chunk::<LANES>() {
        Some(lanes) => count(lanes),
        None => count(values),
    }
}

/// For each of `bounds`, how many of `values` are less. Neither list ever falls.
#[multiversion(targets = "simd")]
pub(crate) fn counts_below(values: &[i64], bounds: &[i64]) -> Vec<usize> {
    let mut counts = vec![0; bounds.len()];
    let mut below = bounds.first().map_or(0, |first| values.partition_point(|value| value < first));
    for (count, &bound) in counts.iter_mut().zip(bounds) {
        while values.get(below + LANES - 1).is_some_and(|&value| value < bound) {
            below += LANES;
        }
        *count = below + leading(&values[below..], |value| value < bound);
    }
    counts
}

/// Looks up each of `keys` in `known`, where `number` fills the entries that are still [`UNKNOWN`].
/// It is also asked about keys past the end, such as lie under a dictionary's nulls.
pub(crate) fn translated<T: From<u32> + Eq + Copy + Default>(
    keys: &[i32],
    known: &mut [u32],
    mut number: impl FnMut(usize) -> u32,
) -> Vec<T> {
    let table = &*known;
    let mut numbers = mapped(keys, |key| T::from(entry_or(table, key as usize, UNKNOWN)));
    for row in rows_where(&numbers, |number| number == UNKNOWN.into()) {
        let (key, mut unlisted) = (keys[row] as usize, UNKNOWN);
        let entry = known.get_mut(key).unwrap_or(&mut unlisted);
        if *entry == UNKNOWN {
            *entry = number(key);
        }
        numbers[row] = T::from(*entry);
    }
    numbers
}

/// A stable sort into `sorted` of items whose keys are under `keys`. Gives where each key's end.
#[inline]
pub(crate) fn sort_by_counting<T>(
    items: impl Iterator<Item = (usize, T)> + Clone,
    keys: usize,
    sorted: &mut [T],
) -> Vec<u32> {
    let mut next = vec![0_u32; keys];
    items.clone().for_each(|(key, _)| next[key] += 1);
    next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    items.for_each(|(key, item)| {
        let at = &mut next[key];
        sorted[*at as usize] = item;
        *at += 1;
    });
    next
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use rand::prelude::*;

    use super::*;

    #[test]
    fn kernels_agree_with_plain_loops_at_every_length() {
        let rng = &mut StdRng::seed_from_u64(1);
        for len in 0..200 {
            let spread = [0, 3, i64::MAX][len % 3];
            let mut values: Vec<i64> =
                (0..len).map(|_| rng.random_range(-spread..=spread)).collect();
            assert_eq!(least_and_greatest(&values), values.iter().copied().minmax().into_option());
            assert_eq!(only(&values), values.iter().copied().all_equal_value().ok());
            assert_eq!(mapped(&values, |it| it / 2), values.iter().map(|it| it / 2).collect_vec());
            let negative = values.iter().positions(|&it| it < 0).collect_vec();
            assert_eq!(rows_where(&values, |it| it < 0), negative);
            let keyed = values.iter().map(|&it| (it as usize % 5, it));
            let mut sorted = vec![0; len];
            let ends = sort_by_counting(keyed.clone(), 5, &mut sorted);
            assert_eq!(sorted, keyed.clone().sorted_by_key(|it| it.0).map(|it| it.1).collect_vec());
            assert_eq!(ends[2] as usize, keyed.filter(|it| it.0 <= 2).count());
            values.sort_unstable();
            let bounds =
                values.iter().step_by(len % 20 + 1).copied().chain([i64::MAX]).collect_vec();
            let below = |bound: &i64| values.partition_point(|it| it < bound);
            assert_eq!(counts_below(&values, &bounds), bounds.iter().map(below).collect_vec());
        }
    }
}
