//! Every kind of join.

use std::collections::HashMap;

use itertools::chain;
use rand::prelude::*;

use super::check::{Expected, Order, cell, check};
use super::engine::{Query, Row};
use super::history;
use super::input::Keys;
use crate::model::JoinKind::{self, Full, Inner, Left, Right};
use crate::model::interval_join::IntervalJoin;
use crate::model::table_joins::{self, Lookup};
use crate::model::{Condition, DAY, Drops, Joined, Record};
use crate::seeds::seeds;

/// Makes a history with so many sources.
type History = fn(&mut StdRng, usize) -> Vec<Record>;

/// `L.V <= R.V`, which is false if either is NULL.
const RISING: Condition = |left, right| left.value.zip(right.value).is_some_and(|(l, r)| l <= r);

fn on(keys: Keys, condition: Option<Condition>) -> String {
    format!("ON {}{}", keys.equal("L", "R"), condition.map_or("", |_| " AND L.V <= R.V"))
}

fn join(kind: JoinKind) -> &'static str {
    match kind {
        Inner => "JOIN",
        Left => "LEFT JOIN",
        Right => "RIGHT JOIN",
        Full => "FULL OUTER JOIN",
    }
}

fn grace_period(grace: Option<i64>) -> String {
    grace.map(|ms| format!("GRACE PERIOD {ms} MILLISECONDS")).unwrap_or_default()
}

fn within(join: &IntervalJoin) -> String {
    let IntervalJoin { before, after, grace, .. } = *join;
    format!("WITHIN ({before} MILLISECONDS, {after} MILLISECONDS) {}", grace_period(grace))
}

fn random_interval(rng: &mut StdRng, kinds: &[JoinKind]) -> IntervalJoin {
    let [before, after] = [0, 1].map(|_| *[0, 1, 3, 3, 10].choose(rng).unwrap());
    IntervalJoin {
        kind: *kinds.choose(rng).unwrap(),
        before,
        after,
        grace: *[None, None, Some(0), Some(0), Some(2), Some(15)].choose(rng).unwrap(),
        condition: rng.random_bool(0.3).then_some(RISING),
    }
}

const SELECTED: &str = "L.ID AS LID, L.ROWTIME AS LTIME, R.ID AS RID, R.ROWTIME AS RTIME";
const COLUMNS: [&str; 5] = ["ROWTIME", "LID", "LTIME", "RID", "RTIME"];

fn row(joined: &Joined) -> Row {
    let side = |side: Option<Record>| [cell(side.map(|r| r.id)), cell(side.map(|r| r.time))];
    chain!([joined.time.to_string()], joined.sides.into_iter().flat_map(side)).collect()
}

fn stream_query(rng: &mut StdRng, keys: Keys, sources: &[String], from: &str) -> Query {
    let script =
        format!("{}CREATE STREAM RESULT AS SELECT {SELECTED} FROM {from};", sources.concat());
    Query { flush: rng.random(), ..Query::new(script, keys, COLUMNS) }
}

fn in_order(output: &[Joined], drops: Drops) -> Expected {
    Expected { rows: output.iter().map(row).collect(), drops, order: Order::Exact }
}

/// With one source, it is joined with itself.
fn check_interval(
    rng: &mut StdRng,
    interval: IntervalJoin,
    keys: Keys,
    sources: usize,
    history: History,
) {
    let right = if sources == 1 { "A" } else { "B" };
    let on = on(keys, interval.condition);
    let from = format!("A L {} {right} R {} {on}", join(interval.kind), within(&interval));
    let query = stream_query(rng, keys, &[keys.stream(0), keys.stream(1)], &from);
    let records = history(rng, sources);
    check(rng, &query, &records, |records| {
        let mut joining = interval.start();
        let mut output = Vec::new();
        for &record in records {
            output.extend(joining.push(record.source, record));
            if sources == 1 {
                output.extend(joining.push(1, record));
            }
        }
        if query.flush {
            output.extend(joining.flush());
        }
        in_order(&output, joining.drops)
    });
}

#[test]
fn interval_joins_match_the_model() {
    for mut rng in seeds(24) {
        let rng = &mut rng;
        let (interval, keys) =
            (random_interval(rng, &[Inner, Left, Right, Full]), Keys::random(rng));
        check_interval(rng, interval, keys, 2, history::short);
    }
}

#[test]
fn a_record_enters_the_left_of_a_self_join_first() {
    for mut rng in seeds(6) {
        let rng = &mut rng;
        let (interval, keys) = (random_interval(rng, &[Inner, Left, Full]), Keys::random(rng));
        check_interval(rng, interval, keys, 1, history::short);
    }
}

#[test]
fn interval_joins_free_and_reuse_state_over_a_long_history() {
    for mut rng in seeds(1) {
        let rng = &mut rng;
        let grace = Some(rng.random_range(0..5));
        let interval = IntervalJoin { grace, ..random_interval(rng, &[Inner, Left, Full, Full]) };
        check_interval(rng, interval, Keys::Text, 2, history::long);
    }
}

#[test]
fn a_second_join_sees_the_time_of_the_first_result() {
    for mut rng in seeds(8) {
        let (rng, keys) = (&mut rng, Keys::Int);
        let first = random_interval(rng, &[Inner, Left]);
        let second = IntervalJoin { condition: None, ..random_interval(rng, &[Inner, Left, Full]) };
        let script = format!(
            "{}CREATE STREAM RESULT AS SELECT L.ID AS LID, R.ID AS RID, C.ID AS CID \
             FROM A L {} B R {} {} {} C {} ON L.K = C.K;",
            [0, 1, 2].map(|source| keys.stream(source)).concat(),
            join(first.kind),
            within(&first),
            on(keys, first.condition),
            join(second.kind),
            within(&second),
        );
        let columns = ["ROWTIME", "LID", "RID", "CID"];
        let query = Query { flush: rng.random(), ..Query::new(script, keys, columns) };
        let records = history::short(rng, 3);
        check(rng, &query, &records, |records| three_way(first, second, records, query.flush));
    }
}

fn three_way(
    first: IntervalJoin,
    second: IntervalJoin,
    records: &[Record],
    flush: bool,
) -> Expected {
    let (mut first, mut second) = (first.start(), second.start());
    let (mut pairs, mut output) = (Vec::new(), Vec::new());
    for record in records.iter().map(Some).chain(flush.then_some(None)) {
        let results = match record {
            Some(&record) if record.source == 2 => {
                output.extend(second.push(1, record));
                continue;
            }
            Some(&record) => first.push(record.source, record),
            None => first.flush(),
        };
        for pair in results {
            // The pair goes on as one record, whose id finds it again.
            let record = Record { id: pairs.len(), time: pair.time, ..pair.sides[0].unwrap() };
            pairs.push(pair.sides);
            output.extend(second.push(0, record));
        }
    }
    if flush {
        output.extend(second.flush());
    }
    let row = |Joined { time, sides: [pair, third], .. }: Joined| {
        let sides = chain!(pair.map_or([None; 2], |pair| pairs[pair.id]), [third]);
        chain!([time.to_string()], sides.map(|side| cell(side.map(|r| r.id)))).collect()
    };
    let (a, b) = (first.drops, second.drops);
    let drops = Drops {
        late: a.late + b.late,
        partly_late: a.partly_late + b.partly_late,
        null_key: a.null_key + b.null_key,
    };
    Expected { rows: output.into_iter().map(row).collect(), drops, order: Order::Exact }
}

/// `as_of` holds the grace period as written, for a join FOR SYSTEM_TIME AS OF.
fn check_lookup(rng: &mut StdRng, keys: Keys, as_of: Option<Option<i64>>, history: History) {
    let lookup = Lookup {
        kind: *[Inner, Left].choose(rng).unwrap(),
        condition: rng.random_bool(0.3).then_some(RISING),
    };
    let time =
        as_of.map(|grace| format!("FOR SYSTEM_TIME AS OF L.ROWTIME {}", grace_period(grace)));
    let from = format!(
        "A L {} B R {} {}",
        join(lookup.kind),
        time.unwrap_or_default(),
        on(keys, lookup.condition)
    );
    let query = stream_query(rng, keys, &[keys.stream(0), keys.table(1)], &from);
    let records = history(rng, 2);
    check(rng, &query, &records, |records| {
        let mut drops = Drops::default();
        let output = match as_of {
            Some(grace) => lookup.as_of(records, grace.unwrap_or(DAY), query.flush, &mut drops),
            None => lookup.on_arrival(records, &mut drops),
        };
        in_order(&output, drops)
    });
}

#[test]
fn stream_table_joins_match_the_model() {
    for mut rng in seeds(6) {
        let keys = Keys::random(&mut rng);
        check_lookup(&mut rng, keys, None, history::short);
    }
}

#[test]
fn temporal_joins_match_the_model() {
    for mut rng in seeds(12) {
        let grace = *[None, Some(0), Some(2), Some(15)].choose(&mut rng).unwrap();
        let keys = Keys::random(&mut rng);
        check_lookup(&mut rng, keys, Some(grace), history::short);
    }
}

#[test]
fn tables_free_and_reuse_state_over_a_long_history() {
    for (at, mut rng) in seeds(2).enumerate() {
        check_lookup(&mut rng, Keys::Text, (at % 2 == 1).then_some(Some(8)), history::long);
    }
}

/// `model` gives the changes, from which the final contents follow.
fn check_tables(
    rng: &mut StdRng,
    keys: Keys,
    from: &str,
    model: impl Fn(&[Record], &mut Drops) -> Vec<Joined>,
) {
    let script = format!(
        "{}{}CREATE TABLE RESULT AS SELECT {SELECTED} FROM {from};",
        keys.table(0),
        keys.table(1)
    );
    let columns = chain!(["_DELETED"], COLUMNS);
    let query =
        Query { contents: rng.random_bool(0.3), keyed: true, ..Query::new(script, keys, columns) };
    let records = history::short(rng, 2);
    check(rng, &query, &records, |records| {
        let mut drops = Drops::default();
        let mut output = model(records, &mut drops);
        let deleted = |joined: &Joined| joined.sides == [None, None];
        if query.contents {
            let last: HashMap<_, _> = output.iter().map(|joined| (joined.key, *joined)).collect();
            output = last.into_values().filter(|joined| !deleted(joined)).collect();
        }
        let keyed = |joined: &Joined| {
            chain!([deleted(joined).to_string()], row(joined), keys.cells(joined.key.unwrap()))
                .collect()
        };
        let order = if query.contents { Order::Any } else { Order::Exact };
        Expected { rows: output.iter().map(keyed).collect(), drops, order }
    });
}

#[test]
fn table_table_joins_match_the_model() {
    for mut rng in seeds(10) {
        let (kind, keys) =
            (*[Inner, Left, Right, Full].choose(&mut rng).unwrap(), Keys::random(&mut rng));
        let from = format!("A L {} B R {}", join(kind), on(keys, None));
        check_tables(&mut rng, keys, &from, |records, drops| {
            table_joins::key_to_key(kind, records, drops)
        });
    }
}

#[test]
fn foreign_key_joins_match_the_model() {
    for mut rng in seeds(10) {
        let kind = *[Inner, Left].choose(&mut rng).unwrap();
        let keys = *[Keys::Int, Keys::BigInt, Keys::Text].choose(&mut rng).unwrap();
        let from = format!("A L {} B R ON L.F = R.K", join(kind));
        check_tables(&mut rng, keys, &from, |records, drops| {
            table_joins::foreign_key(kind, records, drops)
        });
    }
}
