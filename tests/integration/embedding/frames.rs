//! The typed `DataFrame` methods.

use std::time::Duration;

use arrow::array::{TimestampNanosecondArray, record_batch};
use datafusion::functions_aggregate::count::count_all;
use datafusion::functions_aggregate::expr_fn::*;
use rowtime::{DataFrameExt, Window, Within};

use super::*;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn frame(batch: RecordBatch) -> DataFrame {
    hostile().read_batch(batch).unwrap()
}

#[tokio::test]
async fn windows_give_the_rows_of_the_same_query_in_ksqldb() {
    let all = events(500, 1);
    let shapes = [
        (Window::tumbling(ms(1000)), "TUMBLING (SIZE 1 SECOND"),
        (Window::hopping(ms(1000), ms(300)), "HOPPING (SIZE 1 SECOND, ADVANCE BY 300 MILLISECONDS"),
        (Window::session(ms(150)), "SESSION (150 MILLISECONDS"),
    ];
    for (window, clause) in shapes {
        let window = window.grace(ms(50));
        for (window, emit) in [(window, "FINAL"), (window.emit_changes(), "CHANGES")] {
            let sql = format!(
                "SELECT k, FROM_UNIXTIME(WINDOWSTART) AS a, FROM_UNIXTIME(WINDOWEND) AS b, COUNT(*),
                        SUM(v * 2), LATEST_BY_OFFSET(seq)
                 FROM events WINDOW {clause}, GRACE PERIOD 50 MILLISECONDS) GROUP BY k EMIT {emit};"
            );
            let latest = if clause.starts_with("SESSION") {
                max(col("seq"))
            } else {
                last_value(col("seq"), vec![])
            };
            let aggregates = vec![count_all(), sum(col("v") * lit(2)), latest];
            let result = frame(all.clone()).event_time(col("ts")).aggregate(
                window,
                vec![col("k")],
                aggregates,
            );
            // A changelog that can hold deletes gets the bounds again, as they are stored.
            let once = |row: String| {
                let cells: Vec<_> = row.split(' ').collect();
                [&cells[..6], cells.get(8..).unwrap_or_default()].concat().join(" ")
            };
            let expected: Vec<_> = replayed(&sql, &all).into_iter().map(once).collect();
            assert_eq!(rows(result.unwrap()).await, expected, "{sql}");
        }
    }
}

#[tokio::test]
async fn one_window_gives_what_datafusions_own_aggregate_gives() {
    let batch = record_batch!(
        ("ts", Int64, [1, 2, 3, 4, 5]),
        ("k", UInt8, [1, 1, 1, 2, 2]),
        ("i", Int32, [Some(i32::MAX), Some(7), Some(7), None, None]),
        ("u", UInt64, [u64::MAX - 1, 1, 0, 3, 4]),
        ("f", Float32, [Some(1.5), None, Some(-2.0), None, None]),
        ("s", Utf8, ["\u{ffff}", "\u{10000}", "a", "b", "b"])
    );
    let input = frame(batch.unwrap());
    let aggregates = vec![
        count_all(),
        count(col("i")),
        count(lit(datafusion::scalar::ScalarValue::Null)).alias("none"),
        count_distinct(col("i")),
        sum(col("i")),
        sum(col("u")),
        sum(col("i")).filter(col("i").lt(lit(10))).build().unwrap(),
        avg(col("f")),
        avg(col("i")),
        min(col("f")),
        max(col("u")),
        max(col("s")),
        median(col("f")),
        array_agg(col("s")),
    ];
    let keys = vec![col("k"), (col("k") % lit(2)).alias("odd")];
    let expected = input.clone().aggregate(keys.clone(), aggregates.clone()).unwrap();
    let result = input.event_time(col("ts")).aggregate(Window::tumbling(ms(10)), keys, aggregates);
    let result = result.unwrap().drop_columns(&["window_start", "window_end"]).unwrap();
    let columns = |frame: &DataFrame| {
        let fields = frame.schema().iter();
        fields
            .map(|(of, field)| (of.cloned(), field.name().clone(), field.data_type().clone()))
            .collect_vec()
    };
    assert_eq!(columns(&result), columns(&expected));
    assert_eq!(sorted_rows(result).await, sorted_rows(expected).await);
}

#[tokio::test]
async fn any_name_is_just_a_name() {
    let (time, key) = ("t\"; DROP --", "`a.B` '");
    let columns: [(_, ArrayRef); 2] = [
        (time, Arc::new(Int64Array::from(vec![1, 2]))),
        (key, Arc::new(Int64Array::from(vec![4, 4]))),
    ];
    let events =
        frame(RecordBatch::try_from_iter(columns).unwrap()).event_time(ident(time) * lit(1000));
    let mean = (sum(ident(key)) / count(ident(key))).alias("${x}");
    let result = events.aggregate(Window::session(ms(1000)), vec![ident(key)], vec![mean]).unwrap();
    let result = result.select(vec![ident(key), col("window_end"), ident("${x}")]).unwrap();
    assert_eq!(rows(result).await, ["4 1970-01-01T00:00:02 4"]);
}

#[tokio::test]
async fn nanoseconds_and_zones_survive() {
    let times = TimestampNanosecondArray::from(vec![1_000_000_123]).with_timezone("+02:00");
    let columns: [(_, ArrayRef); 2] =
        [("at", Arc::new(times)), ("k", Arc::new(Int64Array::from(vec![1])))];
    let input = frame(RecordBatch::try_from_iter(columns).unwrap());
    let side = |name| input.clone().alias(name).unwrap().event_time(col("at"));
    let exact = "1970-01-01T02:00:01.000000123+02:00";

    let windows = side("a").aggregate(Window::tumbling(ms(1000)), vec![], vec![max(col("at"))]);
    let bounds = "1970-01-01T02:00:01+02:00 1970-01-01T02:00:02+02:00";
    assert_eq!(rows(windows.unwrap()).await, [format!("{bounds} {exact}")]);

    let (on, filter) = (vec![(col("k"), col("k"))], col("a.at").eq(col("b.at")));
    let joined =
        side("a").join(side("b"), JoinType::Inner, Within::either_side(ms(0)), on, Some(filter));
    assert_eq!(rows(joined.unwrap()).await, [format!("{exact} 1 {exact} 1")]);
}

#[tokio::test]
async fn join_with_no_late_row_gives_what_datafusions_own_join_gives() {
    let left = frame(events(150, 1)).alias("l").unwrap();
    let right =
        frame(events(120, 2)).select_columns(&["k", "ts", "seq"]).unwrap().alias("r").unwrap();
    let filter = ((col("l.seq") + col("r.seq")) % lit(3)).not_eq(lit(0));
    let in_range = col("r.ts").between(col("l.ts") - lit(40), col("l.ts") + lit(120));
    for kind in [JoinType::Inner, JoinType::Left, JoinType::Right, JoinType::Full] {
        let on = [col("l.k").eq(col("r.k")), in_range.clone(), filter.clone()];
        let expected = left.clone().join_on(right.clone(), kind, on).unwrap();
        let (left, right) =
            (left.clone().event_time(col("ts")), right.clone().event_time(col("ts")));
        let on = vec![(col("k"), col("k"))];
        let result = left
            .join(right, kind, Within::range(ms(40), ms(120)), on, Some(filter.clone()))
            .unwrap();
        assert_eq!(result.schema().columns(), expected.schema().columns());
        assert_eq!(sorted_rows(result).await, sorted_rows(expected).await, "{kind}");
    }
}

#[tokio::test]
async fn mistakes_are_named() {
    let (input, second) = (frame(events(5, 1)), Window::tumbling(ms(1000)));
    let ordered = array_agg(col("v")).order_by(vec![col("v").sort(true, true)]).build().unwrap();
    for (time, window, aggregate, message) in [
        ("k", second, count_all(), "cast it to a timestamp"),
        ("tz", second, count_all(), "No field named tz"),
        ("ts", Window::tumbling(ms(0)), count_all(), "above zero"),
        ("ts", Window::session(ms(0)), count_all(), "above zero"),
        ("ts", Window::tumbling(Duration::MAX), count_all(), "8,000 years"),
        ("ts", second.grace(Duration::from_micros(5)), count_all(), "whole milliseconds"),
        ("ts", second, col("v"), "outside any aggregate"),
        ("ts", second, ordered, "no FILTER or ORDER BY"),
    ] {
        let result = input.clone().event_time(col(time)).aggregate(window, vec![], vec![aggregate]);
        let found = refusal(result).await;
        assert!(found.contains(message), "{found}");
    }
}
