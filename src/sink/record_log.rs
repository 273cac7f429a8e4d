//! Every query's results as one record log, in the order of the input records that caused them.

use std::collections::BTreeMap;
use std::mem::take;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::Schema;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use itertools::Itertools;

use super::lines::{CHUNK_ROWS, Compression, Lines};
use super::{HeadersAt, Outlet, RecordWriter, TopicSpec};
use crate::dataflow::{Batch, Workers};
use crate::error::Result;
use crate::record::{Encoder, Header, Render, Times, WindowKind, put_json};

pub(crate) struct RecordLogWriter {
    lines: Lines,
    next: Chunk,
}

struct Topic {
    spec: TopicSpec,
    names: Vec<String>,
}

/// Whole stretches of the arrival order, since within one each topic's rows come apart from the others'.
struct Chunk {
    topics: Arc<[Topic]>,
    batches: Vec<(usize, Batch)>,
    /// By the position of the input record, whose headers pass to each record that it causes.
    headers: BTreeMap<u64, Vec<Header>>,
    rows: usize,
}

impl RecordLogWriter {
    /// Compresses as the extension of `path` says.
    pub fn new<'a>(
        outlet: Outlet,
        path: &Path,
        topics: impl IntoIterator<Item = (&'a TopicSpec, impl AsRef<Schema>)>,
        workers: &Workers,
    ) -> Self {
        let compression =
            Compression::named(&path.extension().unwrap_or_default().to_string_lossy());
        let topics = topics.into_iter().map(|(spec, schema)| Topic {
            spec: spec.clone(),
            names: schema.as_ref().fields().iter().map(|field| field.name().clone()).collect(),
        });
        Self { lines: Lines::new(outlet, compression, workers), next: Chunk::new(topics.collect()) }
    }
}

impl RecordWriter for RecordLogWriter {
    fn write(&mut self, index: usize, batch: Batch, headers_at: HeadersAt) -> Result<()> {
        for &position in batch.positions.iter().dedup() {
            if let headers @ [_, ..] = headers_at(position) {
                self.next.headers.insert(position, headers.to_vec());
            }
        }
        self.next.rows += batch.len();
        self.next.batches.push((index, batch));
        Ok(())
    }

    fn end_stretch(&mut self) -> Result<()> {
        if self.next.rows < CHUNK_ROWS {
            return Ok(());
        }
        let full = self.next.take();
        self.lines.push(|| full.into_text())
    }

    fn flush(&mut self) -> Result<()> {
        self.lines.flush(self.next.take().into_text()?)
    }
}

impl Chunk {
    fn new(topics: Arc<[Topic]>) -> Self {
        Self { topics, batches: Vec::new(), headers: BTreeMap::new(), rows: 0 }
    }

    fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.topics.clone()))
    }

    fn into_text(mut self) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        let mut lines = Vec::with_capacity(self.rows);
        for (topic, batch) in take(&mut self.batches) {
            let mut records = Records::try_new(&self.topics[topic], &batch)?;
            for (row, position) in batch.positions.iter().enumerate() {
                let start = text.len();
                records.write(row, self.headers.get(position), &mut text);
                lines.push(((*position, topic), start..text.len()));
            }
        }
        if lines.is_sorted_by_key(|(order, _)| order) {
            return Ok(text);
        }
        lines.sort_by_key(|(order, _)| *order);
        Ok(lines.into_iter().map(|(_, line)| &text[line]).collect::<Vec<_>>().concat())
    }
}

struct Records<'a> {
    topic: &'a str,
    batch: &'a Batch,
    keys: Encoder<'a>,
    values: Encoder<'a>,
    window: Option<(WindowKind, Render<'a>, Render<'a>)>,
}

impl<'a> Records<'a> {
    fn try_new(Topic { spec, names }: &'a Topic, batch: &'a Batch) -> Result<Self> {
        let (columns, window) = match (spec.window, batch.columns.as_slice()) {
            (Some(kind), [columns @ .., start, end]) => {
                let bounds =
                    (Render::new(start, Times::Numbers)?, Render::new(end, Times::Numbers)?);
                (columns, Some((kind, bounds.0, bounds.1)))
            }
            (_, columns) => (columns, None),
        };
        let (keys, values) = columns.split_at(spec.key_columns);
        let (key_names, value_names) = names.split_at(spec.key_columns);
        Ok(Self {
            topic: &spec.topic,
            batch,
            keys: Encoder::keys(&spec.encoding, key_names, keys)?,
            values: Encoder::values(&spec.encoding, value_names, values)?,
            window,
        })
    }

    fn write(&mut self, row: usize, headers: Option<&Vec<Header>>, out: &mut Vec<u8>) {
        out.extend(br#"{"topic":"#);
        put_json(out, self.topic);
        out.extend(br#","key":"#);
        self.keys.write(row, out);
        out.extend(br#","value":"#);
        if self.batch.is_deleted(row) {
            out.extend(b"null")
        } else {
            self.values.write(row, out)
        }
        out.extend(br#","timestamp":"#);
        put_json(out, &self.batch.times[row]);
        if let Some((kind, start, end)) =
            self.window.as_ref().filter(|window| !window.1.is_null(row))
        {
            out.extend(br#","window":{"start":"#);
            start.json(row, out);
            out.extend(br#","end":"#);
            end.json(row, out);
            out.extend(br#","type":"#);
            put_json(out, if *kind == WindowKind::Session { "session" } else { "time" });
            out.push(b'}');
        }
        if let Some(headers) = headers {
            let headers = headers.iter().map(|Header { key, value }| {
                serde_json::json!({"key": key, "value": value.as_ref().map(|value| STANDARD.encode(value))})
            });
            out.extend(br#","headers":"#);
            put_json(out, &headers.collect_vec());
        }
        out.extend(b"}\n");
    }
}
