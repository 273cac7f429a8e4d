//! EXPLODE and CUBE_EXPLODE: the values that one ARRAY turns into.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Builder};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::DataType;
use rowtime_udfs::Entry;
use rowtime_udfs::types::element_type;

use super::Expression;
use crate::dataflow::{Batch, Ledger};
use crate::error::Result;

/// The most values that CUBE_EXPLODE combines, which makes over a million rows.
const MAX_CUBE_VALUES: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TableFunction {
    Explode,
    CubeExplode,
}

impl TableFunction {
    pub const ALL: [Self; 2] = [Self::CubeExplode, Self::Explode];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|function| function.name() == name)
    }

    pub fn name(self) -> &'static str {
        self.entry().name
    }

    pub fn entry(self) -> Entry {
        match self {
            Self::Explode => Entry {
                name: "EXPLODE",
                syntax: "EXPLODE(ARRAY<T>)",
                description: "A row for each element, and none for a NULL or empty array. Table \
                    functions in one SELECT run side by side, and one that runs out gives NULL.",
                example: "EXPLODE(ARRAY['a', 'b']) => a; b",
            },
            Self::CubeExplode => Entry {
                name: "CUBE_EXPLODE",
                syntax: "CUBE_EXPLODE(ARRAY<T>)",
                description: "A row for each way of setting some of the elements to NULL. An array \
                    with more than 20 elements that are not NULL fails.",
                example: "CUBE_EXPLODE(ARRAY[1, 2]) => [null, null]; [null, 2]; [1, null]; [1, 2]",
            },
        }
    }
}

/// A table function applied to an ARRAY.
#[derive(Debug, Clone)]
pub(crate) struct TableCall {
    pub function: TableFunction,
    pub argument: Expression,
    /// The call as written: its output column's name.
    pub name: String,
}

impl TableCall {
    pub fn data_type(&self) -> DataType {
        let array = self.argument.data_type();
        let element = element_type(array).filter(|_| self.function == TableFunction::Explode);
        element.unwrap_or(array).clone()
    }

    /// Computes the arrays, but none of their values yet. A tombstone has none.
    pub fn expand(&self, batch: &Batch, ledger: &Ledger) -> Result<Expansion> {
        let arrays = self.argument.evaluate(batch, ledger)?.as_list::<i32>().clone();
        let present = arrays.values().logical_nulls();
        let mut expansion =
            Expansion { function: self.function, arrays, present, counts: Vec::new() };
        let count = |row| {
            let elements = expansion.elements(row);
            if expansion.arrays.is_null(row) || batch.is_deleted(row) {
                return 0;
            } else if self.function == TableFunction::Explode {
                return elements.len();
            }
            let values = elements.filter(|&element| expansion.is_present(element)).count();
            if values > MAX_CUBE_VALUES {
                ledger
                    .fail(|| format!("{}: {values} values are over {MAX_CUBE_VALUES}", self.name));
                return 0;
            }
            1 << values
        };
        expansion.counts = (0..batch.len()).map(count).collect();
        Ok(expansion)
    }
}

/// A table function's values for one batch, made a few at a time.
pub(crate) struct Expansion {
    function: TableFunction,
    arrays: ListArray,
    present: Option<NullBuffer>,
    /// How many values each row gives.
    pub counts: Vec<usize>,
}

impl Expansion {
    /// For each `(row, nth)`, that row's `nth` value, or NULL if it has no more.
    pub fn values(&self, places: &[(u32, usize)]) -> Result<ArrayRef> {
        let places = places.iter().map(|&(row, nth)| (row as usize, nth));
        let places = places.map(|(row, nth)| (nth < self.counts[row]).then_some((row, nth)));
        let mut picks = UInt32Builder::with_capacity(places.len());
        if self.function == TableFunction::Explode {
            picks.extend(
                places.map(|at| at.map(|(row, nth)| (self.elements(row).start + nth) as u32)),
            );
            return Ok(take(self.arrays.values(), &picks.finish(), None)?);
        }
        // The bits of `nth` say which values stay, with the first value as the highest bit.
        for (row, nth) in places.clone().flatten() {
            let mut bit = self.counts[row];
            for element in self.elements(row) {
                let is_present = self.is_present(element);
                bit >>= usize::from(is_present);
                picks.append_option((is_present && nth & bit != 0).then_some(element as u32));
            }
        }
        let lengths = places.clone().map(|at| at.map_or(0, |(row, _)| self.elements(row).len()));
        Ok(Arc::new(ListArray::try_new(
            self.arrays.clone().into_parts().0,
            OffsetBuffer::from_lengths(lengths),
            take(self.arrays.values(), &picks.finish(), None)?,
            Some(places.map(|at| at.is_some()).collect()),
        )?))
    }

    fn elements(&self, row: usize) -> Range<usize> {
        let offsets = self.arrays.offsets();
        offsets[row] as usize..offsets[row + 1] as usize
    }

    fn is_present(&self, element: usize) -> bool {
        self.present.as_ref().is_none_or(|present| present.is_valid(element))
    }
}
