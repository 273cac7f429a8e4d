//! The types of columns that a script does not declare.

use rowtime_udfs::types::sql_name;

use super::*;

fn types(name: &str, contents: &str) -> String {
    let folder = Folder::new();
    let outcome = select_all(&folder.write(name, contents), "").output(Output::memory()).execute();
    let schema = outcome.unwrap().results[0].schema.clone();
    schema.fields().iter().map(|field| sql_name(field.data_type())).join(" ")
}

#[test]
fn a_column_takes_the_narrowest_type_that_changes_no_value() {
    let cases = [
        ("1", "-2", "BIGINT"),
        ("1", "NA", "BIGINT"),
        ("1", "2.5", "DOUBLE"),
        ("true", "FALSE", "BOOLEAN"),
        ("2024-03-10", "2024-03-11", "DATE"),
        ("2024-03-10", "2024-03-11 01:00:00", "TIMESTAMP"),
        ("01:02:03", "23:59:59.5", "TIME"),
        ("1", "007", "STRING"),
        ("1", "+4930123", "STRING"),
        ("1", "true", "STRING"),
        ("1", "92233720368547758071", "STRING"),
        ("9007199254740993", "0.5", "STRING"),
        ("", "", "STRING"),
    ];
    for (first, second, expected) in cases {
        let found = types("t.csv", &format!("a,b\n{first},x\n{second},x\n"));
        assert_eq!(found, format!("{expected} STRING"), "{first} then {second}");
    }
}

#[test]
fn json_strings_stay_strings_and_nested_values_get_their_types() {
    let text = r#"{"a":"1","b":[1],"c":{"X":1},"d":"2024-03-10T00:00:00Z","e":1}
{"b":[2.5,null],"c":{"Y":[true]},"e":[1],"f":false}"#;
    assert_eq!(
        types("t.jsonl", text).replace('`', ""),
        "STRING ARRAY<DOUBLE> STRUCT<X BIGINT, Y ARRAY<BOOLEAN>> TIMESTAMP STRING BOOLEAN"
    );
}

#[test]
fn a_change_of_type_past_the_sample_is_reported_and_never_rounded() {
    let rows = format!("1,{}\n", "x".repeat(100_000)).repeat(100);
    let folder = Folder::new();
    let path = folder.write("t.csv", format!("n,filler\n{rows}2.5,x\n007,x\n3,x\n"));
    let read =
        execute(Run::new("SELECT n FROM t WHERE n > 1 EMIT CHANGES;").input("t", path)).unwrap();
    assert_eq!(read.rows, ["3"]);
    assert_mentions(&read.dropped[0], &["line 102", "2.5", "inferred"]);
    assert_mentions(&read.dropped[1], &["line 103", "007"]);
}

#[test]
fn a_query_that_trips_on_a_string_is_told_which_value_made_it_one() {
    let folder = Folder::new();
    let path = folder.write("t.csv", "n,amount\n1,about 5\n2,6\n3,7\n");
    let run = Run::new("SELECT amount * 2 FROM t EMIT CHANGES;").input("t", path);
    assert_refused(execute(run), &["column amount is a STRING", "line 2 has 'about 5'"]);
}

#[test]
fn a_query_that_trips_on_an_untidy_file_is_told_the_cause() {
    let cases = [
        ("at,n\n2024-03-10 01:00:00,−5\n2024-03-10 01:00:00,−6\n", "plain minus sign"),
        ("at,n\n2024-03-10 01:00:00,(5)\n2024-03-10 01:00:00,(6)\n", "plain minus sign"),
        ("at,n\n2024-03-10 01:00:00,5\nTotal,5\n", "column at is a STRING, because line 3"),
        ("at,n\n", "a column with no values is taken for a STRING: at, n"),
        ("", "its input is empty"),
    ];
    for (contents, cause) in cases {
        let folder = Folder::new();
        let sums = "SELECT SUM(n) FROM t WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY 1 EMIT FINAL;";
        assert_refused(
            execute(Run::new(sums).input("t", folder.write("t.csv", contents))),
            &[cause],
        );
    }
}

#[test]
fn a_script_may_be_utf16_as_powershell_saves_it() {
    let folder = Folder::new();
    let units = "\u{feff}SELECT 'é' FROM t EMIT CHANGES;".encode_utf16();
    let script = folder.write("q.sql", units.flat_map(u16::to_le_bytes).collect_vec());
    let run = Run::from_file(script).unwrap().input("t", folder.write("t.csv", "n\n1\n"));
    assert_eq!(execute(run).unwrap().rows, ["\"é\""]);
}
