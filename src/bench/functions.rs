//! A job for each function, made from the example in its documentation, so that none is missed.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use itertools::Itertools;
use rowtime_udfs::types::{element_type, sql_name};

use super::{Events, Job};
use crate::aggregate;
use crate::error::{Error, Result};
use crate::evaluate::evaluate;
use crate::expression::{TableFunction, Traversal};
use crate::run::Run;
use crate::sql::ast::ExprKind;
use crate::sql::parse_expression;

/// A job for each scalar, lambda, table and aggregate function.
pub fn functions() -> impl Iterator<Item = Job> {
    let lambdas = Traversal::ALL.map(Traversal::entry);
    let others = lambdas.into_iter().chain(TableFunction::ALL.map(TableFunction::entry));
    let scalars = rowtime_udfs::all()
        .map(|function| (function.name, function.example))
        .chain(others.map(|entry| (entry.name, entry.example)))
        .map(|(name, text)| Job { name, text, build: on_each_row });
    scalars.chain(aggregate::all().map(|function| Job {
        name: function.name,
        text: function.example,
        build: in_windows,
    }))
}

/// The example's call, with each argument as a column that repeats its value, so that nothing is
/// folded. Lambdas, units and untyped NULLs stay as they are written.
fn on_each_row(job: &Job, events: &Events) -> Result<Run> {
    let example = without_result(job);
    let parsed = parse_expression(example).map_err(|_| unusable(job))?;
    let arguments = parsed.descendants().find_map(|expr| match &expr.kind {
        ExprKind::Call { name, arguments } if name.name == job.name => Some(arguments),
        _ => None,
    });
    // A source needs a column, even for a function that takes none.
    let mut columns = vec![("unused".to_string(), 0.into())];
    let mut written = Vec::new();
    for argument in arguments.ok_or_else(|| unusable(job))? {
        let text = &example[argument.span.range()];
        if matches!(argument.kind, ExprKind::Lambda { .. } | ExprKind::IntervalUnit(_)) {
            written.push(text.into());
            continue;
        }
        let (name, value) = (format!("argument{}", written.len()), evaluate(text)?.value);
        if value.data_type() == DataType::Null {
            written.push(text.into());
        } else {
            written.push(name.clone());
            columns.push((name, value));
        }
    }

    let fields = columns.iter().map(|(name, value)| Field::new(name, value.data_type(), true));
    let schema = Arc::new(Schema::new(fields.collect_vec()));
    let arrays = columns.iter().map(|(_, value)| value.to_array_of_size(Events::BATCH_ROWS));
    let full = RecordBatch::try_new(schema.clone(), arrays.try_collect()?)?;
    let batches = events.batches().map(|rows| full.slice(0, rows.len())).collect();
    let query = format!("SELECT {}({}) FROM calls EMIT CHANGES;", job.name, written.join(", "));
    Ok(Run::new(query).input_batches("calls", schema, batches))
}

/// The example's call in tumbling windows, on generated values of the type of the example's.
fn in_windows(job: &Job, _: &Events) -> Result<Run> {
    let (call, values) = without_result(job).split_once(" over ").ok_or_else(|| unusable(job))?;
    let values = evaluate(&format!("ARRAY[{values}]"))?.value.data_type();
    let column = sql_name(element_type(&values).ok_or_else(|| unusable(job))?);
    Ok(Run::new(format!(
        "CREATE STREAM calls (id BIGINT KEY, x {column}) WITH (KAFKA_TOPIC='calls', FORMAT='JSON');
         SELECT id, {call} FROM calls WINDOW TUMBLING (SIZE 5 MINUTES, GRACE PERIOD 1 MINUTE)
         GROUP BY id EMIT FINAL;"
    )))
}

fn without_result(job: &Job) -> &'static str {
    job.text.rsplit_once(" => ").map_or(job.text, |(call, _)| call)
}

fn unusable(job: &Job) -> Error {
    Error::Failed(format!("the example of {} cannot be made into a benchmark", job.name))
}
