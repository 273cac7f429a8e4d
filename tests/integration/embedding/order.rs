//! Which inputs have an arrival order, and what it is.

use arrow::compute::{lexsort_to_indices, take_record_batch};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::datasource::MemTable;
use rowtime::SessionContextExt;

use super::*;

fn partitioned(batches: Vec<RecordBatch>) -> MemTable {
    MemTable::try_new(batches[0].schema(), batches.into_iter().map(|batch| vec![batch]).collect())
        .unwrap()
}

fn with_events(table: MemTable) -> SessionContext {
    let ctx = hostile();
    ctx.register_table("events", Arc::new(table)).unwrap();
    ctx
}

fn stably_by_time(batch: &RecordBatch) -> RecordBatch {
    let key = |name| arrow::compute::SortColumn { values: batch[name].clone(), options: None };
    take_record_batch(batch, &lexsort_to_indices(&[key("ts"), key("seq")], None).unwrap()).unwrap()
}

#[tokio::test]
async fn several_partitions_are_refused_until_their_order_is_stated() {
    let all = events(400, 1);
    let ctx = with_events(partitioned(pieces(&all, 100)));
    let message = refusal(ctx.ksql(timed(COUNTS)).await).await;
    assert!(message.contains("it has 4 partitions") && message.contains("order_by"), "{message}");

    let stated = |column| ctx.ksql(timed(COUNTS).order_by("events", column));
    assert_eq!(rows(stated("file").await.unwrap()).await, replayed(COUNTS, &all));
    assert_eq!(rows(stated("ts").await.unwrap()).await, replayed(COUNTS, &stably_by_time(&all)));

    let backwards = with_events(partitioned(pieces(&all, 100).into_iter().rev().collect()));
    let by_sequence = backwards.ksql(timed(COUNTS).order_by("events", "seq")).await.unwrap();
    assert_eq!(rows(by_sequence).await, replayed(COUNTS, &all));
}

#[tokio::test]
async fn joins_unions_and_aggregates_have_no_order() {
    let ctx = with_events(partitioned(vec![events(50, 1)]));
    for sql in [
        "SELECT a.* FROM events a JOIN events b ON a.seq = b.seq",
        "SELECT * FROM events UNION ALL SELECT * FROM events",
        "SELECT * FROM (SELECT * FROM events UNION ALL SELECT * FROM events) LIMIT 70",
        "SELECT seq, k, max(ts) AS ts FROM events GROUP BY seq, k",
    ] {
        let script = timed(COUNTS).input("events", ctx.sql(sql).await.unwrap());
        let message = refusal(ctx.ksql(script).await).await;
        assert!(message.contains("is not established"), "{sql}: {message}");
    }
}

#[tokio::test]
async fn partitions_with_a_declared_order_are_merged_on_it() {
    let all = events(400, 2);
    let dealt = (0..3).map(|part| {
        let every_third = Int64Array::from_iter_values((part..400).step_by(3));
        take_record_batch(&all, &every_third).unwrap()
    });
    let table =
        partitioned(dealt.collect()).with_sort_order(vec![vec![col("seq").sort(true, false)]]);
    let sql = "SELECT k, COUNT(*) AS n FROM events
               WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 0 SECONDS) GROUP BY k EMIT CHANGES;";
    assert_eq!(rows(with_events(table).ksql(timed(sql)).await.unwrap()).await, replayed(sql, &all));
}

#[tokio::test]
async fn sorted_input_keeps_its_ties_in_stored_order() {
    let all = events(2000, 3);
    let ctx = with_events(partitioned(pieces(&all, 500)));
    let sorted = ctx.sql("SELECT * FROM events ORDER BY ts").await.unwrap();
    let result = ctx.ksql(timed(COUNTS).input("events", sorted)).await.unwrap();
    assert_eq!(rows(result).await, replayed(COUNTS, &stably_by_time(&all)));
}

#[tokio::test]
async fn limit_on_an_input_keeps_its_first_rows() {
    let (all, folder, ctx) = (events(600, 4), tempfile::tempdir().unwrap(), hostile());
    write_parquet(folder.path(), &pieces(&all, 30));
    let files =
        ctx.read_parquet(folder.path().to_str().unwrap(), Default::default()).await.unwrap();
    let script = timed(COUNTS).input("events", files.limit(0, Some(100)).unwrap());
    assert_eq!(rows(ctx.ksql(script).await.unwrap()).await, replayed(COUNTS, &all.slice(0, 100)));
}

#[tokio::test]
async fn files_of_a_declared_sort_order_are_still_read_by_natural_name_unless_sorted() {
    let (all, folder, ctx) = (events(120, 8), tempfile::tempdir().unwrap(), hostile());
    let mut parts = pieces(&all, 10);
    // Sorted in DataFusion's alphabetical order of part-0, part-1, part-10, part-11, part-2…
    parts[2..].rotate_left(2);
    write_parquet(folder.path(), &parts);
    let options =
        ParquetReadOptions::default().file_sort_order(vec![vec![col("seq").sort(true, false)]]);
    let files = ctx.read_parquet(folder.path().to_str().unwrap(), options).await.unwrap();
    let by_name = arrow::compute::concat_batches(&all.schema(), &parts).unwrap();
    for (input, expected) in [
        (files.clone(), &by_name),
        (files.clone().filter(col("seq").gt_eq(lit(0))).unwrap(), &by_name),
        (files.sort(vec![col("seq").sort(true, false)]).unwrap(), &all),
    ] {
        let result = ctx.ksql(timed(COUNTS).input("events", input)).await.unwrap();
        assert_eq!(rows(result).await, replayed(COUNTS, expected));
    }
}

#[tokio::test]
async fn archive_is_merged_on_its_offsets_or_else_refused() {
    let archive = arrow::array::record_batch!(
        ("partition", Int32, [0, 0, 1, 1]),
        ("offset", Int64, [0, 1, 0, 1]),
        ("timestamp", Int64, [10, 30, 20, 40]),
        ("topic", Utf8, ["t", "t", "t", "t"]),
        ("value", Utf8, [r#"{"n":1}"#, r#"{"n":3}"#, r#"{"n":2}"#, r#"{"n":4}"#])
    );
    let (archive, folder, ctx) = (archive.unwrap(), tempfile::tempdir().unwrap(), hostile());
    write_parquet(folder.path(), &pieces(&archive, 2));
    ctx.register_parquet("t", folder.path().to_str().unwrap(), Default::default()).await.unwrap();
    let declared = "CREATE STREAM s (n INT) WITH (KAFKA_TOPIC='t', VALUE_FORMAT='JSON');
                    SELECT n FROM s EMIT CHANGES;";
    assert_eq!(rows(ctx.ksql(declared).await.unwrap()).await, ["1", "2", "3", "4"]);

    let in_memory = Script::new(declared).input("t", ctx.read_batch(archive).unwrap());
    let raw = Script::new("SELECT `timestamp` FROM t EMIT CHANGES;");
    for script in [in_memory, raw.clone()] {
        assert!(refusal(ctx.ksql(script).await).await.contains("partitions and offsets"));
    }
    let sorted = ctx.ksql(raw.order_by("t", "timestamp")).await.unwrap();
    assert_eq!(rows(sorted).await, ["10", "20", "30", "40"]);
}

#[tokio::test]
async fn csv_files_are_read_in_natural_name_order() {
    let (all, folder, ctx) = (events(360, 5), tempfile::tempdir().unwrap(), hostile());
    for (index, batch) in pieces(&all, 30).iter().enumerate() {
        let file = std::fs::File::create(folder.path().join(format!("{index}.csv"))).unwrap();
        arrow::csv::Writer::new(file).write(batch).unwrap();
    }
    ctx.register_csv("events", folder.path().to_str().unwrap(), Default::default()).await.unwrap();
    assert_eq!(rows(ctx.ksql(timed(COUNTS)).await.unwrap()).await, replayed(COUNTS, &all));
}

#[tokio::test]
async fn table_means_its_own_schema_and_store_rather_than_its_files() {
    let (all, folder, ctx) = (events(3, 6), tempfile::tempdir().unwrap(), hostile());
    write_parquet(&folder.path().join("t"), &[all]);
    let schema = Schema::new(vec![Field::new("seq", DataType::Int64, true)]);
    let options = ParquetReadOptions::default().schema(&schema);
    ctx.register_parquet("narrow", folder.path().join("t").to_str().unwrap(), options)
        .await
        .unwrap();
    let hidden = "CREATE STREAM narrow (k STRING); SELECT k FROM narrow EMIT CHANGES;";
    assert!(refusal(ctx.ksql(hidden).await).await.contains("no column K"));

    let path = folder.path().join("t");
    let whole = ctx.read_parquet(path.to_str().unwrap(), Default::default()).await.unwrap();
    let projected = whole.select_columns(&["seq"]).unwrap();
    let script = Script::new(hidden).input("narrow", projected);
    assert!(refusal(ctx.ksql(script).await).await.contains("no column K"));

    let rooted = object_store::local::LocalFileSystem::new_with_prefix(folder.path()).unwrap();
    ctx.register_object_store(&"file://".parse().unwrap(), Arc::new(rooted));
    ctx.register_parquet("rooted", "file:///t/", Default::default()).await.unwrap();
    assert_eq!(
        rows(ctx.ksql("SELECT seq FROM rooted EMIT CHANGES;").await.unwrap()).await,
        ["0", "1", "2"]
    );
}

#[tokio::test]
async fn stored_order_that_loses_most_rows_fails_however_often_the_plan_runs() {
    let all = events(3000, 7);
    let backwards =
        take_record_batch(&all, &Int64Array::from_iter_values((0..3000).rev())).unwrap();
    let ctx = with_events(partitioned(vec![backwards]));
    assert!(refusal(ctx.ksql(timed(COUNTS)).await).await.contains("too late to be used"));

    // 600 late rows pass, and would not if a second run counted the first one's too.
    let stragglers = Int64Array::from_iter_values((600..3000).chain(0..600));
    let ctx = with_events(partitioned(vec![
        take_record_batch(&stably_by_time(&all), &stragglers).unwrap(),
    ]));
    let plan = ctx.ksql(timed(COUNTS)).await.unwrap().create_physical_plan().await.unwrap();
    for _ in 0..2 {
        let result = datafusion::physical_plan::collect(plan.clone(), ctx.task_ctx()).await;
        assert_eq!(lines(&result.unwrap()).len(), 2400);
    }
}
