//! The outputs that are Kafka topics.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::physical_plan::ExecutionPlan;

use super::Run;
use crate::checkpoint::Partner;
use crate::dataflow::Workers;
use crate::error::{Error, Result};
use crate::kafka::Address;
use crate::plan::Plan;
use crate::sink::{RecordWriter, TopicSpec};

/// The writer numbers the topics in the order of the outputs. Under `--state`, the partner commits
/// what it has written.
type Topics = (Box<dyn RecordWriter>, Arc<dyn Partner>);

/// `None` if no output is a topic.
pub(super) fn open(run: &Run, plan: &Plan, workers: &Workers) -> Result<Option<Topics>> {
    let mut results = Vec::new();
    for (output, planned) in run.outputs.iter().zip(&plan.outputs) {
        let Some((address, spec)) = output.topic()?.zip(planned.topic.as_ref()) else { continue };
        for source in &plan.sources {
            if run.bindings.topic(source)?.as_ref() == Some(&address) {
                return Err(Error::Invalid(format!(
                    "the output {address} is also the input of {}; write it elsewhere",
                    source.name
                )));
            }
        }
        results.push((address, spec, planned.node.schema()));
    }
    let Some((first, ..)) = results.first() else { return Ok(None) };
    if let Some((other, ..)) = results.iter().find(|(other, ..)| other.servers != first.servers) {
        return Err(Error::Invalid(format!(
            "{first} and {other} must name the same servers, since a run writes to one cluster"
        )));
    }
    connect(run, &results, workers).map(Some)
}

#[cfg(feature = "kafka")]
fn connect(
    run: &Run,
    results: &[(Address, &TopicSpec, SchemaRef)],
    workers: &Workers,
) -> Result<Topics> {
    let kafka = &run.bindings.kafka;
    let producer = Arc::new(crate::kafka::Producer::new(kafka, &results[0].0)?);
    let writer = crate::sink::TopicWriter::open(kafka, producer.clone(), results, workers)?;
    Ok((Box::new(writer), producer))
}

#[cfg(not(feature = "kafka"))]
fn connect(_: &Run, results: &[(Address, &TopicSpec, SchemaRef)], _: &Workers) -> Result<Topics> {
    Err(crate::kafka::not_built(&results[0].0))
}
