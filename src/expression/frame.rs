//! The arrays that an expression reads.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;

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
        let arrays = self.among(inputs).map(|(input, of)| Ok((*input, take(of, rows, None)?)));
        Ok(Self::new(rows.len(), arrays.collect::<Result<_>>()?))
    }

    /// How many values and bytes of text [`Self::take`] would copy for one row.
    pub fn weight(&self, inputs: &[Input], row: usize) -> usize {
        self.among(inputs).map(|(_, array)| weight(array, row..row + 1)).sum()
    }

    fn among(&self, inputs: &[Input]) -> impl Iterator<Item = &(Input, ArrayRef)> {
        self.arrays.iter().filter(|(input, _)| inputs.binary_search(input).is_ok())
    }
}

fn weight(array: &dyn Array, rows: Range<usize>) -> usize {
    let beneath = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    let contents = match array.data_type() {
        DataType::Utf8 => beneath(array.as_string::<i32>().offsets()).len(),
        DataType::Binary => beneath(array.as_binary::<i32>().offsets()).len(),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            weight(lists.values(), beneath(lists.offsets()))
        }
        DataType::Map(..) => weight(array.as_map().entries(), beneath(array.as_map().offsets())),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|field| weight(field, rows.clone())).sum()
        }
        _ => 0,
    };
    rows.len() + contents
}
