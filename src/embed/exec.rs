//! The plan node at which DataFusion's part of a query ends and rowtime's begins.

use std::collections::HashMap;
use std::fmt::{self, Formatter};
use std::future::ready;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::common::plan_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::filter::batch_filter;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::{TryStreamExt, stream};
use itertools::Itertools;
use tokio::sync::watch;

use super::query::Query;
use super::scan::{Execution, Scan};
use crate::dataflow::{Feed, Node, OperatorExec, Role};

/// The most operators that `EXPLAIN` lists. DataFusion walks a plan by recursion, and a shared node
/// once for each of its readers.
const MOST_SHOWN: usize = 100;

/// Runs a [`Query`] on its own scans.
///
/// The operators are its child, so that `EXPLAIN` and other visitors see them and their metrics.
/// Neither they nor it accept a rewritten child.
#[derive(Debug)]
pub(super) struct KsqlExec {
    /// With ledgers of its own.
    query: Arc<Query>,
    scans: Arc<[Scan]>,
    selection: Selection,
    shown: Option<Arc<dyn ExecutionPlan>>,
    has_run: AtomicBool,
    metrics: ExecutionPlanMetricsSet,
    properties: Arc<PlanProperties>,
}

/// What the query around wants of the results.
#[derive(Debug, Clone)]
pub(super) struct Selection {
    pub filter: Option<Arc<dyn PhysicalExpr>>,
    pub projection: Vec<usize>,
}

impl Selection {
    fn apply(&self, query: &Query, results: RecordBatch) -> Result<RecordBatch> {
        let columns = evaluate_expressions_to_arrays(&query.columns, &results)?;
        let options = RecordBatchOptions::new().with_row_count(Some(results.num_rows()));
        let mut batch = RecordBatch::try_new_with_options(query.schema.clone(), columns, &options)?;
        if let Some(filter) = &self.filter {
            batch = batch_filter(&batch, filter)?;
        }
        Ok(batch.project(&self.projection)?)
    }
}

impl KsqlExec {
    pub fn try_new(query: &Query, scans: Vec<Scan>, selection: Selection) -> Result<Self> {
        let root = query.root.afresh();
        let waits =
            |node: &&OperatorExec| matches!(&node.role, Role::Operator(of) if of.waits_for_end());
        let waiting = OperatorExec::walk(&[&root]).into_iter().find(waits);
        let endless = scans.iter().find(|scan| scan.is_unbounded());
        if let Some((node, scan)) = waiting.zip(endless) {
            return plan_err!(
                "{} never ends, so {} never has final contents. Select from it with EMIT CHANGES, \
                 or use Script::emit(Contents::Changes).",
                scan.name,
                node.relation
            );
        }
        let properties = PlanProperties::new(
            EquivalenceProperties::new(query.schema.project(&selection.projection)?.into()),
            Partitioning::UnknownPartitioning(1),
            if waiting.is_some() { EmissionType::Final } else { EmissionType::Incremental },
            match endless {
                Some(_) => Boundedness::Unbounded { requires_infinite_memory: false },
                None => Boundedness::Bounded,
            },
        );
        Ok(Self {
            shown: (tree_size(&root) <= MOST_SHOWN).then(|| root.clone() as _),
            query: Arc::new(Query { root, ..query.clone() }),
            scans: scans.into(),
            selection,
            has_run: AtomicBool::new(false),
            metrics: ExecutionPlanMetricsSet::new(),
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
        })
    }
}

/// How many nodes there are, if a shared one counts once for each path to it.
fn tree_size(root: &Node) -> usize {
    let mut sizes: HashMap<*const OperatorExec, usize> = HashMap::new();
    for node in OperatorExec::walk(&[root]) {
        let below = node.inputs.iter().map(|input| sizes[&Arc::as_ptr(input)]);
        let size = below.fold(1, usize::saturating_add);
        sizes.insert(ptr::from_ref(node), size);
    }
    sizes[&Arc::as_ptr(root)]
}

impl DisplayAs for KsqlExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut Formatter) -> fmt::Result {
        let scans = self.scans.iter().map(Scan::to_string);
        let mut parts =
            scans.chain(self.selection.filter.iter().map(|it| format!("then keeps {it}")));
        match format {
            DisplayFormatType::TreeRender => f.write_str(&parts.join("\n")),
            _ => write!(f, "{}: {}", self.name(), parts.join(", ")),
        }
    }
}

impl ExecutionPlan for KsqlExec {
    fn name(&self) -> &str {
        "KsqlExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.shown.iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children().len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        // The check for a wrong order reads the ledgers, so a second run cannot share them.
        let has_run = self.has_run.swap(true, Ordering::Relaxed);
        let root = if has_run { self.query.root.afresh() } else { self.query.root.clone() };
        let (wanted, abandoned) = watch::channel(());
        let execution = Execution {
            query: self.query.clone(),
            root: root.clone(),
            scans: self.scans.clone(),
            context: context.clone(),
            abandoned,
        };
        let feed = Feed {
            open: Box::new(move |runtime| execution.open(runtime)),
            at_end: self.query.at_end,
            is_live: self.properties.boundedness.is_unbounded(),
        };
        let config = context.session_config().clone().with_extension(Arc::new(feed));
        let fed =
            TaskContext::default().with_runtime(context.runtime_env()).with_session_config(config);

        let (query, selection) = (self.query.clone(), self.selection.clone());
        let output_rows = MetricBuilder::new(&self.metrics).output_rows(0);
        let select = move |results: RecordBatch| {
            let _until_the_stream_is_dropped = &wanted;
            let selected = selection.apply(&query, results);
            let selected = selected.inspect(|batch| output_rows.add(batch.num_rows()));
            ready(selected.map(|batch| (batch.num_rows() > 0).then_some(batch)))
        };
        let batches = stream::once(async move { root.execute(0, Arc::new(fed)) }).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_filter_map(select))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
