//! The behaviour of Java's standard library that shows through in ksqlDB's results.

mod double;
mod hash_map;
mod iso;
mod pattern;
mod regex;
mod text;
mod uri;
mod zone;

pub use double::JavaDouble;
pub use hash_map::hash_map_order;
pub use iso::parse_timestamp;
pub use pattern::{DatePattern, DateTimeError};
pub use zone::Zone;

pub(crate) use pattern::DAY_MS;
pub(crate) use regex::{JavaRegex, Matcher};
pub(crate) use text::{push_utf16_range, utf16_len};
pub(crate) use uri::Uri;
