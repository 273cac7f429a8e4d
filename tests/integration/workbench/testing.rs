use super::{Desk, Ran};

const SOURCE: &str =
    "CREATE STREAM s (id INT KEY, v INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON');";

fn test(directives: &str, statements: &str) -> Ran {
    let text = format!(
        "--@test: it\n{directives}\n{SOURCE}\nCREATE STREAM out AS SELECT * FROM s WHERE v > 0;\n{statements}"
    );
    Desk::with(&[("a.sql", &text)]).rowtime(&["test", "a.sql"])
}

#[test]
fn wrong_value_is_shown_beside_the_right_one_at_its_line() {
    let insert = "INSERT INTO s (ROWTIME, id, v) VALUES (5, 1, 2);\n";
    test("", &format!("{insert}ASSERT VALUES out VALUES (1, 2); ASSERT VALUES s VALUES (1, 2);"))
        .expect(0, &["1 test passed"]);
    for (assertion, phrase) in [
        ("ASSERT VALUES out (id, v) VALUES (1, 3);", "≠ V 3 2"),
        ("ASSERT VALUES out (ROWTIME, id, v) VALUES (6, 1, 2);", "≠ ROWTIME 6 5"),
        ("ASSERT VALUES out (id) VALUES (1);", "≠ V NULL 2"),
        ("ASSERT VALUES out (id, v) VALUES (1, 2.5);", "2.5"),
        ("ASSERT VALUES out (id, w) VALUES (1, 2);", "OUT has no column W"),
        ("ASSERT NULL VALUES out (id) KEY (1);", "≠ record a tombstone a row"),
        ("ASSERT STREAM out (id INT KEY, v BIGINT);", "≠ column 2 V BIGINT V INTEGER"),
        ("ASSERT TABLE out (id INT PRIMARY KEY, v INT);", "≠ kind table stream"),
        (
            "ASSERT STREAM out (id INT KEY, v INT) WITH (KAFKA_TOPIC='OUT', VALUE_FORMAT='AVRO');",
            "≠ VALUE_FORMAT AVRO JSON",
        ),
    ] {
        test("", &format!("{insert}{assertion}"))
            .expect(1, &[phrase, "a.sql:6:", "1 of 1 test failed"]);
    }
}

#[test]
fn assertion_sees_each_record_once_and_only_after_its_insert() {
    let (insert, assert) = ("INSERT INTO s VALUES (1, 2);", "ASSERT VALUES out VALUES (1, 2);");
    test("", &[insert, assert, insert, assert].concat()).expect(0, &[]);
    test("", &[assert, insert].concat()).expect(1, &["OUT has no further record"]);
    test("", &[insert, assert, assert].concat()).expect(1, &["OUT has no further record"]);
}

#[test]
fn replaced_query_applies_to_later_inserts() {
    let statements = "
        INSERT INTO s VALUES (1, -1); INSERT INTO s VALUES (2, 2);
        CREATE OR REPLACE STREAM out AS SELECT * FROM s WHERE v < 0;
        INSERT INTO s VALUES (3, 3); INSERT INTO s VALUES (4, -4);
        ASSERT VALUES out VALUES (2, 2); ASSERT VALUES out VALUES (4, -4);";
    test("", statements).expect(0, &[]);
}

#[test]
fn expected_error_must_happen_and_say_what_was_expected() {
    let (wrong, class) =
        ("SELECT nope FROM s;", "--@expected.error: io.confluent.ksql.util.KsqlException");
    test("--@expected.error: unknown column", wrong).expect(0, &[]);
    test(class, wrong).expect(0, &[]);
    test(&format!("{class}\n--@expected.message: cannot be resolved"), wrong)
        .expect(0, &["other words than ksqlDB's"]);
    test(class, "").expect(1, &["but there was none"]);
    test("--@expected.message: SELECT nope", wrong).expect(1, &["expected an error that says"]);
    test("--@expected.eror: x", wrong).expect(2, &["a.sql:2: unknown directive"]);
}

#[test]
fn nothing_to_test_is_no_pass() {
    let desk = Desk::with(&[("none/a.txt", ""), ("plain.sql", SOURCE)]);
    desk.rowtime(&["test", "none"]).expect(2, &["no test to run"]);
    desk.rowtime(&["test", "plain.sql"]).expect(1, &["it tests nothing"]);
    desk.rowtime(&["test", "missing.sql"]).expect(2, &["cannot read missing.sql"]);
}

#[test]
fn runner_files_are_compared_record_by_record() {
    let sql = format!(
        "{SOURCE} CREATE TABLE n AS SELECT id, AVG(v) AS mean FROM s WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY id;"
    );
    let input = r#"{"inputs": [{"topic": "s", "key": 1, "value": {
        "v": 1}}, {"topic": "s", "timestamp": 7, "key": 1, "value": {"v": 2}}]}"#;
    let first = r#"{"topic": "N", "key": 1, "value": {"MEAN": 1}, "window": {"start": 0, "end": 1000, "type": "time"}}"#;
    let second = r#"{"topic": "N", "key": 1, "value": {"MEAN": 1.5}, "timestamp": 7}"#;
    let run = |records: &[&str]| {
        let output = format!(r#"{{"outputs": [{}]}}"#, records.join(","));
        let desk = Desk::with(&[("s.sql", &sql), ("i.json", input), ("o.json", &output)]);
        desk.rowtime(&["test", "-s", "s.sql", "-i", "i.json", "-o", "o.json"])
    };
    run(&[first, second]).expect(0, &["1 test passed"]);
    run(&[first]).expect(
        1,
        &["expected 1 records (-), found 2 (+)", r#"+ #2 {"key":1,"value":{"MEAN":1.5}"#],
    );
    run(&[first, &second.replace('7', "8")]).expect(1, &["- #2", "+ #2"]);
    run(&[&first.replace("1000", "2000"), second]).expect(1, &["- #1"]);
    run(&[]).expect(1, &["+ #1"]);
    run(&["{"]).expect(2, &["o.json is not a file of records"]);
}
