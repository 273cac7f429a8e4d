//! Edge cases. `histories` compares every function with an obvious version.

mod histories;

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, Decimal128Array, Decimal256Array, Float64Array, Int32Array, Int64Array,
    MapArray, StringArray,
};
use arrow::datatypes::{DataType, i256};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::scalar::ScalarValue;

use super::{Action, Argument, CollectLimits, bind, is_aggregate};
use crate::error::Result;

fn column(data_type: &DataType) -> Argument {
    Argument { data_type: data_type.clone(), constant: None }
}

fn constant(value: impl Into<ScalarValue>) -> Argument {
    let value = value.into();
    Argument { data_type: value.data_type(), constant: Some(value) }
}

fn texts(array: &dyn Array) -> Vec<String> {
    let formatter =
        ArrayFormatter::try_new(array, &FormatOptions::new().with_null("null")).unwrap();
    (0..array.len()).map(|row| formatter.value(row).to_string()).collect()
}

/// The function's result for one group.
fn over(name: &str, values: impl Array + 'static) -> Result<String> {
    let bound = bind(name, &[column(values.data_type())], CollectLimits::default()).unwrap();
    let mut accumulator = bound.function.accumulator();
    accumulator.resize(1);
    accumulator.add(&vec![0; values.len()], &[Arc::new(values)])?;
    Ok(texts(&accumulator.drain(&[0])?).remove(0))
}

fn refusal(name: &str, arguments: &[Argument]) -> String {
    bind(name, arguments, CollectLimits::default()).unwrap_err()
}

#[test]
fn sum_that_overflows_names_the_cast_that_fixes_it() {
    let message = |result: Result<String>| result.unwrap_err().to_string();
    assert!(message(over("SUM", Int32Array::from(vec![i32::MAX, 1]))).contains("AS BIGINT"));
    assert!(message(over("SUM", Int64Array::from(vec![i64::MIN, -1]))).contains("DECIMAL(38, 0)"));
    let decimals = |values: Vec<i128>| Decimal128Array::from(values).with_precision_and_scale(3, 1);
    assert_eq!(over("SUM", decimals(vec![-998, -1]).unwrap()).unwrap(), "-99.9");
    assert!(message(over("SUM", decimals(vec![-999, -1]).unwrap())).contains("DECIMAL(38, 1)"));
}

#[test]
fn sum_may_leave_its_type_between_results() {
    let values = Int64Array::from(vec![i64::MAX, i64::MAX, i64::MIN, i64::MIN]);
    assert_eq!(over("SUM", values).unwrap(), "-2");
}

#[test]
fn decimal_sum_that_wraps_256_bits_back_into_range_is_an_overflow() {
    let largest = i256::from(10).wrapping_pow(76) - i256::ONE;
    let values = Decimal256Array::from(vec![largest; 12]).with_precision_and_scale(76, 0).unwrap();
    assert!(over("SUM", values).unwrap_err().to_string().contains("AS DOUBLE"));
}

#[test]
fn average_does_not_wrap() {
    let mean = over("AVG", Int64Array::from(vec![i64::MAX; 3])).unwrap();
    assert_eq!(mean.parse(), Ok(i64::MAX as f64));
}

#[test]
fn variance_is_accurate_far_from_zero() {
    let values = Float64Array::from(vec![1e15 + 1.0, 1e15 + 3.0, 1e15 + 5.0]);
    assert_eq!(over("VAR_SAMP", values).unwrap(), "4.0");
}

#[test]
fn nan_is_one_value_above_all_whatever_its_sign() {
    let values = || Float64Array::from(vec![1.0, -f64::NAN, f64::NAN]);
    assert_eq!(over("MAX", values()).unwrap(), "NaN");
    assert_eq!(over("MIN", values()).unwrap(), "1.0");
    assert_eq!(over("COUNT_DISTINCT", values()).unwrap(), "2");
}

#[test]
fn maps_are_equal_in_any_order() {
    let keys = ["a", "b", "b", "a", "b", "a"].into_iter();
    let values = Int32Array::from(vec![1, 2, 2, 1, 1, 2]);
    let maps = MapArray::new_from_strings(keys, &values, &[0, 2, 4, 6]).unwrap();
    assert_eq!(over("COUNT_DISTINCT", maps.clone()).unwrap(), "2");
    assert_eq!(over("ATTR", maps.slice(0, 2)).unwrap(), "{a: 1, b: 2}");
    assert_eq!(over("LATEST_BY_OFFSET", maps).unwrap(), "{b: 1, a: 2}");
}

#[test]
fn list_over_a_table_holds_memory_for_its_live_elements_only() {
    let bound = bind("COLLECT_LIST", &[column(&DataType::Utf8)], CollectLimits::default()).unwrap();
    let mut accumulator = bound.function.accumulator();
    accumulator.resize(1);
    let update = [Action::Add { slot: 0, row: 0 }, Action::Undo { slot: 0, row: 0 }];
    let value: ArrayRef = Arc::new(StringArray::from(vec!["x".repeat(100)]));
    accumulator.perform(&update.repeat(1000), &[value]).unwrap();
    assert!(accumulator.bytes() < 1000);
}

#[test]
fn wrong_calls_are_refused_with_the_remedy() {
    let number = || column(&DataType::Int32);
    assert!(is_aggregate("stddev_samp"));
    assert!(refusal("STDDEV_SAMP", &[number()]).contains("STDDEV_SAMPLE"));
    assert!(refusal("sum", &[column(&DataType::Utf8)]).contains("does not accept (STRING)"));
    assert!(refusal("TOPK", &[number()]).contains("TOPK(value, k)"));
    assert!(refusal("TOPK", &[number(), number()]).contains("k must be a constant"));
    assert!(refusal("LATEST_BY_OFFSET", &[number(), constant(0)]).contains("1 or more"));
}
