//! Where a source's ROWTIME comes from, and reading it.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Fields, Int64Type, TimeUnit};
use itertools::Itertools;
use rowtime_udfs::java::{DatePattern, Zone};
use rowtime_udfs::types::{TIMESTAMP, canonical};

use super::convert::{convert, parsed, to_millis};
use super::names::Name;
use super::parse::Spelling;
use crate::error::{Error, Result};
use crate::source::{Origin, SourceSpec, TimeSpec};

#[derive(Debug, Clone)]
pub(crate) enum Clock {
    /// Every row is at time 0.
    Untimed,
    Wall,
    Record,
    Column(TimeColumn),
}

#[derive(Debug, Clone)]
pub(crate) struct TimeColumn {
    pub name: Name,
    pub unit: Option<TimeUnit>,
    pub pattern: Option<DatePattern>,
    /// Whether it was taken only because it is the source's one TIMESTAMP.
    pub is_guess: bool,
}

impl Clock {
    /// The first that applies: what the script says, the record's own timestamp, a column named
    /// ROWTIME, and a stream's only TIMESTAMP column.
    pub fn choose(spec: &SourceSpec, stored: &Fields, has_record_time: bool) -> Result<Self> {
        let column = |name, is_guess| {
            Ok(Self::Column(TimeColumn { name, unit: None, pattern: None, is_guess }))
        };
        let rowtime = Name::unquoted("ROWTIME");
        match &spec.time {
            TimeSpec::Column { index, unit, format } => {
                let pattern = format.as_deref().map(DatePattern::compile).transpose();
                Ok(Self::Column(TimeColumn {
                    name: Name::of(&spec.columns[*index]),
                    unit: *unit,
                    pattern: pattern.map_err(|error| Error::Invalid(error.to_string()))?,
                    is_guess: false,
                }))
            }
            TimeSpec::ProcessingTime => Ok(Self::Wall),
            _ if has_record_time => Ok(Self::Record),
            TimeSpec::CreateTime | TimeSpec::LogAppendTime => Err(Error::Invalid(format!(
                "{} asks for its records' {:?}, but its input has no record timestamps. Name a \
                 column with WITH (TIMESTAMP='…') instead.",
                spec.name, spec.time
            ))),
            _ if rowtime.find(stored)?.is_some() => column(rowtime, false),
            _ if spec.is_table || !spec.needs_time => Ok(Self::Untimed),
            _ => match &timestamp_columns(spec, stored)[..] {
                [only] => column(only.clone(), true),
                several => Err(no_time(spec, several)),
            },
        }
    }
}

impl TimeColumn {
    /// Epoch milliseconds, NULL where there is no readable time.
    pub fn read(&self, stored: &ArrayRef) -> Result<Int64Array> {
        let spelling = Spelling::default();
        let stored_type = canonical(stored.data_type());
        if let (Some(pattern), false) = (&self.pattern, stored_type == Some(TIMESTAMP)) {
            let text = convert(stored, &DataType::Utf8, spelling)?.array;
            let parse = |text: &str| pattern.parse(text, Zone::UTC).ok();
            let times = parsed::<Int64Type>(text.as_string(), &DataType::Int64, parse);
            return Ok(times.as_primitive().clone());
        }
        match self.unit {
            Some(unit) if stored_type != Some(TIMESTAMP) => {
                let numbers = convert(stored, &DataType::Int64, spelling)?.array;
                Ok(to_millis(numbers.as_primitive(), unit))
            }
            _ => millis(stored),
        }
    }

    /// Whether `stored` holds numbers that are taken for milliseconds only by default.
    pub fn assumes_unit(&self, stored: &ArrayRef) -> bool {
        let is_number = |text: &str| Spelling::default().integer(text).is_some();
        let holds_numbers = match stored.as_string_opt::<i32>() {
            Some(text) => text.iter().flatten().take(10).any(is_number),
            None => stored.data_type().is_numeric(),
        };
        holds_numbers && self.unit.is_none() && self.pattern.is_none()
    }
}

/// Epoch milliseconds from timestamps of any unit, integers or ISO text.
pub(crate) fn millis(stored: &ArrayRef) -> Result<Int64Array> {
    if let Some(times) = stored.as_primitive_opt::<Int64Type>() {
        return Ok(times.clone());
    }
    let times = convert(stored, &TIMESTAMP, Spelling::default())?.array;
    Ok(cast(&times, &DataType::Int64)?.as_primitive().clone())
}

/// The declared TIMESTAMP columns, or if there are none, the stored ones.
fn timestamp_columns(spec: &SourceSpec, stored: &Fields) -> Vec<Name> {
    let declared = spec.columns.iter().filter(|column| column.data_type == TIMESTAMP);
    let declared: Vec<_> = declared.map(Name::of).collect();
    if !declared.is_empty() {
        return declared;
    }
    let stored = stored.iter().filter(|field| canonical(field.data_type()) == Some(TIMESTAMP));
    stored.map(|field| Name::unquoted(field.name())).collect()
}

fn no_time(spec: &SourceSpec, timestamps: &[Name]) -> Error {
    let of_type = |data_type: DataType| {
        let columns = spec.columns.iter().filter(move |column| {
            column.data_type == data_type && matches!(column.origin, Origin::Key | Origin::Value)
        });
        columns.map(|column| column.name.as_str())
    };
    let mut candidates: Vec<_> = timestamps.iter().map(|name| name.text.as_str()).collect();
    if candidates.is_empty() {
        candidates.extend(of_type(DataType::Int64).chain(of_type(DataType::Utf8)));
        let looks_timely = |name: &str| {
            let name = name.to_lowercase();
            ["time", "date"].iter().any(|word| name.contains(word))
                || ["ts", "_at"].iter().any(|word| name.ends_with(word))
        };
        candidates.sort_by_key(|name| !looks_timely(name));
    }
    let (name, example) = (&spec.name, candidates.first().unwrap_or(&"COLUMN"));
    let listed = match candidates.is_empty() {
        true => "No column is a TIMESTAMP, BIGINT or STRING.".into(),
        false => format!("The candidates are {}.", candidates.iter().join(", ")),
    };
    Error::Invalid(format!(
        "the query needs the time of each row of {name}, and no column is plainly that. {listed} \
         Name one with --time {name}={example} or WITH (TIMESTAMP='{example}'). A STRING also \
         needs a TIMESTAMP_FORMAT."
    ))
}
