//! Which steps the wanted results need, and which columns of each.
//!
//! [`ROWTIME`] counts as a column here: a source that it reaches must have a time.

use std::collections::BTreeSet;

use super::{ColumnId, Graph, Joining, Method, Op, Over, ROWTIME, StepId};

pub(super) type Demand = BTreeSet<ColumnId>;

/// For each step, the columns read from it; `None` if it need not run.
pub(super) fn demands(graph: &Graph, order: &[StepId], roots: &[StepId]) -> Vec<Option<Demand>> {
    let mut has_time = vec![false; graph.steps.len()];
    for &id in order {
        let step = &graph.steps[id];
        has_time[id] = matches!(step.op, Op::Source { has_stated_time: true, .. })
            || step.inputs.iter().any(|&input| has_time[input]);
    }
    let mut demands: Vec<Option<Demand>> = vec![None; graph.steps.len()];
    roots.iter().for_each(|&root| demands[root] = Some(Demand::new()));
    for &id in order.iter().rev() {
        let (step, Some(wanted)) = (&graph.steps[id], demands[id].clone()) else { continue };
        for (side, &input) in step.inputs.iter().enumerate() {
            let demand = demands[input].get_or_insert_default();
            demand.extend(of_input(&step.op, side, wanted.clone()));
            // A stream with no time would pass before the table's first row arrived.
            let is_lookup =
                matches!(&step.op, Op::Join(it) if matches!(it.method, Method::StreamTable));
            demand.extend((is_lookup && side == 0 && has_time[step.inputs[1]]).then_some(ROWTIME));
        }
    }
    demands
}

/// What `op` reads of input `side` in order to give `wanted`.
pub(super) fn of_input(op: &Op, side: usize, mut wanted: Demand) -> Demand {
    let read: Vec<ColumnId> = match op {
        Op::Source { .. } | Op::Merge | Op::Topic | Op::SkipTombstones | Op::Limit(_) => vec![],
        Op::Extend(definitions) => {
            let used = definitions.iter().filter(|(column, _)| wanted.remove(&column.id));
            used.flat_map(|(_, value)| value.columns()).collect()
        }
        Op::Join(join) => {
            let besides = match &join.method {
                Method::Interval { .. } | Method::Temporal { .. } => &[ROWTIME][..],
                Method::ForeignKey { primary_key } if side == 0 => primary_key,
                _ => &[],
            };
            let carried = join.carried(side, &wanted).collect::<Vec<_>>();
            wanted.retain(|&id| id == ROWTIME);
            [&carried, &join.keys[side], besides].concat()
        }
        Op::Filter { predicate, .. } => predicate.columns(),
        Op::TableFilter { predicate, keys, .. } => [predicate.columns(), keys.clone()].concat(),
        Op::Explode(calls) => {
            wanted.retain(|id| calls.iter().all(|(result, _)| result != id));
            calls.iter().flat_map(|(_, call)| call.argument.columns()).collect()
        }
        Op::Restamp(stamp) => {
            wanted.remove(&ROWTIME);
            vec![stamp.column.id]
        }
        Op::Aggregate(aggregation) => {
            wanted.retain(|&id| id == ROWTIME);
            let arguments = aggregation.calls.iter().flat_map(|call| &call.arguments);
            let besides = match &aggregation.over {
                Over::Stream => &[][..],
                Over::Table(identity) => identity,
                Over::Windows { .. } => &[ROWTIME],
            };
            aggregation.keys.iter().chain(arguments).chain(besides).copied().collect()
        }
        Op::Settle { keys, .. } | Op::FinalContents { keys, .. } | Op::SkipKeyless(keys) => {
            keys.clone()
        }
        Op::TimeRange(column, _) => vec![column.unwrap_or(ROWTIME)],
        // The ROWTIME that a named result gains is no reason to refuse a source that has none.
        Op::Output(columns) => {
            let read = columns.iter().flat_map(|(_, value)| value.columns());
            read.filter(|&id| id != ROWTIME).collect()
        }
    };
    wanted.extend(read);
    wanted
}

impl Joining {
    /// The columns of input `side` that the join's output must have.
    pub(super) fn carried(&self, side: usize, wanted: &Demand) -> impl Iterator<Item = ColumnId> {
        let tested = self.condition.iter().flat_map(|condition| condition.columns());
        let (added_side, added) = &self.added;
        wanted.iter().copied().chain(tested).filter(move |id| {
            *id != ROWTIME
                && !self.output_key.contains(id)
                && added.contains(id) == (side == *added_side)
        })
    }
}
