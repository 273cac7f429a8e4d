//! The accumulators of all of a query's aggregates, and which of their slots are in use.

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::Grouping;
use crate::aggregate::{Accumulator, Action};
use crate::dataflow::Batch;
use crate::error::Result;

/// Hands out slot numbers. A slot must be empty when it is released.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Slots {
    count: u32,
    free: Vec<u32>,
}

impl Slots {
    /// With slots `0..count` in use.
    pub fn full(count: usize) -> Self {
        Self { count: count as u32, free: Vec::new() }
    }

    #[inline]
    pub fn allocate(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.count += 1;
            self.count - 1
        })
    }

    #[inline]
    pub fn release(&mut self, slot: u32) {
        self.free.push(slot);
    }

    /// Releases slots so that they are handed out again in the same order, which keeps the groups
    /// of a window together in memory.
    pub fn release_all(&mut self, slots: &[u32]) {
        self.free.extend(slots.iter().rev());
    }

    /// Including the free ones.
    pub fn count(&self) -> usize {
        self.count as usize
    }

    pub fn bytes(&self) -> usize {
        self.free.capacity() * 4
    }
}

pub(super) struct Groups {
    /// Each with the input columns that it reads.
    accumulators: Vec<(Box<dyn Accumulator>, Vec<usize>)>,
}

impl Groups {
    pub fn new(grouping: &Grouping) -> Self {
        let calls = grouping.calls.iter();
        let start = calls.map(|call| (call.function.accumulator(), call.arguments.clone()));
        Self { accumulators: start.collect() }
    }

    pub fn cover(&mut self, slots: &Slots) {
        self.accumulators.iter_mut().for_each(|(state, _)| state.resize(slots.count()));
    }

    pub fn add(&mut self, slots: &[u32], rows: &Batch) -> Result<()> {
        self.each(Some(rows), |state, arguments| state.add(slots, arguments)).map(drop)
    }

    pub fn add_and_emit(&mut self, slots: &[u32], rows: &Batch) -> Result<Vec<ArrayRef>> {
        self.each(Some(rows), |state, arguments| state.add_and_emit(slots, arguments))
    }

    pub fn drain(&mut self, slots: &[u32]) -> Result<Vec<ArrayRef>> {
        self.each(None, |state, _| state.drain(slots))
    }

    pub fn clear(&mut self, slots: &[u32]) -> Result<()> {
        let actions: Vec<_> = slots.iter().copied().map(Action::Clear).collect();
        self.perform(&actions, None).map(drop)
    }

    pub fn perform(&mut self, actions: &[Action], rows: Option<&Batch>) -> Result<Vec<ArrayRef>> {
        self.each(rows, |state, arguments| state.perform(actions, arguments))
    }

    fn each<T>(
        &mut self,
        rows: Option<&Batch>,
        apply: impl Fn(&mut dyn Accumulator, &[ArrayRef]) -> Result<T>,
    ) -> Result<Vec<T>> {
        let arguments = |columns: &[usize]| rows.map_or(Vec::new(), |rows| rows.select(columns));
        let states = self.accumulators.iter_mut();
        states.map(|(state, columns)| apply(state.as_mut(), &arguments(columns))).collect()
    }

    pub fn bytes(&self) -> usize {
        self.accumulators.iter().map(|(state, _)| state.bytes()).sum()
    }

    /// All slots, or else those given, numbered afresh from 0.
    pub fn save(&self, slots: Option<&[u32]>) -> Result<Vec<ByteBuf>> {
        self.accumulators.iter().map(|(state, _)| state.save(slots).map(ByteBuf::from)).collect()
    }

    pub fn restore(&mut self, saved: &[&[u8]]) -> Result<()> {
        let mut states = self.accumulators.iter_mut().zip(saved);
        states.try_for_each(|((state, _), saved)| state.restore(saved))
    }
}

/// Lists `slot` among those that a part of the state takes along, and gives its number there.
pub(super) fn take_along(slots: &mut Vec<u32>, slot: u32) -> u32 {
    slots.push(slot);
    slots.len() as u32 - 1
}
