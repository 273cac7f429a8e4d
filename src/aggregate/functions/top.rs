//! TOPK and TOPKDISTINCT.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;

use arrow::array::{ArrayRef, StructArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::row::Rows;
use rowtime_udfs::types;
use serde::{Deserialize, Serialize};

use crate::aggregate::definition::{Argument, Bound, Definition, Refusal, size};
use crate::aggregate::encoding::{Codec, Encoded, Holding, tree_bytes};
use crate::aggregate::fold::Fold;
use crate::error::Result;

pub(super) const FUNCTIONS: &[Definition] = &[
    Definition {
        name: "TOPK",
        syntax: "TOPK(value, k)\nTOPK(value, other, …, k)",
        description: "An ARRAY of the `k` greatest values that are not NULL, greatest first, in \
            the order of MAX. With other columns, each element is a STRUCT of `sort_col`, `col0`, \
            `col1` and so on, all in lower case, and the earlier row wins a tie.",
        example: "TOPK(x, 3) over 1, 5, NULL, 5, 2 => [5, 5, 2]",
        overload: |arguments, _| top(arguments, false),
    },
    Definition {
        name: "TOPKDISTINCT",
        syntax: "TOPKDISTINCT(value, k)",
        description: "An ARRAY of the `k` greatest different values that are not NULL, greatest \
            first, in the order of MAX.",
        example: "TOPKDISTINCT(x, 2) over 1, 5, NULL, 5, 2 => [5, 2]",
        overload: |arguments, _| top(arguments, true),
    },
];

fn top(arguments: &[Argument], distinct: bool) -> Result<Bound, Refusal> {
    let [value, others @ .., k] = arguments else { return Err(Refusal::NoOverload) };
    if value.data_type.is_nested() || (distinct && !others.is_empty()) {
        return Err(Refusal::NoOverload);
    }
    let columns: Vec<_> = iter::once(value).chain(others).map(Argument::column_type).collect();
    let names = iter::once("sort_col".into()).chain((0..).map(|at| format!("col{at}")));
    let row = types::structure(names.zip(columns.iter().cloned()));
    let top = Top {
        value: Codec::try_new(&columns[0])?,
        row: (!others.is_empty()).then(|| Codec::try_new(&row)).transpose()?,
        k: size(k, "k")?,
        distinct,
    };
    Ok(Bound::new(top, columns))
}

#[derive(Debug, Clone)]
struct Top {
    value: Codec,
    /// The STRUCT of all columns, if there is more than one.
    row: Option<Codec>,
    k: usize,
    distinct: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Leaders {
    /// Rows by value and order of entry. The first is the next to go.
    rows: Holding<BTreeMap<(Encoded, Reverse<u64>), Encoded>>,
    entered: u64,
}

impl Top {
    fn element(&self) -> &Codec {
        self.row.as_ref().unwrap_or(&self.value)
    }

    fn offer(&self, Leaders { rows, entered }: &mut Leaders, value: &[u8], row: &[u8]) {
        let least = rows.values.keys().next().filter(|_| rows.values.len() == self.k);
        if least.is_some_and(|(least, _)| value <= least.bytes()) {
            return;
        }
        // Without the order of entry, equal values are one key.
        *entered += u64::from(!self.distinct);
        let (value, row) = (Encoded::new(value), Encoded::new(row));
        let spilled = value.heap_bytes() + row.heap_bytes();
        if rows.values.insert((value, Reverse(*entered)), row).is_none() {
            rows.spilled += spilled;
        }
        if rows.values.len() > self.k
            && let Some(((value, _), row)) = rows.values.pop_first()
        {
            rows.spilled -= value.heap_bytes() + row.heap_bytes();
        }
    }
}

impl Fold for Top {
    type Input = (Rows, Option<Rows>);
    type State = Leaders;
    type Value = Vec<Encoded>;

    fn return_type(&self) -> DataType {
        types::array(self.element().data_type.clone())
    }

    fn merges_exactly(&self) -> bool {
        self.row.is_none()
    }

    fn read(&self, arguments: &[ArrayRef]) -> Result<Self::Input> {
        let values = self.value.encode(&arguments[0])?;
        let Some(codec @ Codec { data_type: DataType::Struct(fields), .. }) = &self.row else {
            return Ok((values, None));
        };
        let columns = arguments.iter().zip(fields).map(|(column, f)| cast(column, f.data_type()));
        let rows = StructArray::try_new(fields.clone(), columns.collect::<Result<_, _>>()?, None)?;
        Ok((values, Some(codec.encode(&(Arc::new(rows) as ArrayRef))?)))
    }

    fn required<'a>(&self, arguments: &'a [ArrayRef]) -> &'a [ArrayRef] {
        &arguments[..1]
    }

    fn add(&mut self, leaders: &mut Leaders, (values, rows): &Self::Input, row: usize) {
        let whole = rows.as_ref().map_or(&[][..], |rows| rows.row(row).data());
        self.offer(leaders, values.row(row).data(), whole);
    }

    fn merge(&self, into: &mut Leaders, from: &Leaders) {
        for ((value, _), row) in from.rows.values.iter().rev() {
            self.offer(into, value.bytes(), row.bytes());
        }
    }

    fn value(&self, leaders: &Leaders) -> Vec<Encoded> {
        let rows = leaders.rows.values.iter().rev();
        rows.map(|((value, _), row)| if self.row.is_some() { row } else { value }.clone()).collect()
    }

    fn array(&self, lists: Vec<Vec<Encoded>>) -> Result<ArrayRef> {
        self.element().decode_lists(&lists)
    }

    fn heap_bytes(leaders: &Leaders) -> usize {
        tree_bytes(&leaders.rows)
    }
}
