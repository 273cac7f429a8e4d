//! Event time: window arithmetic and the watermark. All times are epoch milliseconds.

mod span;
mod watermark;
mod windows;

pub(crate) use span::Millis;
pub(crate) use watermark::{Clock, Watermark, extent, running_max};
pub(crate) use windows::{Length, TimeWindows};

/// The grace period where a query states none.
pub(crate) const DEFAULT_GRACE_MS: i64 = DAY_MS;

pub(crate) const DAY_MS: i64 = 86_400_000;
