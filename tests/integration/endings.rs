//! A run that a signal or its reader ends early.
#![cfg(target_os = "linux")]

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

const ROWTIME: &str = env!("CARGO_BIN_EXE_rowtime");
const COPY: &str = "CREATE STREAM t (n INT); SELECT n FROM t EMIT CHANGES;";
const ROWS: usize = 50_000;

/// A run that has begun to replace `out.csv`, and waits for more input. `launcher` starts it.
fn waiting_run(launcher: &[&str]) -> (TempDir, Child) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("out.csv"), "earlier").unwrap();
    let mut command = Command::new("env");
    command.args(launcher).args([ROWTIME, "run", "-e", COPY, "--input=t=-", "--output=out.csv"]);
    command.current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let rows = format!("n\n{}", "123456789\n".repeat(ROWS));
    child.stdin.as_mut().unwrap().write_all(rows.as_bytes()).unwrap();
    while fs::read_dir(&folder).unwrap().count() < 2 {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(10));
    }
    (folder, child)
}

fn send(signal: i32, child: &Child) {
    let kill = format!("kill -{signal} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

#[test]
fn signal_leaves_the_earlier_output_and_nothing_else() {
    for signal in [1, 2, 15] {
        let (folder, mut child) = waiting_run(&["--default-signal"]);
        let _open = child.stdin.take();
        send(signal, &child);
        assert_eq!(child.wait().unwrap().code(), Some(128 + signal));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(folder.path().join("out.csv")).unwrap(), "earlier");
    }
}

#[test]
fn run_under_nohup_outlives_its_terminal() {
    let (folder, mut child) = waiting_run(&["nohup"]);
    send(1, &child);
    assert!(child.wait().unwrap().success());
    let written = fs::read_to_string(folder.path().join("out.csv")).unwrap();
    assert_eq!(written.lines().count(), 1 + ROWS);
}

#[test]
fn closed_pipe_stops_endless_input_without_an_error() {
    let script = r#"yes '{"n":7}' | "$0" run -e "$1" --input t=- --output -"#;
    let mut command = Command::new("sh");
    command.args(["-c", script, ROWTIME, COPY]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next();
    assert_eq!(first.unwrap().unwrap(), r#"{"N":7}"#);
    let ended = child.wait_with_output().unwrap();
    assert!(ended.status.success());
    assert!(String::from_utf8(ended.stderr).unwrap().contains("the output's reader left"));
}
