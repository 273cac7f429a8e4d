//! The built-in aggregate functions, by family.

mod count;
mod extreme;
mod sum;
mod total;

use itertools::Itertools;
use rowtime_udfs::types::sql_name;

use super::definition::{Argument, Bound, CollectLimits, Definition, Refusal};

static FAMILIES: &[&[Definition]] = &[count::FUNCTIONS, sum::FUNCTIONS, extreme::FUNCTIONS];

/// Every built-in aggregate function.
pub(crate) fn all() -> impl Iterator<Item = &'static Definition> {
    FAMILIES.iter().copied().flatten()
}

fn lookup(name: &str) -> Option<&'static Definition> {
    all().find(|function| function.name.eq_ignore_ascii_case(name))
}

/// Whether `name`, in any letter case, is that of a built-in aggregate function.
pub(crate) fn is_aggregate(name: &str) -> bool {
    lookup(name).is_some()
}

/// Picks the overload of `name` for `arguments`, or says why there is none.
pub(crate) fn bind(
    name: &str,
    arguments: &[Argument],
    limits: CollectLimits,
) -> Result<Bound, String> {
    let function = lookup(name).ok_or_else(|| format!("{name} is not an aggregate function"))?;
    (function.overload)(arguments, limits).map_err(|refusal| match refusal {
        Refusal::NoOverload => format!(
            "function {} does not accept ({}); it accepts {}",
            function.name,
            arguments.iter().map(|argument| sql_name(&argument.data_type)).format(", "),
            function.syntax.lines().format("; "),
        ),
        Refusal::Because(reason) => format!("function {}: {reason}", function.name),
    })
}
