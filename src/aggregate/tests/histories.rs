//! Random additions, merges, undos and restarts, checked against a plain list of each slot's rows.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Float64Array, Int32Array, ListArray, StringArray,
    StructArray, UInt32Array,
};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Int32Type};
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::count::count_udaf;
use itertools::Itertools;
use rand::prelude::*;
use rowtime_udfs::types;

use super::{column, constant, texts};
use crate::aggregate::{Action, Argument, Bound, CollectLimits, NO_SLOT, bind, bind_user};

const SLOTS: u32 = 4;

/// A row's arrival number, and each argument's place in the domain of values.
#[derive(Clone, Copy)]
struct Row {
    arrival: usize,
    x: Option<u32>,
    y: Option<u32>,
}

/// The result for a slot's rows, as text.
type Obvious<'a> = &'a dyn Fn(&[Row]) -> String;

fn check(bound: &Bound, domain: &ArrayRef, obvious: Obvious) {
    check_with_limit(bound, domain, usize::MAX, obvious);
}

/// A slot ignores rows while it has `limit` of them.
fn check_with_limit(bound: &Bound, domain: &ArrayRef, limit: usize, obvious: Obvious) {
    let mut rng = StdRng::seed_from_u64(7);
    let mut accumulator = bound.function.accumulator();
    accumulator.resize(SLOTS as usize);
    let empty_bytes = accumulator.bytes();
    let mut slots = vec![Vec::<Row>::new(); SLOTS as usize];
    let mut arrivals = 0..;
    for _ in 0..60 {
        let (mut rows, mut actions, mut expected) = (Vec::new(), Vec::new(), Vec::new());
        let method = rng.random_range(0..5);
        for _ in 0..rng.random_range(0..12) {
            let (slot, row) = (rng.random_range(0..SLOTS), rows.len() as u32);
            let from = (slot + rng.random_range(1..SLOTS)) % SLOTS;
            let other = slots[from as usize].clone();
            let held = &mut slots[slot as usize];
            match if method < 2 { 0 } else { rng.random_range(0..10) } {
                4 | 5 if bound.function.can_undo() && !held.is_empty() => {
                    let undone = *held.choose(&mut rng).unwrap();
                    let same = |r: &Row| {
                        r.x == undone.x && (bound.parameters.len() < 2 || r.y == undone.y)
                    };
                    held.remove(held.iter().rposition(same).unwrap());
                    rows.push(undone);
                    actions.push(Action::Undo { slot, row });
                }
                6 | 7 => {
                    held.extend(other);
                    actions.push(Action::Merge { into: slot, from });
                    if rng.random() {
                        expected.push(obvious(&slots[from as usize]));
                        actions.push(Action::Emit(from));
                    }
                    slots[from as usize].clear();
                    actions.push(Action::Clear(from));
                }
                8 => {
                    expected.push("null".into());
                    actions.push(Action::EmitNull);
                }
                _ => {
                    let mut value =
                        || rng.random_bool(0.8).then(|| rng.random_range(0..domain.len() as u32));
                    rows.push(Row { arrival: arrivals.next().unwrap(), x: value(), y: value() });
                    let skipped = method == 0 && rng.random_bool(0.2);
                    held.extend(rows.last().filter(|_| !skipped));
                    actions.push(Action::Add { slot: if skipped { NO_SLOT } else { slot }, row });
                }
            }
            slots[slot as usize].truncate(limit);
            if method == 1 || (method > 1 && rng.random()) {
                expected.push(obvious(&slots[slot as usize]));
                actions.push(Action::Emit(slot));
            }
        }
        let arguments = arguments(bound, domain, &rows, rng.random());
        let targets = actions.iter().filter_map(|action| match action {
            Action::Add { slot, .. } => Some(*slot),
            _ => None,
        });
        let actual = match method {
            0 => {
                accumulator.add(&targets.collect_vec(), &arguments).unwrap();
                let slot = rng.random_range(0..SLOTS);
                expected.push(obvious(&std::mem::take(&mut slots[slot as usize])));
                accumulator.drain(&[slot])
            }
            1 => accumulator.add_and_emit(&targets.collect_vec(), &arguments),
            _ => accumulator.perform(&actions, &arguments),
        };
        let actual = actual.unwrap();
        assert_eq!(actual.data_type(), &bound.function.return_type());
        let actual = texts(&actual);
        let agree = actual.iter().zip_eq(&expected).all(|(a, b)| a == b || close(a, b));
        assert!(agree, "{bound:?}\n{actual:?}\n{expected:?}");
        if rng.random_bool(0.2) {
            let saved = accumulator.save(None).unwrap();
            if rng.random() {
                accumulator = bound.function.accumulator();
                accumulator.restore(&saved).unwrap();
            }
        }
    }
    accumulator.drain(&(0..SLOTS).collect_vec()).unwrap();
    assert_eq!(accumulator.bytes(), empty_bytes, "{bound:?}");
}

fn close(a: &str, b: &str) -> bool {
    matches!((a.parse::<f64>(), b.parse::<f64>()), (Ok(a), Ok(b)) if (a - b).abs() < 1e-6)
}

/// The columns are slices, and strings may be dictionaries.
fn arguments(bound: &Bound, domain: &ArrayRef, rows: &[Row], dictionary: bool) -> Vec<ArrayRef> {
    let picks: [fn(&Row) -> Option<u32>; 2] = [|row| row.x, |row| row.y];
    let columns = picks.iter().zip(&bound.parameters).map(|(pick, parameter)| {
        let places: UInt32Array = [Some(0)].into_iter().chain(rows.iter().map(pick)).collect();
        let data_type = match parameter {
            DataType::Utf8 if dictionary => {
                DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())
            }
            other => other.clone(),
        };
        cast(&take(domain, &places, None).unwrap(), &data_type).unwrap().slice(1, rows.len())
    });
    columns.collect()
}

fn call(name: &str, domain: &ArrayRef, more: &[Argument]) -> Bound {
    let arguments = [&[column(domain.data_type())], more].concat();
    bind(name, &arguments, CollectLimits::default()).unwrap()
}

fn integers(data_type: &DataType) -> ArrayRef {
    cast(&Int32Array::from(vec![-900, -1, 0, 2, 3, 700]), data_type).unwrap()
}

fn numbers() -> [ArrayRef; 5] {
    use DataType::{Float64, Int32, Int64};
    [Int32, Int64, Float64, types::decimal(9, 2), types::decimal(50, 2)].map(|of| integers(&of))
}

fn strings() -> ArrayRef {
    let long = "a string too long to be held inline";
    Arc::new(StringArray::from(vec!["", "a", long, "é", "\u{1F600}", "\u{E000}", "\u{FFFD}"]))
}

/// Each in Java's rising order.
fn ordered() -> Vec<ArrayRef> {
    let doubles = vec![f64::NEG_INFINITY, -1.5, -0.0, 0.0, 2.5, f64::INFINITY, f64::NAN];
    let bytes: Vec<&[u8]> = vec![&[], &[0x80], &[0xFF], &[0], &[0, 0], &[0x7F; 40]];
    let others: [ArrayRef; 7] = [
        Arc::new(Float64Array::from(doubles)),
        Arc::new(BinaryArray::from(bytes)),
        Arc::new(BooleanArray::from(vec![false, true])),
        cast(&Int32Array::from(vec![0, 1, 86_399_999]), &types::TIME).unwrap(),
        integers(&DataType::Date32),
        cast(&integers(&DataType::Int64), &types::TIMESTAMP).unwrap(),
        strings(),
    ];
    numbers().into_iter().chain(others).collect()
}

fn lists() -> ArrayRef {
    let lists = [vec![], vec![None], vec![Some(1)], vec![Some(2), None, Some(-7)]];
    Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists.map(Some)))
}

fn every_type() -> Vec<ArrayRef> {
    let columns = vec![lists(), strings().slice(0, 4)];
    let DataType::Struct(fields) =
        types::structure(["A", "B"].into_iter().zip(columns.iter().map(|c| c.data_type().clone())))
    else {
        unreachable!()
    };
    [ordered(), vec![lists(), Arc::new(StructArray::new(fields, columns, None))]].concat()
}

/// Writes places in a domain as the values that they stand for.
struct Names(Vec<String>);

impl Names {
    fn one(&self, place: Option<u32>) -> String {
        place.map_or("null".into(), |place| self.0[place as usize].clone())
    }

    fn list(&self, places: impl Iterator<Item = Option<u32>>) -> String {
        format!("[{}]", places.map(|place| self.one(place)).join(", "))
    }
}

fn xs(rows: &[Row]) -> impl Iterator<Item = Option<u32>> {
    rows.iter().map(|row| row.x)
}

#[test]
fn sums_and_statistics_match_their_formulas() {
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len().max(1) as f64;
    let comoment = |x: &[f64], y: &[f64]| -> f64 {
        x.iter().zip(y).map(|(a, b)| (a - mean(x)) * (b - mean(y))).sum()
    };
    let variance = |values: &[f64]| comoment(values, values) / (values.len().max(2) - 1) as f64;
    for domain in numbers() {
        let domain = domain.slice(1, 4);
        let known: Vec<f64> = texts(&domain).iter().map(|text| text.parse().unwrap()).collect();
        let formula = |name, formula: &dyn Fn(&[f64]) -> f64| {
            check(&call(name, &domain, &[]), &domain, &|rows| {
                formula(&xs(rows).flatten().map(|x| known[x as usize]).collect_vec()).to_string()
            });
        };
        formula("SUM", &|values| values.iter().sum());
        formula("AVG", &mean);
        formula("VAR_SAMP", &variance);
        formula("STDDEV_SAMPLE", &|values| variance(values).sqrt());
        check(&call("CORRELATION", &domain, &[column(domain.data_type())]), &domain, &|rows| {
            let pairs = rows.iter().filter_map(|row| row.x.zip(row.y));
            let (x, y): (Vec<_>, Vec<_>) =
                pairs.map(|(x, y)| (known[x as usize], known[y as usize])).unzip();
            (comoment(&x, &y) / (comoment(&x, &x) * comoment(&y, &y)).sqrt()).to_string()
        });
    }
}

#[test]
fn sum_list_skips_null_lists_and_elements() {
    for number in numbers() {
        let domain = cast(&lists(), &types::array(number.data_type().clone())).unwrap();
        check(&call("SUM_LIST", &domain, &[]), &domain, &|rows| {
            xs(rows).flatten().map(|x| [0, 0, 1, -5][x as usize]).sum::<i32>().to_string()
        });
    }
}

#[test]
fn extremes_follow_java_order() {
    for domain in ordered() {
        let names = Names(texts(&domain));
        let falling = |rows: &[Row]| xs(rows).filter(Option::is_some).sorted().rev();
        check(&call("MIN", &domain, &[]), &domain, &|rows| names.one(xs(rows).flatten().min()));
        check(&call("MAX", &domain, &[]), &domain, &|rows| names.one(xs(rows).flatten().max()));
        check(&call("TOPK", &domain, &[constant(3)]), &domain, &|rows| {
            names.list(falling(rows).take(3))
        });
        check(&call("TOPKDISTINCT", &domain, &[constant(3)]), &domain, &|rows| {
            names.list(falling(rows).dedup().take(3))
        });
        let with_other = call("TOPK", &domain, &[column(domain.data_type()), constant(3)]);
        check(&with_other, &domain, &|rows| {
            let rows = rows.iter().filter(|row| row.x.is_some()).sorted_by(|a, b| b.x.cmp(&a.x));
            let text =
                |r: &Row| format!("{{sort_col: {}, col0: {}}}", names.one(r.x), names.one(r.y));
            format!("[{}]", rows.take(3).map(text).join(", "))
        });
    }
}

#[test]
fn counts_and_collections_take_every_type() {
    for domain in every_type() {
        let names = Names(texts(&domain));
        let check = |name, obvious: Obvious| check(&call(name, &domain, &[]), &domain, obvious);
        check("COUNT", &|rows| xs(rows).flatten().count().to_string());
        check("COUNT_DISTINCT", &|rows| xs(rows).flatten().unique().count().to_string());
        check("COLLECT_LIST", &|rows| names.list(xs(rows)));
        check("COLLECT_SET", &|rows| names.list(xs(rows).unique()));
        check("ATTR", &|rows| names.one(xs(rows).all_equal_value().ok().flatten()));
    }
}

#[test]
fn full_collections_ignore_further_values() {
    let (domain, limits) = (strings(), CollectLimits { list: Some(3), set: Some(2) });
    let names = Names(texts(&domain));
    let call = |name| bind(name, &[column(&DataType::Utf8)], limits).unwrap();
    check_with_limit(&call("COLLECT_LIST"), &domain, 3, &|rows| names.list(xs(rows)));
    check(&call("COLLECT_SET"), &domain, &|rows| names.list(xs(rows).unique().take(2)));
}

#[test]
fn offsets_follow_arrival_across_merges() {
    for (domain, ignore_nulls) in every_type().into_iter().cartesian_product([true, false]) {
        let names = Names(texts(&domain));
        let arrived = |rows: &[Row]| {
            let rows = rows.iter().filter(|row| row.x.is_some() || !ignore_nulls);
            rows.sorted_by_key(|row| row.arrival).map(|row| row.x).collect_vec().into_iter()
        };
        let check = |name, more: &[Argument], obvious: Obvious| {
            check(&call(name, &domain, more), &domain, obvious);
        };
        let (one, two) = ([constant(ignore_nulls)], [constant(2), constant(ignore_nulls)]);
        check("EARLIEST_BY_OFFSET", &one, &|rows| names.one(arrived(rows).next().flatten()));
        check("LATEST_BY_OFFSET", &one, &|rows| names.one(arrived(rows).next_back().flatten()));
        check("EARLIEST_BY_OFFSET", &two, &|rows| names.list(arrived(rows).take(2)));
        check("LATEST_BY_OFFSET", &two, &|rows| names.list(arrived(rows).tail(2)));
    }
}

#[test]
fn histogram_counts_each_value_and_forgets_zeros() {
    let domain = strings();
    let names = Names(texts(&domain));
    check(&call("HISTOGRAM", &domain, &[]), &domain, &|rows| {
        let counts = xs(rows).map(|x| names.one(x)).counts().into_iter();
        let counts = counts.sorted_by_key(|(key, _)| key.encode_utf16().collect_vec());
        format!("{{{}}}", counts.map(|(key, count)| format!("{key}: {count}")).join(", "))
    });
}

#[test]
fn user_functions_survive_merges_and_restarts() {
    let domain = strings();
    let names = Names(texts(&domain));
    let call =
        |function| bind_user(&function, &[column(&DataType::Utf8)], Default::default()).unwrap();
    check(&call(count_udaf()), &domain, &|rows| xs(rows).flatten().count().to_string());
    check(&call(array_agg_udaf()), &domain, &|rows| {
        if rows.is_empty() { "null".into() } else { names.list(xs(rows)) }
    });
}
