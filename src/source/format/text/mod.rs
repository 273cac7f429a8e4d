//! CSV and JSON Lines: cut into passages of whole records, each of which becomes STRING columns.

mod csv;
mod infer;
mod json;
mod passage;
mod table;

use std::sync::Arc;

use arrow::datatypes::Fields;

use super::input::Input;
use super::scan::{Chunk, Chunks};
use super::{Columns, Format, ReadOptions};
use crate::error::{Error, Result};
use crate::source::rows::Stored;
use csv::Layout;
use infer::Inferred;
use passage::{Passage, Passages, Syntax};
use table::Table;

/// How much text the types of undeclared columns are inferred from.
pub(crate) const INFERENCE_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub(super) struct TextFile {
    options: ReadOptions,
    newline: u8,
    /// A fault is kept for later, since it does not stop the file from being read as lines.
    body: Result<Body, String>,
    pub format: Format,
}

#[derive(Clone)]
enum Body {
    Json,
    Csv(Arc<Layout>),
}

impl TextFile {
    pub fn open(input: &Input, format: Option<Format>, options: &ReadOptions) -> Result<Self> {
        let (head, newline) = Passages::head(input, options)?;
        let start = head.text.trim_start();
        let looks_like_json = start.starts_with(['{', '[']) || start.starts_with("% ");
        let format =
            format.unwrap_or(if looks_like_json { Format::JsonLines } else { Format::Csv });
        let body = match format {
            _ if start.bytes().take_while(|&byte| byte != newline).any(|byte| byte == 0) => Err(
                "it is not Parquet, Arrow, Avro or UTF-8 text; if it is text in another encoding, \
                 name that, as in --read NAME=encoding=utf-16le"
                    .into(),
            ),
            Format::JsonLines => json::check_start(start, newline).map(|()| Body::Json),
            _ => Layout::of(&head, newline, options).map(|layout| Body::Csv(layout.into())),
        };
        let body = body.map_err(|cause| format!("cannot read {}: {cause}", input.name));
        Ok(Self { options: options.clone(), newline, body, format })
    }

    pub fn has_decimal_commas(&self) -> bool {
        matches!(&self.body, Ok(Body::Csv(layout)) if layout.decimal_comma)
    }

    /// What was assumed about the file, each as the rest of a sentence that starts with its name.
    pub fn notes(&self) -> &[String] {
        match &self.body {
            Ok(Body::Csv(layout)) => &layout.notes,
            _ => &[],
        }
    }

    pub fn infer(&self, input: &Input, sample_bytes: usize) -> Result<Inferred> {
        let body = self.body()?;
        let passages = Passages::new(input, input.peek()?, &self.options, self.syntax(Some(body)));
        let sample = passages.sample(sample_bytes);
        match body {
            Body::Json => json::infer(sample, self.newline),
            Body::Csv(layout) => layout.infer(sample),
        }
    }

    pub fn chunks(&self, input: &Input, columns: &Columns) -> Result<Chunks> {
        let body = match columns {
            Columns::Lines => None,
            _ => Some(self.body()?.clone()),
        };
        let columns = match (columns, &body) {
            (Columns::All, Some(Body::Json)) => {
                every_one_of(self.infer(input, INFERENCE_BYTES)?.fields)
            }
            _ => columns.clone(),
        };
        let newline = self.newline;
        let passages =
            Passages::new(input, input.read()?, &self.options, self.syntax(body.as_ref()));
        Ok(Box::new(passages.map(move |raw| {
            let (raw, body, columns) = (raw?, body.clone(), columns.clone());
            let last_line = raw.last_line;
            let decode = move || {
                let passage = raw.into_passage();
                match body {
                    Some(Body::Csv(layout)) => layout.decode(&passage, &columns),
                    Some(Body::Json) => json::decode(&passage, newline, &columns),
                    None => lines(&passage, newline),
                }
            };
            Ok(Chunk { last_line, decode: Box::new(decode) })
        })))
    }

    fn body(&self) -> Result<&Body> {
        self.body.as_ref().map_err(|fault| Error::Invalid(fault.clone()))
    }

    fn syntax(&self, body: Option<&Body>) -> Syntax {
        match body {
            Some(Body::Csv(layout)) => Syntax::Csv(layout.dialect),
            _ => Syntax::Lines(self.newline),
        }
    }
}

fn every_one_of(fields: Fields) -> Columns {
    Columns::Chosen(Arc::new(move |name| fields.find(name).map(|(index, _)| index)))
}

fn lines(passage: &Passage, newline: u8) -> Result<Stored> {
    let mut table = Table::new(passage);
    table.add_column("line");
    for (line, text) in passage.lines(newline) {
        table.push(line, text, [Some(text)]);
    }
    table.finish()
}
