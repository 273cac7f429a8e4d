//! The built-in aggregate functions, by family.

mod collect;
mod count;
mod distinct;
mod extreme;
mod offset;
mod statistics;
mod sum;
mod tally;
mod top;
mod total;

use itertools::Itertools;
use rowtime_udfs::types::sql_name;

use super::definition::{Argument, Bound, CollectLimits, Definition, Refusal};

static FAMILIES: &[&[Definition]] = &[
    count::FUNCTIONS,
    sum::FUNCTIONS,
    extreme::FUNCTIONS,
    statistics::FUNCTIONS,
    offset::FUNCTIONS,
    collect::FUNCTIONS,
    distinct::FUNCTIONS,
    tally::FUNCTIONS,
    top::FUNCTIONS,
];

/// Refused, since either of its two meanings would be silently wrong for someone.
const AMBIGUOUS: &str = "STDDEV_SAMP";

/// Every built-in aggregate function.
pub(crate) fn all() -> impl Iterator<Item = &'static Definition> {
    FAMILIES.iter().copied().flatten()
}

fn lookup(name: &str) -> Option<&'static Definition> {
    all().find(|function| function.name.eq_ignore_ascii_case(name))
}

/// Whether `name`, in any letter case, is that of a built-in aggregate function.
pub(crate) fn is_aggregate(name: &str) -> bool {
    lookup(name).is_some() || name.eq_ignore_ascii_case(AMBIGUOUS)
}

/// Picks the overload of `name` for `arguments`, or says why there is none.
pub(crate) fn bind(
    name: &str,
    arguments: &[Argument],
    limits: CollectLimits,
) -> Result<Bound, String> {
    if name.eq_ignore_ascii_case(AMBIGUOUS) {
        return Err(format!(
            "ksqlDB's {AMBIGUOUS} returns the variance, despite its name; write STDDEV_SAMPLE for \
             the standard deviation, or VAR_SAMP for what ksqlDB returns"
        ));
    }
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
