//! `JOIN t FOR SYSTEM_TIME AS OF s.ROWTIME`.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use serde::{Deserialize, Serialize};

use super::{Join, LEFT, Pairs, RIGHT};
use crate::dataflow::{
    AtEnd, Batch, Core, END_OF_INPUT, Ledger, Operator, Reason, Runtime, snapshot,
};
use crate::error::Result;
use crate::operators::keyed::{self, Arrivals, Context, Keyed, Ranked, Shard, Stamped, null_keys};
use crate::state::{Keys, NO_ROW, RowStore, Versions};
use crate::time::{Millis, Watermark, running_max};

/// Each row of the stream (left) meets the version of the table (right) that was valid at its own
/// ROWTIME. With v1@0 and v2@30, rows at 10, 40 and 20 meet v1, v2 and v1.
///
/// A row waits until stream time is a grace period past every stream row up to itself, so rows
/// leave in the order they came. One that is already more than a grace period old is late.
#[derive(Debug)]
pub(crate) struct TemporalJoin {
    pub join: Join,
    pub grace_ms: i64,
}

/// The words of a waiting row's header.
const CODE: usize = 0;
const TIME: usize = 1;
const ORDINAL: usize = 2;
/// The stream time at which it leaves.
const LEAVES: usize = 3;
const HAS_KEY: usize = 4;

struct TemporalShard {
    operator: Arc<TemporalJoin>,
    context: Context,
    types: [Vec<DataType>; 2],
    state: State,
    step: Arc<Stamped>,
    /// The step's versions that are not yet applied: ordinal, code, time and row.
    changes: VecDeque<(u64, u64, i64, u64)>,
    ended: bool,
}

#[derive(Serialize, Deserialize)]
struct State {
    keys: Keys,
    versions: Versions,
    waiting: RowStore,
    /// The id of the first row that has not left.
    next: u64,
    /// The stream time that the steps so far have reached.
    now: i64,
}

impl TemporalShard {
    fn apply_changes_before(&mut self, ordinal: u64) {
        while let Some((_, code, time, id)) = self.changes.pop_front_if(|change| change.0 < ordinal)
        {
            self.state.versions.insert(code, time, id);
        }
    }
}

impl Shard for TemporalShard {
    fn push(&mut self, inputs: Vec<Batch>, step: Arc<Stamped>) -> Result<()> {
        let (join, grace) = (&self.operator.join, self.operator.grace_ms);
        let State { keys, versions, waiting, next, now } = &mut self.state;
        waiting.forget_before(*next);
        // A row waits for one grace period at most, and was at most another late.
        versions
            .forget_before(now.saturating_sub(grace).saturating_sub(grace), &self.types[RIGHT])?;
        if keys.is_crowded(waiting.len()) {
            keys.collect(waiting.ids().map(|id| waiting.row(id)[CODE]).chain(versions.codes()));
        }
        let (stream, changes) = (&inputs[LEFT], &inputs[RIGHT]);
        let codes = keys.encode(&changes.select(&join.sides[RIGHT].keys), changes.len())?;
        let ids = versions.stage(changes, &join.sides[RIGHT].columns)?;
        let change =
            |row: usize| (changes.positions[row], codes[row], changes.times[row], ids[row]);
        self.changes = (0..changes.len()).map(change).collect();

        let codes = keys.encode(&stream.select(&join.sides[LEFT].keys), stream.len())?;
        let words = |values: &[i64]| values.iter().map(|&value| value as u64).collect::<Vec<_>>();
        let leaves = stream.columns[stream.columns.len() - 1].as_primitive::<Int64Type>().values();
        let has_key = null_keys(stream, &join.sides[LEFT].keys)
            .map_or(vec![1; stream.len()], |nulls| nulls.iter().map(u64::from).collect());
        let header =
            [&codes[..], &words(&stream.times), &stream.positions, &words(leaves), &has_key];
        waiting.append(stream.len(), &header, &stream.select(&join.sides[LEFT].columns))?;
        (*now, self.step) = (step.clock.now(), step);
        Ok(())
    }

    fn finish(&mut self, at_end: AtEnd) -> Result<()> {
        self.ended = at_end == AtEnd::Flush;
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Ranked>> {
        let (mut pairs, mut arrived) = (Pairs::default(), Vec::new());
        for id in (self.state.next..self.state.waiting.ids().end).take(self.context.batch_size) {
            let leaves = self.state.waiting.row(id)[LEAVES] as i64;
            let trigger = self.step.clock.reaches(leaves).filter(|_| leaves < i64::MAX);
            let Some(trigger) = self.ended.then_some(END_OF_INPUT).or(trigger) else { break };
            self.apply_changes_before(trigger);
            let row = self.state.waiting.row(id);
            let version = self.state.versions.at(row[CODE], row[TIME] as i64);
            pairs.push(
                [id, if row[HAS_KEY] == 1 { version } else { NO_ROW }],
                row[TIME] as i64,
                trigger,
            );
            arrived.push(row[ORDINAL]);
        }
        if arrived.is_empty() {
            self.apply_changes_before(END_OF_INPUT);
            return Ok(None);
        }
        let State { versions, waiting, next, .. } = &mut self.state;
        let (first, mut given) = (*next, Vec::new());
        *next += arrived.len() as u64;
        let gather = |side: usize, ids: &[u64]| match side {
            LEFT => {
                given = ids.to_vec();
                waiting.gather(ids, &self.types[LEFT])
            }
            _ => versions.gather(ids, &self.types[RIGHT]),
        };
        let batch = self.operator.join.after_lookup(pairs, gather, &self.context.ledger)?;
        let ranks = given.iter().map(|id| (0, 0, arrived[(id - first) as usize])).collect();
        Ok(Some(Ranked { batch, ranks }))
    }

    fn bytes(&self) -> usize {
        self.state.keys.bytes() + self.state.versions.bytes() + self.state.waiting.bytes()
    }

    fn save(&self) -> Result<Vec<u8>> {
        snapshot::to_bytes(&self.state)
    }

    fn save_part(&mut self, share: &Range<u64>) -> Result<Vec<u8>> {
        let State { keys, versions, waiting, next, now } = &mut self.state;
        let mut keys = keys.part(share);
        let versions = versions.part(&mut keys, &self.types[RIGHT])?;
        let waiting = waiting.part(*next..waiting.ids().end, &mut keys, &self.types[LEFT])?;
        snapshot::to_bytes(&State { keys: keys.finish(), versions, waiting, next: 0, now: *now })
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        snapshot::from_bytes(saved).map(|state| self.state = state)
    }
}

impl Keyed for TemporalJoin {
    fn keys(&self, input: usize) -> &[usize] {
        &self.join.sides[input].keys
    }

    /// Appends to each stream row the stream time at which it leaves.
    fn admit(&self, arrivals: &mut Arrivals, watermark: &mut Watermark) -> Result<Vec<i64>> {
        self.join.admit_stream(LEFT, arrivals)?;
        arrivals.drop_null_keys(RIGHT, self.keys(RIGHT))?;
        let clock = watermark.stamp(&arrivals.times());
        let stream = &arrivals.inputs[LEFT];
        let on_time = BooleanBuffer::collect_bool(stream.len(), |row| {
            stream.times[row]
                >= clock[(stream.positions[row] - arrivals.first) as usize] - self.grace_ms
        });
        let detail = |time| format!("ROWTIME {time}: the table's version of that time is not kept");
        arrivals.drop_unless(LEFT, on_time, Reason::Late, detail)?;
        let stream = &mut arrivals.inputs[LEFT];
        let latest = running_max(&mut watermark.sides[LEFT], &stream.times);
        let leaves = latest.iter().map(|time| time.saturating_add(self.grace_ms).saturating_add(1));
        stream.columns.push(Arc::new(Int64Array::from_iter_values(leaves)));
        Ok(clock)
    }

    fn shard(self: Arc<Self>, context: &Context) -> Box<dyn Shard> {
        let types = self.join.carried_types(context);
        let state = State {
            keys: Keys::default(),
            versions: Versions::new(types[RIGHT].len()),
            waiting: RowStore::new(HAS_KEY + 1, types[LEFT].len()),
            next: 0,
            now: -1,
        };
        let (context, step, changes) = (context.clone(), Arc::default(), VecDeque::new());
        Box::new(TemporalShard {
            operator: self,
            context,
            types,
            state,
            step,
            changes,
            ended: false,
        })
    }
}

impl Operator for TemporalJoin {
    fn name(&self) -> &'static str {
        "TemporalJoinExec"
    }

    fn schema(&self, inputs: &[SchemaRef]) -> SchemaRef {
        self.join.schema(inputs, &[])
    }

    fn state_bound(&self) -> Option<String> {
        let grace = Millis(self.grace_ms);
        Some(format!(
            "the last {grace} of the stream, and the table with twice that of its history"
        ))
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

impl fmt::Display for TemporalJoin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; as of ROWTIME, grace {}", self.join, Millis(self.grace_ms))
    }
}
