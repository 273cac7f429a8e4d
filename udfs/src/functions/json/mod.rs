//! Functions of JSON held in strings.

mod document;
mod path;
pub(super) mod reading;
pub(super) mod writing;
