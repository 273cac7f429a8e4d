//! Operators as DataFusion `ExecutionPlan`s.

use std::fmt::{self, Formatter};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{exec_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::TryStreamExt;
use futures::stream::{BoxStream, try_unfold};

use super::{AtEnd, Dataflow, Ledger, Operator, Runtime, Step};

/// A node of the plan. Several nodes may share one as their input; it still runs once.
pub(crate) type Node = Arc<OperatorExec>;

/// An operator and its inputs, or a source.
///
/// Executing a node runs everything beneath it as one [`Dataflow`], on the steps of the [`Feed`]
/// in the task's session configuration. That keeps the inputs of a join in step.
#[derive(Debug)]
pub(crate) struct OperatorExec {
    pub role: Role,
    pub inputs: Vec<Node>,
    /// The stream or table that this node reads or helps to compute.
    pub relation: String,
    pub ledger: Ledger,
    /// Whether another node takes the same rows and drops the same ones, as when an aggregate is
    /// wanted both as changes and as contents. Only that one's drops are reported.
    pub is_repeat: bool,
    children: Vec<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
}

#[derive(Debug)]
pub(crate) enum Role {
    /// Gives this entry of each [`Step`].
    Source(usize),
    Operator(Arc<dyn Operator>),
}

/// Where an executed node's sources get their rows: an extension of the `SessionConfig`.
pub(crate) struct Feed {
    pub open: Box<OpenFeed>,
    pub threads: usize,
    pub at_end: AtEnd,
}

type OpenFeed = dyn Fn(Arc<TaskContext>) -> Result<BoxStream<'static, Result<Step>>> + Send + Sync;

impl OperatorExec {
    pub fn source(relation: &str, index: usize, schema: SchemaRef) -> Node {
        Self::build(relation, Role::Source(index), Vec::new(), schema)
    }

    pub fn operator(relation: &str, operator: impl Operator, inputs: Vec<Node>) -> Node {
        let schemas: Vec<_> = inputs.iter().map(|input| input.schema()).collect();
        let schema = operator.schema(&schemas);
        Self::build(relation, Role::Operator(Arc::new(operator)), inputs, schema)
    }

    /// `node`, marked as [`Self::is_repeat`].
    pub fn repeated(node: Node) -> Node {
        Arc::try_unwrap(node)
            .map_or_else(|shared| shared, |node| Arc::new(Self { is_repeat: true, ..node }))
    }

    fn build(relation: &str, role: Role, inputs: Vec<Node>, schema: SchemaRef) -> Node {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Arc::new(Self {
            role,
            children: inputs.iter().map(|input| input.clone() as _).collect(),
            inputs,
            relation: relation.into(),
            ledger: Ledger::default(),
            is_repeat: false,
            properties: Arc::new(properties),
        })
    }
}

impl DisplayAs for OperatorExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut Formatter) -> fmt::Result {
        match &self.role {
            Role::Source(_) => write!(f, "{}: {}", self.name(), self.relation),
            Role::Operator(operator) => write!(f, "{}: {operator}", self.name()),
        }
    }
}

impl ExecutionPlan for OperatorExec {
    fn name(&self) -> &str {
        match &self.role {
            Role::Source(_) => "SourceExec",
            Role::Operator(operator) => operator.name(),
        }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.children.iter().collect()
    }

    /// Shows none, since no rewrite of them is safe.
    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if children.iter().zip(&self.children).all(|(new, old)| Arc::ptr_eq(new, old)) {
            return Ok(self);
        }
        plan_err!("the input of {} cannot be rewritten: results depend on its order", self.name())
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let config = context.session_config();
        let feed = config.get_extension::<Feed>();
        let feed = feed.ok_or_else(|| exec_datafusion_err!("{} has no feed", self.relation))?;
        let mut runtime = Runtime::new(feed.threads, config.batch_size());
        runtime.memory = context.memory_pool().clone();
        let dataflow = Dataflow::new(&[self], &runtime)?;
        let (schema, at_end) = (self.schema(), feed.at_end);
        let steps = Some((feed.open)(context)?);
        let batches = try_unfold((dataflow, steps), move |(mut dataflow, mut steps)| {
            let schema = schema.clone();
            async move {
                loop {
                    if let Some((_, batch)) = dataflow.pull()? {
                        return Ok(Some((batch.to_record_batch(&schema)?, (dataflow, steps))));
                    }
                    let Some(open) = steps.as_mut().filter(|_| !dataflow.is_satisfied()) else {
                        return Ok(None);
                    };
                    if let Some(step) = open.try_next().await? {
                        dataflow.push(step);
                    } else {
                        dataflow.finish(at_end);
                        steps = None;
                    }
                }
            }
        });
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.ledger.metrics())
    }
}
