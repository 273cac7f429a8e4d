//! The order in which `HashMap` gives its entries.

/// Sorts `entries`, given in the order of insertion, as a `HashMap` made for that many holds them.
///
/// ```
/// let mut keys = ["c", "d", "a"];
/// rowtime_udfs::java::hash_map_order(&mut keys, |key| *key);
/// assert_eq!(keys, ["d", "a", "c"]);
/// ```
pub fn hash_map_order<'k, T>(entries: &mut [T], key: impl Fn(&T) -> &'k str) {
    let mut buckets = entries.len().next_power_of_two();
    if entries.len() > buckets * 3 / 4 {
        buckets *= 2;
    }
    entries.sort_by_key(|entry| {
        let units = key(entry).encode_utf16();
        let hash = units.fold(0_u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        (hash ^ (hash >> 16)) as usize & (buckets - 1)
    });
}
