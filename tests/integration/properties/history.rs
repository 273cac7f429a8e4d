//! Random input.

use rand::prelude::*;

use crate::model::{DAY, Record};

/// A short history over a handful of keys, so that ties and collisions are common.
pub fn short(rng: &mut StdRng, sources: usize) -> Vec<Record> {
    let keys = *[1, 2, 3, 6, 20].choose(rng).unwrap();
    let disorder = *[0.0, 0.2, 0.6].choose(rng).unwrap();
    let mut clock = *[0, 0, 1_700_000_000_000].choose(rng).unwrap();
    let ids = 0..rng.random_range(1..120);
    ids.map(|id| {
        clock += match rng.random_range(0..100) {
            0 => DAY - rng.random_range(0..10),
            1..5 => rng.random_range(10..80),
            _ => rng.random_range(0..3),
        };
        let delay = match rng.random_bool(disorder).then(|| rng.random_range(0..20)) {
            None => 0,
            Some(0) => DAY + rng.random_range(-10..30),
            Some(1..8) => rng.random_range(0..50),
            Some(_) => rng.random_range(0..10),
        };
        let key = rng.random_range(0..keys);
        record(rng, id, sources, (clock - delay).max(0), key)
    })
    .collect()
}

/// Keys come into use and fall out of it, and old ones return, so state is freed and reused.
/// A millisecond holds about 30 records.
pub fn long(rng: &mut StdRng, sources: usize) -> Vec<Record> {
    let ids = 0..20_000;
    ids.map(|id| {
        let clock = id as i64 / 30 + id as i64 / 7_000 * 500;
        let longest_delay = if rng.random_bool(0.05) { 60 } else { 4 };
        let time = (clock - rng.random_range(0..longest_delay)).max(0);
        let newest = id as u32 / 4 + 200;
        let key = newest - rng.random_range(0..=if id % 10 == 0 { newest } else { 200 });
        let mut record = record(rng, id, sources, time, key);
        record.value = record.value.map(|value| key.saturating_sub(value * 9));
        record
    })
    .collect()
}

fn record(rng: &mut StdRng, id: usize, sources: usize, time: i64, key: u32) -> Record {
    let tombstone = rng.random_bool(0.1);
    Record {
        id,
        source: rng.random_range(0..sources),
        time,
        key: rng.random_bool(0.95).then_some(key),
        value: (!tombstone && rng.random_bool(0.85)).then(|| rng.random_range(0..5)),
        tombstone,
    }
}
