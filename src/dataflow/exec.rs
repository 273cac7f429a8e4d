//! Operators as DataFusion `ExecutionPlan`s.

use std::collections::HashMap;
use std::fmt::{self, Formatter};
use std::ptr;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::exec_datafusion_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};

use super::{Feed, Ledger, Operator};

/// A node of the plan. Several nodes may share one as their input; it still runs once.
pub(crate) type Node = Arc<OperatorExec>;

/// An operator and its inputs, or a source.
///
/// Executing a node runs everything beneath it as one dataflow, on the steps of the [`Feed`]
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

#[derive(Debug, Clone)]
pub(crate) enum Role {
    /// Gives this entry of each [`Step`](super::Step).
    Source(usize),
    Operator(Arc<dyn Operator>),
}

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

    /// A copy of this node and all beneath it, with nothing counted yet.
    pub fn afresh(&self) -> Node {
        let mut copies: HashMap<*const Self, Node> = HashMap::new();
        for node in Self::walk(&[self]) {
            let inputs = node.inputs.iter().map(|input| copies[&Arc::as_ptr(input)].clone());
            let copy =
                Self::build(&node.relation, node.role.clone(), inputs.collect(), node.schema());
            copies.insert(node, if node.is_repeat { Self::repeated(copy) } else { copy });
        }
        copies[&ptr::from_ref(self)].clone()
    }

    fn build(relation: &str, role: Role, inputs: Vec<Node>, schema: SchemaRef) -> Node {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        )
        .with_scheduling_type(SchedulingType::Cooperative);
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
    fn fmt_as(&self, format: DisplayFormatType, f: &mut Formatter) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            write!(f, "{}: ", self.name())?;
        }
        match &self.role {
            Role::Source(_) => write!(f, "{}", self.relation),
            Role::Operator(operator) => write!(f, "{operator}"),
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

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children.len()]
    }

    /// Keeps its own inputs, whatever an optimizer has made of them: results depend on their order.
    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let feed = context.session_config().get_extension::<Feed>();
        let feed = feed.ok_or_else(|| exec_datafusion_err!("{} has no feed", self.relation))?;
        Ok(feed.drive(self, &context)?)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.ledger.metrics())
    }
}
