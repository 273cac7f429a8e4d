//! Rows for the sources that a script declares.

use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use itertools::Itertools;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rowtime_udfs::java::{DatePattern, Zone};

use super::values::Values;
use crate::dataflow::Runtime;
use crate::error::{Error, Result};
use crate::run::Run;
use crate::source::{SourceSpec, TimeSpec};

/// The start of 2026.
const START_MS: i64 = 1_767_225_600_000;

/// A stream's rows arrive up to this much after their time.
const MAX_DELAY_MS: i64 = 1000;

/// How much input to generate, and of what shape. Equal settings give equal rows.
#[derive(Debug, Clone, Copy)]
pub struct Events {
    /// The rows of each source.
    pub rows: usize,
    /// The distinct values of each column, which are drawn evenly.
    pub keys: NonZeroU32,
    /// The rows of each source in a second of event time.
    pub rate: NonZeroU32,
    /// Where the random numbers start.
    pub seed: u64,
}

impl Default for Events {
    fn default() -> Self {
        let (keys, rate) =
            const { (NonZeroU32::new(10_000).unwrap(), NonZeroU32::new(1000).unwrap()) };
        Self { rows: 1_000_000, keys, rate, seed: 1 }
    }
}

impl Events {
    pub(super) const BATCH_ROWS: usize = Runtime::DEFAULT_BATCH_SIZE;

    /// Generates rows, in memory, for each source that `run` reads and has no input for.
    pub fn supply(&self, mut run: Run) -> Result<Run> {
        let mut random = SmallRng::seed_from_u64(self.seed);
        for source in run.unbound_sources()? {
            let mut generate = |rows| {
                self.batch(&source, rows, &mut random).map_err(|error| {
                    let name = &source.name;
                    Error::Invalid(format!("cannot generate {name}: {error}; give it an --input"))
                })
            };
            let schema = generate(0..0)?.schema();
            let batches = self.batches().map(generate).try_collect()?;
            run = run.input_batches(&source.name, schema, batches).order_by(&source.name, "file");
        }
        Ok(run)
    }

    /// The numbers of the rows in each batch.
    pub(super) fn batches(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = (0..self.rows).step_by(Self::BATCH_ROWS);
        starts.map(|start| start..self.rows.min(start + Self::BATCH_ROWS))
    }

    fn batch(
        &self,
        source: &SourceSpec,
        rows: Range<usize>,
        random: &mut SmallRng,
    ) -> Result<RecordBatch> {
        if source.window.is_some() {
            return Err(Error::Invalid("its keys are windowed".into()));
        }
        let max_delay = if source.is_table { 0 } else { MAX_DELAY_MS };
        let arrival = |row| START_MS + row as i64 * 1000 / i64::from(self.rate.get());
        let times = rows.map(|row| arrival(row) + max_delay - random.random_range(0..=max_delay));
        let times = Int64Array::from_iter_values(times);

        let mut values = Values { random, distinct: self.keys };
        let mut columns = Vec::new();
        for (at, column) in source.columns.iter().enumerate() {
            let array = match &source.time {
                TimeSpec::Column { index, unit, format } if *index == at => match format {
                    Some(format) => spelt(&times, format)?,
                    None => counted(&times, *unit, &column.data_type)?,
                },
                _ => values.array(&column.data_type, times.len())?,
            };
            columns.push((column.name.as_str(), array, true));
        }
        if !matches!(source.time, TimeSpec::Column { .. }) {
            columns.retain(|(name, ..)| *name != "ROWTIME");
            columns.push(("ROWTIME", Arc::new(times), true));
        }
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }
}

/// Milliseconds as a BIGINT of `unit`, or as a TIMESTAMP.
fn counted(times: &Int64Array, unit: Option<TimeUnit>, to: &DataType) -> Result<ArrayRef> {
    let instants = cast(times, &DataType::Timestamp(TimeUnit::Millisecond, None))?;
    let in_unit = DataType::Timestamp(unit.unwrap_or(TimeUnit::Millisecond), None);
    Ok(cast(&cast(&instants, &in_unit)?, to)?)
}

/// Milliseconds as text in a Java pattern.
fn spelt(times: &Int64Array, pattern: &str) -> Result<ArrayRef> {
    let invalid = |error| Error::Invalid(format!("{error}"));
    let pattern = DatePattern::compile(pattern).map_err(invalid)?;
    let (mut texts, mut text) = (StringBuilder::new(), String::new());
    for &time in times.values() {
        text.clear();
        pattern.format(time, Zone::UTC, &mut text).map_err(invalid)?;
        texts.append_value(&text);
    }
    Ok(Arc::new(texts.finish()))
}
