//! An aggregate function as a fold over one group, and the loops that run it for all groups.

use std::{fmt, mem};

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::NullBuffer;
use arrow::compute::nullif;
use arrow::datatypes::DataType;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Accumulator, Action, AggregateFunction};
use crate::dataflow::snapshot;
use crate::error::Result;

/// What one function does to one group.
pub(super) trait Fold: Clone + fmt::Debug + Send + Sync + 'static {
    /// A batch of arguments, ready to be read by row.
    type Input;
    /// The default is the empty group.
    type State: Default + Serialize + DeserializeOwned + Send;
    type Value;

    /// Whether [`Self::undo`] is implemented.
    const CAN_UNDO: bool = false;

    fn return_type(&self) -> DataType;

    /// See [`AggregateFunction::merges_exactly`].
    fn merges_exactly(&self) -> bool {
        false
    }

    fn read(&self, arguments: &[ArrayRef]) -> Result<Self::Input>;

    /// The arguments in which a NULL makes the function skip the row.
    fn required<'a>(&self, arguments: &'a [ArrayRef]) -> &'a [ArrayRef] {
        arguments
    }

    fn add(&mut self, state: &mut Self::State, input: &Self::Input, row: usize);

    fn undo(&self, _state: &mut Self::State, _input: &Self::Input, _row: usize) {}

    fn merge(&self, into: &mut Self::State, from: &Self::State);

    fn value(&self, state: &Self::State) -> Self::Value;

    fn array(&self, values: Vec<Self::Value>) -> Result<ArrayRef>;

    /// The memory that `state` points to, in constant time.
    fn heap_bytes(_state: &Self::State) -> usize {
        0
    }

    /// Called with the states of a checkpoint, before any row is added to them.
    fn resume(&mut self, _states: &[Self::State]) {}
}

/// A fold as an aggregate function.
#[derive(Debug)]
pub(super) struct Folded<F>(pub F);

impl<F: Fold> AggregateFunction for Folded<F> {
    fn return_type(&self) -> DataType {
        self.0.return_type()
    }

    fn can_undo(&self) -> bool {
        F::CAN_UNDO
    }

    fn merges_exactly(&self) -> bool {
        self.0.merges_exactly()
    }

    fn is_light(&self) -> bool {
        !mem::needs_drop::<F::State>()
    }

    fn accumulator(&self) -> Box<dyn Accumulator> {
        Box::new(Slots { fold: self.0.clone(), states: Vec::new(), heap_bytes: 0 })
    }
}

struct Slots<F: Fold> {
    fold: F,
    states: Vec<F::State>,
    /// The sum of [`Fold::heap_bytes`] over `states`.
    heap_bytes: usize,
}

/// The rows that have a value in all of `columns`, or `None` if every row does.
fn present(columns: &[ArrayRef]) -> Option<NullBuffer> {
    let union = |all: Option<NullBuffer>, column: &ArrayRef| {
        NullBuffer::union(all.as_ref(), column.logical_nulls().as_ref())
    };
    columns.iter().fold(None, union).filter(|rows| rows.null_count() > 0)
}

/// Runs `step`, and keeps `heap_bytes` in line with what it does to `state`.
#[inline]
fn change<F: Fold>(heap_bytes: &mut usize, state: &mut F::State, step: impl FnOnce(&mut F::State)) {
    let before = F::heap_bytes(state);
    step(state);
    // The test lets the compiler drop the count from the loops of states that have no heap.
    if F::heap_bytes(state) != before {
        *heap_bytes = *heap_bytes - before + F::heap_bytes(state);
    }
}

impl<F: Fold> Slots<F> {
    fn take(&mut self, slot: u32) -> F::State {
        let state = mem::take(&mut self.states[slot as usize]);
        self.heap_bytes -= F::heap_bytes(&state);
        state
    }

    /// If `from` is `spent`, and order does not matter, the smaller state goes into the larger:
    /// otherwise a session that keeps growing into the past would be copied every time.
    fn merge(&mut self, into: u32, from: u32, spent: bool) {
        let Ok([into, from]) = self.states.get_disjoint_mut([into as usize, from as usize]) else {
            unreachable!("a merge takes two slots that exist");
        };
        if F::heap_bytes(from) > F::heap_bytes(into) && spent && self.fold.merges_exactly() {
            mem::swap(into, from);
        }
        change::<F>(&mut self.heap_bytes, into, |into| self.fold.merge(into, from));
    }

    /// Performs the additions that `actions` start with, in a loop with nothing else to decide.
    #[inline]
    fn add_leading<'a>(&mut self, mut actions: &'a [Action], input: &F::Input) -> &'a [Action] {
        let (fold, states) = (&mut self.fold, self.states.as_mut_slice());
        while let &[Action::Add { slot, row }, ref rest @ ..] = actions {
            let add = |state: &mut F::State| fold.add(state, input, row as usize);
            change::<F>(&mut self.heap_bytes, &mut states[slot as usize], add);
            actions = rest;
        }
        actions
    }

    fn empty_value(&self) -> F::Value {
        self.fold.value(&F::State::default())
    }
}

impl<F: Fold> Accumulator for Slots<F> {
    fn resize(&mut self, slots: usize) {
        self.states.resize_with(slots.max(self.states.len()), F::State::default);
    }

    fn add(&mut self, slots: &[u32], arguments: &[ArrayRef]) -> Result<()> {
        let input = self.fold.read(arguments)?;
        let present = present(self.fold.required(arguments));
        let (fold, states) = (&mut self.fold, self.states.as_mut_slice());
        // The bounds check is also the test for `NO_SLOT`.
        let mut add = |row: usize, slot: u32| {
            if let Some(state) = states.get_mut(slot as usize) {
                change::<F>(&mut self.heap_bytes, state, |state| fold.add(state, &input, row));
            }
        };
        match present {
            None => slots.iter().enumerate().for_each(|(row, &slot)| add(row, slot)),
            Some(present) => present.valid_indices().for_each(|row| add(row, slots[row])),
        }
        Ok(())
    }

    fn add_and_emit(&mut self, slots: &[u32], arguments: &[ArrayRef]) -> Result<ArrayRef> {
        let input = self.fold.read(arguments)?;
        let present = present(self.fold.required(arguments));
        let (fold, states) = (&mut self.fold, self.states.as_mut_slice());
        let (heap_bytes, input) = (&mut self.heap_bytes, &input);
        let mut emit = move |row: usize, slot: u32, present: bool| {
            let state = &mut states[slot as usize];
            if present {
                change::<F>(heap_bytes, state, |state| fold.add(state, input, row));
            }
            fold.value(state)
        };
        let rows = slots.iter().enumerate();
        let values = match present {
            None => rows.map(move |(row, &slot)| emit(row, slot, true)).collect(),
            Some(nulls) => rows.map(|(row, &slot)| emit(row, slot, nulls.is_valid(row))).collect(),
        };
        self.fold.array(values)
    }

    fn drain(&mut self, slots: &[u32]) -> Result<ArrayRef> {
        let values = slots.iter().map(|&slot| {
            let state = self.take(slot);
            self.fold.value(&state)
        });
        let values = values.collect();
        self.fold.array(values)
    }

    fn perform(&mut self, actions: &[Action], arguments: &[ArrayRef]) -> Result<ArrayRef> {
        let reads = |action: &Action| matches!(action, Action::Add { .. } | Action::Undo { .. });
        let input = actions.iter().any(reads).then(|| self.fold.read(arguments)).transpose()?;
        let present = input.as_ref().and_then(|_| present(self.fold.required(arguments)));
        let input_at = |row: u32| {
            input.as_ref().filter(|_| present.as_ref().is_none_or(|p| p.is_valid(row as usize)))
        };
        let (mut values, mut tombstones) = (Vec::new(), Vec::new());
        let mut rest = actions;
        loop {
            if let (Some(input), None) = (&input, &present) {
                rest = self.add_leading(rest, input);
            }
            let Some(&action) = rest.split_off_first() else { break };
            match action {
                Action::Add { slot, row } | Action::Undo { slot, row } => {
                    let Some(input) = input_at(row) else { continue };
                    let state = &mut self.states[slot as usize];
                    change::<F>(&mut self.heap_bytes, state, |state| match action {
                        Action::Add { .. } => self.fold.add(state, input, row as usize),
                        _ => self.fold.undo(state, input, row as usize),
                    });
                }
                Action::Merge { into, from } => {
                    let next = rest.first();
                    self.merge(into, from, matches!(next, Some(&Action::Clear(s)) if s == from));
                }
                Action::Clear(slot) => drop(self.take(slot)),
                Action::Emit(slot) => values.push(self.fold.value(&self.states[slot as usize])),
                Action::EmitNull => {
                    tombstones.push(values.len());
                    values.push(self.empty_value());
                }
            }
        }
        with_nulls(self.fold.array(values)?, &tombstones)
    }

    fn bytes(&self) -> usize {
        self.states.capacity() * size_of::<F::State>() + self.heap_bytes
    }

    fn save(&self, slots: Option<&[u32]>) -> Result<Vec<u8>> {
        let Some(slots) = slots else { return snapshot::to_bytes(&self.states) };
        snapshot::to_bytes(
            &slots.iter().map(|&slot| &self.states[slot as usize]).collect::<Vec<_>>(),
        )
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.states = snapshot::from_bytes(saved)?;
        self.heap_bytes = self.states.iter().map(F::heap_bytes).sum();
        self.fold.resume(&self.states);
        Ok(())
    }
}

fn with_nulls(values: ArrayRef, rows: &[usize]) -> Result<ArrayRef> {
    if rows.is_empty() {
        return Ok(values);
    }
    let mut is_null = vec![false; values.len()];
    rows.iter().for_each(|&row| is_null[row] = true);
    Ok(nullif(&values, &BooleanArray::from(is_null))?)
}
