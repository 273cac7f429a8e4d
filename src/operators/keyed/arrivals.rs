//! One step's rows on their way into a stateful operator.

use std::ops::Range;

use arrow::array::Array;
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};

use crate::dataflow::{Batch, Ledger, Reason};
use crate::error::Result;

pub(in crate::operators) struct Arrivals<'a> {
    /// Their positions are ordinals.
    pub inputs: Vec<Batch>,
    /// The ordinal of the step's first row.
    pub first: u64,
    /// The position in the run of each of the step's rows, dropped or not, by ordinal.
    pub positions: ScalarBuffer<u64>,
    pub ledger: &'a Ledger,
}

/// A row of one of two inputs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::operators) struct Turn(u32);

impl Turn {
    const NONE: Self = Self(u32::MAX);

    #[inline]
    pub fn new(side: usize, row: usize) -> Self {
        Self((row << 1 | side) as u32)
    }

    #[inline]
    pub fn side(self) -> usize {
        (self.0 & 1) as usize
    }

    #[inline]
    pub fn row(self) -> usize {
        (self.0 >> 1) as usize
    }
}

impl<'a> Arrivals<'a> {
    /// Numbers the rows of one or two inputs in arrival order, from `first`.
    pub(super) fn new(mut inputs: Vec<Batch>, first: u64, ledger: &'a Ledger) -> Self {
        let positions = if let Some(all) =
            consecutive(inputs.iter().map(|rows| &rows.positions[..]))
        {
            let shift = first.wrapping_sub(all.start);
            let whole = (inputs.len() == 1).then(|| inputs[0].positions.clone());
            for rows in inputs.iter_mut().filter(|_| shift != 0) {
                rows.positions = rows.positions.iter().map(|at| at.wrapping_add(shift)).collect();
            }
            whole.unwrap_or_else(|| all.collect::<Vec<_>>().into())
        } else if let [left, right] = &mut inputs[..] {
            let order = merge_order(&left.positions, &right.positions);
            let mut ordinals = [vec![0; left.len()], vec![0; right.len()]];
            let sides = [&left.positions[..], &right.positions[..]];
            let number = |(turn, ordinal): (&Turn, u64)| {
                ordinals[turn.side()][turn.row()] = ordinal;
                sides[turn.side()][turn.row()]
            };
            let positions =
                order.iter().zip(first..first + order.len() as u64).map(number).collect();
            [left.positions, right.positions] = ordinals.map(Into::into);
            positions
        } else {
            let ordinals: Vec<u64> = (first..first + inputs[0].len() as u64).collect();
            std::mem::replace(&mut inputs[0].positions, ordinals.into())
        };
        Self { inputs, first, positions, ledger }
    }

    /// The time of each of the step's rows by ordinal, or −1 for those dropped so far.
    pub fn times(&self) -> ScalarBuffer<i64> {
        if let [input] = &self.inputs[..]
            && input.len() == self.positions.len()
        {
            return input.times.clone();
        }
        let mut times = vec![-1; self.positions.len()];
        for input in &self.inputs {
            for (ordinal, &time) in input.positions.iter().zip(&input.times) {
                times[(ordinal - self.first) as usize] = time;
            }
        }
        times.into()
    }

    pub fn position(&self, input: usize, row: usize) -> u64 {
        self.positions[(self.inputs[input].positions[row] - self.first) as usize]
    }

    /// Drops and counts the rows of `input` that are not in `keep`. `detail` is given their time.
    pub fn drop_unless(
        &mut self,
        input: usize,
        keep: BooleanBuffer,
        reason: Reason,
        detail: impl Fn(i64) -> String,
    ) -> Result<()> {
        for row in (!&keep).set_indices() {
            let time = self.inputs[input].times[row];
            self.ledger.drop_row(reason, self.position(input, row), || detail(time));
        }
        self.inputs[input] = self.inputs[input].filter(keep)?;
        Ok(())
    }

    pub fn drop_tombstones(&mut self, input: usize) -> Result<()> {
        let Some(deleted) = self.inputs[input].deleted.take() else { return Ok(()) };
        self.drop_unless(input, !&deleted, Reason::Tombstone, |_| "the record has no value".into())
    }

    pub fn drop_null_keys(&mut self, input: usize, keys: &[usize]) -> Result<()> {
        let Some(nulls) = null_keys(&self.inputs[input], keys) else { return Ok(()) };
        self.drop_unless(input, nulls.into_inner(), Reason::NullKey, |_| "the key is NULL".into())
    }
}

/// The rows with a NULL in any of `keys`, if there are some.
pub(in crate::operators) fn null_keys(batch: &Batch, keys: &[usize]) -> Option<NullBuffer> {
    let nulls = keys.iter().filter_map(|&key| batch.columns[key].logical_nulls());
    nulls.filter(|nulls| nulls.null_count() > 0).reduce(|a, b| (a.inner() & b.inner()).into())
}

/// The rows of two inputs by position, the left one first on a tie.
pub(in crate::operators) fn merge_order(left: &[u64], right: &[u64]) -> Vec<Turn> {
    let rows = left.len() + right.len();
    if let Some(order) = place_by_position([left, right], rows) {
        return order;
    }
    let mut order = Vec::with_capacity(rows);
    let (mut l, mut r) = (0, 0);
    while l < left.len() && r < right.len() {
        let from_right = right[r] < left[l];
        order.push(Turn::new(from_right.into(), if from_right { r } else { l }));
        l += usize::from(!from_right);
        r += usize::from(from_right);
    }
    order.extend((l..left.len()).map(|row| Turn::new(0, row)));
    order.extend((r..right.len()).map(|row| Turn::new(1, row)));
    order
}

/// Where positions are distinct and close together, each says where its row goes.
fn place_by_position(sides: [&[u64]; 2], rows: usize) -> Option<Vec<Turn>> {
    let all = spanned(sides.into_iter()).filter(|all| all.end - all.start <= 4 * rows as u64)?;
    let mut order = vec![Turn::NONE; (all.end - all.start) as usize];
    for (side, positions) in sides.into_iter().enumerate() {
        for (row, position) in positions.iter().enumerate() {
            order[(position - all.start) as usize] = Turn::new(side, row);
        }
    }
    if order.contains(&Turn::NONE) {
        let mut count = 0;
        for at in 0..order.len() {
            let turn = order[at];
            order[count] = turn;
            count += usize::from(turn != Turn::NONE);
        }
        order.truncate(count);
    }
    (order.len() == rows).then_some(order)
}

/// From the first of the positions to the last.
fn spanned<'a>(inputs: impl Iterator<Item = &'a [u64]> + Clone) -> Option<Range<u64>> {
    let first = *inputs.clone().filter_map(|positions| positions.first()).min()?;
    let end = inputs.filter_map(|positions| positions.last()).max()?.checked_add(1)?;
    Some(first..end)
}

/// The range that the positions cover, each once, as they do straight from sources.
fn consecutive<'a>(inputs: impl Iterator<Item = &'a [u64]> + Clone) -> Option<Range<u64>> {
    let rows: usize = inputs.clone().map(<[_]>::len).sum();
    let all = spanned(inputs.clone()).filter(|all| all.end - all.start == rows as u64)?;
    let inputs = inputs.filter(|positions| !positions.is_empty());
    if let (Some(only), None) = (inputs.clone().next(), inputs.clone().nth(1)) {
        let differences = only.iter().zip(all.clone()).fold(0, |bits, (a, b)| bits | (a ^ b));
        return (differences == 0).then_some(all);
    }
    let mut is_missing = vec![1_u8; (all.end - all.start) as usize];
    inputs.flatten().for_each(|at| is_missing[(at - all.start) as usize] = 0);
    (!is_missing.contains(&1)).then_some(all)
}
