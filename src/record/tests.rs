use arrow::array::TimestampMillisecondArray;
use arrow::datatypes::DataType::{self, Binary, Boolean, Float64, Int32, Int64, Utf8};
use rowtime_udfs::types::{TIME, array, decimal, map, structure};

use super::*;

fn column(name: &str, data_type: DataType, origin: Origin) -> SourceColumn {
    SourceColumn { name: name.into(), quoted: false, data_type, origin }
}

fn encoding(format: Format, wrap_single_value: bool) -> Encoding {
    Encoding { key: format, value: format, wrap_single_value, always_keyed: false }
}

fn logical(json: &str) -> Payload<'_> {
    Payload::Logical(serde_json::from_str(json).unwrap())
}

/// Decodes one record, and gives all its columns as a value in the same format, or its fault.
fn recode(columns: &[SourceColumn], encoding: &Encoding, record: Record<'_>) -> String {
    let all: Vec<_> = (0..columns.len()).collect();
    let decoded = Decoder::new(columns, &all, encoding, None).decode(&[record]).unwrap();
    if let Some((_, fault)) = decoded.malformed.first() {
        return fault.clone();
    }
    let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
    let mut out = Vec::new();
    Encoder::values(encoding, &names, &decoded.columns).unwrap().write(0, &mut out);
    String::from_utf8(out).unwrap()
}

fn recode_bare(data_type: DataType, format: Format, value: Payload<'_>) -> String {
    let columns = [column("V", data_type, Origin::Value)];
    recode(&columns, &encoding(format, false), Record { value, ..Record::default() })
}

#[test]
fn json_is_coerced_to_the_declared_type() {
    let cases = [
        (Int32, r#""41""#, "41"),
        (Int32, "-2.9", "-2"),
        (Int64, "12e2", "1200"),
        (Float64, r#""-Infinity""#, r#""-Infinity""#),
        (decimal(30, 12), "123456789012345678.90123456789", "123456789012345678.901234567890"),
        (decimal(50, 2), r#""25E-1""#, "2.50"),
        (Utf8, "7.50", r#""7.50""#),
        (Utf8, r#"[1, "x", {"b": [2, 3], "a": null}]"#, r#""[1, x, {\"b\":[2,3],\"a\":null}]""#),
        (Binary, r#""aGk""#, r#""aGk=""#),
        (map(Int32, array(Int32)), r#"{"7": [1], "8": null, "7": []}"#, r#"{"7":[],"8":null}"#),
        (
            structure([("A", Int32), ("b", Int32)]),
            r#"{"A": 1, "a": 2, "B": 3}"#,
            r#"{"A":1,"b":null}"#,
        ),
    ];
    for (data_type, input, output) in cases {
        assert_eq!(recode_bare(data_type, Format::Json, logical(input)), output);
    }
}

#[test]
fn value_that_does_not_fit_makes_its_record_malformed() {
    let cases = [
        (Int32, "2147483648"),
        (Int32, r#""1.5""#),
        (Int64, "1e999999999"),
        (Boolean, r#""true""#),
        (Float64, r#""inf""#),
        (decimal(3, 1), "1.25"),
        (decimal(3, 1), "100"),
        (TIME, "86400000"),
        (array(Int32), r#"[1, "x"]"#),
        (map(Int32, Utf8), r#"{"x": 1}"#),
        (structure([("A", Int32)]), "[]"),
    ];
    for (data_type, input) in cases {
        let fault = recode_bare(data_type, Format::Json, logical(input));
        assert!(fault.starts_with("V: ") && fault.contains("is not a valid"), "{input}: {fault}");
    }
}

#[test]
fn unwanted_column_still_decides_which_records_are_malformed() {
    let columns = [column("A", Int32, Origin::Value), column("B", array(Int32), Origin::Value)];
    let values = [r#"{"a": 1, "b": []}"#, r#"{"a": 2, "b": [true]}"#, "null", r#"{"b": [3]}"#];
    let records = values.map(|value| Record { value: logical(value), ..Record::default() });
    let decoder = Decoder::new(&columns, &[0], &encoding(Format::Json, true), None);
    let decoded = decoder.decode(&records).unwrap();
    assert_eq!(decoded.malformed, [(1, "B: true is not a valid INTEGER".to_string())]);
    assert_eq!(decoded.deleted.unwrap().set_indices().collect::<Vec<_>>(), [2]);
}

#[test]
fn delimited_lines_are_quoted_as_commons_csv_does() {
    let columns = [Int32, Utf8, Float64].map(|data_type| column("C", data_type, Origin::Value));
    let recode = |line: &str| {
        let record = Record { value: Payload::Bytes(line.as_bytes()), ..Record::default() };
        recode(&columns, &encoding(Format::Delimited('|'), true), record)
    };
    assert_eq!(recode(r#"-7|"a|""b"""|-1e10"#), r#""\"-7\"|\"a|\"\"b\"\"\"|-1.0E10""#);
    assert_eq!(recode(r#"|""|"#), r#""||""#);
    assert_eq!(recode("1|x"), "the value: it has 2 fields, but 3 are declared");
    assert_eq!(recode("1|\"x|2"), "the value: a quote is never closed");
}

#[test]
fn raw_payloads_are_read_as_a_topic_holds_them() {
    assert_eq!(recode_bare(Int32, Format::Kafka, Payload::Bytes(&(-5i32).to_be_bytes())), "-5");
    assert_eq!(recode_bare(Float64, Format::Kafka, Payload::Bytes(&2.5f64.to_be_bytes())), "2.5");
    assert_eq!(recode_bare(Int32, Format::JsonSr, Payload::Bytes(b"\0\0\0\0\x07 12")), "12");
    assert!(recode_bare(Int64, Format::Kafka, Payload::Bytes(b"1234")).contains("4 bytes"));
    assert!(recode_bare(Int32, Format::Json, Payload::Bytes(b"{")).contains("not JSON"));
}

#[test]
fn session_key_ends_with_its_bounds() {
    let columns = [
        column("K", Utf8, Origin::Key),
        column("START", Int64, Origin::WindowStart),
        column("END", Int64, Origin::WindowEnd),
    ];
    let key = [b"ann".as_slice(), &9i64.to_be_bytes(), &4i64.to_be_bytes()].concat();
    let session = Some(WindowKind::Session);
    let decoder = Decoder::new(&columns, &[0, 1, 2], &encoding(Format::Kafka, false), session);
    let decoded = decoder.decode(&[Record { key: Payload::Bytes(&key), ..Record::default() }]);
    let mut out = Vec::new();
    Render::object(["k", "s", "e"], &decoded.unwrap().columns, Times::Numbers)
        .unwrap()
        .json(0, &mut out);
    assert_eq!(out, br#"{"k":"ann","s":4,"e":9}"#);
}

#[test]
fn timestamp_beyond_the_calendar_stays_a_number() {
    let times = TimestampMillisecondArray::from(vec![-1, 1_710_057_600_042, i64::MAX]);
    let (render, mut out) = (Render::new(&times, Times::Iso).unwrap(), Vec::new());
    (0..3).for_each(|row| render.json(row, &mut out));
    assert_eq!(out, br#""1969-12-31T23:59:59.999""2024-03-10T08:00:00.042"9223372036854775807"#);
}
