//! Runs a query of the shell, and prints its rows.

use std::io::{IsTerminal, stdout};
use std::sync::Arc;
use std::time::Instant;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Int64Type, Schema};
use console::Term;
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

use crate::cli::grid::time;
use crate::cli::summary::{count, operator_lines, reasons};
use crate::cli::{progress, say, say_notes};
use crate::dataflow::OperatorExec;
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::run::{Report, Run};
use crate::sink::{Place, Sink, Staging, TableWriter};
use crate::sql::ast::{ExprKind, Query, SelectItem};
use crate::workbench::Rehearsal;

const TIMES: [&str; 3] = ["ROWTIME", "WINDOWSTART", "WINDOWEND"];

/// The lines of a terminal that a table's frame, the summary and the prompt take.
const MARGIN: usize = 9;

/// The names that `query` gives to ROWTIME and to the window's bounds.
pub(super) fn time_columns(query: &Query) -> Vec<String> {
    let alias = |item: &SelectItem| match item {
        SelectItem::Expr { expr, alias } => match &expr.kind {
            ExprKind::Column { source, name } if TIMES.contains(&&*name.name) => {
                let qualified =
                    source.as_ref().map(|source| format!("{}_{}", source.name, name.name));
                alias.as_ref().map(|alias| alias.name.clone()).or(qualified)
            }
            _ => None,
        },
        _ => None,
    };
    query.select.iter().filter_map(alias).collect()
}

/// A cancelled query still shows the rows that it had.
pub(super) fn show(run: &mut Run, plan: &Plan, time_columns: &[String]) -> Result<()> {
    let (started, root) = (Instant::now(), &*plan.outputs[0].node);
    let mut fields = root.schema().fields().iter().map(|field| (**field).clone()).collect_vec();
    let times = fields.iter().positions(|field| {
        let is_time = TIMES.contains(&&**field.name()) || time_columns.contains(field.name());
        is_time && *field.data_type() == DataType::Int64
    });
    let times = times.collect_vec();
    times.iter().for_each(|&column| fields[column].set_data_type(DataType::Utf8));

    let screen = stdout().is_terminal().then(|| Term::stdout().size());
    let max_rows = screen.map(|(lines, _)| usize::from(lines).saturating_sub(MARGIN).max(5));
    let mut table =
        TableWriter::new(Place::Stdout.open(&Staging::default())?, &Schema::new(fields), None);
    table.max_width = screen.map(|(_, columns)| columns.into());
    let (mut rehearsal, mut rows) = (Rehearsal::open(run, plan)?, 0);
    if screen.is_some() {
        progress::start(run);
    }
    let performed = rehearsal.perform(run, |_, batch, _| {
        let room = max_rows.map_or(usize::MAX, |most| most.saturating_sub(rows));
        rows += batch.len();
        let mut shown = batch.slice(0, room.min(batch.len())).columns;
        times.iter().for_each(|&column| shown[column] = readable(&shown[column]));
        table.write(&shown)
    });
    progress::end(run);
    if matches!(performed, Ok(()) | Err(Error::Cancelled)) {
        Box::new(table).finish()?;
    }
    performed?;

    let report = Report::new(rehearsal.reader.summaries(), &OperatorExec::walk(&[root]));
    let cut =
        max_rows.filter(|&most| most < rows).map(|most| format!(" (the first {most} are shown)"));
    let dropped =
        (report.dropped.total() > 0).then(|| format!("; dropped {}", reasons(&report.dropped)));
    let (rows, seconds) = (count(rows as u64, "row"), started.elapsed().as_secs_f64());
    say(
        None,
        &format!(
            "{rows}{} in {seconds:.2} s{}",
            cut.unwrap_or_default(),
            dropped.unwrap_or_default()
        ),
    );
    let troubled = report
        .operators
        .iter()
        .filter(|operator| operator.failed_expressions + operator.partly_late > 0);
    troubled.flat_map(operator_lines).for_each(|line| say(None, &line));
    say_notes(&rehearsal.reader.notes());
    Ok(())
}

fn readable(times: &ArrayRef) -> ArrayRef {
    Arc::new(
        times.as_primitive::<Int64Type>().iter().map(|ms| ms.map(time)).collect::<StringArray>(),
    )
}
