//! JSON Lines.

use super::*;

fn json(contents: &str, columns: &str) -> Result<Read, Error> {
    read("t.jsonl", contents, columns, &[])
}

#[test]
fn fields_come_in_any_order_and_case_or_not_at_all() {
    let text =
        "{\"a\":1}\r\n\r\n{\"b\":\"\\u00e9\",\"other\":[{}],\"A\":2}\n{\"b\":null,\"a\":\"3\"}";
    assert_eq!(json(text, "a INT, b STRING").unwrap().rows, ["1 null", r#"2 "é""#, "3 null"]);
}

#[test]
fn a_malformed_line_costs_only_itself() {
    let read = json("{\"a\":1}\n{\"a\":2,\n[3]\n{\"a\":\"x\"}\n{\"a\":5} x\n{\"a\":6}\n", "a INT")
        .unwrap();
    assert_eq!(read.rows, ["1", "6"]);
    let causes = ["cut short", "not a JSON object", "'x'", "character 9"];
    for ((dropped, cause), line) in read.dropped.iter().zip_eq(causes).zip(2..) {
        assert_mentions(dropped, &[&format!("t.jsonl line {line}"), cause]);
    }
}

#[test]
fn json_that_is_not_in_lines_is_refused_with_the_cure() {
    assert_refused(json("[{\"a\":1},\n{\"a\":2}]", "a INT"), &["t.jsonl", "array", "jq -c '.[]'"]);
    assert_refused(json("{\n  \"a\": 1\n}\n", "a INT"), &["indented", "jq -c '.'"]);
}

#[test]
fn a_decimal_keeps_every_digit() {
    let read = json(r#"{"a":12345678901234567890.123456789}"#, "a DECIMAL(29,9)").unwrap();
    assert_eq!(read.rows, ["12345678901234567890.123456789"]);
}

#[test]
fn deep_nesting_is_read_without_deep_recursion() {
    let text = format!("{{\"a\":1,\"deep\":{}{}}}", "[".repeat(20_000), "]".repeat(20_000));
    assert!(json(&text, "").unwrap().rows[0].starts_with("1 [[["));
}
