//! Tells a window over windows how far the inner windows have closed.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;

use super::WindowAggregate;
use crate::dataflow::{Batch, snapshot};
use crate::error::Result;
use crate::operators::keyed::{Ranked, Shard, Stamped};

/// Gives a tick whenever windows close, even empty ones: the start of the first still open.
pub(super) struct Ticks {
    operator: Arc<WindowAggregate>,
    schema: SchemaRef,
    first_open: i64,
    output: Option<Batch>,
}

impl Ticks {
    pub fn new(operator: Arc<WindowAggregate>, schema: &SchemaRef) -> Self {
        let first_open = operator.windows.first_open(0);
        Self { operator, schema: schema.clone(), first_open, output: None }
    }
}

impl Shard for Ticks {
    fn push(&mut self, _: Vec<Batch>, step: Arc<Stamped>) -> Result<()> {
        let WindowAggregate { windows, grace_ms, .. } = &*self.operator;
        let (mut times, mut ordinals) = (Vec::new(), Vec::new());
        while let Some(ordinal) = step.clock.reaches(self.operator.close_time(self.first_open)) {
            self.first_open = windows.first_open(step.clock.at(ordinal) - grace_ms);
            times.push(windows.start(self.first_open).max(0));
            ordinals.push(ordinal);
        }
        let nulls = self.schema.fields().iter().map(|f| new_null_array(f.data_type(), times.len()));
        self.output = Some(Batch {
            columns: nulls.collect(),
            deleted: Some(BooleanBuffer::new_set(times.len())),
            times: times.into(),
            positions: ordinals.into(),
        });
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Ranked>> {
        Ok(self.output.take().map(Ranked::from))
    }

    fn bytes(&self) -> usize {
        0
    }

    fn save(&self) -> Result<Vec<u8>> {
        snapshot::to_bytes(&self.first_open)
    }

    fn save_part(&mut self, _: &Range<u64>) -> Result<Vec<u8>> {
        self.save()
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        snapshot::from_bytes(saved).map(|first_open| self.first_open = first_open)
    }
}
