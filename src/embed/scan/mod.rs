//! A session's tables as input to the same [`Reader`] that the command line uses.

mod order;
mod parquet;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::plan_err;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::common::spawn_buffered;
use futures::StreamExt;
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::query::{Query, Table};
use crate::dataflow::{Ledger, Node, OperatorExec, Reason, Role, Runtime, Step, Steps};
use crate::error::{Error, Result};
use crate::source::{
    BatchIterator, Bindings, Input, Reader, SourceSpec, TimeRange, has_archive_columns,
};
use order::Physical;

/// How a source gets its rows, in an order that is settled.
#[derive(Debug)]
pub(super) struct Scan {
    /// The source's name.
    pub name: String,
    rows: Rows,
    /// A column or `file`, if the order was stated in any way.
    order_by: Option<String>,
}

#[derive(Debug)]
enum Rows {
    /// Decoded in parallel, on the operators' own threads.
    Parquet(Vec<PathBuf>),
    /// Of one partition.
    Plan(Physical),
}

impl Scan {
    pub async fn plan(
        table: &Table,
        sources: Vec<&SourceSpec>,
        state: &SessionState,
    ) -> datafusion::error::Result<Self> {
        let Table { name, order_by, .. } = table.clone();
        let plan = order::plan(&table.plan, state).await?;
        let uses_sort_order = order::may_use_sort_order(&table.plan)?;
        if !uses_sort_order
            && let Some(paths) = parquet::local_files(table, &plan, &sources, state).await?
        {
            return Ok(Self { name, rows: Rows::Parquet(paths), order_by });
        }
        let is_archive = has_archive_columns(plan.schema().fields())
            && !plan.boundedness().is_unbounded()
            && !order::is_sorted(&table.plan)?;
        let obstacle = order::obstacle(&plan).or(is_archive.then(|| {
            "it has Kafka partitions and offsets, and only a plain table of local Parquet files is \
             merged on those"
                .into()
        }));
        let sorts = order_by.as_ref().is_some_and(|column| !column.eq_ignore_ascii_case("file"));
        if plan.boundedness().is_unbounded() && (sorts || obstacle.is_some()) {
            let why = obstacle.unwrap_or_else(|| "order_by would have to sort all of it".into());
            return plan_err!(
                "{name} never ends, and the order in which its rows arrive is not established: \
                 {why}. Give it one partition, or declare the sort order of its partitions, which \
                 are then merged."
            );
        } else if let (Some(why), None) = (obstacle, &order_by) {
            return plan_err!(
                "the order in which the rows of {name} arrive is not established: {why}. Results \
                 depend on it, so state it with Script::order_by, Events::order_by or the option \
                 '--order-by {name}=COLUMN' of ksql(). Name a column to sort on, or `file` to \
                 take the partitions one after another."
            );
        }
        let order_by = order_by.or(order::is_sorted(&table.plan)?.then(|| "file".into()));
        Ok(Self { name, rows: Rows::Plan(order::pin(plan, uses_sort_order)?), order_by })
    }

    pub fn is_unbounded(&self) -> bool {
        matches!(&self.rows, Rows::Plan(plan) if plan.boundedness().is_unbounded())
    }
}

impl fmt::Display for Scan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.rows {
            Rows::Parquet(paths) if paths.len() == 1 => write!(f, "{}=Parquet file", self.name)?,
            Rows::Parquet(paths) => write!(f, "{}={} Parquet files", self.name, paths.len())?,
            Rows::Plan(plan) => write!(f, "{}={}", self.name, plan.name())?,
        }
        let column = self.order_by.as_ref().filter(|column| !column.eq_ignore_ascii_case("file"));
        column.map_or(Ok(()), |column| write!(f, " by {column}"))
    }
}

/// One run of a query.
pub(super) struct Execution {
    pub query: Arc<Query>,
    pub root: Node,
    pub scans: Arc<[Scan]>,
    pub context: Arc<TaskContext>,
    /// Its sender is dropped with the stream of results.
    pub abandoned: watch::Receiver<()>,
}

struct Reading {
    reader: Reader,
    root: Node,
    /// Of each source's node.
    ledgers: Vec<(usize, Ledger)>,
    expects_late_rows: bool,
}

impl Execution {
    /// Must be called on one of tokio's blocking threads.
    pub fn open(&self, runtime: &Runtime) -> Result<Box<dyn Steps>> {
        let mut bindings = Bindings::default();
        for Scan { name, rows, order_by } in &*self.scans {
            bindings.order_by.extend(order_by.clone().map(|column| (name.clone(), column)));
            match rows {
                Rows::Parquet(paths) => bindings.bind_files(name, paths)?,
                Rows::Plan(plan) => {
                    let (schema, plan) = (plan.schema(), plan.clone());
                    let (context, abandoned) = (self.context.clone(), self.abandoned.clone());
                    let open = move |columns: &[usize]| {
                        batches(plan.clone(), columns, context.clone(), abandoned.clone())
                    };
                    bindings.inputs.push((name.clone(), Input::Batches(schema, Arc::new(open))));
                }
            }
        }
        let reader = Reader::open(&self.query.sources, &bindings, TimeRange::default(), runtime)?;
        let (root, expects_late_rows) = (self.root.clone(), self.query.expects_late_rows);
        let ledgers = OperatorExec::walk(&[&root]).into_iter().filter_map(|node| match node.role {
            Role::Source(source) => Some((source, node.ledger.clone())),
            Role::Operator(_) => None,
        });
        Ok(Box::new(Reading { reader, ledgers: ledgers.collect(), root, expects_late_rows }))
    }
}

/// Executes `plan` on the runtime, a little ahead of the thread that waits for its batches.
fn batches(
    plan: Physical,
    columns: &[usize],
    context: Arc<TaskContext>,
    abandoned: watch::Receiver<()>,
) -> Result<BatchIterator> {
    let plan = order::project(plan, columns.iter().copied())?;
    let plan = ProjectionPushdown::new().optimize(plan, context.session_config().options())?;
    Ok(blocking(spawn_buffered(plan.execute(0, context)?, 2), Handle::current(), abandoned))
}

/// `stream` for a thread that may block. It fails once the sender of `abandoned` is dropped.
pub(super) fn blocking(
    mut stream: SendableRecordBatchStream,
    runtime: Handle,
    mut abandoned: watch::Receiver<()>,
) -> BatchIterator {
    let next = move || -> Option<Result<RecordBatch>> {
        runtime.block_on(async {
            tokio::select! {
                biased;
                _ = abandoned.changed() => Some(Err(Error::Cancelled)),
                batch = stream.next() => batch.map(|batch| Ok(batch?)),
            }
        })
    };
    Box::new(std::iter::from_fn(next))
}

impl Steps for Reading {
    fn next_step(&mut self) -> Result<Option<Step>> {
        let step = self.reader.next_step()?;
        let summaries = self.reader.summaries();
        for (source, ledger) in &self.ledgers {
            for (reason, total) in Reason::ALL.into_iter().zip(summaries[*source].dropped) {
                ledger.raise_dropped(reason, total as usize);
            }
        }
        Ok(step)
    }

    fn finish(&mut self) -> Result<()> {
        self.reader.finish(&[&self.root], self.expects_late_rows)
    }
}
