//! COUNT_DISTINCT and COLLECT_SET.

use std::fmt::Debug;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::DataType::{self, Date32, Float64, Int32, Int64, Time32, Timestamp};
use arrow::row::Rows;
use foldhash::fast::RandomState;
use hashbrown::HashSet;
use indexmap::IndexSet;
use rowtime_udfs::types;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::aggregate::definition::{Bound, Definition, only};
use crate::aggregate::encoding::{Codec, Encoded, Holding, numbers};
use crate::aggregate::fold::Fold;
use crate::aggregate::rank::Ranked;
use crate::error::Result;
use crate::kernels::mapped;

pub(super) const FUNCTIONS: &[Definition] = &[
    Definition {
        name: "COUNT_DISTINCT",
        syntax: "COUNT_DISTINCT(value)",
        description: "The number of different values that are not NULL, as a BIGINT. It is exact, \
            where ksqlDB's is an estimate.",
        example: "COUNT_DISTINCT(x) over 7, NULL, 7, 8 => 2",
        overload: |arguments, _| {
            let codec = Codec::try_new(&only(arguments)?)?;
            Ok(match codec.data_type {
                Int32 | Date32 | Time32(_) => CountDistinct::<Number<4>>::bind(codec),
                Int64 | Timestamp(..) | Float64 => CountDistinct::<Number<8>>::bind(codec),
                _ => CountDistinct::<Encoded>::bind(codec),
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

/// A value, as COUNT_DISTINCT keeps it. All kinds are saved as [`Encoded`] is.
trait Member: Debug + Clone + Eq + Hash + Serialize + DeserializeOwned + Send + Sync + 'static {
    type Column;

    fn read(codec: &Codec, column: &ArrayRef) -> Result<Self::Column>;

    /// Adds the value in `row` to `set`, unless it is there.
    fn enter(column: &Self::Column, row: usize, set: &mut Holding<HashSet<Self>>);

    fn heap_bytes(&self) -> usize {
        0
    }
}

impl Member for Encoded {
    type Column = Rows;

    fn read(codec: &Codec, column: &ArrayRef) -> Result<Rows> {
        codec.encode_for_equality(column)
    }

    fn enter(column: &Rows, row: usize, set: &mut Holding<HashSet<Self>>) {
        set.values.get_or_insert_with(column.row(row).data(), |value| {
            let value = Self::new(value);
            set.spilled += value.heap_bytes();
            value
        });
    }

    fn heap_bytes(&self) -> usize {
        self.heap_bytes()
    }
}

/// The rank of a number that is `BYTES` wide.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Number<const BYTES: usize>(i64);

impl<const BYTES: usize> Member for Number<BYTES> {
    type Column = ScalarBuffer<i64>;

    fn read(codec: &Codec, column: &ArrayRef) -> Result<Self::Column> {
        Ok(match codec.data_type {
            Float64 => mapped(&numbers::<f64>(column), Ranked::rank).into(),
            _ if BYTES == 4 => mapped(&numbers::<i32>(column), i64::from).into(),
            _ => numbers(column),
        })
    }

    #[inline]
    fn enter(column: &Self::Column, row: usize, set: &mut Holding<HashSet<Self>>) {
        set.values.insert(Self(column[row]));
    }
}

/// Arrow's row format: a byte that says it is there, then big-endian with the sign inverted.
impl<const BYTES: usize> Serialize for Number<BYTES> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut row = [1; 9];
        row[1..].copy_from_slice(&((self.0 << (64 - 8 * BYTES)) ^ i64::MIN).to_be_bytes());
        serializer.serialize_bytes(&row[..=BYTES])
    }
}

impl<'de, const BYTES: usize> Deserialize<'de> for Number<BYTES> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (row, mut bytes) = (<&[u8]>::deserialize(deserializer)?, [0; 8]);
        if row.len() != 1 + BYTES {
            return Err(de::Error::invalid_length(row.len(), &"a number"));
        }
        bytes[..BYTES].copy_from_slice(&row[1..]);
        Ok(Self((i64::from_be_bytes(bytes) ^ i64::MIN) >> (64 - 8 * BYTES)))
    }
}

#[derive(Debug, Clone)]
struct CountDistinct<M>(Codec, PhantomData<M>);

impl<M: Member> CountDistinct<M> {
    fn bind(codec: Codec) -> Bound {
        let of = codec.data_type.clone();
        Bound::new(Self(codec, PhantomData), [of])
    }
}

impl<M: Member> Fold for CountDistinct<M> {
    type Input = M::Column;
    type State = Holding<HashSet<M>>;
    type Value = i64;

    fn return_type(&self) -> DataType {
        Int64
    }

    fn merges_exactly(&self) -> bool {
        true
    }

    fn read(&self, arguments: &[ArrayRef]) -> Result<Self::Input> {
        M::read(&self.0, &arguments[0])
    }

    fn add(&mut self, set: &mut Self::State, input: &Self::Input, row: usize) {
        M::enter(input, row, set);
    }

    fn merge(&self, into: &mut Self::State, from: &Self::State) {
        for value in &from.values {
            into.values.get_or_insert_with(value, |value| {
                into.spilled += value.heap_bytes();
                value.clone()
            });
        }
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

#[cfg(test)]
mod tests {
    use arrow::array::{Float64Array, Int32Array};

    use super::*;
    use crate::dataflow::snapshot::{from_bytes, to_bytes};

    fn check<const BYTES: usize>(column: ArrayRef) {
        let codec = Codec::try_new(column.data_type()).unwrap();
        let rows = codec.encode(&column).unwrap();
        for (row, &rank) in Number::<BYTES>::read(&codec, &column).unwrap().iter().enumerate() {
            let saved = to_bytes(&Encoded::at(&rows, row)).unwrap();
            assert_eq!(to_bytes(&Number::<BYTES>(rank)).unwrap(), saved);
            assert_eq!(from_bytes::<Number<BYTES>>(&saved).unwrap(), Number(rank));
        }
    }

    #[test]
    fn numbers_are_saved_as_released_checkpoints_hold_them() {
        check::<4>(Arc::new(Int32Array::from(vec![i32::MIN, -2, 0, 300, i32::MAX])));
        check::<8>(Arc::new(Int64Array::from(vec![i64::MIN, -2, 0, 300, i64::MAX])));
        check::<8>(Arc::new(Float64Array::from(vec![-f64::NAN, -1.5, -0.0, 0.0, f64::INFINITY])));
    }
}
