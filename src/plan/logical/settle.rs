//! A table's final rows, without its changes wherever an aggregate can give them directly.

use std::collections::HashMap;

use super::{Graph, Op, Over, Stamp, Step, StepId, Windows, ids};
use crate::operators::{Emit, StreamTime};

/// The step that gives a step's final rows: as contents, or (`true`) for a window over them.
type Settled = HashMap<(StepId, bool), StepId>;

impl Graph {
    /// Replaces every [`Op::Settle`]. `order` has each step after its inputs.
    pub fn settle(&mut self, order: &[StepId]) {
        let mut settled = Settled::new();
        let mut without_ticks = vec![false; self.steps.len()];
        for &id in order {
            let Step { op, inputs, owner } = &mut self.steps[id];
            let tickless = inputs.iter().any(|&input| without_ticks[input]);
            match op {
                Op::Settle { emit, keys, bounds } => {
                    let (emit, keys, bounds) = (*emit, keys.clone(), bounds.clone());
                    let input = inputs[0];
                    self.owner = owner.clone();
                    let direct = self.reaggregated(input, emit, &mut settled);
                    without_ticks[id] = direct.is_none();
                    let rows = direct.unwrap_or_else(|| {
                        let contents =
                            self.add(Op::FinalContents { keys, bounds: ids(&bounds) }, vec![input]);
                        let start = bounds.into_iter().next().filter(|_| emit == Emit::Rollup);
                        let restamp = start.map(|start| {
                            Op::Restamp(Stamp { column: start, unit: None, format: None })
                        });
                        restamp.map_or(contents, |restamp| self.add(restamp, vec![contents]))
                    });
                    (self.steps[id].op, self.steps[id].inputs) = (Op::Merge, vec![rows]);
                }
                // With no aggregate beneath to say when windows close, only the end of input does.
                Op::Aggregate(aggregation) => {
                    if let Over::Windows { grace_ms, stream_time, .. } = &mut aggregation.over
                        && tickless
                    {
                        (*grace_ms, *stream_time) = (i64::MAX, StreamTime::Rows);
                    }
                }
                _ => without_ticks[id] = tickless,
            }
        }
    }

    /// A copy of the steps from `top` down to an aggregate, which is told to `emit` final rows.
    /// `None` if anything but filters and projections is in the way.
    fn reaggregated(&mut self, top: StepId, emit: Emit, settled: &mut Settled) -> Option<StepId> {
        let rollup = emit == Emit::Rollup;
        let (mut above, mut id) = (Vec::new(), top);
        let mut rows = loop {
            if let Some(&rows) = settled.get(&(id, rollup)) {
                break rows;
            }
            let step = &self.steps[id];
            match (&step.op, &step.inputs[..]) {
                (Op::Aggregate(aggregation), _) if aggregation.emit == Emit::Final && !rollup => {
                    break id;
                }
                (Op::Aggregate(aggregation), _) => {
                    let mut aggregation = aggregation.clone();
                    aggregation.emit = emit;
                    if let Over::Windows {
                        windows: Windows::Session { retention_ms, .. }, ..
                    } = &mut aggregation.over
                    {
                        retention_ms.take_if(|_| rollup);
                    }
                    let rows = self.copy(id, Op::Aggregate(aggregation), step.inputs[0]);
                    settled.insert((id, rollup), rows);
                }
                (Op::Merge | Op::Extend(_) | Op::Restamp(_), &[input])
                | (Op::Filter { .. } | Op::TableFilter { .. }, &[input]) => {
                    above.push(id);
                    id = input;
                }
                _ => return None,
            }
        };
        for id in above.into_iter().rev() {
            let op = match &self.steps[id].op {
                _ if self.steps[id].inputs == [rows] => None,
                Op::Filter { predicate, .. } | Op::TableFilter { predicate, .. } => {
                    Some(Op::Filter { predicate: predicate.clone(), keep_tombstones: rollup })
                }
                Op::Restamp(_) if rollup => Some(Op::Merge),
                other => Some(other.clone()),
            };
            rows = op.map_or(id, |op| self.copy(id, op, rows));
            settled.insert((id, rollup), rows);
        }
        Some(rows)
    }

    fn copy(&mut self, original: StepId, op: Op, input: StepId) -> StepId {
        self.steps.push(Step {
            op,
            inputs: vec![input],
            owner: self.steps[original].owner.clone(),
        });
        self.steps.len() - 1
    }
}
