//! Cells to an Arrow array of a SQL type.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, ListArray, MapArray, PrimitiveArray, StringBuilder,
    StructArray, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Decimal256Type, FieldRef, Fields,
    Float64Type, Int32Type, Int64Type, Time32MillisecondType, TimestampMillisecondType,
};
use foldhash::HashMap;
use indexmap::IndexMap;
use rowtime_udfs::types::sql_name;

use super::cell::Cell;
use super::{json, number};
use crate::error::{Error, Result};
use crate::time::DAY_MS;

/// What is wrong with each cell that did not fit its type, by row.
pub(super) type Faults = BTreeMap<usize, String>;

/// Finds the fields of JSON objects as ksqlDB does: by exact name, or else by the field's name in
/// upper case. So a quoted lower-case column matches only exactly.
#[derive(Debug)]
pub(super) struct FieldNames(HashMap<String, usize>);

/// What one [`FieldNames`] found at each place of the latest object. The next is usually alike.
#[derive(Default)]
pub(super) struct Seen {
    names: Vec<Match>,
    /// By column, whether this object has had its exact name.
    is_exact: Vec<bool>,
}

/// A field's name, and the columns that it means as it is and in upper case.
#[derive(Default)]
struct Match {
    name: String,
    exact: Option<usize>,
    folded: Option<usize>,
}

impl FieldNames {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a String>) -> Self {
        Self(names.into_iter().cloned().zip(0..).collect())
    }

    /// Puts the fields of `object` in `row` of `columns`, whose cells there must be NULL.
    pub fn split<'a>(
        &self,
        object: &'a str,
        columns: &mut [Vec<Cell<'a>>],
        row: usize,
        seen: &mut Seen,
    ) -> Option<()> {
        let Seen { names, is_exact } = seen;
        is_exact.clear();
        is_exact.resize(columns.len(), false);
        let mut place = 0;
        json::fields(object, |name, value| {
            if names.get(place).is_none_or(|known| known.name != name) {
                names.resize_with(names.len().max(place + 1), Match::default);
                self.look_up(&name, &mut names[place]);
            }
            let Match { exact, folded, .. } = names[place];
            place += 1;
            if let Some(index) = exact {
                columns[index][row] = Cell::from_json(value);
                is_exact[index] = true;
            }
            if let Some(index) = folded.filter(|&index| !is_exact[index]) {
                columns[index][row] = Cell::from_json(value);
            }
        })
    }

    fn look_up(&self, name: &str, found: &mut Match) {
        found.name.clear();
        if name.is_ascii() {
            found.name.push_str(name);
            found.name.make_ascii_uppercase();
        } else {
            found.name.extend(name.chars().flat_map(char::to_uppercase));
        }
        found.folded = self.0.get(&found.name).copied();
        found.exact = self.0.get(name).copied();
        name.clone_into(&mut found.name);
    }
}

/// A cell that does not fit is NULL in the array, and its row is in the faults.
pub(super) fn build(cells: &[Cell<'_>], data_type: &DataType) -> Result<(ArrayRef, Faults)> {
    let mut column = Column { cells, data_type, faults: Faults::new() };
    Ok((column.build()?, column.faults))
}

struct Column<'c, 'a> {
    cells: &'c [Cell<'a>],
    data_type: &'c DataType,
    faults: Faults,
}

impl<'c, 'a> Column<'c, 'a> {
    fn build(&mut self) -> Result<ArrayRef> {
        let is_time_of_day = |ms: &i32| (0..DAY_MS).contains(&i64::from(*ms));
        Ok(match *self.data_type {
            DataType::Boolean => Arc::new(BooleanArray::from_iter(self.convert(Cell::boolean))),
            DataType::Int32 => self.primitive::<Int32Type>(Cell::integer),
            DataType::Int64 => self.primitive::<Int64Type>(Cell::integer),
            DataType::Float64 => self.primitive::<Float64Type>(Cell::double),
            DataType::Date32 => self.primitive::<Date32Type>(Cell::integer),
            DataType::Timestamp(..) => self.primitive::<TimestampMillisecondType>(Cell::integer),
            DataType::Time32(_) => self
                .primitive::<Time32MillisecondType>(|cell| cell.integer().filter(is_time_of_day)),
            DataType::Decimal128(precision, scale) => self.primitive::<Decimal128Type>(|cell| {
                number::decimal::<Decimal128Type>(&cell.text(), precision, scale)
            }),
            DataType::Decimal256(precision, scale) => self.primitive::<Decimal256Type>(|cell| {
                number::decimal::<Decimal256Type>(&cell.text(), precision, scale)
            }),
            DataType::Utf8 => {
                let mut strings = StringBuilder::with_capacity(self.cells.len(), 0);
                strings
                    .extend(self.cells.iter().map(|cell| (!cell.is_null()).then(|| cell.text())));
                Arc::new(strings.finish())
            }
            DataType::Binary => Arc::new(BinaryArray::from_iter(self.convert(Cell::bytes))),
            DataType::List(ref element) => self.list(element)?,
            DataType::Map(ref entries, _) => self.map(entries)?,
            DataType::Struct(ref fields) => self.structure(fields)?,
            _ => new_null_array(self.data_type, self.cells.len()),
        })
    }

    /// `convert` of each cell, which is not called for a NULL and gives `None` for a fault.
    fn convert<T>(
        &mut self,
        mut convert: impl FnMut(&'c Cell<'a>) -> Option<T>,
    ) -> impl ExactSizeIterator<Item = Option<T>> {
        self.convert_rows(move |_, cell| convert(cell))
    }

    fn convert_rows<T>(
        &mut self,
        mut convert: impl FnMut(usize, &'c Cell<'a>) -> Option<T>,
    ) -> impl ExactSizeIterator<Item = Option<T>> {
        self.cells.iter().enumerate().map(move |(row, cell)| {
            if cell.is_null() {
                return None;
            }
            convert(row, cell).or_else(|| {
                let fault =
                    format!("{} is not a valid {}", cell.excerpt(), sql_name(self.data_type));
                self.faults.insert(row, fault);
                None
            })
        })
    }

    fn primitive<T: ArrowPrimitiveType>(
        &mut self,
        convert: impl FnMut(&'c Cell<'a>) -> Option<T::Native>,
    ) -> ArrayRef {
        let array: PrimitiveArray<T> = self.convert(convert).collect();
        Arc::new(array.with_data_type(self.data_type.clone()))
    }

    fn list(&mut self, element: &FieldRef) -> Result<ArrayRef> {
        let mut cells = Vec::new();
        let lengths = self.convert(|cell| {
            let before = cells.len();
            json::elements(cell.json()?, |json| cells.push(Cell::from_json(json)))?;
            Some(cells.len() - before)
        });
        let (offsets, nulls) = layout(lengths.collect());
        let values = self.children(&cells, element.data_type(), &offsets)?;
        Ok(Arc::new(ListArray::try_new(element.clone(), offsets, values, Some(nulls))?))
    }

    fn map(&mut self, entries: &FieldRef) -> Result<ArrayRef> {
        let DataType::Struct(entry) = entries.data_type() else {
            return Err(Error::Failed(format!("{entries} is not a map's entry")));
        };
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        let mut distinct = IndexMap::<Cow<'a, str>, &'a str>::new();
        let lengths = self.convert(|cell| {
            json::fields(cell.json()?, |key, value| _ = distinct.insert(key, value))?;
            let length = distinct.len();
            for (key, value) in distinct.drain(..) {
                keys.push(Cell::Text(key));
                values.push(Cell::from_json(value));
            }
            Some(length)
        });
        let (offsets, nulls) = layout(lengths.collect());
        let mut keys = self.children(&keys, entry[0].data_type(), &offsets)?;
        if keys.null_count() > 0 {
            // Arrow allows no NULL key. These belong to malformed records, so any value will do.
            keys = arrow::array::make_array(keys.to_data().into_builder().nulls(None).build()?);
        }
        let values = self.children(&values, entry[1].data_type(), &offsets)?;
        let pairs = StructArray::try_new(entry.clone(), vec![keys, values], None)?;
        Ok(Arc::new(MapArray::try_new(entries.clone(), offsets, pairs, Some(nulls), false)?))
    }

    fn structure(&mut self, fields: &Fields) -> Result<ArrayRef> {
        let rows = self.cells.len();
        let names = FieldNames::new(fields.iter().map(|field| field.name()));
        let (mut cells, mut seen) = (vec![vec![Cell::Null; rows]; fields.len()], Seen::default());
        let split = |row, cell: &Cell<'a>| names.split(cell.json()?, &mut cells, row, &mut seen);
        let nulls: NullBuffer = self.convert_rows(split).map(|split| split.is_some()).collect();
        let mut children = Vec::new();
        for (cells, field) in cells.iter().zip(fields) {
            let (child, faults) = build(cells, field.data_type())?;
            for (row, fault) in faults {
                self.faults.entry(row).or_insert_with(|| format!("{}: {fault}", field.name()));
            }
            children.push(child);
        }
        Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), children, Some(nulls), rows)?))
    }

    /// The elements of all rows as one array. A fault in an element is a fault in its row.
    fn children(
        &mut self,
        cells: &[Cell<'_>],
        data_type: &DataType,
        offsets: &OffsetBuffer<i32>,
    ) -> Result<ArrayRef> {
        let (children, faults) = build(cells, data_type)?;
        for (child, fault) in faults {
            let row = offsets.partition_point(|&start| start as usize <= child) - 1;
            self.faults.entry(row).or_insert(fault);
        }
        Ok(children)
    }
}

fn layout(lengths: Vec<Option<usize>>) -> (OffsetBuffer<i32>, NullBuffer) {
    let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
    (offsets, lengths.iter().map(Option::is_some).collect())
}
