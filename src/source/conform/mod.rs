//! Any Arrow batch to the columns that a source declares, with each row's ROWTIME.
//!
//! A batch that already fits is not copied, and its dictionaries are kept.

mod clock;
mod convert;
mod names;
pub(super) mod nested;
pub(super) mod parse;
mod schema;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, new_null_array};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Fields, TimeUnit};
use arrow::util::display::array_value_to_string;
use rowtime_udfs::types::{TIMESTAMP, canonical, sql_name};

pub(crate) use clock::{Clock, millis};
pub(super) use convert::convert;
pub(super) use names::Name;
pub(crate) use names::same_name;
pub(crate) use parse::Spelling;
pub(crate) use schema::sql_schema;

use super::rows::{NO_TIME, named_columns};
use super::tally::{Rejects, render_row};
use super::{Origin, Rows, SourceColumn, SourceSpec, Stored};
use crate::dataflow::Reason;
use crate::error::{Error, Result};
use crate::record::excerpt;
use crate::time::extent;

/// The column that marks the deletes of a changelog.
const DELETED: &str = "_DELETED";

/// What is wrong with each row that cannot be used.
type Faults = BTreeMap<usize, (Reason, String)>;

/// Conforms batches to one source. Each batch may have its own schema, and any thread may call.
pub(crate) struct Conformer {
    /// The projection, then the columns that are fetched only to describe dropped rows.
    columns: Vec<SourceColumn>,
    projected: usize,
    /// The columns that some batch must have, each with whether one has.
    required: Vec<(Name, AtomicBool)>,
    clock: Clock,
    sort_key: Option<SortKey>,
    is_table: bool,
    itemize: bool,
}

/// What `--order-by` sorts on.
enum SortKey {
    /// The column that gives ROWTIME, which as text might sort otherwise.
    Time,
    Column(Name, DataType),
}

pub(crate) struct Conformed {
    pub rows: Rows,
    pub rejects: Rejects,
    /// Whether the times were numbers of no stated unit.
    pub assumes_unit: bool,
    /// The place of the last row, usable or not.
    pub last_place: Option<u64>,
}

impl Conformer {
    /// With `itemize`, every rejected row is described, and rows carry all declared columns.
    pub fn new(spec: &SourceSpec, clock: Clock, itemize: bool) -> Self {
        let columns = spec.fetched(itemize);
        let projected = spec.projection.len();
        let mut required: Vec<_> = columns[..projected].iter().map(Name::of).collect();
        if let Clock::Column(time) = &clock {
            required.push(time.name.clone());
        }
        let required = required.into_iter().map(|name| (name, AtomicBool::new(false))).collect();
        Self {
            columns,
            projected,
            required,
            clock,
            sort_key: None,
            is_table: spec.is_table,
            itemize,
        }
    }

    /// Gives the rows one more column, to sort on. Unless it is declared, it has its `stored` type.
    pub fn sorted_by(mut self, column: Option<&str>, spec: &SourceSpec, stored: &Fields) -> Self {
        let Some(name) = column.map(Name::unquoted) else { return self };
        let is_time = matches!(&self.clock, Clock::Column(time) if name.matches(&time.name.text));
        if is_time || name.matches("ROWTIME") {
            self.sort_key = Some(SortKey::Time);
            return self;
        }
        let declared = spec.columns.iter().find(|column| name.matches(&column.name));
        let stored = stored.iter().find(|field| name.matches(field.name()));
        let data_type = match (declared, stored.map(|field| field.data_type())) {
            // Milliseconds would lose the order of finer times.
            (_, Some(&DataType::Timestamp(..))) => DataType::Timestamp(TimeUnit::Nanosecond, None),
            (Some(declared), _) => declared.data_type.clone(),
            (None, stored) => stored.and_then(canonical).unwrap_or(DataType::Utf8),
        };
        self.required.push((name.clone(), AtomicBool::new(false)));
        self.sort_key = Some(SortKey::Column(name, data_type));
        self
    }

    /// The index of that column.
    pub fn sort_column(&self) -> Option<usize> {
        self.sort_key.as_ref().map(|_| self.columns.len())
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// The first columns of the conformed rows.
    pub fn columns(&self) -> &[SourceColumn] {
        &self.columns
    }

    /// The stored columns that are worth reading.
    pub fn wanted(&self) -> Vec<Name> {
        let names = self.required.iter().map(|(name, _)| name.clone());
        let names = names.chain(self.columns[self.projected..].iter().map(Name::of));
        names.chain(self.is_table.then(|| Name::unquoted(DELETED))).collect()
    }

    /// Notes which of the columns in use are among `fields`.
    pub fn sight(&self, fields: &Fields) {
        for (name, seen) in self.required.iter().filter(|(_, seen)| !seen.load(Ordering::Relaxed)) {
            seen.fetch_or(fields.iter().any(|field| name.matches(field.name())), Ordering::Relaxed);
        }
    }

    /// Refuses `fields`, those of `input`, unless they have every column in use.
    pub fn require(&self, input: &str, fields: &Fields) -> Result<()> {
        let mut names = self.required.iter().map(|(name, _)| name);
        let missing = names.find(|name| !fields.iter().any(|field| name.matches(field.name())));
        missing.map_or(Ok(()), |name| Err(name.missing_from(input, fields)))
    }

    /// For each column in use, whether anything has had it.
    #[cfg(feature = "cluster")]
    pub fn sightings(&self) -> impl Iterator<Item = &AtomicBool> {
        self.required.iter().map(|(_, seen)| seen)
    }

    /// A column in use that nothing so far has had.
    pub fn unseen(&self) -> Option<&Name> {
        self.required.iter().find(|(_, seen)| !seen.load(Ordering::Relaxed)).map(|(name, _)| name)
    }

    /// A column that the batch lacks is NULL. `carried` columns follow the declared ones.
    pub fn conform(
        &self,
        stored: Stored,
        spelling: Spelling,
        carried: Vec<ArrayRef>,
    ) -> Result<Conformed> {
        let Stored { batch, places, record_times, deleted, malformed } = stored;
        let (fields, len) = (batch.schema_ref().fields(), batch.num_rows());
        let find = |name: &Name| Ok::<_, Error>(name.find(fields)?.map(|i| batch.column(i)));
        self.sight(fields);
        let deleted = match find(&Name::unquoted(DELETED))? {
            Some(flags) if self.is_table && deleted.is_none() => Some(set_flags(flags)?),
            _ => deleted,
        };
        let deleted = deleted.filter(|deleted| deleted.count_set_bits() > 0);

        let mut faults: Faults =
            malformed.into_iter().map(|(row, why)| (row, (Reason::Malformed, why))).collect();
        let own_times = || record_times.as_ref().map(clock::millis).transpose();
        let mut assumes_unit = false;
        let (times, origin) = match &self.clock {
            Clock::Untimed => (Some(Int64Array::from_value(0, len)), None),
            Clock::Wall => {
                (Some(Int64Array::from_value(chrono::Utc::now().timestamp_millis(), len)), None)
            }
            Clock::Record => (own_times()?, record_times.as_ref()),
            Clock::Column(time) => {
                let stored = find(&time.name)?;
                assumes_unit = stored.is_some_and(|stored| time.assumes_unit(stored));
                let times = stored.map(|stored| time.read(stored)).transpose();
                (times.map_err(|error| in_column(&time.name.text, error))?, stored)
            }
        };
        let times = times.unwrap_or_else(|| Int64Array::new_null(len));
        let fallback = if deleted.is_some() { own_times()? } else { None };
        let span =
            Some(extent(times.values())).filter(|span| times.null_count() == 0 && span.0 >= 0);
        let times = match span {
            Some(_) => times.values().clone(),
            None => self.check_times(times, origin, fallback, deleted.as_ref(), &mut faults),
        };

        let mut columns = Vec::with_capacity(self.columns.len() + carried.len());
        for (index, column) in self.columns.iter().enumerate() {
            let absent = || new_null_array(&column.data_type, len);
            let read = |faults: &mut Faults| match find(&Name::of(column))? {
                Some(stored) => conform_column(stored, column, deleted.as_ref(), spelling, faults),
                None => Ok(absent()),
            };
            columns.push(match index < self.projected {
                true => read(&mut faults).map_err(|error| in_column(&column.name, error))?,
                false => read(&mut Faults::new()).unwrap_or_else(|_| absent()),
            });
        }
        columns.extend(match &self.sort_key {
            Some(SortKey::Time) => Some(Arc::new(Int64Array::new(times.clone(), None)) as ArrayRef),
            Some(SortKey::Column(name, to)) => Some(match find(name)? {
                Some(stored) => sort_keys(stored, name, to, spelling, &mut faults)?,
                None => new_null_array(to, len),
            }),
            None => None,
        });
        columns.extend(carried);

        let last_place = len.checked_sub(1).map(|row| places.get(row));
        let mut rows = Rows { columns, times, deleted, places, span };
        let mut rejects = Rejects::default();
        if !faults.is_empty() {
            let (mut keep, shown) = (vec![true; len], named_columns(&batch));
            for (row, (reason, detail)) in faults {
                keep[row] = false;
                let place = rows.places.get(row);
                rejects.add(reason, place, self.itemize, || (detail, render_row(&shown, row)));
            }
            rows = rows.filter(keep.into())?;
        }
        Ok(Conformed { rows, rejects, assumes_unit, last_place })
    }

    /// Finds the rows with no usable time. A table's tombstone falls back on its record's time,
    /// and then on stream time.
    fn check_times(
        &self,
        times: Int64Array,
        origin: Option<&ArrayRef>,
        fallback: Option<Int64Array>,
        deleted: Option<&BooleanBuffer>,
        faults: &mut Faults,
    ) -> ScalarBuffer<i64> {
        let name = match &self.clock {
            Clock::Column(time) => &time.name.text,
            _ => "the record's timestamp",
        };
        let origin_nulls = origin.and_then(|origin| origin.logical_nulls());
        let check = |(row, time): (usize, Option<i64>)| {
            let is_deleted = deleted.is_some_and(|deleted| deleted.value(row));
            let is_null = origin_nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            let fault = match (time, origin.filter(|_| !is_null)) {
                (Some(time @ 0..), _) => return time,
                (None, _) if is_deleted && self.is_table => {
                    let own = fallback.as_ref().filter(|times| times.is_valid(row));
                    return own.map_or(NO_TIME, |times| times.value(row).max(NO_TIME));
                }
                (None, _) if is_deleted && fallback.is_none() => {
                    (Reason::Tombstone, "it has no value, and so no time".into())
                }
                (Some(time), _) => {
                    (Reason::BadTimestamp, format!("{name} is before 1970 ({time})"))
                }
                (None, None) => (Reason::BadTimestamp, format!("{name} is NULL")),
                (None, Some(origin)) => (Reason::BadTimestamp, misfit(name, origin, row, "time")),
            };
            faults.entry(row).or_insert(fault);
            0
        };
        times.iter().enumerate().map(check).collect()
    }
}

fn conform_column(
    stored: &ArrayRef,
    column: &SourceColumn,
    deleted: Option<&BooleanBuffer>,
    spelling: Spelling,
    faults: &mut Faults,
) -> Result<ArrayRef> {
    let survives = matches!(column.origin, Origin::Key | Origin::WindowStart | Origin::WindowEnd);
    let stored = match deleted.filter(|_| !survives && *stored.data_type() != DataType::Null) {
        Some(deleted) => &nullif(stored, &BooleanArray::new(deleted.clone(), None))?,
        None => stored,
    };
    if let Some(values) = stored.as_any_dictionary_opt().map(|dictionary| dictionary.values())
        && column.data_type == DataType::Utf8
        && values.data_type().is_string()
        && values.null_count() == 0
    {
        let keyed = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
        return Ok(if *stored.data_type() == keyed {
            stored.clone()
        } else {
            cast(stored, &keyed)?
        });
    }
    let converted = convert(stored, &column.data_type, spelling)?;
    for row in converted.misfits {
        let mut detail = misfit(&column.name, stored, row, &sql_name(&column.data_type));
        if spelling.is_inferred {
            detail.push_str(" (the type was inferred from earlier rows: declare a wider one)");
        }
        faults.entry(row).or_insert((Reason::Malformed, detail));
    }
    Ok(converted.array)
}

fn sort_keys(
    stored: &ArrayRef,
    name: &Name,
    to: &DataType,
    spelling: Spelling,
    faults: &mut Faults,
) -> Result<ArrayRef> {
    let column = |data_type: &DataType| SourceColumn {
        name: name.text.clone(),
        quoted: name.quoted,
        data_type: data_type.clone(),
        origin: Origin::Value,
    };
    let keys = match (stored.data_type(), to) {
        (DataType::Timestamp(unit, _), DataType::Timestamp(..)) => {
            cast(&cast(stored, &DataType::Int64)?, &DataType::Timestamp(*unit, None))?
        }
        (_, DataType::Timestamp(..)) => {
            conform_column(stored, &column(&TIMESTAMP), None, spelling, faults)?
        }
        _ => conform_column(stored, &column(to), None, spelling, faults)?,
    };
    Ok(cast(&keys, to)?)
}

fn misfit(name: &str, stored: &ArrayRef, row: usize, expected: &str) -> String {
    let value = array_value_to_string(&stored.slice(row, 1), 0).unwrap_or_default();
    let is_serial = expected == "DATE" && parse::is_serial_date(&value);
    let serial =
        is_serial.then_some("it may be a spreadsheet's day number, so save dates as 2024-01-31");
    let advice =
        serial.or(parse::advice(&value)).map(|advice| format!("; {advice}")).unwrap_or_default();
    format!("{name}: '{}' is not a valid {expected}{advice}", excerpt(&value))
}

fn set_flags(stored: &ArrayRef) -> Result<BooleanBuffer> {
    let flags = convert(stored, &DataType::Boolean, Spelling::default())?.array;
    Ok(flags.as_boolean().iter().map(|flag| flag == Some(true)).collect())
}

fn in_column(name: &str, error: Error) -> Error {
    match error {
        Error::Invalid(why) => Error::Invalid(format!("column {name}: {why}")),
        other => other,
    }
}
