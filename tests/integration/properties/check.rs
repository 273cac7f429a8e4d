//! Compares the engine with the model, and shrinks what fails.

use std::fmt::Display;

use itertools::Itertools;
use rand::prelude::*;

use super::engine::{Query, Row, Tuning};
use crate::model::{Drops, Record};

/// What the model says of a history.
pub struct Expected {
    pub rows: Vec<Row>,
    pub drops: Drops,
    pub order: Order,
}

/// How much of the rows' order the model decides. The rest must still be the same in every run.
#[derive(Clone, Copy)]
pub enum Order {
    Exact,
    /// That of the windows, which are the first two columns.
    ByWindow,
    Any,
}

impl Order {
    fn settle(self, mut rows: Vec<Row>) -> Vec<Row> {
        match self {
            Self::Exact => {}
            Self::ByWindow => rows.chunk_by_mut(|a, b| a[..2] == b[..2]).for_each(<[_]>::sort),
            Self::Any => rows.sort(),
        }
        rows
    }
}

pub fn cell(value: Option<impl Display>) -> String {
    value.map_or("null".into(), |value| value.to_string())
}

/// Runs `query` at several batch sizes and thread counts, paired at random.
pub fn check(
    rng: &mut StdRng,
    query: &Query,
    records: &[Record],
    model: impl Fn(&[Record]) -> Expected,
) {
    let sizes: &[usize] = if records.len() < 1000 { &[1, 2, 7, 8192] } else { &[500, 8192] };
    // A plain window has two shards from 7 threads, and three from 13.
    let mut threads = [1, 7, 2, 13];
    threads[..sizes.len()].shuffle(rng);
    let tunings =
        sizes.iter().zip(threads).map(|(&batch_size, threads)| Tuning { batch_size, threads });
    let tunings = tunings.collect_vec();
    let fault = |records: &[Record]| fault(query, &tunings, records, model(records));
    if fault(records).is_some() {
        let records = shrink(records.to_vec(), |fewer| fault(fewer).is_some());
        let listed = records.iter().map(|record| format!("{record:?}")).join("\n");
        panic!("{query}\n{listed}\n{}", fault(&records).unwrap_or_default());
    }
}

fn fault(
    query: &Query,
    tunings: &[Tuning],
    records: &[Record],
    expected: Expected,
) -> Option<String> {
    let input = query.input(records);
    let rows = expected.order.settle(expected.rows);
    let mut first = None;
    for &tuning in tunings {
        let (actual, drops) = match query.run(&input, tuning) {
            Ok(outcome) => outcome,
            Err(error) => return Some(format!("{tuning:?}: {error}")),
        };
        let settled = expected.order.settle(actual.clone());
        if settled != rows {
            return Some(format!("{tuning:?}: {}", difference(&settled, &rows)));
        }
        let first = first.get_or_insert_with(|| actual.clone());
        if actual != *first {
            return Some(format!("{tuning:?} changes the order: {}", difference(&actual, first)));
        }
        if drops != expected.drops {
            return Some(format!("{tuning:?}: {drops:?} instead of {:?}", expected.drops));
        }
    }
    None
}

fn difference(actual: &[Row], expected: &[Row]) -> String {
    let same = actual.iter().zip(expected).take_while(|(a, b)| a == b).count();
    let rest = |rows: &[Row]| rows[same..].iter().take(8).map(|row| row.join(" | ")).join("\n  ");
    format!("after {same} equal rows came\n  {}\ninstead of\n  {}", rest(actual), rest(expected))
}

/// Leaves out ever shorter runs of records for as long as the rest `fails`, within a budget.
fn shrink(mut records: Vec<Record>, fails: impl Fn(&[Record]) -> bool) -> Vec<Record> {
    let mut budget = 200_000_usize;
    let mut run = records.len() / 2;
    while run > 0 {
        let mut at = 0;
        while at + run <= records.len() && budget > 0 {
            budget = budget.saturating_sub(records.len());
            let fewer = [&records[..at], &records[at + run..]].concat();
            if fails(&fewer) { records = fewer } else { at += run }
        }
        run /= 2;
    }
    records
}
