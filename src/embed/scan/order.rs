//! Finds and fixes the order in which a DataFusion plan gives its rows.
//!
//! DataFusion promises no order that a query did not ask for. So an input is planned apart from the
//! user's query, for one partition, and each node that would be free to choose is then pinned.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion::prelude::SessionContext;
use futures::{StreamExt, TryStreamExt, stream};

use crate::embed::exec::KsqlExec;
use crate::source::natural_order;

pub(super) type Physical = Arc<dyn ExecutionPlan>;

/// Plans `input` with the user's own planner and rules, but with nothing split up for speed.
pub(super) async fn plan(input: &LogicalPlan, state: &SessionState) -> Result<Physical> {
    let mut state = state.clone();
    let options = state.config_mut().options_mut();
    options.execution.target_partitions = 1;
    options.optimizer.repartition_file_scans = false;
    // Both shuffle files by their statistics.
    options.execution.split_file_groups_by_statistics = false;
    options.optimizer.enable_sort_pushdown = false;
    let context = SessionContext::new_with_state(state);
    // A limit on a table's scan keeps whichever files were listed first.
    context.remove_optimizer_rule("push_down_limit");
    context.state().create_physical_plan(input).await
}

/// Whether the user has sorted `input`.
pub(super) fn is_sorted(input: &LogicalPlan) -> Result<bool> {
    input.exists(|node| Ok(matches!(node, LogicalPlan::Sort(_))))
}

/// Whether DataFusion may have built on the sort order that a table of files declares, as by leaving
/// out a sort. That order holds only while the files stay as it has listed them.
pub(super) fn may_use_sort_order(input: &LogicalPlan) -> Result<bool> {
    use LogicalPlan::{Filter, Limit, Projection, SubqueryAlias, TableScan};
    input.exists(|node| {
        Ok(!matches!(node, TableScan(_) | Filter(_) | Projection(_) | SubqueryAlias(_) | Limit(_)))
    })
}

/// Why `plan` has no one order, if it has none.
pub(super) fn obstacle(plan: &Physical) -> Option<String> {
    let merges = plan.is::<SortExec>() || plan.is::<SortPreservingMergeExec>();
    let partitions = plan.output_partitioning().partition_count();
    if merges || plan.is::<KsqlExec>() || file_scan(plan).is_some() {
        return None;
    } else if partitions > 1 {
        let is_merged = plan.output_ordering().is_some();
        return (!is_merged).then(|| format!("it has {partitions} partitions"));
    }
    match plan.children()[..] {
        [] => None,
        [input] if plan.maintains_input_order() == [true] => obstacle(input),
        [input] if plan.is::<CoalescePartitionsExec>() => {
            Some(format!("it has {} partitions", input.output_partitioning().partition_count()))
        }
        _ => Some(format!("its {} keeps no order", plan.name())),
    }
}

/// The same rows as one partition, in an order that owes nothing to timing.
pub(super) fn pin(plan: Physical, uses_sort_order: bool) -> Result<Physical> {
    let pin_node = |node| pin_node(node, uses_sort_order);
    let plan = plan.transform_down_up(skip_own, |node| pin_node(node).map(Transformed::yes))?.data;
    match plan.output_ordering().cloned() {
        _ if plan.output_partitioning().partition_count() == 1 => Ok(plan),
        Some(ordering) => pin_node(Arc::new(SortPreservingMergeExec::new(ordering, plan))),
        None => {
            let width = plan.schema().fields().len();
            project(InTurn::plan(plan)?, 0..width)
        }
    }
}

fn skip_own(node: Physical) -> Result<Transformed<Physical>> {
    let next =
        if node.is::<KsqlExec>() { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue };
    Ok(Transformed::new(node, false, next))
}

fn pin_node(node: Physical, uses_sort_order: bool) -> Result<Physical> {
    let width = node.schema().fields().len();
    if let Some(sort) = node.downcast_ref::<SortExec>() {
        // DataFusion's sort is not stable: ties would move with the batch size.
        let mut ordering = sort.expr().clone();
        ordering.push(PhysicalSortExpr::new_default(Arc::new(Column::new(POSITION, width))));
        let stable = SortExec::new(ordering, InTurn::plan(sort.input().clone())?);
        project(Arc::new(stable.with_fetch(sort.fetch())), 0..width)
    } else if let Some(merge) = node.downcast_ref::<SortPreservingMergeExec>() {
        Ok(Arc::new(merge.clone().with_round_robin_repartition(false)))
    } else if let Some(coalesce) = node.downcast_ref::<CoalescePartitionsExec>()
        && coalesce.fetch().is_none()
    {
        project(InTurn::plan(coalesce.input().clone())?, 0..width)
    } else if let Some(scan) = file_scan(&node)
        && !(uses_sort_order && node.output_ordering().is_some())
    {
        let mut files: Vec<_> =
            scan.file_groups.iter().flat_map(FileGroup::iter).cloned().collect();
        files.sort_by(|a, b| natural_order(a.path().as_ref(), b.path().as_ref()));
        let scan = FileScanConfigBuilder::from(scan.clone())
            .with_file_groups(vec![FileGroup::new(files)])
            .with_output_partitioning(None)
            .with_output_ordering(Vec::new())
            .with_preserve_order(true);
        Ok(DataSourceExec::from_data_source(scan.build()))
    } else {
        Ok(node)
    }
}

pub(super) fn file_scan(plan: &Physical) -> Option<&FileScanConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

pub(super) fn project(plan: Physical, columns: impl Iterator<Item = usize>) -> Result<Physical> {
    let schema = plan.schema();
    let column = |index: usize| {
        let name = schema.field(index).name();
        (Arc::new(Column::new(name, index)) as Arc<dyn PhysicalExpr>, name.clone())
    };
    Ok(Arc::new(ProjectionExec::try_new(columns.map(column), plan)?))
}

const POSITION: &str = "__rowtime_position";

/// A plan's partitions one after another, with a last column that numbers the rows.
#[derive(Debug)]
struct InTurn {
    input: Physical,
    schema: SchemaRef,
}

impl InTurn {
    fn plan(input: Physical) -> Result<Physical> {
        let position = Arc::new(Field::new(POSITION, DataType::UInt64, false));
        let fields: Vec<_> = input.schema().fields().iter().cloned().chain([position]).collect();
        let (schema, infinite) =
            (Arc::new(Schema::new(fields)), input.boundedness().is_unbounded());
        let partition = Arc::new(Self { input, schema: schema.clone() });
        Ok(Arc::new(StreamingTableExec::try_new(
            schema,
            vec![partition],
            None,
            [],
            infinite,
            None,
        )?))
    }
}

impl PartitionStream for InTurn {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (input, schema, mut rows) = (self.input.clone(), self.schema.clone(), 0);
        let number = move |batch: Result<RecordBatch>| {
            let (_, mut columns, len) = batch?.into_parts();
            columns.push(Arc::new(UInt64Array::from_iter_values(rows..rows + len as u64)));
            rows += len as u64;
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        };
        let batches = stream::iter(0..input.output_partitioning().partition_count())
            .map(move |partition| input.execute(partition, context.clone()))
            .try_flatten();
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches.map(number)))
    }
}
