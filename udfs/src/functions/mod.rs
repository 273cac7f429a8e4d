//! The scalar functions, by family.

mod bytes;
mod collections;
mod json;
mod nulls;
mod numeric;
mod strings;
mod time;
mod urls;

use crate::Function;

/// The most elements, characters or bytes that one call may make up from a number it is given.
const MAX_GENERATED: usize = 1_000_000;

static GROUPS: &[&[Function]] = &[
    numeric::extremes::FUNCTIONS,
    numeric::geo::FUNCTIONS,
    numeric::math::FUNCTIONS,
    numeric::rounding::FUNCTIONS,
    collections::arrays::FUNCTIONS,
    collections::maps::FUNCTIONS,
    collections::positions::FUNCTIONS,
    collections::sets::FUNCTIONS,
    strings::characters::FUNCTIONS,
    strings::joining::FUNCTIONS,
    strings::masking::FUNCTIONS,
    strings::regexps::FUNCTIONS,
    strings::slicing::FUNCTIONS,
    json::reading::FUNCTIONS,
    json::writing::FUNCTIONS,
    bytes::encodings::FUNCTIONS,
    bytes::identifiers::FUNCTIONS,
    bytes::numbers::FUNCTIONS,
    nulls::FUNCTIONS,
    time::arithmetic::FUNCTIONS,
    time::patterns::FUNCTIONS,
    urls::FUNCTIONS,
];

/// Every scalar function.
pub fn all() -> impl Iterator<Item = &'static Function> {
    GROUPS.iter().copied().flatten()
}

/// The scalar function of this name, in any letter case.
pub fn lookup(name: &str) -> Option<&'static Function> {
    all().find(|function| function.name.eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests;
