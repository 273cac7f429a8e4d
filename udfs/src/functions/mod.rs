//! The scalar functions, by family.

use crate::Function;

static GROUPS: &[&[Function]] = &[];

/// Every scalar function.
pub fn all() -> impl Iterator<Item = &'static Function> {
    GROUPS.iter().copied().flatten()
}

/// The scalar function of this name, in any letter case.
pub fn lookup(name: &str) -> Option<&'static Function> {
    all().find(|function| function.name.eq_ignore_ascii_case(name))
}
