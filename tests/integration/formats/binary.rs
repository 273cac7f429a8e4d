//! Avro, and files that are cut short or damaged.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_avro::compression::CompressionCodec;
use arrow_avro::writer::WriterBuilder;
use arrow_avro::writer::format::AvroOcfFormat;

use super::*;

/// Three blocks, of the numbers 0 to 5.
fn avro(codec: Option<CompressionCodec>) -> Vec<u8> {
    let block = |first: i64| {
        let text: ArrayRef = Arc::new(StringArray::from(vec![Some("a"), None]));
        let numbers: ArrayRef = Arc::new(Int64Array::from(vec![first, first + 1]));
        RecordBatch::try_from_iter([("text", text), ("n", numbers)]).unwrap()
    };
    let builder = WriterBuilder::new(block(0).schema().as_ref().clone()).with_compression(codec);
    let mut writer = builder.build::<_, AvroOcfFormat>(Vec::new()).unwrap();
    [0, 2, 4].into_iter().for_each(|first| writer.write(&block(first)).unwrap());
    writer.finish().unwrap();
    writer.into_inner()
}

fn written_as(extension: &str) -> Vec<u8> {
    let folder = Folder::new();
    let (original, copy) =
        (folder.write("in.avro", avro(None)), folder.path(&format!("t.{extension}")));
    select_all(&original, "").output(Output::file(&copy)).execute().unwrap();
    fs::read(copy).unwrap()
}

#[test]
fn avro_is_read_with_each_codec_and_whatever_its_name() {
    use CompressionCodec::*;
    for codec in [None, Some(Deflate), Some(Snappy), Some(ZStandard)] {
        assert_eq!(
            read("t", avro(codec), "n INT", &[]).unwrap().rows,
            ["0", "1", "2", "3", "4", "5"]
        );
    }
    assert_eq!(read("t.avro", avro(None), "", &[]).unwrap().rows[..2], [r#""a" 0"#, "null 1"]);
}

#[test]
fn a_truncated_file_fails_the_run() {
    let files = ["parquet", "arrow", "arrows", "csv.gz", "jsonl.zst"].map(|e| (e, written_as(e)));
    for (extension, bytes) in files.into_iter().chain([("avro", avro(None))]) {
        let name = format!("t.{extension}");
        assert_refused(
            read(&name, &bytes[..bytes.len() - 12], "n INT", &[]),
            &[&name, "truncated"],
        );
    }
}

#[test]
fn a_damaged_byte_gives_rows_or_an_error_that_names_the_file() {
    for (name, bytes) in [
        ("t.avro", avro(None)),
        ("t.arrows", written_as("arrows")),
        ("t.arrow", written_as("arrow")),
    ] {
        let folder = Folder::new();
        let mut refused = 0;
        for at in (0..bytes.len()).step_by(3) {
            let mut damaged = bytes.clone();
            damaged[at] ^= 0x46;
            let run = select_all(&folder.write(name, damaged), "n BIGINT, text STRING");
            if let Err(error) = run.threads(1).output(Output::memory()).execute() {
                assert_mentions(&error.to_string(), &[name]);
                refused += 1;
            }
        }
        assert!(refused > 0);
    }
}

#[test]
fn a_file_of_another_kind_is_named_for_what_it_is() {
    assert_refused(read("t.xlsx", b"PK\x03\x04\x14\0", "", &[]), &["t.xlsx", "save it as CSV"]);
    assert_refused(read("t.bin", b"\x01\0\x02\0", "", &[]), &["t.bin", "not Parquet, Arrow, Avro"]);
    assert_refused(read("t.parquet", "a,b\n1,2\n", "", &[]), &["t.parquet", "not Parquet"]);
}

#[test]
fn an_int96_time_beyond_the_range_of_nanoseconds_is_read_rightly() {
    use parquet::data_type::{Int96, Int96Type};
    use parquet::file::writer::SerializedFileWriter;
    use parquet::schema::parser::parse_message_type;

    const JULIAN_9999_12_31: u32 = 5_373_484;
    let schema = parse_message_type("message m { required int96 until; }").unwrap();
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let time = Int96::from(vec![1_999_999, 0, JULIAN_9999_12_31]);
    column.typed::<Int96Type>().write_batch(&[time], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let read = read("t.parquet", file.into_inner().unwrap(), "", &[]).unwrap();
    assert_eq!(read.rows, [r#""9999-12-31T00:00:00.001""#]);
}
