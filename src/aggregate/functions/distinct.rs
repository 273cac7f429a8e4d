//! COUNT_DISTINCT and COLLECT_SET.

use std::fmt::Debug;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use arrow::row::Rows;
use foldhash::fast::RandomState;
use hashbrown::HashSet;
use indexmap::IndexSet;
use rowtime_udfs::types;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteArray;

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
            let codec = Codec::try_new(&of)?;
            // A number is encoded as a byte that says it is there, and then its own.
            Ok(match of.primitive_width() {
                Some(4) => Bound::new(CountDistinct::<ByteArray<5>>(codec, PhantomData), [of]),
                Some(8) => Bound::new(CountDistinct::<ByteArray<9>>(codec, PhantomData), [of]),
                _ => Bound::new(CountDistinct::<Encoded>(codec, PhantomData), [of]),
            })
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

/// An encoded value, as COUNT_DISTINCT keeps it. All kinds are saved alike.
trait Member: Debug + Clone + Eq + Hash + Serialize + DeserializeOwned + Send + Sync + 'static {
    fn bytes(&self) -> &[u8];

    /// Adds `value` to `set`, unless it is there.
    fn enter(value: &[u8], set: &mut Holding<HashSet<Self>>);
}

impl Member for Encoded {
    fn bytes(&self) -> &[u8] {
        self.bytes()
    }

    fn enter(value: &[u8], set: &mut Holding<HashSet<Self>>) {
        set.values.get_or_insert_with(value, |value| {
            let value = Self::new(value);
            set.spilled += value.heap_bytes();
            value
        });
    }
}

impl<const N: usize> Member for ByteArray<N> {
    fn bytes(&self) -> &[u8] {
        self.as_slice()
    }

    fn enter(value: &[u8], set: &mut Holding<HashSet<Self>>) {
        set.values.insert(Self::new(value.try_into().expect("a type has one width")));
    }
}

#[derive(Debug, Clone)]
struct CountDistinct<M>(Codec, PhantomData<M>);

impl<M: Member> Fold for CountDistinct<M> {
    type Input = Rows;
    type State = Holding<HashSet<M>>;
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

    fn add(&mut self, set: &mut Self::State, input: &Rows, row: usize) {
        M::enter(input.row(row).data(), set);
    }

    fn merge(&self, into: &mut Self::State, from: &Self::State) {
        from.values.iter().for_each(|value| M::enter(value.bytes(), into));
    }

    fn value(&self, set: &Self::State) -> i64 {
        set.values.len() as i64
    }

    fn array(&self, counts: Vec<i64>) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from(counts)))
    }

    fn heap_bytes(set: &Self::State) -> usize {
        set.values.allocation_size() + set.spilled
    }
}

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
