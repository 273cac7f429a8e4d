//! The commands that study a script: `lateness`, `explain`, `test` and the shell.

mod explain;
mod lateness;
mod shell;
mod testing;

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

const FLIGHTS: &str = concat!("flights=", env!("CARGO_MANIFEST_DIR"), "/data/flights.parquet");

/// A folder in which commands run.
struct Desk(TempDir);

struct Ran {
    status: i32,
    /// Standard output, then standard error.
    text: String,
}

impl Desk {
    fn with(files: &[(&str, &str)]) -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            fs::create_dir_all(desk.path(name).parent().unwrap()).unwrap();
            fs::write(desk.path(name), text).unwrap();
        }
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn rowtime(&self, arguments: &[&str]) -> Ran {
        self.piped("", arguments)
    }

    fn piped(&self, input: &str, arguments: &[&str]) -> Ran {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rowtime"));
        command.args(arguments).current_dir(&self.0).env("NO_COLOR", "1");
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        Ran { status: output.status.code().unwrap(), text }
    }
}

impl Ran {
    /// Runs of white space count as one space.
    #[track_caller]
    fn expect(&self, status: i32, phrases: &[&str]) {
        let text = self.text.split_whitespace().collect::<Vec<_>>().join(" ");
        for phrase in phrases {
            assert!(text.contains(phrase), "`{phrase}` is not in:\n{}", self.text);
        }
        assert_eq!(self.status, status, "{}", self.text);
    }
}

#[test]
fn every_command_has_examples_and_completions() {
    let desk = Desk::with(&[]);
    for command in ["run", "check", "explain", "lateness", "test", "completions"] {
        desk.rowtime(&[command, "--help"])
            .expect(0, &["Examples:", &format!("rowtime {command} ")]);
    }
    for shell in ["bash", "zsh", "fish"] {
        desk.rowtime(&["completions", shell]).expect(0, &["lateness", "analyze"]);
    }
}
