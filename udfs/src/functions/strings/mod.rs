//! Functions of text. Lengths and positions count UTF-16 code units, as Java's do.

pub(super) mod characters;
pub(super) mod joining;
pub(super) mod masking;
pub(super) mod regexps;
pub(super) mod slicing;
