//! A plan of operators over a session's tables, as a table itself.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, plan_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    LogicalPlan, LogicalPlanBuilder, TableProviderFilterPushDown, TableType,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{DataFrame, Expr};

use super::exec::{KsqlExec, Selection};
use super::scan::Scan;
use crate::dataflow::{AtEnd, Node};
use crate::source::SourceSpec;

/// A filter from the query around it applies to its results, never to its input: even a row that
/// cannot reach the result advances stream time.
#[derive(Debug, Clone)]
pub(super) struct Query {
    pub root: Node,
    /// The table's columns, over the root's.
    pub columns: Vec<Arc<dyn PhysicalExpr>>,
    pub schema: SchemaRef,
    pub sources: Vec<SourceSpec>,
    pub tables: Vec<Table>,
    pub at_end: AtEnd,
    /// As under `--grace`, where no share of late rows is taken for a wrong order.
    pub expects_late_rows: bool,
}

/// The rows of a source.
#[derive(Debug, Clone)]
pub(super) struct Table {
    /// The source's name.
    pub name: String,
    pub plan: LogicalPlan,
    /// A column, or `file` to confirm the stored order.
    pub order_by: Option<String>,
    /// Whether the source's columns are a script's rather than the table's own.
    pub is_declared: bool,
}

impl Query {
    pub fn new(root: Node, sources: Vec<SourceSpec>, tables: Vec<Table>) -> Self {
        let schema = root.schema();
        let columns = schema.fields().iter().enumerate();
        let columns = columns.map(|(index, field)| Arc::new(Column::new(field.name(), index)) as _);
        let (columns, at_end) = (columns.collect(), AtEnd::Flush);
        Self { root, columns, schema, sources, tables, at_end, expects_late_rows: false }
    }

    /// With these named expressions over the root's columns in place of them.
    pub fn select(self, selected: Vec<(Arc<dyn PhysicalExpr>, String)>) -> Result<Self> {
        let field = |(value, name): &(Arc<dyn PhysicalExpr>, String)| {
            Ok(Field::new(name, value.data_type(&self.root.schema())?, true))
        };
        let schema = Schema::new(selected.iter().map(field).collect::<Result<Vec<_>>>()?).into();
        Ok(Self { columns: selected.into_iter().map(|(value, _)| value).collect(), schema, ..self })
    }

    pub fn into_frame(self, state: SessionState) -> Result<DataFrame> {
        let scan = LogicalPlanBuilder::scan("ksql", provider_as_source(Arc::new(self)), None)?;
        Ok(DataFrame::new(state, scan.build()?))
    }
}

pub(super) fn state_of(session: &dyn Session) -> Result<&SessionState> {
    let state = session.as_any().downcast_ref();
    state.ok_or_else(|| plan_datafusion_err!("rowtime needs DataFusion's own SessionState"))
}

#[async_trait]
impl TableProvider for Query {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    /// DataFusion would deal the batches out to filter them, and a LIMIT would keep any rows.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let reaches_out = |part: &Expr| {
            Ok(matches!(
                part,
                Expr::Exists(_)
                    | Expr::InSubquery(_)
                    | Expr::SetComparison(_)
                    | Expr::OuterReferenceColumn(..)
            ))
        };
        let support = |filter: &&Expr| match filter.exists(reaches_out)? {
            true => Ok(TableProviderFilterPushDown::Unsupported),
            false => Ok(TableProviderFilterPushDown::Exact),
        };
        filters.iter().map(support).collect()
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut scans = Vec::new();
        for table in &self.tables {
            let sources = self.sources.iter().filter(|source| source.name == table.name);
            scans.push(Scan::plan(table, sources.collect(), state_of(session)?).await?);
        }
        let schema = DFSchema::try_from(self.schema.clone())?;
        let filter = conjunction(unnormalize_cols(filters.to_vec()));
        let filter =
            filter.map(|filter| session.create_physical_expr(filter, &schema)).transpose()?;
        let projection = projection.cloned().unwrap_or_else(|| (0..self.columns.len()).collect());
        Ok(Arc::new(KsqlExec::try_new(self, scans, Selection { filter, projection })?))
    }
}
