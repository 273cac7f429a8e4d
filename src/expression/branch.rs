//! AND, OR and CASE, whose later parts count only in the rows that earlier parts left open.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{interleave, nullif};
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

/// What one branch of a CASE gives, in the rows that take it.
struct Outcome {
    taken: BooleanBuffer,
    values: ColumnarValue,
    /// Whether there are values for those rows only.
    gathered: bool,
}

pub(super) fn case(children: &[Expression], frame: &Frame) -> Result<Evaluated> {
    let (mut faults, mut outcomes) = (Vec::new(), Vec::new());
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
        open = &open ^ &taken;
        outcomes.push(Outcome { taken, values: evaluated.values, gathered });
    }
    Ok(Evaluated::new(combine(outcomes, frame.rows)?, faults))
}

fn combine(outcomes: Vec<Outcome>, rows: usize) -> Result<ArrayRef> {
    // As in `SUM(CASE WHEN paid THEN price END)`, where no value need be copied.
    if let [Outcome { taken, values, gathered: false }, rest] = &outcomes[..]
        && matches!(&rest.values, ColumnarValue::Scalar(value) if value.is_null())
        && !values.data_type().is_null()
    {
        return Ok(nullif(&values.to_array(rows)?, &BooleanArray::new(!taken, None))?);
    }
    let (mut picks, mut results) = (vec![(0, 0); rows], Vec::new());
    for Outcome { taken, values, gathered } in outcomes {
        let is_scalar = matches!(values, ColumnarValue::Scalar(_));
        for (rank, row) in taken.set_indices().enumerate() {
            let index = if gathered { rank } else { row };
            picks[row] = (results.len(), if is_scalar { 0 } else { index });
        }
        results.push(values.into_array(1)?);
    }
    Ok(interleave(&results.iter().map(AsRef::as_ref).collect_vec(), &picks)?)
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
