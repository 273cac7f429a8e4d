//! The closing summary: a line for each place where rows came in, were set aside, or went out.

use itertools::Itertools;

use crate::run::{Counts, OperatorReport, Report, WorkerReport};

pub(super) fn of(report: &Report) -> String {
    let mut lines = Vec::new();
    for (name, source) in &report.sources {
        let read = format!("Read {} from {name}", count(source.rows, "row"));
        lines.push(match source.dropped.total() {
            0 => read,
            _ => format!("{read}: {}", split(source.rows, &source.dropped)),
        });
        if source.left > 0 {
            let left = count(source.left, "row");
            lines.push(format!("Left {left} of {name} for the next run, beyond the frontier"));
        }
    }
    lines.extend(report.operators.iter().flat_map(operator_lines));
    lines.extend(report.workers.iter().map(|(name, it)| format!("  worker {name} {}", work(it))));
    for (name, output) in &report.outputs {
        let location = output.location.as_deref().unwrap_or("memory");
        lines.push(format!("Wrote {} of {name} to {location}", count(output.rows, "row")));
    }
    let dropped = match report.dropped.total() {
        0 => "no rows dropped".into(),
        total => format!("{} dropped ({})", count(total, "row"), reasons(&report.dropped)),
    };
    lines.push(format!("Done in {:.2} s, with {dropped}", report.seconds));
    lines.join("\n")
}

pub(super) fn operator_lines(operator: &OperatorReport) -> Vec<String> {
    let OperatorReport { name, rows_in, rows_out, dropped, partly_late, .. } = operator;
    let took = format!("  {name} took {}", count(*rows_in, "row"));
    let mut lines = Vec::new();
    if dropped.total() + partly_late > 0 {
        let partly = format!("; {} of those used came partly late", grouped(*partly_late));
        let partly = if *partly_late > 0 { &partly } else { "" };
        lines.push(format!("{took}: {}{partly}", split(*rows_in, dropped)));
    } else if operator.kind.ends_with("FilterExec") && rows_out < rows_in {
        lines.push(format!(
            "{took}: {} kept, {} removed",
            grouped(*rows_out),
            grouped(rows_in - rows_out)
        ));
    }
    if operator.spilled {
        lines.push(format!("  {name} outgrew the memory limit, and kept its state on disk"));
    }
    if let Some(example) = &operator.first_failure {
        let failures = count(operator.failed_expressions, "failed expression");
        lines.push(format!("  {name} had {failures}, such as: {example}"));
    }
    lines
}

pub(super) fn work(worker: &WorkerReport) -> String {
    let (read, applied) = (count(worker.rows_read, "row"), grouped(worker.rows_applied));
    format!(
        "read {read}, applied {applied} by key, and sent {}",
        bytesize::ByteSize(worker.bytes_sent)
    )
}

/// Such as `97 used, 3 dropped (2 late, 1 null_key)`.
fn split(rows: u64, dropped: &Counts) -> String {
    let used = format!("{} used", grouped(rows.saturating_sub(dropped.total())));
    match dropped.total() {
        0 => used,
        total => format!("{used}, {} dropped ({})", grouped(total), reasons(dropped)),
    }
}

pub(super) fn reasons(dropped: &Counts) -> String {
    let present = dropped.iter().filter(|(_, rows)| *rows > 0);
    present.map(|(reason, rows)| format!("{} {}", grouped(rows), reason.name())).join(", ")
}

/// Such as `1 row` or `1,000 rows`.
pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub(super) fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
