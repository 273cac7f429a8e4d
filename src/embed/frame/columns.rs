//! Turns DataFusion expressions over a `DataFrame` into the columns of an operator's input.
//!
//! Operators hold ksqlDB's types, whose times have milliseconds and no zone. Any other travels as
//! its raw integer, which DataFusion works out beforehand, and [`restore`] gives each its type back.

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::normalize_col;
use datafusion::logical_expr::{ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{Expr, cast, ident};
use rowtime_udfs::types::canonical;

use super::Events;
use crate::dataflow::{Node, OperatorExec};
use crate::embed::query::Table;
use crate::expression::Expression;
use crate::operators::{Project, Projected};
use crate::record::{Encoding, Format};
use crate::source::{Origin, SourceColumn, SourceSpec, TimeSpec};

pub(super) struct Columns {
    pub state: SessionState,
    pub plan: LogicalPlan,
    order_by: Option<String>,
    /// What the source gives: plain columns of `plan`, or else expressions for DataFusion.
    /// The first is the time.
    read: Vec<Expr>,
    /// Over the columns of `read`.
    defined: Vec<(String, Expression)>,
}

/// A source, the table that it reads, and the node that gives the defined columns.
pub(super) struct Side {
    pub spec: SourceSpec,
    pub table: Table,
    pub node: Node,
}

impl Columns {
    pub fn try_new(events: Events) -> Result<Self> {
        let (state, plan) = events.frame.into_parts();
        let (read, defined) = (Vec::new(), Vec::new());
        let mut columns = Self { state, plan, order_by: events.order_by, read, defined };
        let time = columns.resolve(events.time)?;
        match columns.type_of(&time)? {
            DataType::Timestamp(..) | DataType::Int64 => columns.read.push(time),
            other => {
                return plan_err!(
                    "the event time {time} is {other}: cast it to a timestamp, or to epoch \
                     milliseconds as Int64"
                );
            }
        }
        Ok(columns)
    }

    /// With qualified columns, so that equal expressions compare equal.
    pub fn resolve(&self, expr: Expr) -> Result<Expr> {
        normalize_col(expr, &self.plan)
    }

    pub fn type_of(&self, expr: &Expr) -> Result<DataType> {
        expr.get_type(self.plan.schema())
    }

    /// Adds a column for the resolved `expr`. Gives its index, and the type in which it travels.
    pub fn define(&mut self, expr: &Expr) -> Result<(usize, DataType)> {
        let (name, expr) = (expr.schema_name().to_string(), expr.clone().unalias());
        let data_type = self.type_of(&expr)?;
        let is_fine = |column: &&Column| {
            self.type_of(&Expr::Column((*column).clone())).is_ok_and(|of| !is_held_exactly(&of))
        };
        let value = if !is_held_exactly(&data_type) {
            if !data_type.is_temporal() || matches!(data_type, DataType::Interval(_)) {
                return plan_err!(
                    "{name} is {data_type}, which ksqlDB's types cannot hold: cast it"
                );
            }
            self.read(cast(expr, DataType::Int64))?
        } else if matches!(expr, Expr::Column(_)) || expr.column_refs().iter().any(is_fine) {
            self.read(expr)?
        } else {
            self.evaluate(expr)?
        };
        let held = value.data_type().clone();
        self.defined.push((name, value));
        Ok((self.defined.len() - 1, held))
    }

    fn read(&mut self, expr: Expr) -> Result<Expression> {
        let column = self.source_column(0, &expr)?;
        let index = self.read.iter().position(|read| *read == expr).unwrap_or_else(|| {
            self.read.push(expr);
            self.read.len() - 1
        });
        Ok(Expression::column(index, &column.name, column.data_type))
    }

    fn evaluate(&mut self, expr: Expr) -> Result<Expression> {
        let schema = self.plan.schema().clone();
        let physical = self.state.create_physical_expr(expr, &schema)?;
        let expression = Expression::physical(physical, schema.as_arrow())?;
        let mut moved = vec![0; schema.fields().len()];
        for index in expression.columns() {
            let read = self.read(Expr::from(schema.qualified_field(index)))?;
            moved[index] = read.as_column().unwrap_or_default();
        }
        Ok(expression.remap(&|index| moved[index]))
    }

    /// A column's own name, unless another relation of the plan has it too.
    fn stored_name<'a>(&self, expr: &'a Expr) -> Option<&'a str> {
        let name = &expr.try_as_col()?.name;
        (self.plan.schema().fields_with_unqualified_name(name).len() == 1).then_some(name)
    }

    fn source_column(&self, index: usize, expr: &Expr) -> Result<SourceColumn> {
        let name = self.stored_name(expr).map_or_else(|| format!("{expr} #{index}"), String::from);
        let data_type = self.type_of(expr)?;
        let data_type = canonical(&data_type)
            .ok_or_else(|| plan_datafusion_err!("no SQL type holds {data_type}; cast {expr}"))?;
        Ok(SourceColumn { name, quoted: true, data_type, origin: Origin::Value })
    }

    /// The name of the first table that the plan reads.
    pub fn table_name(&self) -> Result<String> {
        let mut name = String::from("events");
        self.plan.apply(|node| {
            name = match node {
                LogicalPlan::SubqueryAlias(alias) => alias.alias.table().into(),
                LogicalPlan::TableScan(scan) => scan.table_name.table().into(),
                _ => return Ok(TreeNodeRecursion::Continue),
            };
            Ok(TreeNodeRecursion::Stop)
        })?;
        Ok(name)
    }

    /// As the source with this `index` and `name`.
    pub fn finish(self, index: usize, name: String) -> Result<Side> {
        let columns = self.read.iter().enumerate().map(|(at, expr)| self.source_column(at, expr));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let is_stored = |expr: &Expr| self.stored_name(expr).is_some();
        let mut plan = self.plan.clone();
        if !self.read.iter().all(is_stored) {
            let stored = plan.schema().columns().into_iter().map(Expr::Column).filter(is_stored);
            let computed = self.read.iter().zip(&columns).filter(|(expr, _)| !is_stored(expr));
            let all = stored.chain(computed.map(|(expr, to)| expr.clone().alias(&to.name)));
            plan = LogicalPlanBuilder::from(plan).project(all)?.build()?;
        }

        let fields =
            columns.iter().map(|column| Field::new(&column.name, column.data_type.clone(), true));
        let source =
            OperatorExec::source(&name, index, Schema::new(fields.collect::<Vec<_>>()).into());
        let defined = self.defined.into_iter().map(|(name, value)| (name, Projected::Value(value)));
        let node =
            OperatorExec::operator(&name, Project { columns: defined.collect() }, vec![source]);
        let spec = SourceSpec {
            name: name.clone(),
            is_table: false,
            topic: None,
            path: None,
            projection: (0..columns.len()).collect(),
            columns,
            encoding: Encoding {
                key: Format::Kafka,
                value: Format::Json,
                wrap_single_value: true,
                always_keyed: false,
            },
            window: None,
            time: TimeSpec::Column { index: 0, unit: None, format: None },
            needs_time: true,
            is_written: false,
            inserted: Vec::new(),
        };
        Ok(Side {
            spec,
            table: Table { name, plan, order_by: self.order_by, is_declared: false },
            node,
        })
    }
}

/// The result's column `index`, as `data_type`.
pub(super) fn restore(index: usize, data_type: DataType) -> Expr {
    cast(ident(result_name(index)), data_type)
}

/// What the operators' columns are called until the user's names are put on them.
pub(super) fn result_name(index: usize) -> String {
    format!("c{index}")
}

pub(super) fn is_held_exactly(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, _) | Time64(_) | Date64 => false,
        // Casting a TIMESTAMP back to any other zone would move it.
        Timestamp(_, Some(zone)) => matches!(&**zone, "UTC" | "+00:00"),
        List(inner) | LargeList(inner) | ListView(inner) | LargeListView(inner) => {
            is_held_exactly(inner.data_type())
        }
        FixedSizeList(inner, _) | Map(inner, _) | RunEndEncoded(_, inner) => {
            is_held_exactly(inner.data_type())
        }
        Dictionary(_, values) => is_held_exactly(values),
        Struct(fields) => fields.iter().all(|field| is_held_exactly(field.data_type())),
        other => canonical(other).is_some(),
    }
}
