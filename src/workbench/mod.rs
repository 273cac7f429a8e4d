//! Questions about a script other than its results: its plan, its late rows, and its tests.

pub(crate) mod lateness;
mod rehearsal;
pub(crate) mod testing;

pub(crate) use rehearsal::Rehearsal;
