//! The arrays that an expression reads.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;

use super::node::{Input, Variable};
use crate::error::{Error, Result};

/// The columns and variables in reach, all of one length.
#[derive(Clone)]
pub(super) struct Frame {
    pub rows: usize,
    arrays: Vec<(Input, ArrayRef)>,
}

impl Frame {
    pub fn new(rows: usize, arrays: Vec<(Input, ArrayRef)>) -> Self {
        Self { rows, arrays }
    }

    pub fn get(&self, input: Input) -> Result<&ArrayRef> {
        let found = self.arrays.iter().rfind(|(held, _)| *held == input);
        found.map(|(_, array)| array).ok_or_else(|| Error::Failed(format!("{input:?} is unbound")))
    }

    pub fn bind(&mut self, variable: Variable, values: ArrayRef) {
        self.arrays.push((Input::Variable(variable), values));
    }

    /// The values at `rows` of those of `inputs` that it holds.
    pub fn take(&self, inputs: &[Input], rows: &UInt32Array) -> Result<Self> {
        let wanted = self.arrays.iter().filter(|(input, _)| inputs.binary_search(input).is_ok());
        let arrays = wanted.map(|(input, array)| Ok((*input, take(array, rows, None)?)));
        Ok(Self::new(rows.len(), arrays.collect::<Result<_>>()?))
    }
}
