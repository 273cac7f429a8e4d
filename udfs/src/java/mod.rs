//! The behaviour of Java's standard library that shows through in ksqlDB's results.

mod double;
mod iso;
mod pattern;
mod zone;

pub use double::JavaDouble;
pub use iso::parse_timestamp;
pub use pattern::{DatePattern, DateTimeError};
pub use zone::Zone;
