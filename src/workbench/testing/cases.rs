//! The tests of a SQL file, and what each expects.

use std::path::{Path, PathBuf};

use super::stage;
use crate::error::{Error, Result};
use crate::run::{Run, read_text};

/// From a `--@test:` line to the next.
pub(crate) struct Case {
    pub name: String,
    path: PathBuf,
    /// How many lines of the file come before it.
    skipped_lines: usize,
    text: String,
    expected_error: Option<String>,
    expected_message: Option<String>,
}

impl Case {
    /// A file with no `--@test:` line is one test.
    pub fn all_in(path: &Path) -> Result<Vec<Self>> {
        let start = |name: &str, skipped_lines| Self {
            name: name.into(),
            path: path.into(),
            skipped_lines,
            text: String::new(),
            expected_error: None,
            expected_message: None,
        };
        let (mut cases, mut case) = (Vec::new(), start("the whole file", 0));
        for (index, line) in read_text(path)?.lines().enumerate() {
            if let Some(directive) = line.trim().strip_prefix("--@") {
                let (word, value) = directive.split_once(':').unwrap_or((directive, ""));
                match (&*word.trim().to_lowercase(), value.trim()) {
                    ("test", name) => cases.push(std::mem::replace(&mut case, start(name, index))),
                    ("expected.error", error) => case.expected_error = Some(error.into()),
                    ("expected.message", message) => case.expected_message = Some(message.into()),
                    _ => {
                        return Err(Error::Invalid(format!(
                            "{}:{}: unknown directive --@{word}; there are --@test:, \
                             --@expected.error: and --@expected.message:",
                            path.display(),
                            index + 1
                        )));
                    }
                }
            }
            case.text.extend([line, "\n"]);
        }
        cases.push(case);
        if cases.len() > 1 && !crate::sql::statements(&cases.remove(0).text).is_empty() {
            return Err(Error::Invalid(format!(
                "{} has statements before its first --@test:; tests share nothing, so put them in each",
                path.display()
            )));
        }
        Ok(cases)
    }

    /// `prepare` adds the user's options to each run. Gives a remark if the test passes, and what
    /// went wrong if it fails.
    pub fn check(&self, prepare: &dyn Fn(Run) -> Run) -> Result<Option<String>, String> {
        let text = "\n".repeat(self.skipped_lines) + &self.text;
        let outcome = stage::play(&text, &self.path, prepare).map_err(|error| error.to_string());
        // ksqlDB's own tests name a Java class, and their messages are in ksqlDB's words.
        let is_class = |text: &&str| {
            !text.contains(' ')
                && ["Exception", "Error", "Failure"].iter().any(|end| text.ends_with(end))
        };
        let (error, message) = (self.expected_error.as_deref(), self.expected_message.as_deref());
        let mut wanted = error.filter(|error| !is_class(error)).into_iter().chain(message);
        match (outcome, error.or(message)) {
            (outcome, None) => outcome.map(|()| None),
            (Ok(()), Some(expected)) => {
                Err(format!("expected an error ({expected}), but there was none"))
            }
            (Err(found), Some(_)) => {
                // The rest quotes the script, which may hold the very words.
                let said = found.lines().next().unwrap_or_default();
                match wanted.find(|wanted| !said.to_lowercase().contains(&wanted.to_lowercase())) {
                    None => Ok(None),
                    Some(_) if error.as_ref().is_some_and(is_class) => {
                        Ok(Some(format!("it failed in other words than ksqlDB's: {said}")))
                    }
                    Some(wanted) => {
                        Err(format!("expected an error that says \"{wanted}\", but got: {found}"))
                    }
                }
            }
        }
    }
}
