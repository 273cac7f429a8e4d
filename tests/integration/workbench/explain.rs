use super::{Desk, FLIGHTS};

const SCRIPT: &str = "
    CREATE STREAM a (k INT KEY, at BIGINT) WITH (TIMESTAMP='at', TIMESTAMP_UNIT='s');
    CREATE STREAM b (k INT KEY, v INT);
    CREATE STREAM pairs AS SELECT a.k AS k, v FROM a JOIN b WITHIN 1 MINUTE ON a.k = b.k;
    CREATE TABLE visits AS SELECT k, COUNT(*) AS n FROM b WINDOW SESSION (5 MINUTES, RETENTION 1 HOUR) GROUP BY k;";

#[test]
fn shows_the_grace_in_effect_without_any_input() {
    let desk = Desk::with(&[]);
    let phrases = [
        "time AT, in seconds",
        "grace 1d",
        "the last 1d 2m of each side",
        "session 5m, grace 55m",
        "result PAIRS",
        "result VISITS",
    ];
    desk.rowtime(&["explain", "-e", SCRIPT]).expect(0, &phrases);

    let only = desk.rowtime(&["explain", "-e", SCRIPT, "--only", "visits", "--grace", "unbounded"]);
    only.expect(0, &["every session, since none closes"]);
    assert!(!only.text.contains("PAIRS"));
}

#[test]
fn analyze_counts_rows_and_drops() {
    let sql = "SELECT origin, COUNT(*) FROM flights WINDOW TUMBLING (SIZE 1 HOUR, GRACE PERIOD 1 HOUR) GROUP BY origin EMIT FINAL;";
    let desk = Desk::with(&[]);
    let phrases = [
        "SCHEDULED, its only TIMESTAMP column",
        "6,359 in, 375 out",
        "dropped 367 late",
        "B at most",
    ];
    desk.rowtime(&["explain", "--analyze", "-e", sql, "-i", FLIGHTS]).expect(0, &phrases);

    let sorted = desk.rowtime(&[
        "explain",
        "--analyze",
        "-e",
        sql,
        "-i",
        FLIGHTS,
        "--order-by",
        "flights=scheduled",
    ]);
    sorted.expect(0, &["order sorted by scheduled"]);
    assert!(!sorted.text.contains("dropped"));
}
