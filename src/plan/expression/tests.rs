use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, Int8Array, Int32Array, Int64Array, ListArray,
    StringArray, UInt32Array,
};
use arrow::compute::take;
use arrow::datatypes::{Field, Int32Type, Int64Type, Schema};
use datafusion::common::exec_err;
use datafusion::logical_expr::{ColumnarValue, Operator as BinaryOperator, Volatility, create_udf};
use datafusion::physical_expr::expressions::{binary, col, lit};
use itertools::Itertools;
use rand::prelude::*;
use rowtime_udfs::types::canonical;

use super::*;
use crate::dataflow::{Batch, Ledger, Operator, Reason, Runtime, flatten};
use crate::expression::{TableFunction, Traversal};
use crate::operators::{Explode, Restamp};
use crate::sql::parse_expression;

/// Columns named A, B, C and so on, then ROWTIME, which is 1000 times the row's number.
#[derive(Default)]
struct Table {
    columns: Vec<ArrayRef>,
    function: Option<Arc<ScalarUDF>>,
}

impl Scope for Table {
    fn column(&mut self, _: Option<&Ident>, name: &Ident) -> SqlResult<Expression> {
        let index = usize::from(name.name.as_bytes()[0] - b'A').min(self.columns.len());
        let of = self.columns.get(index).and_then(|column| canonical(column.data_type()));
        Ok(Expression::column(index, &name.name, of.unwrap_or(DataType::Int64)))
    }

    fn user_function(&self, _: &str) -> Option<Arc<ScalarUDF>> {
        self.function.clone()
    }
}

impl Table {
    fn of(column: impl Array + 'static) -> Self {
        Self { columns: vec![Arc::new(column)], function: None }
    }

    fn bind(&mut self, sql: &str) -> Expression {
        bind(&parse_expression(sql).unwrap(), self).unwrap()
    }

    fn batch(&self) -> Batch {
        batch_of(self.columns.clone(), self.columns[0].len())
    }

    /// The values, and how many failures were counted.
    fn run(&mut self, sql: &str) -> (String, usize) {
        let ledger = Ledger::default();
        let values = self.bind(sql).evaluate(&self.batch(), &ledger).unwrap();
        (texts(&values).join("; "), ledger.failures.value())
    }

    /// The calls' values in each output batch.
    fn explode(&mut self, calls: &[&str], batch_size: usize) -> Vec<Vec<String>> {
        let calls = calls.iter().map(|sql| parse_expression(sql).unwrap());
        let calls = calls.map(|call| bind_table_call(&call, self).unwrap().unwrap()).collect();
        let (batches, _) =
            through(Explode { columns: Vec::new(), calls }, self.batch(), batch_size);
        let values = |batch: &Batch| batch.columns.iter().map(|it| texts(it).join("; ")).collect();
        batches.iter().map(values).collect()
    }
}

fn batch_of(columns: Vec<ArrayRef>, rows: usize) -> Batch {
    let times = (0..rows as i64).map(|row| row * 1000).collect();
    Batch { columns, times, positions: (0..rows as u64).collect(), deleted: None }
}

fn texts(values: &ArrayRef) -> Vec<String> {
    let mut values = flatten(values).unwrap();
    if values.data_type() == &DataType::Binary {
        values = arrow::compute::cast(&values, &DataType::Utf8).unwrap();
    }
    let cast = rowtime_udfs::cast::bind(values.data_type(), &DataType::Utf8).unwrap();
    let texts = (cast.kernel)(&[values.clone().into()], values.len()).unwrap().values;
    texts.as_string::<i32>().iter().map(|text| text.unwrap_or("NULL").into()).collect()
}

fn through(operator: impl Operator, batch: Batch, batch_size: usize) -> (Vec<Batch>, Ledger) {
    let ledger = Ledger::default();
    let runtime = Runtime::new(1, batch_size);
    let mut core = Arc::new(operator).start(&[], ledger.clone(), &runtime).unwrap();
    core.push(vec![Some(batch)]).unwrap();
    (std::iter::from_fn(|| core.pull().unwrap()).collect(), ledger)
}

/// Turns literals into columns, so that nothing is folded. Some rows of each are NULL.
struct Unfolded {
    columns: Vec<ArrayRef>,
    random: StdRng,
    /// The chance that a literal becomes a column.
    share: f64,
}

impl Unfolded {
    const ROWS: usize = 6;
    /// The row that is never NULL.
    const INTACT: usize = 3;
}

impl Scope for Unfolded {
    fn column(&mut self, source: Option<&Ident>, name: &Ident) -> SqlResult<Expression> {
        NoColumns.column(source, name)
    }

    fn intercept(&mut self, expr: &Expr) -> SqlResult<Option<Expression>> {
        if !matches!(expr.kind, ExprKind::Literal(_)) || !self.random.random_bool(self.share) {
            return Ok(None);
        }
        let value = bind(expr, &mut NoColumns)?.as_constant().unwrap().to_array().unwrap();
        let keep = |row| (row == Self::INTACT || self.random.random_bool(0.7)).then_some(0);
        let rows: UInt32Array = (0..Self::ROWS).map(keep).collect();
        self.columns.push(take(&value, &rows, None).unwrap());
        Ok(Some(Expression::column(self.columns.len() - 1, "", value.data_type().clone())))
    }
}

#[test]
fn checks_hold_on_columns_wherever_batches_are_cut() {
    let files = glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sql/functions/*.expr"));
    let text = files.unwrap().map(|path| fs::read_to_string(path.unwrap()).unwrap()).join("\n");
    let lines = text.lines().chain(Traversal::ALL.map(|traversal| traversal.entry().example));
    let checks = lines.filter_map(|line| line.rsplit_once(" => "));
    let checks =
        checks.filter(|(sql, expected)| !expected.starts_with("error") && !sql.starts_with("--"));
    let mut checked = 0;
    for (seed, ((sql, expected), share)) in checks.cartesian_product([1.0, 0.5]).enumerate() {
        let mut scope =
            Unfolded { columns: Vec::new(), random: StdRng::seed_from_u64(seed as u64), share };
        // Some checks need a constant, as `1 IN ('1')` does.
        let Ok(bound) = bind(&parse_expression(sql).unwrap(), &mut scope) else { continue };
        let batch = batch_of(scope.columns, Unfolded::ROWS);
        let in_batches = |size: usize| {
            let ledger = Ledger::default();
            let cuts = (0..batch.len()).step_by(size).map(|start| batch.slice(start, size));
            let values = cuts.map(|cut| bound.evaluate(&cut, &ledger).unwrap()).collect_vec();
            assert!(values.iter().all(|each| each.data_type() == bound.data_type()), "{sql}");
            (values.iter().flat_map(texts).collect_vec(), ledger.failures.value())
        };
        let whole = in_batches(Unfolded::ROWS);
        let expected = if expected.starts_with("fails") { "NULL" } else { expected };
        assert_eq!(whole.0[Unfolded::INTACT], expected, "{sql}");
        assert_eq!((&in_batches(1), &in_batches(2)), (&whole, &whole), "{sql}");
        assert!(
            bound.evaluate(&batch.slice(1, 0), &Ledger::default()).unwrap().is_empty(),
            "{sql}"
        );
        checked += 1;
    }
    assert!(checked > 1000, "only {checked} checks were run");
}

#[test]
fn failure_is_counted_once_in_its_own_row_and_only_where_it_was_needed() {
    let mut table = Table::of(Int32Array::from(vec![Some(2), Some(0), None]));
    assert_eq!(table.run("4 / a + 6 / a"), ("5; NULL; NULL".into(), 1));
    assert_eq!(table.run("ARRAY[4 / a]"), ("[2]; [null]; [null]".into(), 1));
    assert_eq!(table.run("a = 0 OR 4 / a = 2"), ("true; true; false".into(), 0));
    assert_eq!(table.run("CASE WHEN a = 2 THEN 1 / 0 ELSE 7 END"), ("NULL; 7; 7".into(), 1));
}

#[test]
fn failure_in_a_tombstone_is_not_counted() {
    let mut table = Table::of(Int32Array::from(vec![0, 0]));
    let batch = Batch { deleted: Some(vec![true, false].into()), ..table.batch() };
    let ledger = Ledger::default();
    assert_eq!(table.bind("1 / a = 1").holds(&batch, &ledger).unwrap().count_set_bits(), 0);
    assert_eq!(ledger.failures.value(), 1);
    assert!(ledger.first_failure().unwrap().ends_with(": division by zero"));
}

#[test]
fn rows_of_different_lengths_reduce_together() {
    let mut table = Table::of(Int32Array::from(vec![Some(3), None, Some(1), Some(5), Some(2)]));
    let sql = "REDUCE(GENERATE_SERIES(1, a), 0, (s, x) => s * 10 + a + 0 / (x - 4))";
    assert_eq!(table.run(sql), ("333; 0; 1; NULL; 22".into(), 1));
}

#[test]
fn lambda_that_reads_its_own_long_array_works_in_stretches() {
    let arrays = [2000, 3].map(|length| Some((1..=length).map(Some)));
    let mut table = Table::of(ListArray::from_iter_primitive::<Int32Type, _, _>(arrays));
    assert_eq!(table.run("FILTER(a, x => x = a[1] OR x = a[-1])").0, "[1, 2000]; [1, 3]");
}

#[test]
fn dictionary_gives_what_plain_strings_give() {
    let values = [Some("7"), None, Some("x"), Some("7"), Some("x"), None, Some("7")];
    let encoded: DictionaryArray<Int32Type> = values.into_iter().collect();
    let expressions = [
        "a",
        "a = 'x'",
        "a IS NULL",
        "NULLIF(UCASE(a), 'X')",
        "IFNULL(a, '-')",
        "CAST(a AS INT)",
        "CAST(CAST(a AS INT) AS STRING)",
        "a = 'x' AND ROWTIME > 2000",
        "TRANSFORM(ARRAY[ROWTIME], n => a || '!')",
    ];
    for (sql, rows) in expressions.into_iter().cartesian_product([2, 7]) {
        let plain = Table::of(StringArray::from(values[..rows].to_vec())).run(sql);
        assert_eq!(Table::of(encoded.slice(0, rows)).run(sql), plain, "{sql}");
    }
}

/// A user's function of one BIGINT that refuses a whole batch for one negative value.
fn half(volatility: Volatility, rows_seen: Arc<AtomicUsize>) -> Option<Arc<ScalarUDF>> {
    let body = move |arguments: &[ColumnarValue]| {
        let values = arguments[0].to_array(1)?;
        rows_seen.fetch_add(values.len(), Ordering::Relaxed);
        let values = values.as_primitive::<Int64Type>();
        if values.iter().flatten().any(i64::is_negative) {
            return exec_err!("negative");
        }
        Ok(ColumnarValue::Array(Arc::new(values.unary::<_, Int64Type>(|value| value / 2))))
    };
    Some(Arc::new(create_udf(
        "half",
        vec![DataType::Int64],
        DataType::Int64,
        volatility,
        Arc::new(body),
    )))
}

#[test]
fn error_in_a_users_function_is_narrowed_to_its_rows() {
    let mut table = Table::of(Int32Array::from(vec![8, -1, 6, 4, -3]));
    table.function = half(Volatility::Immutable, Arc::default());
    assert_eq!(table.run("half(a)"), ("4; NULL; 3; 2; NULL".into(), 2));
    let error = bind(&parse_expression("half(a, a)").unwrap(), &mut table).unwrap_err();
    assert_eq!(error.message, "function HALF does not accept (INTEGER, INTEGER)");
}

#[test]
fn constants_and_dictionary_entries_are_computed_once_unless_volatile() {
    let rows_seen = |sql, volatility| {
        let column: DictionaryArray<Int32Type> =
            ["ab", "c"].into_iter().cycle().take(100).collect();
        let seen = Arc::new(AtomicUsize::new(0));
        Table { function: half(volatility, seen.clone()), ..Table::of(column) }.run(sql);
        seen.load(Ordering::Relaxed)
    };
    assert_eq!(rows_seen("ROWTIME + half(2 + 2)", Volatility::Immutable), 1);
    assert_eq!(rows_seen("half(LEN(a))", Volatility::Immutable), 2);
    assert_eq!(rows_seen("half(LEN(a)) BETWEEN 0 AND ROWTIME", Volatility::Volatile), 100);
}

#[test]
fn datafusion_expression_runs_on_sql_types_and_fails_by_row() {
    let fields = [("skipped", DataType::Utf8), ("n", DataType::Int8)];
    let schema = Schema::new(fields.map(|(name, of)| Field::new(name, of, false)).to_vec());
    let quotient = binary(lit(8_i8), BinaryOperator::Divide, col("n", &schema).unwrap(), &schema);
    let expression = Expression::physical(quotient.unwrap(), &schema).unwrap();
    assert_eq!(expression.columns(), [1]);
    let column = arrow::compute::cast(&Int8Array::from(vec![2, 0, 8]), &DataType::Int32).unwrap();
    let values = expression.remap(&|_| 0).evaluate(&batch_of(vec![column], 3), &Ledger::default());
    assert_eq!(texts(&values.unwrap()), ["4", "NULL", "1"]);
}

#[test]
fn string_compared_with_rowtime_is_a_time() {
    let mut table = Table::of(Int32Array::from(vec![0; 3]));
    assert_eq!(table.run("'1970-01-01T00:00:01' < ROWTIME").0, "false; false; true");
    assert_eq!(
        table.run("ROWTIME BETWEEN '1970' AND '1970-01-01T01:00:01+01:00'").0,
        "true; true; false"
    );
    let error = bind(&parse_expression("ROWTIME > 'noon'").unwrap(), &mut table).unwrap_err();
    assert_eq!(error.message, "'noon' is not a time");
}

#[test]
fn long_lists_and_deep_nesting_fit_the_stack() {
    let mut table = Table::of(Int32Array::from(vec![9_999, 10_000]));
    assert_eq!(table.run(&format!("a IN ({})", (0..10_000).join(", "))).0, "true; false");
    let terms = (0..10_000).map(|n| format!("a = {n}")).join(" OR ");
    assert_eq!(table.run(&terms).0, "true; false");
    let depth = crate::sql::MAX_DEPTH - 2;
    let calls = format!("{}a{}", "ABS(".repeat(depth), ")".repeat(depth));
    assert_eq!(table.run(&calls).0, "9999; 10000");
}

#[test]
fn table_functions_run_side_by_side_in_bounded_batches() {
    let mut table = Table::of(Int32Array::from(vec![Some(3), None, Some(1)]));
    let calls = ["EXPLODE(GENERATE_SERIES(1, a))", "CUBE_EXPLODE(ARRAY[NULL, a])"];
    let batches = [
        ["1; 2", "[null, null]; [null, 3]"],
        ["3; NULL", "NULL; [null, null]"],
        ["1; NULL", "[null, null]; [null, 1]"],
    ];
    assert_eq!(table.explode(&calls, 2), batches);
    assert!(table.explode(&["CUBE_EXPLODE(GENERATE_SERIES(1, 21))"], 2).is_empty());
}

#[test]
fn table_functions_give_what_their_examples_say() {
    for function in TableFunction::ALL {
        let (call, rows) = function.entry().example.split_once(" => ").unwrap();
        assert_eq!(Table::of(Int32Array::from(vec![0])).explode(&[call], 100), [[rows]]);
    }
}

#[test]
fn restamping_drops_bad_times_and_gives_a_tombstone_the_stream_time() {
    let restamp = |format: Option<&str>, table: Table| {
        let batch =
            Batch { deleted: Some(vec![false, false, false, true].into()), ..table.batch() };
        let format = format.map(String::from);
        let operator = Restamp { column: 0, name: "A".into(), unit: None, format };
        let (batches, ledger) = through(operator, batch, 100);
        (batches[0].times.to_vec(), ledger.dropped(Reason::BadTimestamp))
    };
    let numbers = Table::of(Int64Array::from(vec![Some(60_000), Some(-1), None, None]));
    assert_eq!(restamp(None, numbers), (vec![60_000, 3000], 2));
    let strings = Table::of(StringArray::from(vec![Some("00:01"), Some("soon"), None, None]));
    assert_eq!(restamp(Some("HH:mm"), strings), (vec![60_000, 3000], 2));
}
