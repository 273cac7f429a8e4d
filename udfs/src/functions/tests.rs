//! What must hold for every function, on awkward values of every type that it accepts.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use datafusion_expr::ColumnarValue;
use rand::prelude::*;

use super::all;
use crate::types::{self, TIME, TIMESTAMP};
use crate::{Call, Function};

const ROWS: usize = 24;

const TEXTS: &[&str] = &[
    "",
    "a",
    " A,b ",
    ",",
    "é😀ß",
    "😀",
    "hex",
    "base64",
    "utf8",
    "0x1",
    "DAYS",
    "DESC",
    "UTC",
    "Asia/Tokyo",
    "yyyy",
    "HH",
    "2024",
    "12",
    "(a)|",
    ".*",
    "(",
    "$1",
    r"\",
    r"\u00e",
    r"\ud83dé",
    "$.a[0]",
    r#"{"a": [1, "\ud800"]}"#,
    r#"[1, "a\n", null]"#,
    "x://h:1/%e9?a#f",
    "%",
];

fn argument_types() -> Vec<DataType> {
    use DataType::*;
    let record = types::structure([("A", types::map(Utf8, Int32))]);
    vec![
        Utf8,
        Int32,
        Float64,
        Binary,
        Int64,
        Null,
        Boolean,
        Date32,
        TIME,
        TIMESTAMP,
        types::decimal(38, 2),
        types::decimal(40, 38),
        types::array(Utf8),
        types::array(Float64),
        types::array(record),
        types::map(Utf8, Float64),
    ]
}

fn sample(data_type: &DataType, rows: usize, random: &mut StdRng) -> ArrayRef {
    let nulls = Some(NullBuffer::from_iter((0..rows).map(|_| random.random_bool(0.85))));
    let offsets = OffsetBuffer::from_lengths((0..rows).map(|_| random.random_range(0..4)));
    let elements = offsets[rows] as usize;
    let choices: ArrayRef = match data_type {
        DataType::List(field) => {
            let values = sample(field.data_type(), elements, random);
            return Arc::new(ListArray::new(field.clone(), offsets, values, nulls));
        }
        DataType::Struct(fields) => {
            let columns =
                fields.iter().map(|field| sample(field.data_type(), rows, random)).collect();
            return Arc::new(StructArray::new(fields.clone(), columns, nulls));
        }
        DataType::Map(field, _) => {
            let DataType::Struct(entry) = field.data_type() else { unreachable!() };
            let keys = Arc::new(StringArray::from_iter_values(TEXTS.iter().cycle().take(elements)));
            let entries = StructArray::new(
                entry.clone(),
                vec![keys, sample(entry[1].data_type(), elements, random)],
                None,
            );
            return Arc::new(MapArray::new(field.clone(), offsets, entries, nulls, false));
        }
        DataType::Null => return new_null_array(data_type, rows),
        DataType::Utf8 | DataType::Binary => Arc::new(StringArray::from(TEXTS.to_vec())),
        DataType::Int64 | DataType::Timestamp(..) => {
            Arc::new(Int64Array::from(vec![0, -1, 5, i64::MIN, i64::MAX]))
        }
        DataType::Float64 | DataType::Decimal128(..) | DataType::Decimal256(..) => {
            Arc::new(Float64Array::from(vec![0.0, -0.0, -2.5, 99.99, 9.9e35, f64::MAX, f64::NAN]))
        }
        _ => Arc::new(Int32Array::from(vec![0, 1, 2, 5, -1, -3, i32::MIN, i32::MAX])),
    };
    let indices = (0..rows).map(|_| random.random_range(0..choices.len() as u32)).collect();
    take(&cast(&choices, data_type).unwrap(), &UInt32Array::new(indices, nulls), None).unwrap()
}

/// The overloads with up to four arguments; later arguments are tried in fewer types.
fn overloads(function: &Function) -> Vec<Call> {
    let (types, mut lists) = (argument_types(), vec![vec![]]);
    for (arity, count) in [types.len(), types.len(), 4, 3].into_iter().enumerate() {
        let shorter: Vec<Vec<_>> =
            lists.iter().filter(|list: &&Vec<_>| list.len() == arity).cloned().collect();
        let next = types[..count].iter().chain(types[7..10].iter().filter(|_| arity == 2));
        lists.extend(next.flat_map(|next| {
            shorter.iter().map(move |list| [list, std::slice::from_ref(next)].concat())
        }));
    }
    let bind =
        |list: &Vec<DataType>| (function.overload)(list).filter(|call| call.parameters == *list);
    lists.iter().filter_map(bind).collect()
}

#[test]
fn a_row_has_one_result_in_a_batch_in_a_slice_and_as_constants() {
    let mut random = StdRng::seed_from_u64(4);
    for function in all() {
        let calls = overloads(function);
        assert!(!calls.is_empty(), "{} was not tried", function.name);
        // A function with few overloads gets more batches of each.
        for call in calls.iter().cycle().take(calls.len().max(12)).filter(|call| !call.volatile) {
            let columns: Vec<_> =
                call.parameters.iter().map(|of| sample(of, ROWS, &mut random)).collect();
            let context = format!("{}{call:?}", function.name);
            let run = |argument: &mut dyn FnMut(&ArrayRef) -> ColumnarValue, rows| {
                let arguments: Vec<_> = columns.iter().map(argument).collect();
                (call.kernel)(&arguments, rows).expect(&context)
            };
            let whole = run(&mut |column| column.clone().into(), ROWS);
            assert_eq!(
                (whole.values.data_type(), whole.values.len()),
                (&call.return_type, ROWS),
                "{context}"
            );
            assert!(run(&mut |column| column.slice(3, 0).into(), 0).values.is_empty(), "{context}");
            for row in 0..ROWS {
                let mut one_value = |column: &ArrayRef| match random.random() {
                    true => column.slice(row, 1).into(),
                    false => ScalarValue::try_from_array(column, row).unwrap().into(),
                };
                let alone = run(&mut one_value, 1);
                assert_eq!(&alone.values, &whole.values.slice(row, 1), "{context}");
                let failed = whole.failures.iter().any(|failure| failure.row == row);
                assert_eq!(failed, !alone.failures.is_empty(), "{context}");
                assert!(!failed || whole.values.is_null(row), "{context}");
            }
        }
    }
}
