use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rowtime::{Reason, Report, Run};
use serde_json::{Value, json};

use super::{Desk, FLIGHTS};

const SOURCES: &str = "
    CREATE STREAM a (k INT KEY, v INT) WITH (KAFKA_TOPIC='a', FORMAT='JSON');
    CREATE STREAM b (k INT KEY, w INT) WITH (KAFKA_TOPIC='b', FORMAT='JSON');
    CREATE TABLE t (k INT PRIMARY KEY, w INT) WITH (KAFKA_TOPIC='b', FORMAT='JSON');";

/// No time in a log is later.
const LAST: i64 = 48;

/// With NULL keys, tombstones, and rows that are a little or very late.
fn log(seed: u64) -> String {
    let mut random = StdRng::seed_from_u64(seed);
    let record = |n: i64| {
        let delay = [1, 1, 6, 30][random.random_range(0..4)];
        let time = (n * LAST / 260 - random.random_range(0..delay)).max(0);
        let key = random.random_bool(0.95).then(|| random.random_range(0..14));
        let value = random.random_bool(0.95).then(|| json!({"v": n, "w": n}));
        let topic = if random.random_bool(0.6) { "a" } else { "b" };
        json!({"topic": topic, "key": key, "value": value, "timestamp": time})
    };
    (0..260).map(record).join("\n")
}

/// Compares every count and every smallest grace with real runs under each grace that can matter.
/// Gives the passes that `lateness` took.
fn agrees_with_real_runs(queries: &str, seed: u64) -> u64 {
    let (script, log) = (format!("{SOURCES}{queries}"), log(seed));
    let desk = Desk::with(&[("log.jsonl", &log)]);
    let run = |grace: Option<i64>| {
        let run = Run::new(&script)
            .records(desk.path("log.jsonl"))
            .threads(1)
            .emit_records(desk.path("out.jsonl"));
        grace.into_iter().fold(run, Run::grace_ms).execute().unwrap().report
    };
    let runs = (0..=LAST + 1).map(|grace| run(Some(grace))).collect_vec();
    let (as_written, unbounded) = (run(None), run(Some(i64::MAX)));

    // A pipe cannot be read twice, so this also tries the copy.
    let arguments =
        ["lateness", "-e", &script, "--records", "-", "--batch-size", "37", "--report", "r.json"];
    desk.piped(
        &log,
        &[&arguments[..], &["--try", "9ms,0,1ms,2ms,5ms,14ms,20ms,unbounded"]].concat(),
    )
    .expect(0, &[]);
    let found: Value = serde_json::from_str(&desk.read("r.json")).unwrap();
    let operators = found["operators"].as_array().unwrap();
    assert_eq!(
        operators.len(),
        queries.matches("WINDOW ").count() + queries.matches(" JOIN ").count()
    );
    for operator in operators {
        let name = &operator["name"];
        let real = |report: &Report| {
            let real = report.operators.iter().find(|each| each.name == *name).unwrap();
            (real.dropped[Reason::Late], real.partly_late)
        };
        let check = |outcome: &Value, report: &Report| {
            let counts =
                (outcome["late"].as_u64().unwrap(), outcome["partly_late"].as_u64().unwrap());
            assert_eq!(counts, real(report), "{name}: {outcome}");
        };
        check(&operator["as_written"], &as_written);
        let (candidates, smallest) = (
            operator["candidates"].as_array().unwrap(),
            operator["smallest_grace"].as_array().unwrap(),
        );
        assert_eq!((candidates.len(), &candidates[0]["grace_ms"]), (8, &json!(9)));
        for outcome in candidates.iter().chain(smallest) {
            check(
                outcome,
                runs.get(outcome["grace_ms"].as_u64().unwrap() as usize).unwrap_or(&unbounded),
            );
        }
        for (smallest, one_in) in smallest.iter().zip_eq([100, 1000, u64::MAX]) {
            let is_enough = |report: &Report| {
                let real = report.operators.iter().find(|each| each.name == *name).unwrap();
                let late = real.dropped[Reason::Late];
                // A join's rows are the same under every grace here, and some of them cannot be late.
                let rows = match real.kind.ends_with("JoinExec") {
                    true => smallest["rows"].as_u64().unwrap(),
                    false => real.rows_in - real.dropped.total() + late,
                };
                late <= rows / one_in
            };
            assert_eq!(
                smallest["grace_ms"],
                runs.iter().position(is_enough).unwrap(),
                "{name}: {smallest}"
            );
        }
        assert!(real(&runs[0]).0 > 0 || operator["after"] != json!([]), "no row is late at {name}");
    }
    found["passes"].as_u64().unwrap()
}

#[test]
fn windows_sessions_and_joins_agree_with_real_runs_in_one_pass() {
    let queries = "
        CREATE TABLE tumbling AS SELECT k, COUNT(*) FROM a WINDOW TUMBLING (SIZE 5 MILLISECONDS) WHERE v % 7 > 0 GROUP BY k;
        CREATE TABLE hopping AS SELECT k, COUNT(*) FROM a
          WINDOW HOPPING (SIZE 7 MILLISECONDS, ADVANCE BY 3 MILLISECONDS, GRACE PERIOD 2 MILLISECONDS) GROUP BY k EMIT FINAL;
        CREATE TABLE rollup AS SELECT k, COUNT(*) FROM hopping WINDOW TUMBLING (SIZE 12 MILLISECONDS) GROUP BY k;
        CREATE TABLE sessions AS SELECT k, COUNT(*) FROM a WINDOW SESSION (3 MILLISECONDS) GROUP BY k EMIT FINAL;
        CREATE TABLE retained AS SELECT CAST(k AS STRING) AS s, COUNT(*) FROM a
          WINDOW SESSION (3 MILLISECONDS, RETENTION 15 MILLISECONDS) GROUP BY CAST(k AS STRING);
        CREATE STREAM pairs AS SELECT a.k, v, w FROM a LEFT JOIN b WITHIN (1 MILLISECONDS, 3 MILLISECONDS) ON a.k = b.k;
        CREATE STREAM versions AS SELECT a.k, v, w FROM a LEFT JOIN t FOR SYSTEM_TIME AS OF a.ROWTIME ON a.k = t.k;";
    assert_eq!(agrees_with_real_runs(queries, 1), 1);
}

#[test]
fn operators_after_a_join_agree_with_real_runs() {
    let queries = "
        CREATE STREAM pairs AS SELECT a.k AS k, v, w FROM a JOIN b WITHIN 3 MILLISECONDS ON a.k = b.k;
        CREATE TABLE tumbling AS SELECT k, COUNT(*) FROM pairs WINDOW TUMBLING (SIZE 2 MILLISECONDS) GROUP BY k;
        CREATE TABLE sessions AS SELECT k, COUNT(*) FROM pairs WINDOW SESSION (1 MILLISECONDS) GROUP BY k;
        CREATE TABLE padded AS SELECT a.k, COUNT(*) FROM a LEFT JOIN b WITHIN 3 MILLISECONDS GRACE PERIOD 4 MILLISECONDS
          ON a.k = b.k WINDOW TUMBLING (SIZE 4 MILLISECONDS) GROUP BY a.k;";
    assert!(agrees_with_real_runs(queries, 2) > 1);
}

#[test]
fn markup_and_control_characters_in_names_and_keys_stay_text() {
    let rows = "k,at\nx,90000\n<img src=x onerror=alert(1)>,0\n\"\x1b[2J</td>&amp;\",1\n";
    let sql = "CREATE TABLE `</title><script>` AS SELECT k, COUNT(*) FROM s WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY k;";
    let desk = Desk::with(&[("s.csv", rows), ("<b>.sql", sql)]);
    let ran = desk.rowtime(&[
        "lateness",
        "<b>.sql",
        "-i",
        "s=s.csv",
        "--time",
        "s=at:ms",
        "--html",
        "page.html",
    ]);
    ran.expect(0, &["<img src=x onerror=alert(1)>", "s.csv line 3", r"\u{1b}[2J"]);
    assert!(!ran.text.contains('\x1b'));
    let page = desk.read("page.html");
    for text in
        ["&lt;img src=x", "&lt;/title&gt;&lt;script&gt;", "&lt;/td&gt;&amp;amp;", "&lt;b&gt;.sql"]
    {
        assert!(page.contains(text), "{text}");
    }
    assert!(["<img", "<script", "<b>", "//"].iter().all(|markup| !page.contains(markup)));
}

#[test]
fn empty_input_and_extreme_times_have_answers() {
    let script = format!(
        "{SOURCES} SELECT k, COUNT(*) FROM a WINDOW SESSION (1 SECOND) GROUP BY k EMIT FINAL;
         SELECT a.k, COUNT(*) FROM a FULL JOIN b WITHIN 1 SECOND ON a.k = b.k WINDOW TUMBLING (SIZE 1 DAY) GROUP BY a.k EMIT FINAL;"
    );
    let record = |(time, topic)| json!({"topic": topic, "key": 1, "value": {}, "timestamp": time});
    let extreme = [i64::MAX, 0, i64::MAX - 1, 5]
        .into_iter()
        .cartesian_product(["a", "b"])
        .map(record)
        .join("\n");
    let desk = Desk::with(&[("empty.jsonl", ""), ("extreme.jsonl", &extreme)]);
    let study =
        |log| desk.rowtime(&["lateness", "-e", &script, "--records", log, "--html", "page.html"]);
    study("empty.jsonl").expect(0, &["No row reaches it."]);
    study("extreme.jsonl").expect(0, &["1 of 3 rows is late"]);
}

#[test]
fn refusals_leave_no_file_behind() {
    let sql = "SELECT origin, COUNT(*) FROM flights WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY origin EMIT FINAL;";
    let desk = Desk::with(&[("a.sql", sql)]);
    let study = |rest: &[&str]| {
        desk.rowtime(&[&["lateness", "-i", FLIGHTS, "--report", "r.json"], rest].concat())
    };
    study(&["-e", "SELECT * FROM flights;"]).expect(2, &["no row can be late"]);
    study(&["a.sql", "--html", "a.sql"]).expect(2, &["overwrite the script"]);
    study(&["a.sql", "--html", "."]).expect(2, &["error"]);
    study(&["a.sql", "--try", "15"]).expect(2, &["a number and a unit"]);
    assert_eq!(std::fs::read_dir(desk.path("")).unwrap().count(), 1);
}
