//! Randomness that repeats.

use rand::prelude::*;

/// A generator for each of `count` seeds.
///
/// `ROWTIME_SEEDS=100` gives a hundred times as many, and `ROWTIME_SEEDS=100..200` the next hundred.
pub fn seeds(count: u64) -> impl Iterator<Item = StdRng> {
    let rounds = std::env::var("ROWTIME_SEEDS").unwrap_or("1".into());
    let (from, to) = rounds.split_once("..").unwrap_or(("0", &rounds));
    let [from, to] = [from, to].map(|round| round.parse::<u64>().expect("ROWTIME_SEEDS"));
    (from * count..to * count).map(StdRng::seed_from_u64)
}
