//! AND, OR and CASE, whose later parts count only in the rows that earlier parts left open.

use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::interleave;
use datafusion::logical_expr::ColumnarValue;
use itertools::Itertools;

use super::evaluated::{Evaluated, Fault};
use super::frame::Frame;
use super::node::Cost;
use super::{Connective, Expression};
use crate::error::Result;

pub(super) fn logic(
    connective: Connective,
    terms: &[Expression],
    frame: &Frame,
) -> Result<Evaluated> {
    let mut faults = Vec::new();
    let mut open = BooleanBuffer::new_set(frame.rows);
    for term in terms {
        let holds = holds_among(term, &open, frame, &mut faults)?;
        open = match connective {
            Connective::And => holds,
            Connective::Or => &open ^ &holds,
        };
        if open.count_set_bits() == 0 {
            break;
        }
    }
    let values = match connective {
        Connective::And => open,
        Connective::Or => !&open,
    };
    Ok(Evaluated::new(Arc::new(BooleanArray::new(values, None)), faults))
}

pub(super) fn case(children: &[Expression], frame: &Frame) -> Result<Evaluated> {
    let (mut faults, mut results) = (Vec::new(), Vec::new());
    let mut picks = vec![(0, 0); frame.rows];
    let mut open = BooleanBuffer::new_set(frame.rows);
    for branch in children.chunks(2) {
        let (taken, result) = match branch {
            [when, then] => (holds_among(when, &open, frame, &mut faults)?, then),
            otherwise => (open.clone(), &otherwise[0]),
        };
        let is_else = branch.len() == 1;
        if taken.count_set_bits() == 0 && !is_else {
            continue;
        }
        let (mut evaluated, gathered) = run_among(result, &taken, frame)?;
        faults.append(&mut evaluated.faults);
        let is_scalar = matches!(evaluated.values, ColumnarValue::Scalar(_));
        for (rank, row) in taken.set_indices().enumerate() {
            let index = if gathered { rank } else { row };
            picks[row] = (results.len(), if is_scalar { 0 } else { index });
        }
        results.push(evaluated.into_array(1)?);
        open = &open ^ &taken;
    }
    let values = interleave(&results.iter().map(AsRef::as_ref).collect_vec(), &picks)?;
    Ok(Evaluated::new(values, faults))
}

/// Those of `rows` in which `condition` is true.
fn holds_among(
    condition: &Expression,
    rows: &BooleanBuffer,
    frame: &Frame,
    faults: &mut Vec<Fault>,
) -> Result<BooleanBuffer> {
    let (mut evaluated, gathered) = run_among(condition, rows, frame)?;
    faults.append(&mut evaluated.faults);
    if !gathered {
        return Ok(&evaluated.truth(frame.rows) & rows);
    }
    let mut holds = BooleanBufferBuilder::new(frame.rows);
    holds.append_n(frame.rows, false);
    let truth = evaluated.truth(rows.count_set_bits());
    for (row, _) in rows.set_indices().zip(&truth).filter(|(_, is_true)| *is_true) {
        holds.set_bit(row, true);
    }
    Ok(holds.finish())
}

/// Computes at least `rows`, with the faults of those alone. The flag says that the values are
/// those of `rows` only, gathered together.
fn run_among(
    expression: &Expression,
    rows: &BooleanBuffer,
    frame: &Frame,
) -> Result<(Evaluated, bool)> {
    if expression.node.cost == Cost::Slight || rows.count_set_bits() == frame.rows {
        let mut evaluated = expression.run_flat(frame)?;
        evaluated.faults.retain(|fault| rows.value(fault.row));
        return Ok((evaluated, false));
    }
    let origins = UInt32Array::from(rows.set_indices_u32().collect_vec());
    let mut evaluated = expression.run_flat(&frame.take(&expression.node.inputs, &origins)?)?;
    evaluated.trace_to(origins.values());
    Ok((evaluated, true))
}
