//! What stateful operators are built from. All of it can be saved with serde.

mod deadlines;
mod directory;
mod encoding;
mod flags;
mod interner;
mod keys;
mod rows;
mod table;
mod versions;

pub(crate) use deadlines::Deadlines;
pub(crate) use directory::{Directory, LOOKUPS, Place};
pub(crate) use flags::Flags;
pub(crate) use keys::{CodeMap, KeyPart, Keys, key_hashes, map_bytes, pack_key};
pub(crate) use rows::{NO_ROW, RowStore};
pub(crate) use table::Table;
pub(crate) use versions::Versions;
