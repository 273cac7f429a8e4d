//! GROUP BY, with and without windows.

use itertools::{Itertools, chain};
use rand::prelude::*;

use super::check::{Expected, Order, cell, check};
use super::engine::{Query, Row};
use super::history;
use super::input::Keys;
use crate::model::groups::{self, Change, Group, Groups};
use crate::model::windows::{Shape, Window};
use crate::model::{DAY, Drops, Record};
use crate::seeds::seeds;

/// A call, and its value for a group.
type Call = (&'static str, fn(&Group) -> String);

fn values(group: &Group) -> impl Iterator<Item = u32> {
    group.rows.iter().filter_map(|row| row.value)
}

fn list(cells: impl Iterator<Item = Option<u32>>) -> String {
    format!("[{}]", cells.map(cell).join(", "))
}

const COUNT: Call = ("COUNT(*)", |group| group.rows.len().to_string());
const COUNT_VALUES: Call = ("COUNT(V)", |group| values(group).count().to_string());
const SUM: Call = ("SUM(V)", |group| values(group).sum::<u32>().to_string());
const AVG: Call = ("AVG(V)", |group| {
    let (sum, count) = (values(group).sum::<u32>(), values(group).count().max(1));
    format!("{:?}", f64::from(sum) / count as f64)
});
const MAX: Call = ("MAX(V)", |group| cell(values(group).max()));
const SUM_DOUBLES: Call = ("SUM(D)", |group| format!("{:?}", group.tenths));
const COLLECT: Call = ("COLLECT_LIST(V)", |group| list(group.rows.iter().map(|row| row.value)));

/// The calls whose result does not depend on the order of rows.
const COMMUTATIVE: &[Call] = &[
    COUNT,
    COUNT_VALUES,
    SUM,
    AVG,
    MAX,
    ("MIN(V)", |group| cell(values(group).min())),
    ("COUNT_DISTINCT(V)", |group| values(group).unique().count().to_string()),
    ("TOPK(V, 2)", |group| list(values(group).sorted().rev().take(2).map(Some))),
];
const ORDERED: &[Call] = &[
    SUM_DOUBLES,
    COLLECT,
    ("EARLIEST_BY_OFFSET(ID)", |group| cell(group.rows.iter().map(|row| row.id).min())),
    ("LATEST_BY_OFFSET(ID)", |group| cell(group.rows.iter().map(|row| row.id).max())),
];
const UNDOABLE: &[Call] = &[COUNT, COUNT_VALUES, SUM, AVG, SUM_DOUBLES, COLLECT];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Emit {
    Changes,
    Final,
    Contents,
}

/// All of a query but its source and window.
struct Select {
    keys: Keys,
    calls: Vec<Call>,
    /// The remainder of `SUM(V)` by 3 that HAVING rejects. With 0, an empty group fails.
    having: Option<u32>,
    emit: Emit,
}

impl Select {
    fn random(rng: &mut StdRng, calls: &[Call], emits: &[Emit]) -> Self {
        let count = rng.random_range(1..4);
        Self {
            keys: Keys::random(rng),
            calls: calls.sample(rng, count).copied().collect(),
            having: rng.random_bool(0.4).then(|| rng.random_range(0..2)),
            emit: *emits.choose(rng).unwrap(),
        }
    }

    /// With the filter of [`Self::passes`].
    fn sql(&self, from: &str, keys: &str) -> String {
        let calls = self.calls.iter().enumerate().map(|(at, call)| format!("{} AS C{at}", call.0));
        format!(
            "CREATE TABLE RESULT AS SELECT {keys}, {} FROM {from} GROUP BY {keys} {} EMIT {};",
            calls.format(", "),
            self.having.map(|rest| format!("HAVING SUM(V) % 3 <> {rest}")).unwrap_or_default(),
            if self.emit == Emit::Final { "FINAL" } else { "CHANGES" },
        )
    }

    fn passes(&self, group: &Group) -> bool {
        self.having != Some(values(group).sum::<u32>() % 3)
    }

    fn query(&self, script: String, key_columns: &[&str], windowed: bool) -> Query {
        let bounds = if windowed { &["WINDOWSTART", "WINDOWEND"][..] } else { &[] };
        let named =
            chain!(bounds, key_columns, &["ROWTIME", "_DELETED"]).map(|name| name.to_string());
        let columns = named.chain((0..self.calls.len()).map(|at| format!("C{at}")));
        Query { contents: self.emit == Emit::Contents, ..Query::new(script, self.keys, columns) }
    }

    /// A query over the stream A, from a record log or from Parquet.
    fn over_stream(&self, rng: &mut StdRng, window: Option<&Window>) -> Query {
        let parquet = rng.random();
        let source = if parquet { String::new() } else { self.keys.stream(0) };
        let from = format!("A {}", window.map(clause).unwrap_or_default());
        let script = source + &self.sql(&from, &self.keys.columns().join(", "));
        Query {
            parquet,
            flush: rng.random(),
            ..self.query(script, self.keys.columns(), window.is_some())
        }
    }

    fn rows(&self, changes: Vec<Change>, of: Groups) -> Vec<Row> {
        let keys = if of == Groups::OfTable { Keys::Int } else { self.keys };
        let row = |change: &Change| {
            let (Change::Row(group) | Change::Tombstone(group)) = change;
            let deleted = matches!(change, Change::Tombstone(_));
            let bounds = group.window.into_iter().flat_map(<[i64; 2]>::from).map(|b| b.to_string());
            let values = self.calls.iter().map(|call| cell((!deleted).then(|| call.1(group))));
            let stamp = [group.time.to_string(), deleted.to_string()];
            chain!(bounds, keys.cells(group.key), stamp, values).collect()
        };
        let passes = |group: &Group| self.passes(group);
        if self.emit == Emit::Changes {
            return groups::having(changes, of, passes).iter().map(row).collect();
        }
        changes
            .iter()
            .filter(|change| matches!(change, Change::Row(last) if passes(last)))
            .map(row)
            .collect()
    }

    fn unwindowed(&self, changes: Vec<Change>, of: Groups, drops: Drops) -> Expected {
        if self.emit == Emit::Changes {
            return Expected { rows: self.rows(changes, of), drops, order: Order::Exact };
        }
        let contents = groups::contents(&changes).into_iter().map(Change::Row).collect();
        Expected { rows: self.rows(contents, of), drops, order: Order::Any }
    }

    fn windowed(&self, window: &Window, records: &[Record], flush: bool) -> Expected {
        let history = window.aggregate(records, self.emit == Emit::Final);
        let shown = |closed| closed || flush || self.emit == Emit::Contents;
        let last = history.last.into_iter().filter(|&(_, closed)| shown(closed));
        let changes = match self.emit {
            Emit::Changes => history.changes,
            _ => last.map(|(group, _)| Change::Row(group)).collect(),
        };
        let commutative = self.calls.iter().all(|call| COMMUTATIVE.iter().any(|c| c.0 == call.0));
        let shares_panes = matches!(window.shape, Shape::Hopping { .. })
            && commutative
            && self.emit != Emit::Changes;
        let order = if shares_panes { Order::ByWindow } else { Order::Exact };
        let of = if matches!(window.shape, Shape::Session { .. }) {
            Groups::Sessions
        } else {
            Groups::OfStream
        };
        Expected { rows: self.rows(changes, of), drops: history.drops, order }
    }
}

fn clause(window: &Window) -> String {
    let shape = match window.shape {
        Shape::Tumbling { size } => format!("TUMBLING (SIZE {size} MILLISECONDS"),
        Shape::Hopping { size, advance } => {
            format!("HOPPING (SIZE {size} MILLISECONDS, ADVANCE BY {advance} MILLISECONDS")
        }
        Shape::Session { gap } => format!("SESSION ({gap} MILLISECONDS"),
    };
    let options = [("RETENTION", window.retention), ("GRACE PERIOD", window.grace)];
    let options =
        options.iter().filter_map(|(name, ms)| Some(format!(", {name} {} MILLISECONDS", (*ms)?)));
    format!("WINDOW {shape}{})", options.format(""))
}

fn tumbling(rng: &mut StdRng) -> Shape {
    Shape::Tumbling { size: rng.random_range(1..15) }
}

fn hopping(rng: &mut StdRng) -> Shape {
    let size = rng.random_range(2..15);
    Shape::Hopping { size, advance: rng.random_range(1..=size) }
}

fn session(rng: &mut StdRng) -> Shape {
    Shape::Session { gap: rng.random_range(1..8) }
}

const SHAPES: [fn(&mut StdRng) -> Shape; 3] = [tumbling, hopping, session];
const EMITS: &[Emit] = &[Emit::Changes, Emit::Final, Emit::Contents];

fn check_windows(shape: fn(&mut StdRng) -> Shape, calls: &[Call]) {
    for mut rng in seeds(12) {
        let rng = &mut rng;
        let grace = *[None, Some(0), Some(0), Some(1), Some(5), Some(20)].choose(rng).unwrap();
        let mut window = Window { shape: shape(rng), grace, retention: None };
        if rng.random_bool(0.3) {
            let beyond = [0, 1, 6, 40, 2 * DAY].choose(rng).unwrap();
            window.retention = Some(window.length() + grace.unwrap_or(0) + beyond);
        }
        let select = Select::random(rng, calls, EMITS);
        let (query, records) = (select.over_stream(rng, Some(&window)), history::short(rng, 1));
        check(rng, &query, &records, |records| select.windowed(&window, records, query.flush));
    }
}

#[test]
fn tumbling_windows_match_the_model() {
    check_windows(tumbling, &[COMMUTATIVE, ORDERED].concat());
}

#[test]
fn hopping_windows_that_share_panes_match_the_model() {
    check_windows(hopping, COMMUTATIVE);
}

#[test]
fn hopping_windows_that_depend_on_order_match_the_model() {
    check_windows(hopping, ORDERED);
}

#[test]
fn sessions_match_the_model() {
    check_windows(session, &[COMMUTATIVE, ORDERED].concat());
}

#[test]
fn windows_free_and_reuse_state_over_a_long_history() {
    for (at, mut rng) in seeds(3).enumerate() {
        let rng = &mut rng;
        let shape = match SHAPES[at % 3](rng) {
            Shape::Hopping { size, .. } => Shape::Hopping { size: size + 1, advance: size / 2 },
            other => other,
        };
        let window = Window { shape, grace: Some(rng.random_range(4..30)), retention: None };
        let calls = [COMMUTATIVE, &ORDERED[..2]].concat();
        let select = Select { keys: Keys::Text, ..Select::random(rng, &calls, EMITS) };
        let (query, records) = (select.over_stream(rng, Some(&window)), history::long(rng, 1));
        check(rng, &query, &records, |records| select.windowed(&window, records, query.flush));
    }
}

#[test]
fn streams_without_windows_match_the_model() {
    for mut rng in seeds(5) {
        let rng = &mut rng;
        let calls = [COMMUTATIVE, ORDERED].concat();
        let select = Select::random(rng, &calls, &[Emit::Changes, Emit::Contents]);
        let (query, records) = (select.over_stream(rng, None), history::short(rng, 1));
        check(rng, &query, &records, |records| {
            let mut drops = Drops::default();
            let changes = groups::over_stream(records, &mut drops);
            select.unwindowed(changes, Groups::OfStream, drops)
        });
    }
}

#[test]
fn tables_take_back_old_rows_as_the_model_does() {
    for mut rng in seeds(8) {
        let rng = &mut rng;
        let select = Select::random(rng, UNDOABLE, &[Emit::Changes, Emit::Contents]);
        let script =
            select.keys.table(0) + &select.sql("A", "V % 3").replacen("V % 3", "V % 3 AS G", 1);
        let (query, records) = (select.query(script, &["G"], false), history::short(rng, 1));
        check(rng, &query, &records, |records| {
            let mut drops = Drops::default();
            let changes = groups::over_table(records, |row| Some(row.value? % 3), &mut drops);
            select.unwindowed(changes, Groups::OfTable, drops)
        });
    }
}

/// `select` over the window `outer`, over a table with `calls` in the window `inner`.
fn rollup(select: &Select, inner: &Window, calls: &str, outer: &Window) -> Query {
    let keys = select.keys.columns().join(", ");
    let script = format!(
        "{}CREATE TABLE FINE AS SELECT {keys}, {calls} FROM A {} GROUP BY {keys};\n{}",
        select.keys.stream(0),
        clause(inner),
        select.sql(&format!("FINE {}", clause(outer)), &keys),
    );
    select.query(script, select.keys.columns(), true)
}

#[test]
fn windows_over_windows_take_each_final_row_once() {
    for mut rng in seeds(12) {
        let rng = &mut rng;
        let [inner, outer] = [0, 1].map(|_| {
            let shape = SHAPES.choose(rng).unwrap()(rng);
            Window { shape, grace: Some(rng.random_range(0..10)), retention: None }
        });
        let select = Select::random(rng, COMMUTATIVE, &[Emit::Final, Emit::Contents]);
        let query = rollup(&select, &inner, "MAX(V) AS V", &outer);
        let records = history::short(rng, 1);
        check(rng, &query, &records, |records| {
            let history = inner.aggregate(records, true);
            let finals = history.last.iter().enumerate().map(|(id, (group, _))| Record {
                id,
                source: 0,
                time: group.window.unwrap().0,
                key: Some(group.key),
                value: values(group).max(),
                tombstone: false,
            });
            let never_late = Window { grace: Some(i64::MAX / 2), ..outer };
            let expected = select.windowed(&never_late, &finals.collect_vec(), true);
            Expected { drops: history.drops, order: Order::ByWindow, ..expected }
        });
    }
}

#[test]
fn windows_rolled_up_equal_the_direct_query() {
    for mut rng in seeds(4) {
        let rng = &mut rng;
        let size = rng.random_range(1..6);
        let window = |size| Window {
            shape: Shape::Tumbling { size },
            grace: Some(1000 * DAY),
            retention: None,
        };
        let (fine, coarse) = (window(size), window(size * rng.random_range(1..5)));
        let calls = vec![("SUM(N)", COUNT.1), SUM, ("MAX(M)", MAX.1)];
        let select = Select { calls, ..Select::random(rng, &[], &[Emit::Final, Emit::Contents]) };
        let mut query = rollup(&select, &fine, "COUNT(*) AS N, SUM(V) AS V, MAX(V) AS M", &coarse);
        // ROWTIME differs: it is the start of the last fine window, not the time of the last row.
        let rowtime = query.columns.iter().position(|name| name == "ROWTIME").unwrap();
        query.columns.remove(rowtime);
        let records = history::short(rng, 1);
        check(rng, &query, &records, |records| {
            let mut direct = select.windowed(&coarse, records, true);
            direct.rows.iter_mut().for_each(|row| drop(row.remove(rowtime)));
            Expected { order: Order::ByWindow, ..direct }
        });
    }
}
