//! Operators on a table's changes: upserts and tombstones by key.
//!
//! The `keys` of a windowed table include its window bounds.

mod contents;
mod filter;
mod retract;

pub(crate) use contents::FinalContents;
pub(crate) use filter::{OldRow, TableFilter};
pub(super) use retract::Change;
pub(crate) use retract::Retract;

use super::keyed::{Arrivals, null_keys};
use crate::dataflow::Reason;
use crate::error::Result;

/// Drops the rows that have no key. A key of several columns may have NULL in some, but not all.
fn admit(keys: &[usize], arrivals: &mut Arrivals) -> Result<Vec<i64>> {
    let nulls = keys.iter().map(|&key| null_keys(&arrivals.inputs[0], &[key]));
    let present: Option<Vec<_>> = nulls.map(|nulls| Some(nulls?.into_inner())).collect();
    if let Some(has_key) = present.into_iter().flatten().reduce(|a, b| &a | &b) {
        arrivals.drop_unless(0, has_key, Reason::NullKey, |_| "the key is NULL".into())?;
    }
    Ok(Vec::new())
}
