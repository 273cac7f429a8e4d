//! Valid text with random damage, which must give a result or a message, and never a panic.
//!
//! `ROWTIME_SEEDS=100` tries a hundred times as much.

mod date_patterns;
mod mutate;
mod sql;

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Tries all `inputs`, then names those that panicked.
fn survive<T: Debug>(inputs: impl Iterator<Item = T>, attempt: impl Fn(&T)) {
    let panics = |input: &T| catch_unwind(AssertUnwindSafe(|| attempt(input))).is_err();
    let failed: Vec<_> = inputs.filter(panics).take(10).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}
