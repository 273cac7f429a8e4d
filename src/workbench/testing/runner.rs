//! The statements, input and output files of `ksql-test-runner`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::{EitherOrBoth, Itertools};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::dataflow::{AtEnd, Reason};
use crate::error::{Error, Result};
use crate::run::{Run, read_text};

/// How many records that differ are shown for a topic.
const SHOWN: usize = 5;

pub(crate) struct RunnerFiles {
    pub statements: PathBuf,
    /// Not needed if the statements insert their own rows.
    pub input: Option<PathBuf>,
    pub output: PathBuf,
}

/// Keys and values stay text, so that a DECIMAL keeps every digit.
#[derive(Serialize, Deserialize)]
struct Input {
    topic: String,
    key: Option<Box<RawValue>>,
    value: Option<Box<RawValue>>,
    #[serde(default)]
    timestamp: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    window: Option<Window>,
    #[serde(default)]
    headers: Vec<BTreeMap<String, Value>>,
}

#[derive(Serialize, Deserialize)]
struct Output {
    #[serde(skip_serializing)]
    topic: String,
    #[serde(default)]
    key: Value,
    #[serde(default)]
    value: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    timestamp: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    window: Option<Window>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Window {
    start: i64,
    end: i64,
}

impl RunnerFiles {
    /// Gives what differs, if anything does.
    pub fn check(&self, prepare: &dyn Fn(Run) -> Run) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Inputs {
            inputs: Vec<Input>,
        }
        #[derive(Deserialize)]
        struct Outputs {
            outputs: Vec<Output>,
        }
        let expected = parse::<Outputs>(&self.output)?.outputs;
        let inputs = self.input.as_deref().map(parse::<Inputs>).transpose()?;
        let folder = tempfile::tempdir()?;
        let [log, emitted] = ["input.jsonl", "output.jsonl"].map(|name| folder.path().join(name));
        let mut file = std::io::BufWriter::new(std::fs::File::create(&log)?);
        for mut input in inputs.into_iter().flat_map(|file| file.inputs) {
            for header in &mut input.headers {
                *header = header
                    .iter()
                    .map(|(name, value)| (name.to_lowercase(), value.clone()))
                    .collect();
            }
            // JSON has line breaks only between its tokens.
            writeln!(file, "{}", to_json(&input).replace(['\n', '\r'], " "))?;
        }
        file.flush()?;

        let run = prepare(Run::from_file(&self.statements)?).at_end(AtEnd::Hold);
        let report = run.records(log).emit_records(&emitted).execute()?.report;
        let found = read_text(&emitted)?;
        let found =
            found.lines().map(serde_json::from_str).try_collect().map_err(std::io::Error::from)?;
        let mut lines = differences(expected, found);
        if !lines.is_empty() {
            let dropped = Reason::ALL.into_iter().filter(|&reason| report.dropped[reason] > 0);
            lines.extend(
                dropped.map(|reason| {
                    format!("dropped as {}: {}", reason.name(), report.dropped[reason])
                }),
            );
        }
        Ok((!lines.is_empty()).then(|| lines.join("\n")))
    }
}

fn parse<T: for<'a> Deserialize<'a>>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?).map_err(|error| {
        Error::Invalid(format!("{} is not a file of records: {error}", path.display()))
    })
}

fn to_json(record: &impl Serialize) -> String {
    serde_json::to_string(record).unwrap_or_default()
}

/// As in ksqlDB, only the topics that the expected records name are compared.
fn differences(expected: Vec<Output>, found: Vec<Output>) -> Vec<String> {
    let mut topics = IndexMap::<String, [Vec<Output>; 2]>::new();
    let expects_nothing = expected.is_empty();
    expected
        .into_iter()
        .for_each(|record| topics.entry(record.topic.clone()).or_default()[0].push(record));
    let written = found.iter().map(|record| record.topic.clone()).unique().join(", ");
    for record in found {
        if expects_nothing || topics.contains_key(&record.topic) {
            topics.entry(record.topic.clone()).or_default()[1].push(record);
        }
    }
    let mut lines = Vec::new();
    for (topic, [expected, found]) in &topics {
        let pairs = expected.iter().zip_longest(found).zip(1..);
        let agrees =
            |pair: &EitherOrBoth<&Output, &Output>| pair.both().is_some_and(|(a, b)| a.matches(b));
        let wrong = pairs.filter(|(pair, _)| !agrees(pair)).collect_vec();
        if !wrong.is_empty() {
            lines.push(format!(
                "topic {topic}: expected {} records (-), found {} (+)",
                expected.len(),
                found.len()
            ));
        }
        for (pair, number) in wrong.iter().take(SHOWN) {
            let (expected, found) = pair.left_and_right();
            lines.extend(expected.map(|record| format!("- #{number} {}", to_json(record))));
            lines.extend(found.map(|record| format!("+ #{number} {}", to_json(record))));
        }
        lines.extend(
            (wrong.len() > SHOWN).then(|| format!("and {} more differ", wrong.len() - SHOWN)),
        );
        lines.extend(
            (found.is_empty() && !written.is_empty()).then(|| format!("records went to {written}")),
        );
    }
    lines
}

impl Output {
    /// The timestamp and the window count only if this, the expected record, has them.
    fn matches(&self, found: &Self) -> bool {
        same(&self.key, &found.key)
            && same(&self.value, &found.value)
            && (self.timestamp.is_none() || self.timestamp == found.timestamp)
            && (self.window.is_none() || self.window == found.window)
    }
}

/// Numbers that are not both whole may differ by a millionth. A missing field is null.
fn same(expected: &Value, found: &Value) -> bool {
    match (expected, found) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| (a - b).abs() < 1e-6)
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().chain(b.keys()).all(|key| same(&expected[key], &found[key]))
        }
        _ => expected == found,
    }
}
