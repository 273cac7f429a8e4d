use arrow::array::*;
use arrow::compute::{cast, concat};
use arrow::datatypes::{Int32Type, Int64Type, TimeUnit};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};
use rand::prelude::*;

use super::*;
use crate::dataflow::flatten;

fn table(rng: &mut StdRng, rows: usize) -> RecordBatch {
    let null_share = *[0.0, 0.0, 0.02, 0.5, 1.0].choose(rng).unwrap();
    let (distinct, run) = (1 << rng.random_range(0..12), *[1, 1, 30].choose(rng).unwrap());
    let value = || rng.random_bool(1.0 - null_share).then(|| rng.random_range(0..distinct) * 7919);
    let runs = std::iter::repeat_with(value).flat_map(|value| std::iter::repeat_n(value, run));
    let numbers: Int64Array = runs.take(rows).collect();
    let lists = numbers.iter().map(|n| n.map(|n| vec![Some(n); n as usize % 3]));
    let types = [
        DataType::Int64,
        DataType::Int32,
        DataType::Float64,
        DataType::Float32,
        DataType::Timestamp(TimeUnit::Microsecond, Some("+01:00".into())),
        DataType::Utf8,
        DataType::Boolean,
        DataType::Decimal128(18, 2),
    ];
    let mut columns: Vec<_> = types.iter().map(|to| cast(&numbers, to).unwrap()).collect();
    columns.push(Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)));
    let nullable = null_share > 0.0 || rng.random();
    let named = columns.into_iter().enumerate().map(|(i, c)| (format!("c{i}"), c, nullable));
    RecordBatch::try_from_iter_with_nullable(named).unwrap()
}

fn layout(rng: &mut StdRng) -> WriterPropertiesBuilder {
    let codecs =
        [Compression::SNAPPY, Compression::UNCOMPRESSED, Compression::ZSTD(<_>::default())];
    let versions = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0];
    WriterProperties::builder()
        .set_compression(*codecs.choose(rng).unwrap())
        .set_writer_version(*versions.choose(rng).unwrap())
        .set_write_batch_size(rng.random_range(20..200))
        .set_data_page_row_count_limit(rng.random_range(50..2000))
        .set_dictionary_page_size_limit(*[500, 1 << 20].choose(rng).unwrap())
}

fn write(table: &RecordBatch, layout: WriterPropertiesBuilder) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(vec![], table.schema(), Some(layout.build())).unwrap();
    writer.write(table).unwrap();
    writer.into_inner().unwrap()
}

fn open(bytes: Vec<u8>) -> ParquetFile {
    ParquetFile::from_bytes("t.parquet", bytes.into()).unwrap()
}

fn read_all(file: &ParquetFile, runtime: &Runtime) -> Result<Vec<RecordBatch>> {
    let columns: Vec<_> = (0..file.schema().fields().len()).collect();
    file.read(&columns, 0..file.row_counts().len(), runtime).collect()
}

fn joined<'a>(arrays: impl Iterator<Item = &'a ArrayRef>) -> ArrayRef {
    let arrays: Vec<_> = arrays.map(|array| flatten(array).unwrap()).collect();
    concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap()
}

fn column(batches: &[RecordBatch], index: usize) -> ArrayRef {
    joined(batches.iter().map(|batch| batch.column(index)))
}

#[test]
fn any_layout_reads_back_as_written() {
    for seed in 0..60 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let table = table(rng, 1500);
        let layout = layout(rng)
            .set_dictionary_enabled(rng.random_ratio(3, 4))
            .set_max_row_group_row_count(Some(rng.random_range(200..2000)));
        let file = open(write(&table, layout));
        assert_eq!(file.schema(), &table.schema());
        let runtime = Runtime::new(rng.random_range(1..40), *[7, 100, 8192].choose(rng).unwrap());
        let batches = read_all(&file, &runtime).unwrap();
        for (index, expected) in table.columns().iter().enumerate() {
            assert_eq!(&column(&batches, index), expected, "seed {seed}, column {index}");
        }
        let columns: Vec<_> = (0..table.num_columns()).collect();
        assert_eq!(file.read_whole(&columns, runtime.batch_size).unwrap(), batches);
    }
}

#[test]
fn strings_read_rightly_after_the_writer_gave_up_its_dictionary() {
    let strings = StringArray::from_iter_values((0..1000).map(|n| format!("value {n}")));
    let table = RecordBatch::try_from_iter([("s", Arc::new(strings) as ArrayRef)]).unwrap();
    let layout =
        WriterProperties::builder().set_dictionary_page_size_limit(3000).set_write_batch_size(50);
    let file = open(write(&table, layout));
    assert_eq!(file.read_whole(&[0], 64).unwrap()[0].column(0).data_type(), &DataType::Utf8);

    // As if the footer did not say that the writer gave its dictionary up.
    let mut footer = Arc::into_inner(file.0).unwrap();
    footer.plain = footer.keyed.clone();
    let batches = ParquetFile(Arc::new(footer)).read_whole(&[0], 64).unwrap();
    assert_eq!(&column(&batches, 0), table.column(0));
}

#[test]
fn the_batches_of_a_row_group_share_one_dictionary() {
    let strings = LargeStringArray::from_iter_values((0..600).map(|n| format!("key {}", n % 9)));
    let table = RecordBatch::try_from_iter([("s", Arc::new(strings) as ArrayRef)]).unwrap();
    let file = open(write(&table, WriterProperties::builder()));
    assert_eq!(file.schema().field(0).data_type(), &DataType::Utf8);
    let batches = read_all(&file, &Runtime::new(2, 4)).unwrap();
    let values =
        |batch: &RecordBatch| batch.column(0).as_dictionary::<Int32Type>().values().clone();
    assert!(batches.iter().all(|batch| Arc::ptr_eq(&values(batch), &values(&batches[0]))));
}

#[test]
fn columns_and_row_groups_come_in_the_order_asked_for() {
    let numbers = |from| Arc::new(Int64Array::from_iter_values(from..from + 30_000)) as ArrayRef;
    let table = RecordBatch::try_from_iter([("a", numbers(0)), ("b", numbers(5))]).unwrap();
    let layout = WriterProperties::builder().set_max_row_group_row_count(Some(12_000));
    let stored = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&stored, write(&table, layout)).unwrap();
    let (file, runtime) = (ParquetFile::open(stored.path()).unwrap(), Runtime::new(3, 20_000));

    assert_eq!(file.row_counts(), [12_000, 12_000, 6000]);
    let (least, greatest) = file.bounds(1).unwrap();
    assert_eq!(least.as_primitive::<Int64Type>().values(), &[5, 12_005, 24_005]);
    assert_eq!(greatest.as_primitive::<Int64Type>().values(), &[12_004, 24_004, 30_004]);

    let batches: Vec<_> = file.read(&[1, 0], [2, 0], &runtime).map(Result::unwrap).collect();
    let swapped = table.project(&[1, 0]).unwrap();
    assert_eq!(batches, [swapped.slice(24_000, 6000), swapped.slice(0, 12_000)]);
    let rows: Vec<_> = file.read(&[], 1..3, &runtime).map(|b| b.unwrap().num_rows()).collect();
    assert_eq!(rows, [12_000, 6000]);
}

#[test]
fn damage_gives_an_error_that_names_the_file() {
    let mut errors = 0;
    for seed in 0..20 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let whole = write(&table(rng, 200), layout(rng));
        for _ in 0..40 {
            let mut bytes = whole.clone();
            let truncated = rng.random_ratio(1, 10);
            if truncated {
                bytes.truncate(rng.random_range(0..whole.len()));
            } else {
                (0..3).for_each(|_| bytes[rng.random_range(0..whole.len())] = rng.random());
            }
            let file = ParquetFile::from_bytes("t.parquet", bytes.into());
            match file.and_then(|file| read_all(&file, &Runtime::new(1, 64))) {
                Ok(batches) => {
                    assert!(!truncated);
                    assert!(batches.iter().map(RecordBatch::num_rows).sum::<usize>() == 200);
                }
                Err(error) => {
                    assert!(error.to_string().contains("t.parquet"), "seed {seed}: {error}");
                    errors += 1;
                }
            }
        }
    }
    assert!(errors > 200, "only {errors} of 800 damaged files were refused");
}
