//! Logical steps to operators, which know columns by position.

mod lowered;
mod stateful;

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::demand::{Demand, demands, of_input};
use super::{Column, ColumnId, Definition, Graph, Op, ROWTIME, Stamp, Step, StepId};
use crate::dataflow::{Node, Operator, OperatorExec};
use crate::expression::{Expression, TableCall};
use crate::operators::{
    Explode, Filter, FinalContents, Limit, Project, Projected, Restamp, TableFilter, Trim, Union,
};
use lowered::Lowered;

/// What the plan reads of one relation's input.
#[derive(Debug)]
pub(in crate::plan) struct Reading {
    pub relation: usize,
    /// Indices into the columns of its [`Op::Source`].
    pub projection: Vec<usize>,
    pub needs_time: bool,
}

/// The operator of each of `roots`, and the sources beneath them in the catalog's order.
pub(in crate::plan) fn lower(
    graph: &Graph,
    order: &[StepId],
    roots: &[StepId],
) -> (Vec<Node>, Vec<Reading>) {
    let demands = demands(graph, order, roots);
    let mut lowered = HashMap::new();
    let mut readings = Vec::new();
    for (id, (step, wanted)) in graph.steps.iter().zip(&demands).enumerate() {
        if let (Op::Source { relation, columns, .. }, Some(wanted)) = (&step.op, wanted) {
            let projection = columns.iter().positions(|it| wanted.contains(&it.id)).collect_vec();
            let columns = projection.iter().map(|&index| &columns[index]).collect_vec();
            lowered.insert(id, Lowered::source(&step.owner.name, readings.len(), &columns));
            let needs_time = wanted.contains(&ROWTIME);
            readings.push(Reading { relation: *relation, projection, needs_time });
        }
    }
    let mut aggregations = HashSet::new();
    for &id in order {
        if let (step, Some(wanted), false) =
            (&graph.steps[id], &demands[id], lowered.contains_key(&id))
        {
            let wanted = wanted.iter().copied().filter(|&id| id != ROWTIME).collect();
            let lowering = Lowering { step, wanted };
            let inputs = step.inputs.iter().enumerate();
            let inputs = inputs.map(|(side, input)| lowering.narrowed(&lowered[input], side));
            let mut output = lowering.lower(&inputs.collect_vec());
            if matches!(&step.op, Op::Aggregate(it) if !aggregations.insert(&it.output)) {
                output.node = OperatorExec::repeated(output.node);
            }
            lowered.insert(id, output);
        }
    }
    (roots.iter().map(|root| lowered[root].node.clone()).collect(), readings)
}

struct Lowering<'a> {
    step: &'a Step,
    wanted: Demand,
}

impl Lowering<'_> {
    fn lower(&self, inputs: &[Lowered]) -> Lowered {
        let input = &inputs[0];
        match &self.step.op {
            Op::Merge | Op::Topic if inputs.len() > 1 => {
                let ids = self.wanted.iter().copied().collect_vec();
                let inputs = inputs.iter().map(|input| self.only(input, &ids).node);
                Lowered::new(self.node(Union, inputs.collect()), ids)
            }
            Op::Source { .. } | Op::Merge | Op::Topic | Op::Settle { .. } => input.clone(),
            Op::Extend(definitions) => self.extend(input, definitions),
            &Op::Filter { ref predicate, keep_tombstones } => {
                self.over(input, Filter { predicate: input.expression(predicate), keep_tombstones })
            }
            &Op::TableFilter { ref predicate, ref keys, expiry, old_row } => {
                let (predicate, keys) = (input.expression(predicate), input.all(keys));
                let expiry = expiry.map(|(end, open_ms)| (input.position(end), open_ms));
                self.over(input, TableFilter { predicate, keys, expiry, old_row })
            }
            Op::Explode(calls) => {
                let moved = |(_, call): &(_, TableCall)| TableCall {
                    argument: input.expression(&call.argument),
                    ..call.clone()
                };
                let results = calls.iter().map(|(id, _)| *id).collect_vec();
                let kept = self.wanted.iter().copied().filter(|id| !results.contains(id));
                let (columns, mut positions) = input.gather(kept);
                positions.extend(results.into_iter().zip(columns.len()..));
                let explode = Explode { columns, calls: calls.iter().map(moved).collect() };
                Lowered { positions, ..self.over(input, explode) }
            }
            Op::Restamp(stamp) => {
                let Stamp { column: Column { id, name, .. }, unit, format } = stamp.clone();
                self.over(input, Restamp { column: input.position(id), name, unit, format })
            }
            Op::Aggregate(aggregation) => self.aggregate(input, aggregation),
            Op::Join(joining) => self.join([input, &inputs[1]], joining),
            Op::FinalContents { keys, bounds } => {
                let stored = keys.iter().chain(&self.wanted).copied().unique().collect_vec();
                let input = self.only(input, &stored);
                self.over(
                    &input,
                    FinalContents { keys: input.all(keys), bounds: input.all(bounds) },
                )
            }
            Op::TimeRange(column, range) => {
                let window_start = column.map(|id| input.position(id));
                self.over(input, Trim::Outside { window_start, range: range.clone() })
            }
            Op::SkipKeyless(keys) => self.over(input, Trim::Keyless(input.all(keys))),
            Op::SkipTombstones => self.over(input, Trim::Tombstones),
            Op::Output(columns) => {
                let columns = columns.iter().map(|(name, of)| (name.clone(), input.projected(of)));
                self.project(input, columns.collect(), [])
            }
            &Op::Limit(rows) => self.over(input, Limit { rows }),
        }
    }

    fn node(&self, operator: impl Operator, inputs: Vec<Node>) -> Node {
        OperatorExec::operator(&self.step.owner.name, operator, inputs)
    }

    /// An operator that leaves its input's columns where they are.
    fn over(&self, input: &Lowered, operator: impl Operator) -> Lowered {
        let node = self.node(operator, vec![input.node.clone()]);
        Lowered { node, positions: input.positions.clone() }
    }

    fn project(
        &self,
        input: &Lowered,
        columns: Vec<(String, Projected)>,
        ids: impl IntoIterator<Item = ColumnId>,
    ) -> Lowered {
        Lowered::new(self.node(Project { columns }, vec![input.node.clone()]), ids)
    }

    /// Just the columns `ids`, in that order.
    fn only(&self, input: &Lowered, ids: &[ColumnId]) -> Lowered {
        if input.all(ids).into_iter().eq(0..input.width()) {
            return input.clone();
        }
        self.project(
            input,
            ids.iter().map(|&id| input.passed(input.position(id))).collect(),
            ids.iter().copied(),
        )
    }

    /// Input `side` without the columns that this step would only copy in vain.
    fn narrowed(&self, input: &Lowered, side: usize) -> Lowered {
        let op = &self.step.op;
        if !matches!(
            op,
            Op::Filter { .. } | Op::TableFilter { .. } | Op::Aggregate(_) | Op::Join(_)
        ) {
            return input.clone();
        }
        let read = of_input(op, side, self.wanted.clone());
        let (columns, positions) = input.gather(read.into_iter().filter(|&id| id != ROWTIME));
        if columns.len() == input.width() {
            return input.clone();
        }
        Lowered {
            positions,
            ..self.project(input, columns.into_iter().map(|at| input.passed(at)).collect(), [])
        }
    }

    /// Columns that are only renamed need no operator.
    fn extend(&self, input: &Lowered, definitions: &[Definition]) -> Lowered {
        let defined: HashMap<_, _> = definitions.iter().map(|each| (each.0.id, each)).collect();
        let (mut columns, mut positions) = (Vec::new(), HashMap::new());
        let mut placed = HashMap::new();
        for &id in &self.wanted {
            let (name, value) = match defined.get(&id) {
                Some((column, value)) => (column.name.clone(), input.projected(value)),
                None => input.passed(input.position(id)),
            };
            let copied = value.expression().and_then(Expression::as_column);
            let copied = copied.filter(|&position| position < input.width());
            let position =
                copied.map_or(columns.len(), |of| *placed.entry(of).or_insert(columns.len()));
            if position == columns.len() {
                let value = match value {
                    Projected::Value(column) if copied.is_some() => Projected::Key(column),
                    other => other,
                };
                columns.push((copied, (name, value)));
            }
            positions.insert(id, position);
        }
        if let Some(copied) = columns.iter().map(|(of, _)| *of).collect::<Option<Vec<_>>>() {
            positions.values_mut().for_each(|position| *position = copied[*position]);
            return Lowered { node: input.node.clone(), positions };
        }
        let columns = columns.into_iter().map(|(_, column)| column).collect();
        Lowered { positions, ..self.project(input, columns, []) }
    }
}
