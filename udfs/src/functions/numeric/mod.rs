//! Functions of numbers.

pub(super) mod extremes;
pub(super) mod geo;
pub(super) mod math;
pub(super) mod rounding;
