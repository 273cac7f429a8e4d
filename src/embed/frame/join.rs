//! The interval join of two streams.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, JoinType, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::normalize_col_with_schemas_and_ambiguity_check;
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{DataFrame, Expr, cast};

use super::columns::{Columns, restore, result_name};
use super::{Events, frame_of, millis};
use crate::dataflow::OperatorExec;
use crate::embed::query::Query;
use crate::expression::Expression;
use crate::operators::{IntervalJoin, Join, JoinKind, JoinSide, Padding};
use crate::time::DEFAULT_GRACE_MS;

/// How far apart in time the rows that [`Events::join`] matches may be. Both ends are inclusive.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Within {
    before: Duration,
    after: Duration,
    grace: Option<Duration>,
}

impl Within {
    /// At most `span` apart, in either direction.
    pub fn either_side(span: Duration) -> Self {
        Self::range(span, span)
    }

    /// The right row is at most `before` earlier than the left one, and at most `after` later.
    pub fn range(before: Duration, after: Duration) -> Self {
        Self { before, after, grace: None }
    }

    /// How long a row waits for late partners: by default 24 hours. An outer join pads a row only
    /// after that.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace: Some(grace), ..self }
    }
}

impl Events {
    /// Joins rows whose keys are equal and whose times are `within` a range of each other.
    ///
    /// `on` pairs each key of this side with one of `right`. A pair of rows must also pass `filter`
    /// to match. As with [`DataFrame::join`], the result has every column of both sides, so select
    /// the ones that you need first, and [alias](DataFrame::alias) sides whose names collide.
    ///
    /// ```
    /// # use std::time::Duration;
    /// use datafusion::prelude::*;
    /// use rowtime::{DataFrameExt, Within};
    ///
    /// # #[tokio::main] async fn main() -> datafusion::error::Result<()> {
    /// let orders = dataframe!("placed" => [1_000_i64, 2_000], "id" => [1, 2])?;
    /// let shipments = dataframe!("sent" => [5_000_i64, 90_000], "order_id" => [1, 2])?;
    /// let prompt = orders.event_time(col("placed")).join(
    ///     shipments.event_time(col("sent")),
    ///     JoinType::Inner,
    ///     Within::range(Duration::ZERO, Duration::from_secs(60)),
    ///     vec![(col("id"), col("order_id"))],
    ///     None,
    /// )?;
    /// assert_eq!(prompt.count().await?, 1);
    /// # Ok(()) }
    /// ```
    pub fn join(
        self,
        right: Events,
        join_type: JoinType,
        within: Within,
        on: Vec<(Expr, Expr)>,
        filter: Option<Expr>,
    ) -> Result<DataFrame> {
        let kind = match join_type {
            JoinType::Inner => JoinKind::Inner,
            JoinType::Left | JoinType::Right => JoinKind::Left,
            JoinType::Full => JoinKind::Full,
            other => {
                return not_impl_err!(
                    "an interval join is Inner, Left, Right or Full, not {other}"
                );
            }
        };
        let mut inputs = [Columns::try_new(self)?, Columns::try_new(right)?];
        let mut sides = [0, 1].map(|_| JoinSide { keys: Vec::new(), columns: Vec::new() });
        if on.is_empty() {
            return plan_err!("an interval join needs at least one pair of keys");
        }
        for (left, right) in on {
            for (side, key) in unified([left, right], &inputs)?.iter().enumerate() {
                sides[side].keys.push(inputs[side].define(key)?.0);
            }
        }
        for (input, side) in inputs.iter_mut().zip(&mut sides) {
            for column in input.plan.schema().columns() {
                side.columns.push(input.define(&Expr::Column(column))?.0);
            }
        }

        let shown = inputs[0].plan.schema().join(inputs[1].plan.schema())?;
        let mut spans =
            [millis("a join's range", within.before)?, millis("a join's range", within.after)?];
        // The operator gives its own left side's columns first.
        let mut places: Vec<_> = (0..shown.fields().len()).collect();
        let is_swapped = join_type == JoinType::Right;
        if is_swapped {
            places.rotate_left(sides[1].columns.len());
            sides.reverse();
            spans.reverse();
        }
        let state = inputs[0].state.clone();
        let [left, right] = inputs;
        let (name, mut other) = (left.table_name()?, right.table_name()?);
        if other.to_uppercase() == name.to_uppercase() {
            other.push_str(" (right)");
        }
        let (left, right) = (left.finish(0, name.clone())?, right.finish(1, other)?);
        let mut nodes = vec![left.node, right.node];
        nodes.rotate_left(usize::from(is_swapped));

        let held: Vec<_> = sides
            .iter()
            .zip(&nodes)
            .flat_map(|(side, node)| side.columns.iter().map(|&at| node.schema().field(at).clone()))
            .enumerate()
            .map(|(index, field)| Arc::new(field.with_name(result_name(index))))
            .collect();
        let restored = shown.iter().zip(&places).map(|((relation, field), &place)| {
            (
                Column::new(relation.cloned(), field.name()),
                restore(place, field.data_type().clone()),
            )
        });
        let restored: Vec<_> = restored.collect();
        let condition = filter.map(|filter| {
            let filter = normalize_col_with_schemas_and_ambiguity_check(filter, &[&[&shown]], &[])?;
            condition(filter, &restored, held.clone(), &state)
        });
        let operator = IntervalJoin {
            join: Join { kind, sides, condition: condition.transpose()? },
            before_ms: spans[0],
            after_ms: spans[1],
            grace_ms: within.grace.map_or(Ok(DEFAULT_GRACE_MS), |grace| millis("grace", grace))?,
            padding: Padding::AfterGrace,
        };
        let root = OperatorExec::operator(&name, operator, nodes);
        let query = Query::new(root, vec![left.spec, right.spec], vec![left.table, right.table]);
        let named =
            |(column, value): (Column, Expr)| value.alias_qualified(column.relation, column.name);
        frame_of(query, restored.into_iter().map(named).collect(), state)
    }
}

/// A pair of keys, cast to the type in which DataFusion would compare them.
fn unified([left, right]: [Expr; 2], inputs: &[Columns; 2]) -> Result<[Expr; 2]> {
    let (left, right) = (inputs[0].resolve(left)?, inputs[1].resolve(right)?);
    let types = [inputs[0].type_of(&left)?, inputs[1].type_of(&right)?];
    if types[0] == types[1] {
        return Ok([left, right]);
    }
    let common = comparison_coercion(&types[0], &types[1]).ok_or_else(|| {
        plan_datafusion_err!("cannot compare {left} ({}) with {right} ({})", types[0], types[1])
    })?;
    Ok([left, right].map(|key| cast(key, common.clone())))
}

/// `filter` over the operator's own columns, which are `held`.
fn condition(
    filter: Expr,
    restored: &[(Column, Expr)],
    held: Vec<FieldRef>,
    state: &SessionState,
) -> Result<Expression> {
    let text = filter.to_string();
    let filter = filter.transform_up(|part| {
        let found = restored.iter().find(|(column, _)| part.try_as_col() == Some(column));
        Ok(found.map_or(Transformed::no(part), |(_, value)| Transformed::yes(value.clone())))
    })?;
    let schema = DFSchema::try_from(Schema::new(held))?;
    let physical = state.create_physical_expr(filter.data, &schema)?;
    let condition = Expression::physical(physical, schema.as_arrow())?.named(&text);
    match condition.data_type() {
        DataType::Boolean => Ok(condition),
        other => plan_err!("a join's filter must be Boolean, and {text} is {other}"),
    }
}
