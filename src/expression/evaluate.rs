//! Walking the tree, a whole array at a time.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, Int32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Int32Type};
use datafusion::logical_expr::ColumnarValue;
use itertools::Itertools;
use rowtime_udfs::Kernel;

use super::evaluated::{Evaluated, Fault};
use super::frame::Frame;
use super::node::{Cost, Input, Kind};
use super::{Expression, branch, lambda};
use crate::dataflow::flatten;
use crate::error::Result;

impl Expression {
    /// The values may have a dictionary.
    pub(super) fn run(&self, frame: &Frame) -> Result<Evaluated> {
        if let [input] = self.node.inputs[..]
            && !self.node.children.is_empty()
            && let column = frame.get(input)?
            && let Some(dictionary) = column.as_dictionary_opt::<Int32Type>()
        {
            return if dictionary.values().len() < frame.rows && self.node.cost != Cost::Volatile {
                self.run_on_entries(input, dictionary)
            } else {
                self.run_node(&Frame::new(frame.rows, vec![(input, flatten(column)?)]))
            };
        }
        self.run_node(frame)
    }

    /// The values have no dictionary.
    pub(super) fn run_flat(&self, frame: &Frame) -> Result<Evaluated> {
        let mut evaluated = self.run(frame)?;
        if let ColumnarValue::Array(values) = &mut evaluated.values {
            *values = flatten(values)?;
        }
        Ok(evaluated)
    }

    /// An array with no dictionary. Its faults are added to `faults`.
    pub(super) fn run_array(&self, frame: &Frame, faults: &mut Vec<Fault>) -> Result<ArrayRef> {
        let mut evaluated = self.run_flat(frame)?;
        faults.append(&mut evaluated.faults);
        evaluated.into_array(frame.rows)
    }

    fn run_node(&self, frame: &Frame) -> Result<Evaluated> {
        let children = &self.node.children;
        match &self.node.kind {
            Kind::Input(input) => Ok(Evaluated::new(frame.get(*input)?.clone(), Vec::new())),
            Kind::Literal(value) => {
                Ok(Evaluated { values: ColumnarValue::Scalar(value.clone()), faults: Vec::new() })
            }
            Kind::Call { kernel, .. } => call(kernel, children, frame),
            Kind::Contained => {
                let mut evaluated = children[0].run(frame)?;
                evaluated.contain(frame.rows)?;
                Ok(evaluated)
            }
            Kind::Logic(connective) => branch::logic(*connective, children, frame),
            Kind::Case => branch::case(children, frame),
            Kind::Let(variable) => {
                let (mut inner, mut faults) = (frame.clone(), Vec::new());
                inner.bind(*variable, children[0].run_array(frame, &mut faults)?);
                Ok(Evaluated::new(children[1].run_array(&inner, &mut faults)?, faults))
            }
            Kind::Lambda { traversal, parameters } => {
                lambda::run(*traversal, parameters, &self.node, frame)
            }
        }
    }

    /// Computes each of the dictionary's entries once, and NULL as one more.
    fn run_on_entries(
        &self,
        input: Input,
        dictionary: &DictionaryArray<Int32Type>,
    ) -> Result<Evaluated> {
        let (mut keys, mut entries) = (dictionary.keys().clone(), dictionary.values().clone());
        if keys.null_count() > 0 {
            let null_key = entries.len() as i32;
            keys = Int32Array::from_iter_values(keys.iter().map(|key| key.unwrap_or(null_key)));
            entries = concat(&[&entries, &new_null_array(entries.data_type(), 1)])?;
        }
        let count = entries.len();
        let mut evaluated = self.run_node(&Frame::new(count, vec![(input, entries)]))?;
        let faults = faults_by_key(std::mem::take(&mut evaluated.faults), keys.values());
        let results = evaluated.into_array(count)?;
        if results.data_type() != &DataType::Utf8 {
            return Ok(Evaluated::new(take(&results, &keys, None)?, faults));
        }
        let keys = keys.values();
        let nulls = results.nulls().map(|nulls| {
            let is_valid = |row: usize| nulls.is_valid(keys[row] as usize);
            NullBuffer::new(BooleanBuffer::collect_bool(keys.len(), is_valid))
        });
        let encoded = DictionaryArray::try_new(Int32Array::new(keys.clone(), nulls), results)?;
        Ok(Evaluated::new(Arc::new(encoded), faults))
    }
}

fn call(kernel: &Kernel, arguments: &[Expression], frame: &Frame) -> Result<Evaluated> {
    let mut faults = Vec::new();
    let mut values = Vec::with_capacity(arguments.len());
    for argument in arguments {
        let mut evaluated = argument.run_flat(frame)?;
        faults.append(&mut evaluated.faults);
        values.push(evaluated.values);
    }
    let outcome = kernel(&values, frame.rows)?;
    faults.extend(outcome.failures.iter().map(Fault::from));
    Ok(Evaluated::new(outcome.values, faults))
}

/// Gives each row the faults of its dictionary entry.
fn faults_by_key(of_entries: Vec<Fault>, keys: &[i32]) -> Vec<Fault> {
    if of_entries.is_empty() {
        return of_entries;
    }
    let by_entry = of_entries.into_iter().into_group_map_by(|fault| fault.row);
    let of_rows = keys.iter().enumerate().flat_map(|(row, &key)| {
        let faults = by_entry.get(&(key as usize)).into_iter().flatten();
        faults.map(move |fault| Fault { row, ..fault.clone() })
    });
    of_rows.collect()
}
