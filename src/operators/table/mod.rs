//! Operators on a table's changes: upserts and tombstones by key.
//!
//! The `keys` of a windowed table include its window bounds.

mod contents;
mod filter;
mod retract;

pub(crate) use contents::FinalContents;
pub(crate) use filter::TableFilter;
pub(super) use retract::Change;
pub(crate) use retract::Retract;

use super::keyed::Arrivals;
use crate::error::Result;

/// Drops the rows that have no key. A key of several columns may have NULL in some of them.
fn admit(keys: &[usize], arrivals: &mut Arrivals) -> Result<Vec<i64>> {
    if keys.len() == 1 {
        arrivals.drop_null_keys(0, keys)?;
    }
    Ok(Vec::new())
}
