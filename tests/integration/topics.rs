//! What the command says about topics before it has reached any broker. `tests/kafka` has the rest.

use std::process::Command;

const COPY: &str = "CREATE STREAM s (n INT) WITH (KAFKA_TOPIC='s'); SELECT * FROM s EMIT CHANGES;";
const TOPIC: &str = "kafka://127.0.0.1:1/s";

/// The message of a run that must be refused.
fn refusal(script: &str, options: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("s.csv"), "n\n1\n").unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_rowtime"));
    let output = command.args(["run", "-e", script]).args(options).current_dir(&folder).output();
    let output = output.unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2), "{message}");
    message
}

#[cfg(not(feature = "kafka"))]
#[test]
fn build_without_kafka_says_how_to_get_it() {
    let inferred = "CREATE STREAM s WITH (FORMAT='AVRO'); SELECT * FROM s;";
    for (script, options) in [
        (COPY, ["--input", &format!("s={TOPIC}")].as_slice()),
        (COPY, &["--bootstrap-servers", "127.0.0.1:1"]),
        (COPY, &["--input", "s=s.csv", "--output", TOPIC]),
        (inferred, &["--input", &format!("s={TOPIC}")]),
    ] {
        let message = refusal(script, options);
        assert!(message.contains("--features kafka"), "{message}");
    }
}

#[test]
fn arguments_that_cannot_work_are_refused_without_connecting() {
    let input = format!("--input=s={TOPIC}");
    for (options, expected) in [
        (["--input=s=s.csv", "--follow"].as_slice(), "--follow needs a topic"),
        (&[&input, "--follow", "--emit=table"], "never has final contents"),
        (&[&input, "--follow", "--format=table"], "cannot print a table"),
        (&[&input, &input], "has two topics"),
        (
            &["--input=s=kafka://ann:hunter2@127.0.0.1:1/s"],
            "goes in the file of --kafka-properties",
        ),
        (&["--input=s=s.csv", "--output=kafka://127.0.0.1:1"], "it needs a topic"),
        (&["--input=s=s.csv", "--output", TOPIC, "--output=kafka://127.0.0.1:2/t"], "one cluster"),
    ] {
        let message = refusal(COPY, options);
        assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
    }
    assert!(
        refusal("SELECT * FROM s;", &[&input]).contains("only in the AVRO and JSON_SR formats")
    );
}
