//! Scripts among a session's tables, functions, memory and plans.

use arrow::array::{AsArray, record_batch};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{ColumnarValue, Volatility};
use rowtime::SessionContextExt;

use super::*;

fn with_views() -> SessionContext {
    let views = record_batch!(
        ("ts", Int64, [Some(100), Some(900), Some(2500), Some(300), None, Some(2600)]),
        ("k", Utf8, ["a", "a", "a", "b", "b", "b"]),
        ("v", Int64, [1, 3, 8, 2, 4, 6])
    );
    let ctx = hostile();
    ctx.register_batch("events", views.unwrap()).unwrap();
    ctx.register_ksql();
    ctx
}

const SECONDS: &str =
    "FROM events WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 0 SECONDS) GROUP BY k EMIT FINAL;";

#[tokio::test]
async fn ordinary_sql_runs_over_the_table_function() {
    let sql = format!(
        "SELECT w.k, n - LAG(n) OVER (PARTITION BY w.k ORDER BY windowstart), label
         FROM ksql('SELECT k, COUNT(*) AS n {SECONDS}', '--time events=ts') w
         JOIN (VALUES ('a', 'first')) names(k, label) ON w.k = names.k ORDER BY windowstart"
    );
    assert_eq!(rows(with_views().sql(&sql).await.unwrap()).await, ["a NULL first", "a -1 first"]);
}

#[tokio::test]
async fn filters_with_subqueries_apply_to_the_result() {
    let ctx = with_views();
    for (filter, expected) in [
        ("n = (SELECT max(v) / 4 FROM events)", "a 2"),
        ("k IN (SELECT k FROM events WHERE v = 2)", "b 1"),
        ("n = 7 OR EXISTS (SELECT 1 FROM events e WHERE e.v = w.n * 2 AND e.k = w.k)", "b 1"),
    ] {
        let sql = format!(
            "SELECT k, n FROM ksql('SELECT k, COUNT(*) AS n {SECONDS}', '--time events=ts') w WHERE {filter}"
        );
        assert_eq!(rows(ctx.sql(&sql).await.unwrap()).await.concat(), expected);
    }
}

#[tokio::test]
async fn one_result_is_the_input_of_another() {
    let ctx = with_views();
    let counts =
        ctx.ksql(timed(&format!("SELECT k, COUNT(*) AS n, WINDOWSTART AS at {SECONDS}"))).await;
    ctx.register_table("counts", counts.unwrap().into_view()).unwrap();
    let running = ctx.ksql("SELECT k, SUM(n) AS total FROM counts GROUP BY k EMIT CHANGES;").await;
    assert_eq!(rows(running.unwrap()).await, ["a 2", "a 3", "b 1"]);
}

#[tokio::test]
async fn names_are_folded_as_datafusion_folds_them() {
    let sql = "SELECT k, v AS `Mixed`, v AS `x`, v AS X FROM EVENTS EMIT CHANGES;";
    let result = with_views().ksql(sql).await.unwrap();
    let names = result.schema().fields().iter().map(|field| field.name()).collect_vec();
    assert_eq!(names, ["k", "Mixed", "x", "X"]);
}

#[tokio::test]
async fn script_calls_the_sessions_functions_but_ksqldbs_come_first() {
    let ctx = with_views();
    let tenfold = |arguments: &[ColumnarValue]| {
        let values = ColumnarValue::values_to_arrays(arguments)?;
        let values: Int64Array = values[0].as_primitive::<Int64Type>().unary(|value| value * 10);
        Ok(ColumnarValue::Array(Arc::new(values)))
    };
    for name in ["tenfold", "abs"] {
        let (types, returns) = (vec![DataType::Int64], DataType::Int64);
        ctx.register_udf(create_udf(
            name,
            types,
            returns,
            Volatility::Immutable,
            Arc::new(tenfold),
        ));
    }
    let sql = format!("SELECT k, BIT_XOR(tenfold(v)) AS x, MAX(ABS(v)) AS m {SECONDS}");
    let result = ctx.ksql(timed(&sql)).await.unwrap().select_columns(&["k", "x", "m"]).unwrap();
    assert_eq!(rows(result).await, ["a 20 3", "a 80 8", "b 60 6"]);
}

#[tokio::test]
async fn explain_analyze_shows_rows_late_rows_stream_time_and_state() {
    let result = with_views().ksql(timed(&format!("SELECT k, COUNT(*) AS n {SECONDS}"))).await;
    let plan = rows(result.unwrap().explain(false, true).unwrap()).await.concat();
    let line = |name| plan.lines().find(|line| line.trim().starts_with(name)).expect(&plan);
    let window = line("WindowAggregateExec");
    for metric in [
        "input_rows=5",
        "output_rows=3",
        "late=1",
        "stream_time=1970-01-01T00:00:02.600Z",
        "peak_state_bytes=",
    ] {
        assert!(window.contains(metric), "{metric}: {window}");
    }
    assert!(line("SourceExec").contains("bad_timestamp=1"), "{plan}");
}

#[tokio::test]
async fn state_spills_when_the_sessions_pool_is_full() {
    let (all, pool) = (events(3000, 1), Arc::new(GreedyMemoryPool::new(20_000)));
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool.clone()).build_arc().unwrap();
    let ctx =
        SessionContext::new_with_config_rt(SessionConfig::new().with_batch_size(500), runtime);
    ctx.register_batch("events", all.clone()).unwrap();
    let sql =
        "SELECT seq, SUM(v) AS total FROM events WINDOW SESSION (1 HOUR) GROUP BY seq EMIT FINAL;";
    let result = ctx.ksql(timed(sql)).await.unwrap();
    assert_eq!(rows(result.clone()).await, replayed(sql, &all));
    let plan = rows(result.explain(false, true).unwrap()).await.concat();
    assert!(plan.contains("spill_count=1"), "{plan}");
    assert_eq!(pool.reserved(), 0);
}

#[tokio::test]
async fn script_that_reads_each_step_twice_is_planned_at_once() {
    let step = |n: usize| {
        format!(
            "CREATE STREAM s{} AS SELECT a.v AS v FROM s{n} a JOIN s{n} b WITHIN 0 SECONDS ON a.v = b.v;",
            n + 1
        )
    };
    let steps: String = (0..40).map(step).collect();
    let sql = format!("CREATE STREAM s0 AS SELECT v FROM events WHERE v = 8; {steps}");
    let result = with_views().ksql(timed(&sql)).await.unwrap();
    assert_eq!(result.create_physical_plan().await.unwrap().children().len(), 0);
}

#[tokio::test]
async fn script_cannot_read_files_that_the_session_has_not_registered() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/data/orders.parquet");
    for columns in ["", "(amount DOUBLE)"] {
        let sql = format!(
            "CREATE STREAM s {columns} WITH (PATH='{path}'); SELECT * FROM s EMIT CHANGES;"
        );
        let message = refusal(with_views().ksql(sql).await).await;
        assert!(message.contains("reads no PATH"), "{message}");
    }
}

#[tokio::test]
async fn mistakes_are_named() {
    let ctx = with_views();
    for (arguments, message) in [
        ("'SELECT k FROM evnts EMIT CHANGES;'", "did you mean EVENTS?"),
        ("'SELECT k FROM events EMIT CHANGES;', '--order-by evnts=ts'", "order_by names evnts"),
        ("'SELECT k FROM events EMIT CHANGES;', '--order-by events=tz'", "no column tz"),
        ("'SELECT k FROM events EMIT CHANGES;', '--threads 2'", "the options are --time"),
        ("'CREATE STREAM s (k STRING); SELECT k FROM s EMIT CHANGES;'", "no table for S"),
        (&format!("'SELECT k, COUNT(*) {SECONDS}'"), "--time EVENTS=TS"),
        ("7", "each as a string"),
        ("", "each as a string"),
    ] {
        let found = refusal(ctx.sql(&format!("SELECT * FROM ksql({arguments})")).await).await;
        assert!(found.contains(message), "{arguments}: {found}");
    }
}
