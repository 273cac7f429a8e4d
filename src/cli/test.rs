//! `rowtime test`

use std::path::{Path, PathBuf};

use clap::Args;
use console::style;
use itertools::Itertools;

use super::print;
use super::script::Settings;
use super::summary::count;
use crate::error::{Error, Result};
use crate::sink::printable;
use crate::workbench::testing::{Case, RunnerFiles};

const EXAMPLES: &str = "\
Examples:
  Run the SQL tests of a file, or of every .sql file in a folder:
    rowtime test data/tests
    rowtime test data/tests/windows.sql --filter session

  Run a test that was written for ksql-test-runner:
    rowtime test -s statements.sql -i input.json -o output.json

Exit status: 0 every test passed, 1 a test failed, 2 the files or the arguments are wrong.";

/// Run ksqlDB's SQL tests, or the files of its test runner
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// Files of SQL tests, or folders of them
    #[arg(value_name = "PATH", required_unless_present = "sql_file", conflicts_with = "sql_file")]
    paths: Vec<PathBuf>,

    /// Run only the tests whose names contain this
    #[arg(long, value_name = "TEXT", conflicts_with = "sql_file")]
    filter: Option<String>,

    #[command(flatten)]
    settings: Settings,

    /// The statements to test
    #[arg(
        short,
        long,
        value_name = "FILE.sql",
        requires = "output_file",
        help_heading = "ksql-test-runner"
    )]
    sql_file: Option<PathBuf>,

    /// The records to read
    #[arg(
        short,
        long,
        value_name = "FILE.json",
        requires = "sql_file",
        help_heading = "ksql-test-runner"
    )]
    input_file: Option<PathBuf>,

    /// The records to expect
    #[arg(
        short,
        long,
        value_name = "FILE.json",
        requires = "sql_file",
        help_heading = "ksql-test-runner"
    )]
    output_file: Option<PathBuf>,
}

#[derive(Default)]
struct Score {
    passed: u64,
    failed: u64,
}

impl Arguments {
    pub fn execute(self) -> Result<()> {
        let (prepare, mut score) = (|run| self.settings.apply(run), Score::default());
        if let Some((statements, output)) = self.sql_file.clone().zip(self.output_file.clone()) {
            let name = statements.display().to_string();
            let files = RunnerFiles { statements, input: self.input_file.clone(), output };
            score.add(&name, files.check(&prepare)?.map_or(Ok(None), Err))?;
        }
        let files: Vec<PathBuf> =
            self.paths.iter().map(|path| sql_files(path)).flatten_ok().try_collect()?;
        let cases: Vec<Vec<Case>> = files.iter().map(|file| Case::all_in(file)).try_collect()?;
        for (file, cases) in files.iter().zip(cases) {
            for case in
                cases.iter().filter(|case| case.name.contains(self.filter.as_deref().unwrap_or("")))
            {
                score.add(&format!("{}: {}", file.display(), case.name), case.check(&prepare))?;
            }
        }
        match score {
            Score { passed: 0, failed: 0 } => Err(Error::Invalid("there is no test to run".into())),
            Score { passed, failed: 0 } => print(&format!("{} passed\n", count(passed, "test"))),
            Score { passed, failed } => {
                Err(Error::Failed(format!("{failed} of {} failed", count(passed + failed, "test"))))
            }
        }
    }
}

impl Score {
    fn add(&mut self, name: &str, outcome: Result<Option<String>, String>) -> Result<()> {
        let (label, detail, tally) = match outcome {
            Ok(remark) => (style("ok  ").green(), remark.unwrap_or_default(), &mut self.passed),
            Err(failure) => (style("FAIL").red().bold(), failure + "\n\n", &mut self.failed),
        };
        *tally += 1;
        let detail = detail
            .lines()
            .map(|line| format!("     {}", printable(line)).trim_end().to_owned() + "\n");
        print(&format!("{label} {}\n{}", printable(name), detail.format("")))
    }
}

/// `path` itself, or the `.sql` files at any depth inside it, in order of name.
fn sql_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let fault = |error: &dyn std::error::Error| {
        Error::Invalid(format!("cannot list {}: {error}", path.display()))
    };
    let pattern = format!("{}/**/*.sql", glob::Pattern::escape(&path.to_string_lossy()));
    glob::glob(&pattern)
        .map_err(|error| fault(&error))?
        .try_collect()
        .map_err(|error| fault(&error))
}
