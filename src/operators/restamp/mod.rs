//! `TIMESTAMP=` on CREATE … AS SELECT: a new ROWTIME, from one of the result's columns.

#[cfg(feature = "cluster")]
mod shared;

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, SchemaRef, TimeUnit};
use rowtime_udfs::java::{DatePattern, Zone};

use crate::dataflow::{Batch, Core, Ledger, Operator, Reason, Runtime, flatten};
use crate::error::{Error, Result};

/// Drops a row whose new time is NULL, unreadable or negative. A tombstone has no value to read, so
/// it takes the stream time of the rows that have reached this operator.
#[derive(Debug)]
pub(crate) struct Restamp {
    /// An integer, a TIMESTAMP, or a STRING.
    pub column: usize,
    /// The column's name, for reports.
    pub name: String,
    /// An integer's unit, if it is not milliseconds.
    pub unit: Option<TimeUnit>,
    /// `TIMESTAMP_FORMAT`, present exactly when the column is a STRING.
    pub format: Option<String>,
}

struct Restamping {
    operator: Arc<Restamp>,
    pattern: Option<DatePattern>,
    ledger: Ledger,
    /// By the rows' old times, as ksqlDB's task counts it.
    stream_time: i64,
    input: Option<Batch>,
}

impl Operator for Restamp {
    fn name(&self) -> &'static str {
        "RestampExec"
    }

    fn start(
        self: Arc<Self>,
        _: &[SchemaRef],
        ledger: Ledger,
        _runtime: &Runtime,
    ) -> Result<Box<dyn Core>> {
        let pattern = self.format.as_deref().map(DatePattern::compile).transpose();
        let pattern =
            pattern.map_err(|error| Error::Invalid(format!("TIMESTAMP_FORMAT: {error}")))?;
        let core = Restamping { operator: self, pattern, ledger, stream_time: 0, input: None };
        #[cfg(feature = "cluster")]
        if let Some(team) = &_runtime.team {
            return Ok(Box::new(shared::SharedRestamping::new(core, team)));
        }
        Ok(Box::new(core))
    }
}

impl Restamping {
    fn read(&self, column: &ArrayRef) -> Result<Int64Array> {
        Ok(match (&self.pattern, flatten(column)?.as_string_opt::<i32>()) {
            (Some(pattern), Some(texts)) => {
                texts.iter().map(|text| pattern.parse(text?, Zone::UTC).ok()).collect()
            }
            _ => {
                let counts = cast(column, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
                match self.operator.unit {
                    None | Some(TimeUnit::Millisecond) => counts,
                    Some(TimeUnit::Second) => counts.unary_opt(|count| count.checked_mul(1000)),
                    Some(TimeUnit::Microsecond) => counts.unary(|count| count.div_euclid(1000)),
                    Some(TimeUnit::Nanosecond) => counts.unary(|count| count.div_euclid(1_000_000)),
                }
            }
        })
    }
}

impl Core for Restamping {
    fn push(&mut self, mut inputs: Vec<Option<Batch>>) -> Result<()> {
        self.input = inputs.pop().flatten();
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let Some(batch) = self.input.take() else { return Ok(None) };
        let stamps = self.read(&batch.columns[self.operator.column])?;
        let mut times = Vec::with_capacity(batch.len());
        for row in 0..batch.len() {
            self.stream_time = self.stream_time.max(batch.times[row]);
            let stamp = if stamps.is_valid(row) { stamps.value(row) } else { -1 };
            times.push(if batch.is_deleted(row) { self.stream_time } else { stamp });
            if times[row] < 0 {
                self.ledger.drop_row(Reason::BadTimestamp, batch.positions[row], || {
                    format!("{} is NULL, negative or not a time", self.operator.name)
                });
            }
        }
        let keep = BooleanBuffer::collect_bool(times.len(), |row| times[row] >= 0);
        Batch { times: times.into(), ..batch }.filter(keep).map(Some)
    }
}

impl fmt::Display for Restamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
