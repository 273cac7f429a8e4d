//! `rowtime lateness`

mod chart;
mod page;
mod tables;
mod text;

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;

use super::script::Script;
use super::summary::count;
use super::tuning::Tuning;
use super::{interrupt, print, progress, say, say_notes, values};
use crate::error::Result;
use crate::run::Run;
use crate::workbench::lateness::{Lateness, Study};

const EXAMPLES: &str = "\
Examples:
  See how late rows come, and what round grace periods would drop:
    rowtime lateness data/flights.sql --input flights=data/flights.parquet

  Compare three, and draw the charts:
    rowtime lateness data/flights.sql --input flights=data/flights.parquet \\
      --try 0s,15m,4h --html lateness.html";

/// Count the rows that each grace period would drop
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The grace periods to compare [default: round ones that suit the data]
    #[arg(long = "try", value_name = "DURATION,…", value_delimiter = ',', value_parser = values::grace, allow_hyphen_values = true)]
    graces: Vec<i64>,

    /// Write the findings as JSON
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,

    /// Write a self-contained page with charts
    #[arg(long, value_name = "FILE.html")]
    html: Option<PathBuf>,

    /// Print nothing
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    script: Script,

    #[command(flatten)]
    tuning: Tuning,
}

impl Arguments {
    pub fn execute(self) -> Result<()> {
        let Self { graces, report, html, quiet, tuning, script } = self;
        let (mut run, results) = tuning.apply(script.into_run()?)?;
        let canceller = run.canceller();
        interrupt::cancel_and_exit(canceller.clone())?;
        let shows_text = ![&report, &html].into_iter().flatten().any(|path| path == Path::new("-"));
        if !quiet {
            progress::start(&mut run);
        }
        let lateness = study(run, results, &graces, report.as_deref(), html.as_deref());
        let lateness = lateness.inspect_err(|_| canceller.cancel())?;
        if quiet {
            return Ok(());
        } else if shows_text {
            print(&text::of(&lateness))?;
        }
        let passes = if lateness.passes == 1 {
            "1 pass".into()
        } else {
            format!("{} passes", lateness.passes)
        };
        say(None, &format!("Read {} in {passes}", count(lateness.input_rows, "row")));
        say_notes(&lateness.notes);
        Ok(())
    }
}

fn study(
    mut run: Run,
    results: Vec<Option<String>>,
    graces: &[i64],
    report: Option<&Path>,
    html: Option<&Path>,
) -> Result<Lateness> {
    let study = Study::open(&run, results)?;
    let paths: Vec<&Path> = report.into_iter().chain(html).collect();
    let outlets = run.stage(&paths, &study.plan, &study.reader)?;
    let lateness = study.conduct(&mut run, graces)?;
    progress::end(&mut run);
    let json = report.map(|_| serde_json::to_string_pretty(&lateness).map(|json| json + "\n"));
    let page = html.map(|_| page::of(&lateness, run.options().path.as_deref()));
    let texts = json.transpose().map_err(std::io::Error::from)?.into_iter().chain(page);
    for (mut outlet, text) in outlets.into_iter().zip(texts) {
        outlet.write_all(text.as_bytes())?;
        outlet.flush()?;
    }
    run.publish().map(|()| lateness)
}
