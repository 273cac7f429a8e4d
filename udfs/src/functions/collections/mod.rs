//! Functions of arrays and maps.

pub(super) mod arrays;
pub(super) mod maps;
pub(super) mod positions;
pub(super) mod sets;
