//! The scripts in `data/`, run by the commands on their first lines. Each expected result is
//! worked out here, from the sample's rows and the plainest reading of the query.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::ipc::reader::FileReader;
use arrow::util::display::array_value_to_string;
use chrono::DateTime;
use itertools::Itertools;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

/// Values as text. A time is in milliseconds.
type Row = Vec<String>;

macro_rules! row {
    ($($value:expr),*) => { vec![$($value.to_string()),*] };
}

#[derive(Debug, PartialEq)]
struct Table {
    columns: Row,
    rows: Vec<Row>,
}

impl Table {
    fn from_batches(batches: Vec<RecordBatch>) -> Self {
        let columns = batches[0].schema().fields().iter().map(|it| it.name().clone()).collect();
        let mut rows = Vec::new();
        for batch in &batches {
            let texts = batch.columns().iter().map(|column| {
                let is_time = matches!(column.data_type(), DataType::Timestamp(..));
                let column =
                    if is_time { cast(column, &DataType::Int64).unwrap() } else { column.clone() };
                let text = |row| match column.is_null(row) {
                    true => "NULL".into(),
                    false => array_value_to_string(&column, row).unwrap(),
                };
                (0..column.len()).map(text).collect_vec()
            });
            let texts = texts.collect_vec();
            rows.extend(
                (0..batch.num_rows()).map(|row| texts.iter().map(|it| it[row].clone()).collect()),
            );
        }
        Self { columns, rows }
    }

    fn from_parquet(path: &Path) -> Self {
        let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap();
        Self::from_batches(reader.build().unwrap().try_collect().unwrap())
    }

    fn from_ipc(path: &Path) -> Self {
        let reader = FileReader::try_new(File::open(path).unwrap(), None).unwrap();
        Self::from_batches(reader.try_collect().unwrap())
    }

    fn from_terminal(text: &str) -> Self {
        let cell = |cell: &str| {
            let time =
                DateTime::parse_from_rfc3339(&format!("{}Z", cell.trim().trim_end_matches('Z')));
            time.map_or(cell.trim().into(), |time| time.timestamp_millis().to_string())
        };
        let lines = text.lines().filter_map(|line| line.strip_prefix('│'));
        let mut rows = lines.map(|line| line.split_terminator('│').map(cell).collect());
        Self { columns: rows.next().unwrap(), rows: rows.collect() }
    }
}

/// A sample's rows, each with its time, which is its first column.
fn sample(name: &str) -> Vec<(i64, Row)> {
    let table = Table::from_parquet(&Path::new(ROOT).join(format!("data/{name}.parquet")));
    table.rows.into_iter().map(|row| (row[0].parse().unwrap(), row)).collect()
}

/// The script's result, once it has proved the same in Parquet, Arrow IPC and on the terminal.
fn result(script: &str) -> Table {
    let text = fs::read_to_string(Path::new(ROOT).join(format!("data/{script}.sql"))).unwrap();
    let arguments = text.lines().next().unwrap().strip_prefix("-- rowtime ").unwrap();
    let run = |file: Option<&Path>| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rowtime"));
        command.current_dir(ROOT).args(arguments.split(' '));
        command.args(file.into_iter().flat_map(|file| [Path::new("--output"), file]));
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let folder = tempfile::tempdir().unwrap();
    let (parquet, ipc) = (folder.path().join("out.parquet"), folder.path().join("out.arrow"));
    run(Some(&parquet));
    run(Some(&ipc));
    let table = Table::from_parquet(&parquet);
    assert_eq!(Table::from_ipc(&ipc), table);
    assert_eq!(Table::from_terminal(&run(None)), table);
    table
}

/// The rows whose tumbling window is still open when they arrive, each with that window's start.
fn on_time(rows: Vec<(i64, Row)>, size: i64, grace: i64) -> Vec<(i64, Row)> {
    let mut stream_time = 0;
    let accept = |(time, row): (i64, Row)| {
        stream_time = time.max(stream_time);
        let start = time - time % size;
        (start + size + grace > stream_time).then_some((start, row))
    };
    rows.into_iter().filter_map(accept).collect()
}

/// Every pair of rows with equal keys and times at most `within` apart.
fn pairs(left: (&str, usize), right: (&str, usize), within: i64) -> Vec<((i64, Row), (i64, Row))> {
    let (lefts, rights) = (sample(left.0), sample(right.0));
    let all = lefts.iter().cartesian_product(&rights);
    let matched = all.filter(|(l, r)| l.1[left.1] == r.1[right.1] && (l.0 - r.0).abs() <= within);
    matched.map(|(l, r)| (l.clone(), r.clone())).collect()
}

fn assert_same_in_any_order(actual: Vec<Row>, expected: impl Iterator<Item = Row>) {
    assert_eq!(actual.into_iter().sorted().collect_vec(), expected.sorted().collect_vec());
}

#[test]
fn tumbling_counts_each_order_that_is_on_time() {
    let mut counts = HashMap::new();
    let update = |(start, order): (i64, Row)| {
        let count = counts.entry((start, order[2].clone())).or_insert(0);
        *count += 1;
        row![order[2], start, start + 5 * MINUTE, count]
    };
    let rows = on_time(sample("orders"), 5 * MINUTE, MINUTE).into_iter().map(update).collect_vec();
    assert_eq!(rows.len(), 1000 - 12);
    let columns = row!["ORDER_ZIPCODE", "WINDOW_START", "WINDOW_END", "ORDER_CNT"];
    assert_eq!(result("tumbling"), Table { columns, rows });
}

#[test]
fn hopping_counts_each_pageview_in_three_windows() {
    let (mut counts, mut rows) = (HashMap::new(), Vec::new());
    for (time, view) in sample("pageviews") {
        for hops_back in [2, 1, 0] {
            let start = (time / (10 * SECOND) - hops_back) * 10 * SECOND;
            let count = counts.entry((start, view[3].clone())).or_insert(0);
            *count += 1;
            rows.push(row![view[3], count, start, start + 30 * SECOND]);
        }
    }
    let columns = row!["REGIONID", "CNT", "WINDOWSTART", "WINDOWEND"];
    assert_eq!(result("hopping"), Table { columns, rows });
}

#[test]
fn session_deletes_the_sessions_that_a_pageview_extends() {
    let (mut regions, mut rows) = (HashMap::<String, Vec<(i64, i64, i64)>>::new(), Vec::new());
    for (time, view) in sample("pageviews") {
        let sessions = regions.entry(view[3].clone()).or_default();
        let is_near = |it: &mut (i64, i64, i64)| (it.0 - MINUTE..=it.1 + MINUTE).contains(&time);
        let mut merged = (time, time, 1);
        for (start, end, count) in sessions.extract_if(.., is_near).sorted() {
            merged = (merged.0.min(start), merged.1.max(end), merged.2 + count);
            if (start, end) != (time, time) {
                rows.push(row![view[3], "NULL", start, end, true]);
            }
        }
        rows.push(row![view[3], merged.2, merged.0, merged.1, false]);
        sessions.push(merged);
    }
    let columns = row!["REGIONID", "CNT", "WINDOWSTART", "WINDOWEND", "_DELETED"];
    assert_eq!(result("session"), Table { columns, rows });
}

#[test]
fn shipped_pairs_orders_with_shipments_within_an_hour() {
    let table = result("shipped");
    assert_eq!(table.columns, ["O_ORDER_ID", "TOTAL_AMOUNT", "SHIPMENT_ID"]);
    let pairs = pairs(("new_orders", 1), ("shipments", 2), HOUR).into_iter();
    let expected = pairs.map(|((_, order), (_, shipment))| row![order[2], order[3], shipment[1]]);
    assert_same_in_any_order(table.rows, expected);
}

#[test]
fn devices_have_all_columns_of_both_sides_and_the_later_time() {
    let table = result("devices");
    let columns = "B_ANNOUNCED B_DEVICE_ID B_SITE B_FIRMWARE \
                   A_REPORTED A_DEVICE_ID A_STATUS A_BATTERY ROWTIME";
    assert_eq!(table.columns.join(" "), columns);
    let pairs = pairs(("device_master_stream", 1), ("device_status_stream", 1), 5 * MINUTE);
    let expected = pairs.into_iter().map(|(b, a)| [b.1, a.1, row![b.0.max(a.0)]].concat());
    assert_same_in_any_order(table.rows, expected);
}

#[test]
fn flights_that_leave_after_their_window_closes_are_not_counted() {
    let flights = on_time(sample("flights"), HOUR, HOUR);
    assert_eq!(flights.len(), 6359 - 367);
    let delays = flights.iter().map(|(hour, it)| ((&it[4], hour), it[7].parse::<i32>().unwrap()));
    let expected = delays.into_group_map().into_iter().map(|((origin, hour), delays)| {
        row![origin, hour, delays.len(), delays.iter().max().unwrap()]
    });
    assert_same_in_any_order(result("flights").rows, expected);
}
