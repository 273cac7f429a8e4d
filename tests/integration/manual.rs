//! The examples in README.md and `docs/`.
//!
//! In a `console` block, each line that starts with `$ ` is a shell command. It goes on while a line
//! ends in `\` or a quote is open. The lines after it are what it prints, on stdout and stderr
//! together. There `…` stands for any text within a line, and a line of only `…` for any lines.
//! A command must fail exactly if its output has a line that starts with `error`.
//!
//! A page's commands run in order, in a scratch folder that looks like the repository's root.
#![cfg(unix)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;
use regex::Regex;

struct Example {
    command: String,
    expected: Vec<String>,
}

fn examples(page: &str) -> Vec<Example> {
    let mut examples = Vec::new();
    for block in page.split("```console\n").skip(1) {
        let mut lines = block.lines().take_while(|line| line.trim() != "```").peekable();
        while let Some(line) = lines.next() {
            let mut command =
                line.strip_prefix("$ ").expect("a block starts with `$ `").to_string();
            while is_unfinished(&command) {
                command = format!("{command}\n{}", lines.next().expect("the command has an end"));
            }
            let expected = lines.peeking_take_while(|line| !line.starts_with("$ "));
            examples.push(Example { command, expected: expected.map(String::from).collect() });
        }
    }
    examples
}

fn is_unfinished(command: &str) -> bool {
    let open_quote = command.chars().fold(None, |open, next| match open {
        None if next == '"' || next == '\'' => Some(next),
        _ => open.filter(|&quote| quote != next),
    });
    open_quote.is_some() || command.ends_with('\\')
}

/// Whether `printed` is as `expected` says, apart from white space at the ends of lines.
fn fits(expected: &[String], printed: &str) -> bool {
    let lines = expected.iter().map(|line| match line.trim_end() {
        "…" => "(?:.*\n)*".into(),
        line => line.split('…').map(regex::escape).join(".*") + "\n",
    });
    let pattern = format!("^{}\n*$", lines.collect::<String>().trim_end_matches('\n'));
    let printed = printed.lines().map(|line| format!("{}\n", line.trim_end())).join("");
    Regex::new(&pattern).unwrap().is_match(&printed)
}

/// What is wrong with the examples of `page`.
fn faults(page: &Path, examples: &[Example]) -> String {
    let (root, scratch) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    for folder in ["benches", "data", "docs", "examples", "tests"] {
        std::os::unix::fs::symlink(root.join(folder), scratch.path().join(folder)).unwrap();
    }
    let binaries = Path::new(env!("CARGO_BIN_EXE_rowtime")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let fault = |Example { command, expected }: &Example| {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("exec 2>&1\n{command}")).current_dir(&scratch);
        let output = shell.env("PATH", &path).env("NO_COLOR", "1").output().unwrap();
        let (printed, status) = (String::from_utf8_lossy(&output.stdout), output.status);
        let must_fail = expected.iter().any(|line| line.starts_with("error"));
        (!fits(expected, &printed) || status.success() == must_fail)
            .then(|| format!("{}: $ {command}\n{printed}({status})\n\n", page.display()))
    };
    examples.iter().filter_map(fault).collect()
}

#[test]
fn commands_in_the_manual_print_what_it_says() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let read = |page: PathBuf| (examples(&fs::read_to_string(&page).unwrap()), page);
    let pages = docs.chain([root.join("README.md")]).map(read).collect_vec();
    assert!(pages.iter().any(|(examples, _)| !examples.is_empty()));
    let faults: String = pages.iter().map(|(examples, page)| faults(page, examples)).collect();
    assert!(faults.is_empty(), "these print something else:\n\n{faults}");
}

#[test]
fn only_an_ellipsis_matches_other_text() {
    let expected = ["a.", "…", "took … s"].map(String::from);
    assert!(fits(&expected, "a.\ntook 0.1 s\n"));
    assert!(fits(&expected, "a.\nb\nc\ntook 12 s \n"));
    assert!(!fits(&expected, "ab\ntook 1 s\n"));
    assert!(!fits(&expected, "a.\ntook 1 s\nmore\n"));
    assert!(!fits(&[], "anything\n"));
}
