//! What rowtime writes, it reads back unchanged.

use super::*;

const COLUMNS: &str = "n INT, b BOOLEAN, big BIGINT, x DOUBLE, price DECIMAL(6,2), s STRING, raw BYTES, \
    d DATE, c TIME, seen TIMESTAMP, list ARRAY<STRING>, pairs MAP<STRING, DOUBLE>, \
    nest STRUCT<at TIMESTAMP, raw BYTES, inner ARRAY<STRUCT<i INT>>>";

const ROWS: &str = r#"{"n":1,"b":true,"big":-9223372036854775808,"x":1e-300,"price":-0.50,"s":" a,\"b\"\t\r\n;é ","raw":"AP8=","d":"1900-01-31","c":"23:59:59.999","seen":"2024-03-10T12:00:00.123Z","list":["a,b",null,"","null"],"pairs":{"k\"":1.5,"l":null},"nest":{"at":0,"raw":"AA==","inner":[{"i":1},null]}}
{"n":2,"s":"","raw":"","list":[],"pairs":{},"nest":{},"x":"NaN"}
{"n":3}
{"n":4,"s":"NA","x":"-Infinity"}
{"n":5,"s":"\"","x":-0.0}
"#;

#[test]
fn every_type_survives_every_format() {
    let folder = Folder::new();
    let original = folder.write("in.jsonl", ROWS);
    let expected = execute(select_all(&original, COLUMNS)).unwrap();
    assert_eq!(expected.rows.len(), 5, "{expected:?}");
    for extension in ["parquet", "arrow", "arrows", "jsonl", "csv", "tsv", "jsonl.gz", "csv.zst"] {
        let copy = folder.path(&format!("copy.{extension}"));
        select_all(&original, COLUMNS).output(Output::file(&copy)).execute().unwrap();
        let read = execute(select_all(&copy, COLUMNS)).unwrap();
        assert_eq!(read.rows, expected.rows, "{extension}: {:?}", read.dropped);
    }
}

#[test]
fn long_and_empty_results_survive_every_format() {
    let folder = Folder::new();
    for len in [0, 10_000] {
        let rows = (0..len).map(|n| n.to_string()).collect_vec();
        let original = folder.write("in.csv", format!("n\n{}", rows.join("\n")));
        for extension in ["parquet", "arrow", "arrows", "jsonl.zst", "csv.gz"] {
            let copy = folder.path(&format!("copy.{extension}"));
            let run = select_all(&original, "n INT").batch_size(1000).threads(3);
            run.output(Output::file(&copy)).execute().unwrap();
            assert_eq!(
                execute(select_all(&copy, "n INT").threads(3)).unwrap().rows,
                rows,
                "{extension}"
            );
        }
    }
}
