//! MIN and MAX.

use std::marker::PhantomData;

use arrow::array::ArrayRef;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType;
use arrow::row::Rows;

use crate::aggregate::definition::{Argument, Bound, Definition, Refusal, only};
use crate::aggregate::encoding::{Codec, Encoded, number_array, numbers};
use crate::aggregate::fold::Fold;
use crate::aggregate::rank::Ranked;
use crate::error::Result;
use crate::kernels::mapped;

pub(super) const FUNCTIONS: &[Definition] = &[
    Definition {
        name: "MAX",
        syntax: "MAX(value), of any type but ARRAY, MAP and STRUCT",
        description: "The greatest value that is not NULL, or NULL if there is none. The order is \
            Java's: strings by UTF-16 code unit, bytes as signed, and NaN above all numbers.",
        example: "MAX(x) over 1, NULL, 2 => 2",
        overload: |arguments, _| extreme(arguments, false),
    },
    Definition {
        name: "MIN",
        syntax: "MIN(value), of any type but ARRAY, MAP and STRUCT",
        description: "The least value that is not NULL, in the order of MAX, or NULL if there is \
            none.",
        example: "MIN(x) over 'b', 'a', NULL => a",
        overload: |arguments, _| extreme(arguments, true),
    },
];

fn extreme(arguments: &[Argument], least: bool) -> Result<Bound, Refusal> {
    use DataType::{Date32, Decimal128, Float64, Int32, Int64, Time32, Timestamp};
    let of = only(arguments)?;
    Ok(match of {
        Int32 | Date32 | Time32(_) => ExtremeNumber::<i32>::bind(of, least),
        Int64 | Timestamp(..) => ExtremeNumber::<i64>::bind(of, least),
        Float64 => ExtremeNumber::<f64>::bind(of, least),
        Decimal128(..) => ExtremeNumber::<i128>::bind(of, least),
        _ if of.is_nested() => return Err(Refusal::NoOverload),
        _ => Bound::new(ExtremeValue { codec: Codec::try_new(&of)?, least }, [of]),
    })
}

/// Keeps the greatest rank. MIN inverts every bit, which reverses the order, so one loop does both.
#[derive(Debug, Clone)]
struct ExtremeNumber<N: Ranked> {
    data_type: DataType,
    inversion: N::Rank,
    of: PhantomData<N>,
}

impl<N: Ranked> ExtremeNumber<N> {
    fn bind(data_type: DataType, least: bool) -> Bound {
        let inversion = N::Rank::from(-i8::from(least));
        Bound::new(Self { data_type: data_type.clone(), inversion, of: PhantomData }, [data_type])
    }
}

impl<N: Ranked> Fold for ExtremeNumber<N> {
    type Input = Vec<N::Rank>;
    type State = Option<N::Rank>;
    type Value = Option<N::Rank>;

    fn return_type(&self) -> DataType {
        self.data_type.clone()
    }

    fn merges_exactly(&self) -> bool {
        true
    }

    fn read(&self, arguments: &[ArrayRef]) -> Result<Self::Input> {
        let inversion = self.inversion;
        Ok(mapped(&numbers::<N>(&arguments[0]), |number| number.rank() ^ inversion))
    }

    fn add(&mut self, best: &mut Self::State, input: &Self::Input, row: usize) {
        let rank = input[row];
        *best = Some(best.unwrap_or(rank).max(rank));
    }

    fn merge(&self, into: &mut Self::State, from: &Self::State) {
        *into = (*into).max(*from);
    }

    fn value(&self, best: &Self::State) -> Self::Value {
        *best
    }

    fn array(&self, ranks: Vec<Self::Value>) -> Result<ArrayRef> {
        let present = BooleanBuffer::collect_bool(ranks.len(), |row| ranks[row].is_some());
        let number = |rank: &Self::Value| N::from_rank(rank.unwrap_or_default() ^ self.inversion);
        let values = ranks.iter().map(number).collect();
        number_array(values, Some(NullBuffer::new(present)), &self.data_type)
    }
}

#[derive(Debug, Clone)]
struct ExtremeValue {
    codec: Codec,
    least: bool,
}

impl ExtremeValue {
    fn offer(&self, best: &mut Option<Encoded>, value: &[u8]) {
        let beats = |best: &[u8]| if self.least { value < best } else { value > best };
        if best.as_ref().is_none_or(|best| beats(best.bytes())) {
            *best = Some(Encoded::new(value));
        }
    }
}

impl Fold for ExtremeValue {
    type Input = Rows;
    type State = Option<Encoded>;
    type Value = Encoded;

    fn return_type(&self) -> DataType {
        self.codec.data_type.clone()
    }

    fn merges_exactly(&self) -> bool {
        true
    }

    fn read(&self, arguments: &[ArrayRef]) -> Result<Rows> {
        self.codec.encode(&arguments[0])
    }

    fn add(&mut self, best: &mut Self::State, input: &Rows, row: usize) {
        self.offer(best, input.row(row).data());
    }

    fn merge(&self, into: &mut Self::State, from: &Self::State) {
        if let Some(value) = from {
            self.offer(into, value.bytes());
        }
    }

    fn value(&self, best: &Self::State) -> Encoded {
        best.as_ref().unwrap_or(&self.codec.null).clone()
    }

    fn array(&self, values: Vec<Encoded>) -> Result<ArrayRef> {
        self.codec.decode(values.iter())
    }

    fn heap_bytes(best: &Self::State) -> usize {
        best.as_ref().map_or(0, Encoded::heap_bytes)
    }
}
