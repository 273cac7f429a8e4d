//! EARLIEST_BY_OFFSET and LATEST_BY_OFFSET.
//!
//! Each value is numbered as it arrives, so that sessions can merge by arrival and not by time.

use std::collections::VecDeque;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use arrow::row::Rows;
use datafusion::scalar::ScalarValue;
use itertools::Itertools;
use rowtime_udfs::types;

use crate::aggregate::definition::{Argument, Bound, Definition, Refusal, size};
use crate::aggregate::encoding::{Codec, Encoded, Holding};
use crate::aggregate::fold::Fold;
use crate::error::Result;

pub(super) const FUNCTIONS: &[Definition] = &[
    Definition {
        name: "EARLIEST_BY_OFFSET",
        syntax: "EARLIEST_BY_OFFSET(value [, ignoreNulls])\n\
            EARLIEST_BY_OFFSET(value, n [, ignoreNulls])",
        description: "The first value to arrive, whatever its ROWTIME, or an ARRAY of the first \
            `n` in arrival order. NULLs are skipped unless `ignoreNulls` is false.",
        example: "EARLIEST_BY_OFFSET(x, 2) over NULL, 5, 3, 4 => [5, 3]",
        overload: |arguments, _| by_offset(arguments, End::Earliest),
    },
    Definition {
        name: "LATEST_BY_OFFSET",
        syntax: "LATEST_BY_OFFSET(value [, ignoreNulls])\n\
            LATEST_BY_OFFSET(value, n [, ignoreNulls])",
        description: "The last value to arrive, whatever its ROWTIME, or an ARRAY of the last `n` \
            in arrival order. NULLs are skipped unless `ignoreNulls` is false.",
        example: "LATEST_BY_OFFSET(x) over 5, 3, NULL => 3",
        overload: |arguments, _| by_offset(arguments, End::Latest),
    },
];

fn by_offset(arguments: &[Argument], end: End) -> Result<Bound, Refusal> {
    let (value, options) = arguments.split_first().ok_or(Refusal::NoOverload)?;
    let (ignore_nulls, options) = match options.split_last() {
        Some((flag, rest)) if flag.data_type == DataType::Boolean => match flag.constant {
            Some(ScalarValue::Boolean(Some(ignore))) => (ignore, rest),
            _ => return Err(Refusal::Because("ignoreNulls must be true or false".into())),
        },
        _ => (true, options),
    };
    let of = value.column_type();
    let one = One { codec: Codec::try_new(&of)?, end, ignore_nulls, arrivals: 0 };
    match options {
        [] => Ok(Bound::new(one, [of])),
        [n] => Ok(Bound::new(Several { one, n: size(n, "n")? }, [of])),
        _ => Err(Refusal::NoOverload),
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum End {
    Earliest,
    Latest,
}

/// A value after its number in arrival order.
type Numbered = (u64, Encoded);

#[derive(Debug, Clone)]
struct One {
    codec: Codec,
    end: End,
    ignore_nulls: bool,
    arrivals: u64,
}

impl One {
    fn number(&mut self, input: &Rows, row: usize) -> Numbered {
        self.arrivals += 1;
        (self.arrivals, Encoded::at(input, row))
    }

    fn number_after<'a>(&mut self, values: impl Iterator<Item = &'a Numbered>) {
        self.arrivals = values.map(|value| value.0).max().unwrap_or(0);
    }
}

impl Fold for One {
    type Input = Rows;
    type State = Option<Numbered>;
    type Value = Encoded;

    fn return_type(&self) -> DataType {
        self.codec.data_type.clone()
    }

    fn read(&self, arguments: &[ArrayRef]) -> Result<Rows> {
        self.codec.encode(&arguments[0])
    }

    fn required<'a>(&self, arguments: &'a [ArrayRef]) -> &'a [ArrayRef] {
        if self.ignore_nulls { arguments } else { &[] }
    }

    fn add(&mut self, kept: &mut Self::State, input: &Rows, row: usize) {
        if self.end == End::Latest || kept.is_none() {
            *kept = Some(self.number(input, row));
        }
    }

    fn merge(&self, into: &mut Self::State, from: &Self::State) {
        let both = into.iter().chain(from);
        *into = if self.end == End::Latest { both.max() } else { both.min() }.cloned();
    }

    fn value(&self, kept: &Self::State) -> Encoded {
        kept.as_ref().map_or(&self.codec.null, |kept| &kept.1).clone()
    }

    fn array(&self, values: Vec<Encoded>) -> Result<ArrayRef> {
        self.codec.decode(values.iter())
    }

    fn heap_bytes(kept: &Self::State) -> usize {
        kept.as_ref().map_or(0, |kept| kept.1.heap_bytes())
    }

    fn resume(&mut self, states: &[Self::State]) {
        self.number_after(states.iter().flatten());
    }
}

#[derive(Debug, Clone)]
struct Several {
    one: One,
    n: usize,
}

impl Several {
    /// `value` arrived after all that are kept.
    fn push(&self, kept: &mut Holding<VecDeque<Numbered>>, value: Numbered) {
        if kept.values.len() == self.n {
            if self.one.end == End::Earliest {
                return;
            }
            kept.spilled -= kept.values.pop_front().map_or(0, |oldest| oldest.1.heap_bytes());
        }
        kept.spilled += value.1.heap_bytes();
        kept.values.push_back(value);
    }
}

impl Fold for Several {
    type Input = Rows;
    type State = Holding<VecDeque<Numbered>>;
    type Value = Vec<Encoded>;

    fn return_type(&self) -> DataType {
        types::array(self.one.return_type())
    }

    fn read(&self, arguments: &[ArrayRef]) -> Result<Rows> {
        self.one.read(arguments)
    }

    fn required<'a>(&self, arguments: &'a [ArrayRef]) -> &'a [ArrayRef] {
        self.one.required(arguments)
    }

    fn add(&mut self, kept: &mut Self::State, input: &Rows, row: usize) {
        let value = self.one.number(input, row);
        self.push(kept, value);
    }

    fn merge(&self, into: &mut Self::State, from: &Self::State) {
        for value in std::mem::take(into).values.into_iter().merge(from.values.iter().cloned()) {
            self.push(into, value);
        }
    }

    fn value(&self, kept: &Self::State) -> Vec<Encoded> {
        kept.values.iter().map(|value| value.1.clone()).collect()
    }

    fn array(&self, lists: Vec<Vec<Encoded>>) -> Result<ArrayRef> {
        self.one.codec.decode_lists(&lists)
    }

    fn heap_bytes(kept: &Self::State) -> usize {
        kept.values.capacity() * size_of::<Numbered>() + kept.spilled
    }

    fn resume(&mut self, states: &[Self::State]) {
        self.one.number_after(states.iter().filter_map(|kept| kept.values.back()));
    }
}
