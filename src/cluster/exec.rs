//! A member's task as a node of the engine's plan.

use std::fmt::{self, Formatter};
use std::sync::Arc;

use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use parking_lot::Mutex;

use super::task::{Assignment, Host, Outlet};
use super::wire;
use crate::dataflow::snapshot;

/// Partition 0 is for the coordinator, and partition `1 + n` for member `n`. Executing any of them
/// starts the work.
pub(super) struct MemberExec {
    assignment: Arc<Assignment>,
    properties: Arc<PlanProperties>,
    /// Empty until it has started.
    outlets: Mutex<Vec<Option<Outlet>>>,
}

impl MemberExec {
    /// With only its first partition, so that the coordinator asks for no other.
    pub fn for_coordinator(assignment: Assignment) -> Self {
        Self::new(assignment, 1)
    }

    fn new(assignment: Assignment, partitions: usize) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(wire::SCHEMA.clone()),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            assignment: assignment.into(),
            properties: properties.into(),
            outlets: Mutex::default(),
        }
    }
}

/// Leaves out the job, which may hold secrets.
impl fmt::Debug for MemberExec {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "MemberExec: workers={}", self.assignment.workers.len())
    }
}

impl DisplayAs for MemberExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl ExecutionPlan for MemberExec {
    fn name(&self) -> &str {
        "MemberExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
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

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut outlets = self.outlets.lock();
        if outlets.is_empty() {
            let host = context.session_config().get_extension::<Host>();
            let host =
                host.ok_or_else(|| internal_datafusion_err!("{self:?} is not on a worker"))?;
            outlets.extend(host.start(self.assignment.clone(), context)?.into_iter().map(Some));
        }
        let outlet = outlets.get_mut(partition).and_then(Option::take);
        let mut outlet =
            outlet.ok_or_else(|| internal_datafusion_err!("{partition} was read twice"))?;
        let batches = futures::stream::poll_fn(move |waker| outlet.poll_recv(waker));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

#[derive(Debug)]
pub(super) struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        _: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let assignment: Assignment = snapshot::from_bytes(bytes)?;
        let partitions = 1 + assignment.workers.len();
        Ok(Arc::new(MemberExec::new(assignment, partitions)))
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let member = node.downcast_ref::<MemberExec>();
        let member =
            member.ok_or_else(|| internal_datafusion_err!("cannot send {}", node.name()))?;
        bytes.extend(snapshot::to_bytes(&member.assignment)?);
        Ok(())
    }
}
