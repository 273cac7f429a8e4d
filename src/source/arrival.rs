//! A source's time and order, in words.

use arrow::datatypes::TimeUnit;

use super::conform::Clock;
use super::{SourceSpec, TimeSpec};

#[derive(Debug)]
pub(crate) struct Arrival {
    /// Where ROWTIME comes from.
    pub time: String,
    pub order: String,
}

impl Arrival {
    /// What the script alone says.
    pub fn unbound(spec: &SourceSpec) -> Self {
        if spec.inserted.is_empty() {
            return Self {
                time: stated_time(spec),
                order: "that of its input, which is not given".into(),
            };
        }
        Self { time: stated_time(spec), order: "that of the INSERT statements".into() }
    }

    pub(super) fn new(spec: &SourceSpec, clock: &Clock, order: String) -> Self {
        let time = match clock {
            Clock::Untimed if spec.is_table => "none: it is loaded before everything else".into(),
            Clock::Untimed => "none is needed".into(),
            Clock::Column(column) if column.is_guess => {
                format!("{}, its only TIMESTAMP column", column.name.text)
            }
            Clock::Column(column) if spec.time == TimeSpec::Unstated => column.name.text.clone(),
            _ => stated_time(spec),
        };
        Self { time, order }
    }
}

fn stated_time(spec: &SourceSpec) -> String {
    match &spec.time {
        TimeSpec::Column { index, unit, format } => {
            let unit = unit.map(|unit| match unit {
                TimeUnit::Second => ", in seconds",
                TimeUnit::Millisecond => ", in milliseconds",
                TimeUnit::Microsecond => ", in microseconds",
                TimeUnit::Nanosecond => ", in nanoseconds",
            });
            let format = format.as_ref().map(|format| format!(", as '{format}'"));
            format!(
                "{}{}{}",
                spec.columns[*index].name,
                unit.unwrap_or(""),
                format.unwrap_or_default()
            )
        }
        TimeSpec::Unstated | TimeSpec::CreateTime => "each record's timestamp".into(),
        TimeSpec::LogAppendTime => "when each record was appended to its log".into(),
        TimeSpec::ProcessingTime => "the clock, as each row is read".into(),
    }
}
