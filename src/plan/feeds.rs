//! Where each stream or table gets its rows: its input, and every query that writes its topic.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use datafusion::common::ScalarValue;
use itertools::Itertools;

use super::Inputs;
use super::catalog::{Catalog, InsertedRow, Relation};
use super::logical::{Column, Definition, Graph, Op, Reading, StepId, ids};
use crate::error::Result;
use crate::operators::Projected;
use crate::record::Format;
use crate::source::{Inserted, SourceColumn, SourceSpec, TimeSpec};
use crate::sql::{SqlError, SqlResult};

/// Gives each relation's step its inputs. Only the whole script shows what they are.
pub(super) fn connect(catalog: &Catalog, inputs: &dyn Inputs, graph: &mut Graph) -> SqlResult<()> {
    let written = catalog.relations.iter().filter(|relation| relation.writes_topic());
    let by_topic: HashMap<_, Vec<_>> = written.into_group_map_by(|it| it.topic_or_name());
    let bound = inputs.names();
    for (index, relation) in catalog.relations.iter().enumerate() {
        graph.owner = relation.owner.clone();
        let mut feeds = Vec::new();
        for writer in &relation.writers {
            feeds.push(if writer.defines {
                writer.step
            } else {
                stamped(relation, writer.step, graph)
            });
        }
        let others = by_topic.get(relation.topic_or_name()).into_iter().flatten();
        for other in others.filter(|other| other.rows.step != relation.rows.step) {
            let records = graph.add(Op::Topic, other.writers.iter().map(|it| it.step).collect());
            let rows = graph.add(Op::Extend(reread(other, relation)?), vec![records]);
            feeds.push(stamped(relation, rows, graph));
        }
        let has_input = relation.declaration.as_ref().is_some_and(|declared| {
            let is_bound =
                declared.path.is_some() || bound.iter().any(|it| relation.answers_to(it));
            feeds.is_empty() || is_bound || inputs.has_every_topic()
        });
        if has_input || !relation.inserted.is_empty() || feeds.is_empty() {
            let columns = relation.input_fields().into_iter().map(|(column, _)| column).collect();
            let has_stated_time = relation.time() != TimeSpec::Unstated;
            feeds.insert(
                0,
                graph.add(Op::Source { relation: index, columns, has_stated_time }, Vec::new()),
            );
        }
        if relation.rows.is_table() && relation.declaration.is_some() {
            let changes = graph.add(Op::Merge, feeds);
            feeds = vec![graph.add(Op::SkipKeyless(ids(&relation.rows.keys)), vec![changes])];
        }
        graph.steps[relation.rows.step].inputs = feeds;
    }
    Ok(())
}

/// `rows` with the ROWTIME that `relation` reads from them.
fn stamped(relation: &Relation, rows: StepId, graph: &mut Graph) -> StepId {
    relation.stamp.clone().map_or(rows, |stamp| graph.add(Op::Restamp(stamp), vec![rows]))
}

/// The columns of `reader`, from records that were written as `writer`'s. Like the formats, this
/// matches an object's fields by name, in any letter case, and everything else by position.
fn reread(writer: &Relation, reader: &Relation) -> SqlResult<Vec<Definition>> {
    let refuse = |reason: String| {
        let (name, topic, writer) = (reader.name(), reader.topic_or_name(), writer.name());
        let message = format!("{name} cannot read what {writer} writes to '{topic}': {reason}");
        SqlError::new(message, reader.owner.span)
    };
    if reader.rows.window.is_some() && writer.rows.window.is_none() {
        return Err(refuse("those records have no window".into()));
    }
    let [written, read] = [writer, reader].map(|relation| {
        let is_header = |column: &&Column| relation.headers().any(|it| it.id == column.id);
        let values = relation.values().filter(|column| !is_header(column)).collect_vec();
        [relation.rows.keys.iter().collect(), values, relation.rows.bounds().iter().collect()]
    });
    let is_object =
        |format, several| several && !matches!(format, Format::Delimited(_) | Format::Kafka);
    let encoding = &reader.encoding;
    let by_name = [
        is_object(encoding.key, read[0].len() > 1),
        is_object(encoding.value, read[1].len() > 1 || encoding.wrap_single_value),
        true,
    ];
    let mut definitions =
        reader.headers().chain(reader.coordinates()).map(Column::null).collect_vec();
    for ((written, read), by_name) in written.iter().zip(read).zip(by_name) {
        for (position, column) in read.into_iter().enumerate() {
            let exact = || written.iter().find(|it| it.name == column.name);
            let folded = || written.iter().find(|it| it.name.eq_ignore_ascii_case(&column.name));
            let origin = if by_name { exact().or_else(folded) } else { written.get(position) };
            let value =
                origin.map(|origin| origin.expression().cast(&column.data_type)).transpose();
            definitions.push(
                match value.map_err(|error| refuse(format!("{}: {error}", column.name)))? {
                    Some(value) => (column.clone(), Projected::Key(value)),
                    None => column.null(),
                },
            );
        }
    }
    Ok(definitions)
}

/// What the reader must know to give the rows of `reading`.
pub(super) fn source_spec(relation: &Relation, reading: Reading) -> Result<SourceSpec> {
    let Reading { projection, needs_time, .. } = reading;
    // ROWPARTITION and ROWOFFSET come last, and are left out unless they are read.
    let is_unused = |index: usize, column: &SourceColumn| {
        column.origin.is_coordinate() && !projection.contains(&index)
    };
    let fields = relation.input_fields().into_iter().map(|(_, column)| column).enumerate();
    let (kept, columns): (Vec<_>, Vec<_>) = fields.filter(|(i, it)| !is_unused(*i, it)).unzip();
    let inserted = relation.inserted.iter().map(|row| inserted(row, &columns)).try_collect()?;
    Ok(SourceSpec {
        name: relation.name().into(),
        is_table: relation.rows.is_table(),
        topic: relation.topic.clone(),
        path: relation.declaration.as_ref().and_then(|declared| declared.path.clone()),
        projection: projection.iter().map(|index| kept.partition_point(|it| it < index)).collect(),
        columns,
        encoding: relation.encoding.clone(),
        window: relation.rows.window.as_ref().map(|window| window.kind),
        time: relation.time(),
        needs_time,
        inserted,
        is_written: !relation.writers.is_empty(),
    })
}

fn inserted(row: &InsertedRow, columns: &[SourceColumn]) -> Result<Inserted> {
    let value = |column: &SourceColumn| match row.values.get(&column.name) {
        Some(value) => value.to_array(),
        None => ScalarValue::try_from(&column.data_type)?.to_array(),
    };
    let fields =
        columns.iter().map(|column| Field::new(&column.name, column.data_type.clone(), true));
    let schema = Arc::new(Schema::new(fields.collect_vec()));
    let batch = RecordBatch::try_new(schema, columns.iter().map(value).try_collect()?)?;
    Ok(Inserted { statement: row.statement, row: batch, rowtime: row.rowtime, is_tombstone: false })
}
