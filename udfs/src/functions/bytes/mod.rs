//! Functions that read or write bytes.

pub(super) mod encodings;
pub(super) mod identifiers;
pub(super) mod numbers;
