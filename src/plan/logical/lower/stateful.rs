//! The operators of aggregates and joins.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Lowered, Lowering};
use crate::aggregate::AggregateCall;
use crate::operators::{
    ForeignKeyJoin, Grouping, IntervalJoin, Join, JoinSide, Retract, RunningAggregate,
    SessionAggregate, StreamTableJoin, TableJoin, TemporalJoin, WindowAggregate,
};
use crate::plan::logical::{Aggregation, Joining, Method, Over, Windows};

impl Lowering<'_> {
    pub(super) fn aggregate(&self, input: &Lowered, aggregation: &Aggregation) -> Lowered {
        let Aggregation { keys, calls, output, over, emit } = aggregation.clone();
        let (mut input, mut retraction) = (input.clone(), None);
        if let Over::Table(identity) = &over {
            let arguments = calls.iter().flat_map(|call| &call.arguments);
            let stored = identity.iter().chain(&keys).chain(arguments).copied().unique();
            input = self.only(&input, &stored.collect_vec());
            retraction = Some(input.width());
            input = self.over(&input, Retract { keys: input.all(identity) });
        }
        let moved =
            |call: AggregateCall| AggregateCall { arguments: input.all(&call.arguments), ..call };
        let grouping =
            Grouping { keys: input.all(&keys), calls: calls.into_iter().map(moved).collect() };
        let inputs = vec![input.node];
        let node = match over {
            Over::Stream | Over::Table(_) => {
                self.node(RunningAggregate { grouping, emit, retraction }, inputs)
            }
            Over::Windows { windows: Windows::Time(windows), grace_ms, stream_time } => self
                .node(WindowAggregate { grouping, windows, grace_ms, emit, stream_time }, inputs),
            Over::Windows {
                windows: Windows::Session { gap_ms, retention_ms },
                grace_ms,
                stream_time,
            } => {
                let sessions = SessionAggregate {
                    grouping,
                    gap_ms,
                    grace_ms,
                    retention_ms,
                    emit,
                    stream_time,
                };
                self.node(sessions, inputs)
            }
        };
        Lowered::new(node, output)
    }

    pub(super) fn join(&self, inputs: [&Lowered; 2], joining: &Joining) -> Lowered {
        let (mut positions, mut width) = (HashMap::new(), 0);
        let sides = [0, 1].map(|side| {
            let (columns, places) = inputs[side].gather(joining.carried(side, &self.wanted));
            positions.extend(places.into_iter().map(|(id, place)| (id, width + place)));
            width += columns.len();
            JoinSide { keys: inputs[side].all(&joining.keys[side]), columns }
        });
        positions.extend(joining.output_key.iter().copied().zip(width..));
        let condition =
            joining.condition.as_ref().map(|condition| condition.remap(&|id| positions[&id]));
        let join = Join { kind: joining.kind, sides, condition };
        let nodes = inputs.map(|input| input.node.clone()).to_vec();
        let node = match joining.method {
            Method::Interval { before_ms, after_ms, grace_ms, padding } => {
                self.node(IntervalJoin { join, before_ms, after_ms, grace_ms, padding }, nodes)
            }
            Method::StreamTable => self.node(StreamTableJoin { join }, nodes),
            Method::Temporal { grace_ms } => self.node(TemporalJoin { join, grace_ms }, nodes),
            Method::Table => self.node(TableJoin { join }, nodes),
            Method::ForeignKey { ref primary_key } => {
                self.node(ForeignKeyJoin { join, primary_key: inputs[0].all(primary_key) }, nodes)
            }
        };
        Lowered { node, positions }
    }
}
