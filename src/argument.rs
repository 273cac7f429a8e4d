//! The values of the options that the command line and the table function `ksql` both take.

use arrow::datatypes::TimeUnit;

pub(crate) type Pair = (String, String);
pub(crate) type TimeColumn = (String, String, Option<TimeUnit>);

/// `NAME=VALUE`, where the value may be empty.
pub(crate) fn pair(text: &str) -> Result<Pair, &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("it must start with a name and =")
}

pub(crate) fn named(text: &str) -> Result<Pair, &'static str> {
    let (name, value) = pair(text)?;
    if value.is_empty() { Err("nothing follows the =") } else { Ok((name, value)) }
}

pub(crate) fn time_column(text: &str) -> Result<TimeColumn, &'static str> {
    let (name, column) = named(text)?;
    let Some((column, unit)) = column.rsplit_once(':') else { return Ok((name, column, None)) };
    let unit = match unit.to_ascii_lowercase().as_str() {
        "s" => TimeUnit::Second,
        "ms" => TimeUnit::Millisecond,
        "us" => TimeUnit::Microsecond,
        "ns" => TimeUnit::Nanosecond,
        _ => return Err("the unit after the colon must be s, ms, us or ns"),
    };
    Ok((name, column.into(), Some(unit)))
}
