//! Logical steps to operators, which know columns by position.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

use super::demand::{Demand, demands};
use super::{
    Aggregation, Column, ColumnId, Definition, Graph, Joining, Method, Op, Over, ROWTIME, Stamp,
    Step, StepId, Windows,
};
use crate::aggregate::AggregateCall;
use crate::dataflow::{Node, Operator, OperatorExec};
use crate::expression::{Expression, TableCall};
use crate::operators::{
    Explode, Filter, FinalContents, ForeignKeyJoin, Grouping, IntervalJoin, Join, JoinSide, Limit,
    Project, Projected, Restamp, Retract, RunningAggregate, SessionAggregate, StreamTableJoin,
    TableFilter, TableJoin, TemporalJoin, Trim, Union, WindowAggregate,
};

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
    all_columns: bool,
) -> (Vec<Node>, Vec<Reading>) {
    let demands = demands(graph, order, roots);
    let mut lowered = HashMap::new();
    let mut readings = Vec::new();
    for (id, (step, wanted)) in graph.steps.iter().zip(&demands).enumerate() {
        if let (Op::Source { relation, columns, .. }, Some(wanted)) = (&step.op, wanted) {
            let is_pseudo = |column: &Column| matches!(&*column.name, "ROWPARTITION" | "ROWOFFSET");
            let read = |column: &Column| {
                wanted.contains(&column.id) || (all_columns && !is_pseudo(column))
            };
            let projection = columns.iter().positions(read).collect_vec();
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
            let inputs = step.inputs.iter().map(|input| &lowered[input]).collect_vec();
            let wanted = wanted.iter().copied().filter(|&id| id != ROWTIME).collect();
            let mut output = Lowering { step, wanted }.lower(&inputs);
            if matches!(&step.op, Op::Aggregate(it) if !aggregations.insert(&it.output)) {
                output.node = OperatorExec::repeated(output.node);
            }
            lowered.insert(id, output);
        }
    }
    (roots.iter().map(|root| lowered[root].node.clone()).collect(), readings)
}

/// An operator, and where its output has each column. Several columns may share a position.
#[derive(Clone)]
struct Lowered {
    node: Node,
    positions: HashMap<ColumnId, usize>,
}

impl Lowered {
    fn new(node: Node, columns: impl IntoIterator<Item = ColumnId>) -> Self {
        Self { node, positions: columns.into_iter().zip(0..).collect() }
    }

    fn source(name: &str, index: usize, columns: &[&Column]) -> Self {
        let fields =
            columns.iter().map(|each| Field::new(&each.name, each.data_type.clone(), true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        Self::new(OperatorExec::source(name, index, schema), columns.iter().map(|each| each.id))
    }

    fn width(&self) -> usize {
        self.node.schema().fields().len()
    }

    fn position(&self, id: ColumnId) -> usize {
        if id == ROWTIME { self.width() } else { self.positions[&id] }
    }

    fn all(&self, ids: &[ColumnId]) -> Vec<usize> {
        ids.iter().map(|&id| self.position(id)).collect()
    }

    fn expression(&self, expression: &Expression) -> Expression {
        expression.remap(&|id| self.position(id))
    }

    fn projected(&self, projected: &Projected) -> Projected {
        match projected {
            Projected::Value(value) => Projected::Value(self.expression(value)),
            Projected::Key(key) => Projected::Key(self.expression(key)),
            Projected::Deleted => Projected::Deleted,
        }
    }

    /// The column `id`, passed on untouched.
    fn passed(&self, id: ColumnId) -> (String, Projected) {
        let (position, schema) = (self.position(id), self.node.schema());
        let field = schema.field(position);
        let column = Expression::column(position, field.name(), field.data_type().clone());
        (field.name().clone(), Projected::Key(column))
    }
}

struct Lowering<'a> {
    step: &'a Step,
    wanted: Demand,
}

impl Lowering<'_> {
    fn lower(&self, inputs: &[&Lowered]) -> Lowered {
        let input = inputs[0];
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
                let mut output =
                    self.over(input, Explode { calls: calls.iter().map(moved).collect() });
                output.positions.extend(calls.iter().map(|(id, _)| *id).zip(input.width()..));
                output
            }
            Op::Restamp(stamp) => {
                let Stamp { column: Column { id, name, .. }, unit, format } = stamp.clone();
                self.over(input, Restamp { column: input.position(id), name, unit, format })
            }
            Op::Aggregate(aggregation) => self.aggregate(input, aggregation),
            Op::Join(joining) => self.join([input, inputs[1]], joining),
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
        self.project(input, ids.iter().map(|&id| input.passed(id)).collect(), ids.iter().copied())
    }

    /// Columns that are only renamed need no operator.
    fn extend(&self, input: &Lowered, definitions: &[Definition]) -> Lowered {
        let defined: HashMap<_, _> = definitions.iter().map(|each| (each.0.id, each)).collect();
        let (mut columns, mut positions) = (Vec::new(), HashMap::new());
        let mut placed = HashMap::new();
        for &id in &self.wanted {
            let (name, value) = match defined.get(&id) {
                Some((column, value)) => (column.name.clone(), input.projected(value)),
                None => input.passed(id),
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

    fn aggregate(&self, input: &Lowered, aggregation: &Aggregation) -> Lowered {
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

    fn join(&self, inputs: [&Lowered; 2], joining: &Joining) -> Lowered {
        let (mut positions, mut width) = (HashMap::new(), 0);
        let sides = [0, 1].map(|side| {
            let mut columns = indexmap::IndexSet::new();
            for id in joining.carried(side, &self.wanted) {
                positions.insert(id, width + columns.insert_full(inputs[side].position(id)).0);
            }
            width += columns.len();
            JoinSide {
                keys: inputs[side].all(&joining.keys[side]),
                columns: Vec::from_iter(columns),
            }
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
