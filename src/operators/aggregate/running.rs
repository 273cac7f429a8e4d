//! GROUP BY without a window, over a stream or a table.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, SchemaRef};
use itertools::izip;
use serde::{Deserialize, Serialize};

use super::groups::{Groups, Slots};
use super::{Emit, Grouping};
use crate::aggregate::Action;
use crate::dataflow::{AtEnd, Batch, Core, END_OF_INPUT, Ledger, Operator, Runtime, snapshot};
use crate::error::Result;
use crate::operators::keyed::{self, Arrivals, Context, Keyed, Ranked, Shard, Stamped, null_keys};
use crate::operators::table::Change;
use crate::state::{Directory, Keys};
use crate::time::Watermark;

/// No row is late and no group is forgotten: one that a table's deletes have emptied stays, with a
/// COUNT of 0.
#[derive(Debug)]
pub(crate) struct RunningAggregate {
    pub grouping: Grouping,
    /// `Changes`, or `Contents` for one row a group at the end of input.
    pub emit: Emit,
    /// Over a table: the input's column of [`Change`]s, from [`crate::operators::Retract`].
    pub retraction: Option<usize>,
}

struct RunningShard {
    operator: Arc<RunningAggregate>,
    batch_size: usize,
    key_types: Vec<DataType>,
    state: State,
    groups: Groups,
    changes: Option<Batch>,
    /// The slots still to give at the end of input.
    remaining: Range<u32>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    keys: Keys,
    by_code: Directory<u32>,
    slots: Slots,
    /// By slot, which is in order of arrival.
    groups: Vec<Group>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Group {
    code: u64,
    arrived: u64,
    time: i64,
}

impl RunningShard {
    /// Each row's slot, and the ROWTIME of its group after it.
    fn locate(&mut self, rows: &mut Batch) -> Result<(Vec<u32>, Vec<i64>)> {
        let State { keys, by_code, slots, groups } = &mut self.state;
        let codes = self.operator.grouping.encode(rows, keys)?;
        let arrivals = izip!(by_code.places(&codes), &codes, &rows.times, &rows.positions);
        let locate = |(place, &code, &time, &arrived)| {
            let place = by_code.settle(place, code, || {
                groups.push(Group { code, arrived, time });
                slots.allocate()
            });
            by_code[place]
        };
        let located: Vec<u32> = arrivals.map(locate).collect();
        let stamp = |(&slot, &time): (&u32, &i64)| {
            let latest = &mut groups[slot as usize].time;
            *latest = time.max(*latest);
            *latest
        };
        let times = located.iter().zip(&rows.times).map(stamp).collect();
        self.groups.cover(slots);
        Ok((located, times))
    }
}

/// What a table's changes do to their groups, and which of the rows give a result. An update that
/// stays in its group gives only one.
fn retract(slots: &[u32], rows: &Batch, changes: &[i32], emit: bool) -> (Vec<Action>, Vec<u32>) {
    let (mut actions, mut emitted) = (Vec::new(), Vec::new());
    for (at, (&slot, &change)) in slots.iter().zip(changes).enumerate() {
        let row = at as u32;
        let adds = change == Change::New as i32;
        actions.push(if adds { Action::Add { slot, row } } else { Action::Undo { slot, row } });
        let stays = change == Change::Replaced as i32
            && slots.get(at + 1) == Some(&slot)
            && rows.positions[at + 1] == rows.positions[at] + 1;
        if emit && !stays {
            actions.push(Action::Emit(slot));
            emitted.push(row);
        }
    }
    (actions, emitted)
}

impl Shard for RunningShard {
    fn push(&mut self, mut inputs: Vec<Batch>, _: Arc<Stamped>) -> Result<()> {
        let mut rows = inputs.remove(0);
        let (slots, times) = self.locate(&mut rows)?;
        let emit = self.operator.emit == Emit::Changes;
        let mut changes = rows.with_columns(rows.select(&self.operator.grouping.keys));
        changes.times = times.into();
        if let Some(column) = self.operator.retraction {
            let kinds = rows.columns[column].as_primitive::<arrow::datatypes::Int32Type>();
            let (actions, emitted) = retract(&slots, &rows, kinds.values(), emit);
            changes = changes.take(emitted)?;
            changes.columns.extend(self.groups.perform(&actions, Some(&rows))?);
        } else if emit {
            changes.columns.extend(self.groups.add_and_emit(&slots, &rows)?);
        } else {
            self.groups.add(&slots, &rows)?;
        }
        self.changes = emit.then_some(changes);
        Ok(())
    }

    fn finish(&mut self, _: AtEnd) -> Result<()> {
        if self.operator.emit != Emit::Changes {
            self.remaining = 0..self.state.groups.len() as u32;
        }
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Ranked>> {
        let slots: Vec<u32> = self.remaining.by_ref().take(self.batch_size).collect();
        if slots.is_empty() {
            return Ok(self.changes.take().map(Ranked::from));
        }
        let groups = &self.state.groups[slots[0] as usize..][..slots.len()];
        let codes = groups.iter().map(|group| group.code).collect();
        let mut columns = self.state.keys.decode(codes, &self.key_types)?;
        columns.extend(self.groups.drain(&slots)?);
        let times = groups.iter().map(|group| group.time).collect();
        let positions = vec![END_OF_INPUT; slots.len()].into();
        let ranks = groups.iter().map(|group| (0, 0, group.arrived)).collect();
        Ok(Some(Ranked { batch: Batch { columns, times, positions, deleted: None }, ranks }))
    }

    fn bytes(&self) -> usize {
        let State { keys, by_code, groups, .. } = &self.state;
        keys.bytes()
            + by_code.bytes()
            + groups.capacity() * size_of::<Group>()
            + self.groups.bytes()
    }

    fn save(&self) -> Result<Vec<u8>> {
        snapshot::to_bytes(&(&self.state, self.groups.save(None)?))
    }

    fn save_part(&mut self, share: &Range<u64>) -> Result<Vec<u8>> {
        let (mut keys, mut slots) = (self.state.keys.part(share), Vec::new());
        let mut part = State::default();
        for (slot, group) in (0..).zip(&self.state.groups) {
            if let Some(code) = keys.adopt(group.code) {
                part.by_code.add(code, part.slots.allocate());
                part.groups.push(Group { code, ..*group });
                slots.push(slot);
            }
        }
        part.keys = keys.finish();
        snapshot::to_bytes(&(part, self.groups.save(Some(&slots))?))
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        let groups: Vec<&[u8]>;
        (self.state, groups) = snapshot::from_bytes(saved)?;
        self.groups.restore(&groups)
    }
}

impl Keyed for RunningAggregate {
    fn keys(&self, _: usize) -> &[usize] {
        &self.grouping.keys
    }

    fn admit(&self, arrivals: &mut Arrivals, _: &mut Watermark) -> Result<Vec<i64>> {
        arrivals.drop_tombstones(0)?;
        // An old row with a NULL key was counted when it was new.
        let rows = &mut arrivals.inputs[0];
        if let Some((column, nulls)) = self.retraction.zip(null_keys(rows, &self.grouping.keys)) {
            let kinds = rows.columns[column].as_primitive::<arrow::datatypes::Int32Type>().values();
            let keep =
                nulls.iter().zip(kinds).map(|(valid, &kind)| valid || kind == Change::New as i32);
            *rows = rows.filter(keep.collect())?;
        }
        arrivals.drop_null_keys(0, &self.grouping.keys)?;
        Ok(Vec::new())
    }

    fn prepare(&self, _: usize, rows: &mut Batch) -> Result<Vec<ArrayRef>> {
        self.grouping.prepare(rows)
    }

    fn weight(&self) -> usize {
        self.grouping.weight(12)
    }

    fn shard(self: Arc<Self>, context: &Context) -> Box<dyn Shard> {
        Box::new(RunningShard {
            batch_size: context.batch_size,
            key_types: context.types(0, &self.grouping.keys),
            state: State::default(),
            groups: Groups::new(&self.grouping),
            changes: None,
            remaining: 0..0,
            operator: self,
        })
    }
}

impl Operator for RunningAggregate {
    fn name(&self) -> &'static str {
        "RunningAggregateExec"
    }

    fn schema(&self, inputs: &[SchemaRef]) -> SchemaRef {
        self.grouping.schema(&inputs[0], false)
    }

    fn waits_for_end(&self) -> bool {
        self.emit != Emit::Changes
    }

    fn state_bound(&self) -> Option<String> {
        Some("one group for each key, for ever".into())
    }

    fn start(
        self: Arc<Self>,
        inputs: &[SchemaRef],
        ledger: Ledger,
        runtime: &Runtime,
    ) -> Result<Box<dyn Core>> {
        keyed::start(self, inputs, ledger, runtime)
    }
}

impl fmt::Display for RunningAggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.grouping, self.emit)
    }
}
