//! COUNT_DISTINCT and COLLECT_SET.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use arrow::row::Rows;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use rowtime_udfs::types;

use crate::aggregate::definition::{Bound, Definition, only};
use crate::aggregate::encoding::{Codec, Encoded, Holding};
use crate::aggregate::fold::Fold;
use crate::error::Result;

pub(super) const FUNCTIONS: &[Definition] = &[
    Definition {
        name: "COUNT_DISTINCT",
        syntax: "COUNT_DISTINCT(value)",
        description: "The number of different values that are not NULL, as a BIGINT. It is exact, \
            where ksqlDB's is an estimate.",
        example: "COUNT_DISTINCT(x) over 7, NULL, 7, 8 => 2",
        overload: |arguments, _| {
            let of = only(arguments)?;
            Ok(Bound::new(CountDistinct(Codec::try_new(&of)?), [of]))
        },
    },
    Definition {
        name: "COLLECT_SET",
        syntax: "COLLECT_SET(value)",
        description: "An ARRAY of the different values, NULL included, in the order in which each \
            first arrived. Sessions that merge are joined in time order. With \
            `ksql.functions.collect_set.limit` set, a full array ignores further values.",
        example: "COLLECT_SET(x) over 2, NULL, 2, 1 => [2, null, 1]",
        overload: |arguments, limits| {
            let of = only(arguments)?;
            let limit = limits.set.unwrap_or(usize::MAX);
            Ok(Bound::new(CollectSet { codec: Codec::try_new(&of)?, limit }, [of]))
        },
    },
];

/// Values in the order in which they were first seen.
type Seen = Holding<IndexSet<Encoded, RandomState>>;

impl Seen {
    fn insert(&mut self, value: &[u8], limit: usize) {
        if self.values.len() < limit && !self.values.contains(value) {
            let value = Encoded::new(value);
            self.spilled += value.heap_bytes();
            self.values.insert(value);
        }
    }

    fn extend(&mut self, other: &Self, limit: usize) {
        other.values.iter().for_each(|value| self.insert(value.bytes(), limit));
    }

    fn heap_bytes(&self) -> usize {
        // Beside each value are its hash and its place in the index.
        self.values.capacity() * size_of::<(Encoded, u64, usize)>() + self.spilled
    }
}

#[derive(Debug, Clone)]
struct CountDistinct(Codec);

impl Fold for CountDistinct {
    type Input = Rows;
    type State = Seen;
    type Value = i64;

    fn return_type(&self) -> DataType {
        DataType::Int64
    }

    fn merges_exactly(&self) -> bool {
        true
    }

    fn read(&self, arguments: &[ArrayRef]) -> Result<Rows> {
        self.0.encode_for_equality(&arguments[0])
    }

    fn add(&mut self, seen: &mut Seen, input: &Rows, row: usize) {
        seen.insert(input.row(row).data(), usize::MAX);
    }

    fn merge(&self, into: &mut Seen, from: &Seen) {
        into.extend(from, usize::MAX);
    }

    fn value(&self, seen: &Seen) -> i64 {
        seen.values.len() as i64
    }

    fn array(&self, counts: Vec<i64>) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from(counts)))
    }

    fn heap_bytes(seen: &Seen) -> usize {
        seen.heap_bytes()
    }
}

#[derive(Debug, Clone)]
struct CollectSet {
    codec: Codec,
    limit: usize,
}

impl Fold for CollectSet {
    type Input = Rows;
    type State = Seen;
    type Value = Vec<Encoded>;

    fn return_type(&self) -> DataType {
        types::array(self.codec.data_type.clone())
    }

    fn read(&self, arguments: &[ArrayRef]) -> Result<Rows> {
        self.codec.encode_for_equality(&arguments[0])
    }

    fn required<'a>(&self, _: &'a [ArrayRef]) -> &'a [ArrayRef] {
        &[]
    }

    fn add(&mut self, seen: &mut Seen, input: &Rows, row: usize) {
        seen.insert(input.row(row).data(), self.limit);
    }

    fn merge(&self, into: &mut Seen, from: &Seen) {
        into.extend(from, self.limit);
    }

    fn value(&self, seen: &Seen) -> Vec<Encoded> {
        seen.values.iter().cloned().collect()
    }

    fn array(&self, lists: Vec<Vec<Encoded>>) -> Result<ArrayRef> {
        self.codec.decode_lists(&lists)
    }

    fn heap_bytes(seen: &Seen) -> usize {
        seen.heap_bytes()
    }
}
