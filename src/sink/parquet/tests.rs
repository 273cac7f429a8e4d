use std::io;

use arrow::array::*;
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{Int64Type, TimeUnit};
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Encoding;
use parquet::file::metadata::ParquetMetaData;
use rand::prelude::*;

use super::gather::GROUP_ROWS;
use super::*;

fn table_of(columns: impl IntoIterator<Item = ArrayRef>) -> RecordBatch {
    let named = columns.into_iter().enumerate().map(|(i, c)| (format!("c{i}"), c, true));
    RecordBatch::try_from_iter_with_nullable(named).unwrap()
}

/// Integers of any width, drawn from few or many, in runs or not, as every kind of column.
fn random_table(rng: &mut StdRng, rows: usize) -> RecordBatch {
    let null_share = *[0.0, 0.0, 0.01, 0.5, 1.0].choose(rng).unwrap();
    let (shift, run) = (rng.random_range(0..64), *[1, 1, 70].choose(rng).unwrap());
    let distinct = 1 << rng.random_range(0..13);
    let mut pool: Vec<_> = (0..distinct).map(|_| rng.random::<i64>() >> shift).collect();
    if rng.random_ratio(1, 5) {
        pool.extend([i64::MIN, i64::MAX, 0, f64::NAN.to_bits() as i64]);
    }
    let value = || rng.random_bool(1.0 - null_share).then(|| *pool.choose(rng).unwrap());
    let runs = std::iter::repeat_with(value).flat_map(|value| std::iter::repeat_n(value, run));
    let numbers: Int64Array = runs.take(rows).collect();
    let lists = numbers.iter().map(|n| n.map(|n| vec![Some(n); n as usize % 3]));
    let decimals = |precision: u8, factor: i128| {
        let fitted = |n: i64| i128::from(n) * factor % 10_i128.pow(precision.into());
        let decimals: Decimal128Array = numbers.iter().map(|n| n.map(fitted)).collect();
        Arc::new(decimals.with_precision_and_scale(precision, 1).unwrap())
    };
    table_of([
        cast(&numbers, &DataType::Timestamp(TimeUnit::Millisecond, None)).unwrap(),
        cast(&numbers, &DataType::Utf8).unwrap(),
        cast(&numbers, &DataType::Boolean).unwrap(),
        Arc::new(numbers.iter().map(|n| n.map(|n| n as i32)).collect::<Int32Array>()),
        Arc::new(
            numbers.iter().map(|n| n.map(|n| f64::from_bits(n as u64))).collect::<Float64Array>(),
        ),
        Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)),
        decimals(9, 1),
        decimals(18, 1),
        decimals(23, 1001),
        decimals(38, i64::MAX.into()),
        Arc::new(numbers.clone()),
    ])
}

/// Writes batches of up to `most` rows, whose strings are plain or in either of two dictionaries.
fn write(table: &RecordBatch, threads: usize, most: usize, rng: &mut StdRng) -> Bytes {
    let keyed = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
    let key =
        |c: &ArrayRef| if c.data_type().is_string() { cast(c, &keyed).unwrap() } else { c.clone() };
    let with_dictionaries = || table_of(table.columns().iter().map(key));
    let forms = [table.clone(), with_dictionaries(), with_dictionaries()];
    let mut writer = ParquetWriter::try_new(vec![], table.schema(), Workers::new(threads)).unwrap();
    let mut start = 0;
    while start < table.num_rows() {
        let rows = rng.random_range(0..=most).min(table.num_rows() - start);
        writer.write(forms.choose(rng).unwrap().slice(start, rows).columns()).unwrap();
        start += rows;
    }
    writer.finish().unwrap().into()
}

fn read(bytes: Bytes) -> (RecordBatch, Arc<ParquetMetaData>) {
    let builder = ParquetRecordBatchReaderBuilder::try_new(bytes).unwrap();
    let (schema, metadata) = (builder.schema().clone(), builder.metadata().clone());
    let batches: Vec<_> = builder.build().unwrap().map(Result::unwrap).collect();
    (concat_batches(&schema, &batches).unwrap(), metadata)
}

/// Checks the rows, and that batches and threads change nothing.
fn round_trip(table: &RecordBatch, most: usize, rng: &mut StdRng) -> Arc<ParquetMetaData> {
    let bytes = write(table, 1, usize::MAX, rng);
    assert!(bytes == write(table, 3, most, rng), "the bytes depend on the batches");
    let (read, metadata) = read(bytes);
    assert!(read == *table, "the rows differ");
    metadata
}

#[test]
fn rows_and_statistics_are_those_that_the_crate_writes() {
    for seed in 0..120 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let rows = *[1, 2, 33, 256, 257, 258, 1000, 2500].choose(rng).unwrap();
        let table = random_table(rng, rows);
        let ours = round_trip(&table, *[3, 600].choose(rng).unwrap(), rng);

        let mut writer = ArrowWriter::try_new(vec![], table.schema(), None).unwrap();
        writer.write(&table).unwrap();
        let (_, theirs) = read(writer.into_inner().unwrap().into());
        for (ours, theirs) in ours.row_group(0).columns().iter().zip(theirs.row_group(0).columns())
        {
            let [ours, theirs] = [ours, theirs].map(|chunk| chunk.statistics().unwrap());
            assert_eq!(ours.null_count_opt(), theirs.null_count_opt(), "seed {seed}");
            assert_eq!(ours.min_bytes_opt(), theirs.min_bytes_opt(), "seed {seed}");
            assert_eq!(ours.max_bytes_opt(), theirs.max_bytes_opt(), "seed {seed}");
        }
    }
}

#[test]
fn each_column_gets_the_encoding_that_suits_it() {
    let rng = &mut StdRng::seed_from_u64(1);
    let rows = 0..GROUP_ROWS as i64 + 10;
    let scatter = |n: i64| StdRng::seed_from_u64(n as u64).random::<i64>();
    let keys: Vec<_> = (0..200).map(scatter).collect();
    let table = table_of([
        Arc::new(Int64Array::from_iter_values(rows.clone().map(|n| n * 9 + n % 7))) as ArrayRef,
        Arc::new(Int64Array::from_iter_values(rows.clone().map(|_| *keys.choose(rng).unwrap()))),
        Arc::new(Int64Array::from_iter_values(rows.clone().map(|_| rng.random()))),
        Arc::new(StringArray::from_iter_values(rows.clone().map(|n| (n % 50).to_string()))),
        Arc::new(StringArray::from_iter_values(rows.map(|n| (n / 3).to_string()))),
    ]);
    let metadata = round_trip(&table, 20_000, rng);
    assert_eq!(metadata.row_group(1).num_rows(), 10);
    let chunks = metadata.row_group(0).columns();
    let encodings = chunks.iter().flat_map(|c| c.page_encoding_stats_mask().unwrap().encodings());
    use Encoding::*;
    let expected =
        [DELTA_BINARY_PACKED, RLE_DICTIONARY, DELTA_BINARY_PACKED, RLE_DICTIONARY, PLAIN];
    assert_eq!(encodings.collect::<Vec<_>>(), expected);
}

#[test]
fn wide_rows_make_short_row_groups() {
    let wide = "x".repeat(1 << 20);
    let strings: StringArray = (0..40).map(|n| (n % 2 == 0).then_some(wide.as_str())).collect();
    let table = table_of([Arc::new(strings) as ArrayRef]);
    let metadata = round_trip(&table, 5, &mut StdRng::seed_from_u64(1));
    assert_eq!(metadata.row_groups().iter().map(|g| g.num_rows()).collect::<Vec<_>>(), [31, 9]);
}

#[test]
fn no_rows_make_a_file_with_the_columns() {
    let rng = &mut StdRng::seed_from_u64(1);
    assert_eq!(round_trip(&random_table(rng, 0), 1, rng).num_row_groups(), 0);
}

#[test]
fn a_full_disk_is_reported() {
    let table = random_table(&mut StdRng::seed_from_u64(1), 100);
    let disk = io::Cursor::new([0; 100]);
    let mut writer = ParquetWriter::try_new(disk, table.schema(), Workers::new(2)).unwrap();
    writer.write(table.columns()).unwrap();
    assert!(matches!(writer.finish(), Err(Error::Failed(_))));
}
