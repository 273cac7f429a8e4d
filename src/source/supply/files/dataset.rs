//! How any of a source's files becomes rows. The workers share it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::datatypes::Fields;

use crate::error::{Error, Result};
use crate::source::bindings::{Listing, Order};
use crate::source::conform::nested::slot_of;
use crate::source::conform::{Clock, Conformed, Conformer, Spelling};
use crate::source::format::{Columns, DataFile, Format, ReadOptions};
use crate::source::location::Entry;
use crate::source::rows::Stored;
use crate::source::{Bindings, SourceSpec, TimeRange};

pub(super) struct Dataset {
    pub source: String,
    location: String,
    pub options: ReadOptions,
    pub conformer: Conformer,
    pub columns: Columns,
    /// Rows before this may be left unread.
    pub from: Option<i64>,
    /// These two are judged by the first file.
    pub is_text: bool,
    fields: Fields,
    is_inferred: bool,
    pub bytes_read: AtomicU64,
}

impl Dataset {
    /// Also gives the files that hold rows.
    pub fn open(
        spec: &SourceSpec,
        listing: &Listing,
        order: &Order,
        bindings: &Bindings,
        range: TimeRange,
    ) -> Result<(Self, Vec<Entry>)> {
        let options = bindings.reading(&spec.names())?.format;
        let entries = listing.entries.to_vec();
        let first = DataFile::open(&entries[0], &options)?;
        let fields = match &listing.inferred {
            Some(inferred) if first.is_text() => inferred.fields().clone(),
            _ => first.schema()?.fields().clone(),
        };
        let conformer =
            Conformer::new(spec, Clock::choose(spec, &fields, false)?, bindings.itemize);
        let conformer = conformer.sorted_by(order.column(), spec, &fields);
        let wanted = conformer.wanted();
        let dataset = Self {
            source: spec.name.clone(),
            location: listing.location.clone(),
            options,
            conformer,
            columns: Columns::Chosen(Arc::new(move |name| slot_of(&wanted, name))),
            from: range.from.filter(|_| !spec.is_table),
            is_text: first.is_text(),
            is_inferred: listing.inferred.is_some(),
            fields,
            bytes_read: AtomicU64::new(0),
        };
        dataset.conformer.sight(&dataset.fields);
        // Any line of JSON may bring a new field, so only the end can tell that none does.
        if first.format() != Format::JsonLines && !dataset.fields.is_empty() {
            for entry in entries[1..].iter().rev() {
                if dataset.conformer.unseen().is_some() {
                    dataset
                        .conformer
                        .sight(DataFile::open(entry, &dataset.options)?.schema()?.fields());
                }
            }
            dataset.check_columns()?;
        }
        Ok((dataset, entries))
    }

    /// Refuses a column in use that no file so far has had.
    pub fn check_columns(&self) -> Result<()> {
        let missing = self.conformer.unseen();
        missing.map_or(Ok(()), |column| Err(column.missing_from(&self.location, &self.fields)))
    }

    /// What turns the chunks of `file` into rows, on any thread.
    pub fn conformer_of(
        self: &Arc<Self>,
        entry: &Entry,
        file: &DataFile,
    ) -> Result<impl Fn(Stored) -> Result<Conformed> + Send + Sync + use<>> {
        let spelling = Spelling {
            is_text: file.is_text(),
            decimal_comma: file.has_decimal_commas(),
            is_inferred: file.is_text() && self.is_inferred,
        };
        let (dataset, name) = (self.clone(), entry.name.clone());
        Ok(move |stored| {
            dataset.conformer.conform(stored, spelling, Vec::new()).map_err(|error| match error {
                Error::Invalid(why) => Error::Invalid(format!("{name}, {why}")),
                Error::Failed(why) => Error::Failed(format!("{name}: {why}")),
                other => other,
            })
        })
    }
}
