//! HISTOGRAM and ATTR, which both count how often each value occurs.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, MapArray, StringArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use arrow::row::Rows;
use itertools::Itertools;
use rowtime_udfs::types;

use crate::aggregate::definition::{Argument, Bound, Definition, Refusal, only};
use crate::aggregate::encoding::{Codec, Encoded, Holding, tree_bytes};
use crate::aggregate::fold::Fold;
use crate::error::Result;

pub(super) const FUNCTIONS: &[Definition] = &[
    Definition {
        name: "HISTOGRAM",
        syntax: "HISTOGRAM(STRING)",
        description: "A MAP<STRING, BIGINT> from each value to how often it occurs, in key order. \
            A map cannot have a NULL key, so NULLs count under `'null'`. Unlike ksqlDB's, it takes \
            more than 1,000 keys.",
        example: "HISTOGRAM(x) over 'b', 'a', 'b' => {a=1, b=2}",
        overload: |arguments, _| match arguments {
            [Argument { data_type: DataType::Utf8 | DataType::Null, .. }] => {
                Ok(Bound::new(Histogram(Codec::try_new(&DataType::Utf8)?), [DataType::Utf8]))
            }
            _ => Err(Refusal::NoOverload),
        },
    },
    Definition {
        name: "ATTR",
        syntax: "ATTR(value)",
        description: "The value that every row of the group has, or NULL if they differ. NULL \
            counts as a value.",
        example: "ATTR(x) over 'a', 'a' => a",
        overload: |arguments, _| {
            let of = only(arguments)?;
            Ok(Bound::new(Attr(Codec::try_new(&of)?), [of]))
        },
    },
];

/// No count is zero.
type Tally = Holding<BTreeMap<Encoded, i64>>;

impl Tally {
    fn count(&mut self, value: &[u8], times: i64) {
        match self.values.get_mut(value) {
            Some(count) if *count + times != 0 => *count += times,
            Some(_) => {
                let removed = self.values.remove_entry(value);
                self.spilled -= removed.map_or(0, |(value, _)| value.heap_bytes());
            }
            None => {
                let value = Encoded::new(value);
                self.spilled += value.heap_bytes();
                self.values.insert(value, times);
            }
        }
    }

    fn extend(&mut self, other: &Self) {
        other.values.iter().for_each(|(value, &times)| self.count(value.bytes(), times));
    }
}

#[derive(Debug, Clone)]
struct Histogram(Codec);

impl Fold for Histogram {
    type Input = Rows;
    type State = Tally;
    type Value = Vec<(Encoded, i64)>;

    const CAN_UNDO: bool = true;

    fn return_type(&self) -> DataType {
        types::map(DataType::Utf8, DataType::Int64)
    }

    fn merges_exactly(&self) -> bool {
        true
    }

    fn read(&self, arguments: &[ArrayRef]) -> Result<Rows> {
        let mut keys = cast(&arguments[0], &DataType::Utf8)?;
        if keys.null_count() > 0 {
            let named = keys.as_string::<i32>().iter().map(|key| key.unwrap_or("null"));
            keys = Arc::new(StringArray::from_iter_values(named));
        }
        self.0.encode(&keys)
    }

    fn required<'a>(&self, _: &'a [ArrayRef]) -> &'a [ArrayRef] {
        &[]
    }

    fn add(&mut self, tally: &mut Tally, input: &Rows, row: usize) {
        tally.count(input.row(row).data(), 1);
    }

    fn undo(&self, tally: &mut Tally, input: &Rows, row: usize) {
        tally.count(input.row(row).data(), -1);
    }

    fn merge(&self, into: &mut Tally, from: &Tally) {
        into.extend(from);
    }

    fn value(&self, tally: &Tally) -> Self::Value {
        tally.values.iter().map(|(key, &count)| (key.clone(), count)).collect()
    }

    fn array(&self, maps: Vec<Self::Value>) -> Result<ArrayRef> {
        let keys = self.0.decode(maps.iter().flatten().map(|(key, _)| key))?;
        let counts = Int64Array::from_iter_values(maps.iter().flatten().map(|entry| entry.1));
        let fields =
            [Field::new("key", DataType::Utf8, false), Field::new("value", DataType::Int64, true)];
        let entries =
            StructArray::try_new(fields.to_vec().into(), vec![keys, Arc::new(counts)], None)?;
        let entry = Arc::new(Field::new_struct("entries", entries.fields().clone(), false));
        let offsets = OffsetBuffer::from_lengths(maps.iter().map(Vec::len));
        Ok(Arc::new(MapArray::try_new(entry, offsets, entries, None, false)?))
    }

    fn heap_bytes(tally: &Tally) -> usize {
        tree_bytes(tally)
    }
}

#[derive(Debug, Clone)]
struct Attr(Codec);

impl Fold for Attr {
    type Input = Rows;
    type State = Tally;
    type Value = Encoded;

    const CAN_UNDO: bool = true;

    fn return_type(&self) -> DataType {
        self.0.data_type.clone()
    }

    fn merges_exactly(&self) -> bool {
        true
    }

    fn read(&self, arguments: &[ArrayRef]) -> Result<Rows> {
        self.0.encode_for_equality(&arguments[0])
    }

    fn required<'a>(&self, _: &'a [ArrayRef]) -> &'a [ArrayRef] {
        &[]
    }

    fn add(&mut self, tally: &mut Tally, input: &Rows, row: usize) {
        tally.count(input.row(row).data(), 1);
    }

    fn undo(&self, tally: &mut Tally, input: &Rows, row: usize) {
        tally.count(input.row(row).data(), -1);
    }

    fn merge(&self, into: &mut Tally, from: &Tally) {
        into.extend(from);
    }

    fn value(&self, tally: &Tally) -> Encoded {
        tally.values.keys().exactly_one().unwrap_or(&self.0.null).clone()
    }

    fn array(&self, values: Vec<Encoded>) -> Result<ArrayRef> {
        self.0.decode(values.iter())
    }

    fn heap_bytes(tally: &Tally) -> usize {
        tree_bytes(tally)
    }
}
