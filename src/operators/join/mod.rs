//! Joins. The output is the left side's `columns`, then the right side's.
//!
//! Each join finds pairs of row ids in arrival order, and then gathers their columns at once.

mod buckets;
mod buffer;
mod chains;
mod foreign_key;
mod interval;
mod interval_shard;
mod padding;
mod search;
mod stream_table;
mod table_table;
mod tags;
mod temporal;

use std::fmt;
use std::hint::select_unpredictable;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, SchemaRef};

pub(crate) use foreign_key::ForeignKeyJoin;
pub(crate) use interval::{IntervalJoin, Padding};
pub(crate) use stream_table::StreamTableJoin;
pub(crate) use table_table::TableJoin;
pub(crate) use temporal::TemporalJoin;

use super::keyed::{Arrivals, Context};
use super::{columns_at, schema_of};
use crate::dataflow::{Batch, Ledger};
use crate::error::Result;
use crate::expression::Expression;
use crate::kernels::{entry_or, mapped};
use crate::state::NO_ROW;

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// What every join is told.
#[derive(Debug, Clone)]
pub(crate) struct Join {
    pub kind: JoinKind,
    /// Left and right.
    pub sides: [JoinSide; 2],
    /// The rest of ON, over the output's columns. A pair that fails it is no match.
    pub condition: Option<Expression>,
}

#[derive(Debug, Clone)]
pub(crate) struct JoinSide {
    /// Of the same types on both sides. A NULL in any of them matches nothing.
    pub keys: Vec<usize>,
    /// The columns to carry to the output, where they are NULL if the row is padded on this side.
    pub columns: Vec<usize>,
}

/// A RIGHT JOIN is planned as `Left` with its sides swapped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum JoinKind {
    Inner,
    Left,
    Full,
}

/// Rows of the output, as the ids of their two halves.
#[derive(Default, Clone)]
struct Pairs {
    /// [`NO_ROW`] on a side that is padded.
    ids: [Vec<u64>; 2],
    times: Vec<i64>,
    ordinals: Vec<u64>,
}

impl Pairs {
    fn with_capacity(rows: usize) -> Self {
        let ids = [(); 2].map(|()| Vec::with_capacity(rows));
        Self { ids, times: Vec::with_capacity(rows), ordinals: Vec::with_capacity(rows) }
    }

    /// Keeps the rows that are set in `keep`.
    fn retain(&mut self, keep: &BooleanBuffer) {
        if keep.has_false() {
            let mut rows = Vec::with_capacity(self.len());
            rows.extend(keep.set_indices_u32());
            self.take(&rows);
        }
    }

    /// Keeps `rows`, in that order.
    fn take(&mut self, rows: &[u32]) {
        fn pick<T: Copy + Default>(values: &mut Vec<T>, rows: &[u32]) {
            let all = &values[..];
            *values = mapped(rows, |row| entry_or(all, row as usize, T::default()));
        }
        debug_assert!(rows.iter().all(|&row| (row as usize) < self.len()));
        self.ids.iter_mut().for_each(|ids| pick(ids, rows));
        pick(&mut self.times, rows);
        pick(&mut self.ordinals, rows);
    }

    #[inline]
    fn push(&mut self, [left, right]: [u64; 2], time: i64, ordinal: u64) {
        self.ids[LEFT].push(left);
        self.ids[RIGHT].push(right);
        self.times.push(time);
        self.ordinals.push(ordinal);
    }

    fn len(&self) -> usize {
        self.times.len()
    }

    fn with_columns(self, columns: Vec<ArrayRef>) -> Batch {
        let (times, positions) = (self.times.into(), self.ordinals.into());
        Batch { columns, times, positions, deleted: None }
    }

    /// The rows that have both halves.
    fn matched(&self) -> BooleanBuffer {
        let [left, right] = &self.ids;
        BooleanBuffer::collect_bool(self.len(), |row| left[row].max(right[row]) != NO_ROW)
    }
}

/// Gathers the columns of one side's rows.
trait Gather: FnMut(usize, &[u64]) -> Result<Vec<ArrayRef>> {}
impl<F: FnMut(usize, &[u64]) -> Result<Vec<ArrayRef>>> Gather for F {}

impl Join {
    /// The carried columns, then the columns at `key` of the left input.
    fn schema(&self, inputs: &[SchemaRef], key: &[usize]) -> SchemaRef {
        let sides = self.sides.iter().zip(inputs);
        let carried = sides.flat_map(|(side, input)| columns_at(input, &side.columns));
        schema_of(carried.chain(columns_at(&inputs[LEFT], key)))
    }

    fn carried_types(&self, context: &Context) -> [Vec<DataType>; 2] {
        [LEFT, RIGHT].map(|side| context.types(side, &self.sides[side].columns))
    }

    /// Whether the side's rows come out even without a match.
    fn is_outer(&self, side: usize) -> bool {
        self.kind == JoinKind::Full || (self.kind == JoinKind::Left && side == LEFT)
    }

    /// Drops a stream's tombstones, and its NULL keys unless those come out padded.
    fn admit_stream(&self, side: usize, arrivals: &mut Arrivals) -> Result<()> {
        arrivals.drop_tombstones(side)?;
        if self.is_outer(side) {
            return Ok(());
        }
        arrivals.drop_null_keys(side, &self.sides[side].keys)
    }

    /// The rows of `pairs` that have both halves but fail the rest of ON.
    fn mismatches(
        &self,
        pairs: &Pairs,
        gather: &mut impl Gather,
        ledger: &Ledger,
    ) -> Result<Vec<usize>> {
        let Some(condition) = &self.condition else { return Ok(Vec::new()) };
        let matched = pairs.matched();
        let both = assemble(pairs.clone(), gather)?.filter(matched.clone())?;
        let holds = condition.holds(&both, ledger)?;
        let rows = matched.set_indices().zip(&holds);
        Ok(rows.filter_map(|(row, holds)| (!holds).then_some(row)).collect())
    }

    /// The output for left rows that each looked up one right row.
    fn after_lookup(
        &self,
        mut pairs: Pairs,
        mut gather: impl Gather,
        ledger: &Ledger,
    ) -> Result<Batch> {
        for row in self.mismatches(&pairs, &mut gather, ledger)? {
            pairs.ids[RIGHT][row] = NO_ROW;
        }
        if self.kind == JoinKind::Inner {
            pairs.retain(&pairs.matched());
        }
        assemble(pairs, &mut gather)
    }

    /// The output of a join of tables, where a pair with neither half is a tombstone. In an
    /// inner join a pair that fails the rest of ON becomes one.
    fn after_changes(
        &self,
        mut pairs: Pairs,
        mut gather: impl Gather,
        ledger: &Ledger,
    ) -> Result<Batch> {
        for row in self.mismatches(&pairs, &mut gather, ledger)? {
            pairs.ids[RIGHT][row] = NO_ROW;
            if self.kind == JoinKind::Inner {
                pairs.ids[LEFT][row] = NO_ROW;
            }
        }
        let [left, right] = &pairs.ids;
        let deleted =
            BooleanBuffer::collect_bool(pairs.len(), |row| left[row] & right[row] == NO_ROW);
        let deleted = deleted.has_true().then_some(deleted);
        Ok(Batch { deleted, ..assemble(pairs, &mut gather)? })
    }
}

fn assemble(pairs: Pairs, gather: &mut impl Gather) -> Result<Batch> {
    let mut columns = gather(LEFT, &pairs.ids[LEFT])?;
    columns.extend(gather(RIGHT, &pairs.ids[RIGHT])?);
    Ok(pairs.with_columns(columns))
}

/// `[left, right]`, from the values of `side` and of the other side.
#[inline]
fn by_side(side: usize, own: u64, other: u64) -> [u64; 2] {
    let left = select_unpredictable(side == LEFT, own, other);
    [left, own ^ other ^ left]
}

impl fmt::Display for Join {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            JoinKind::Inner => "inner",
            JoinKind::Left => "left",
            JoinKind::Full => "full",
        })?;
        self.condition.as_ref().map_or(Ok(()), |condition| write!(f, " if {condition}"))
    }
}
