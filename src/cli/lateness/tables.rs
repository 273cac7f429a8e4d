//! The findings in words and cells, as both the terminal and the page show them.

use itertools::Itertools;

use crate::cli::grid::time;
use crate::cli::summary::{count, grouped};
use crate::time::{DAY_MS, Millis};
use crate::workbench::lateness::{Band, Candidate, OperatorLateness};

/// Plain text. The first row is the heading.
pub(super) struct Table {
    /// A `<` or a `>` for each column.
    pub layout: &'static str,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// Leaves out the heading of a column that has no cell, so that the column vanishes.
    fn new<const N: usize>(
        layout: &'static str,
        heading: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> Self {
        let rows = rows.map(Vec::from).collect_vec();
        let is_used = |column: usize| rows.iter().any(|row| !row[column].is_empty());
        let heading =
            (0..N).map(|column| if is_used(column) { heading[column] } else { "" }.into());
        Self { layout, rows: [vec![heading.collect()], rows].concat() }
    }
}

pub(super) fn verdict(operator: &OperatorLateness) -> String {
    let Candidate { grace_ms, rows, late, partly_late, .. } = operator.as_written;
    let (grace, all) = (Millis(grace_ms), count(rows, "row"));
    let partly = format!(" Another {} partly late.", is_or_are(partly_late));
    let partly = if partly_late > 0 { &partly } else { "" };
    match late {
        _ if rows == 0 => "No row reaches it.".into(),
        0 => format!("With its grace of {grace}, none of {all} is late.{partly}"),
        _ => format!(
            "With its grace of {grace}, {} of {all} {} late.{partly}",
            grouped(late),
            verb(late)
        ),
    }
}

fn is_or_are(rows: u64) -> String {
    format!("{} {}", grouped(rows), verb(rows))
}

fn verb(rows: u64) -> &'static str {
    if rows == 1 { "is" } else { "are" }
}

pub(super) fn remarks(operator: &OperatorLateness) -> Vec<String> {
    let mut remarks = Vec::new();
    if operator.is_chained {
        remarks.push(format!(
            "--grace also changes the rows that come from the {}. The SQL is for this operator \
             alone, with the rest of the script as written.",
            operator.after.iter().join(" and the ")
        ));
    } else if !operator.after.is_empty() {
        remarks.push("It waits for the windows beneath it, so no row is ever late.".into());
    }
    if operator.smallest_grace.iter().any(|smallest| !smallest.exhaustive) {
        remarks.push(
            "* This is enough and a millisecond less is not, but not every shorter grace was ruled out.".into(),
        );
    }
    remarks
}

/// Such as `median 4m, p90 1h 2m, …`.
pub(super) fn percentiles(operator: &OperatorLateness) -> String {
    let mut each = operator.percentiles.iter().map(|each| match each.percent {
        50.0 => format!("median {}", rough(each.delay_ms)),
        100.0 => format!("max {}", rough(each.delay_ms)),
        percent => format!("p{percent} {}", rough(each.delay_ms)),
    });
    each.join(", ")
}

pub(super) fn band_name(band: &Band) -> String {
    match (band.above_ms, band.up_to_ms) {
        (None, _) => "in order".into(),
        (_, Some(up_to)) => format!("≤ {}", Millis(up_to)),
        (Some(above), None) => format!("> {}", Millis(above)),
    }
}

pub(super) fn candidates(operator: &OperatorLateness) -> Table {
    let has_partly = operator.candidates.iter().any(|candidate| candidate.partly_late > 0);
    let row = |candidate: &Candidate| {
        let Candidate { grace_ms, rows, late, partly_late, .. } = *candidate;
        [
            Millis(grace_ms).to_string(),
            if operator.is_chained { grouped(rows) } else { String::new() },
            grouped(late),
            if has_partly { grouped(partly_late) } else { String::new() },
            share(rows - late, rows),
        ]
    };
    let heading = ["Grace", "Rows", "Late", "Partly late", "Kept"];
    Table::new("<>>>><", heading, operator.candidates.iter().map(row))
}

pub(super) fn smallest(operator: &OperatorLateness) -> Table {
    let rows = operator.smallest_grace.iter().map(|smallest| {
        let Candidate { grace_ms, late, partly_late, .. } = smallest.outcome;
        [
            if smallest.percent < 100.0 { format!("{}%", smallest.percent) } else { "all".into() },
            format!("{}{}", Millis(grace_ms), if smallest.exhaustive { "" } else { " *" }),
            grouped(late),
            if partly_late > 0 { grouped(partly_late) } else { String::new() },
            clause(smallest.clause_ms),
        ]
    });
    Table::new(
        "<<>><",
        ["To keep", "Smallest grace", "Late", "Partly late", "In SQL, rounded up"],
        rows,
    )
}

pub(super) fn stragglers(operator: &OperatorLateness) -> Table {
    let rows = operator.stragglers.iter().map(|row| {
        [
            console::truncate_str(&row.key.replace('\x1b', "\\u{1b}"), 40, "…").into_owned(),
            time(row.rowtime),
            rough(row.stream_time - row.rowtime),
            Millis(row.grace_ms).to_string(),
            row.place.clone().unwrap_or_default(),
        ]
    });
    Table::new("<<<<<", ["Latest keys", "ROWTIME", "Behind by", "Needs", "Place"], rows)
}

/// In the largest unit that adds no more than a tenth.
fn clause(ms: i64) -> String {
    let units = [(DAY_MS, "DAY"), (3_600_000, "HOUR"), (60_000, "MINUTE"), (1000, "SECOND")];
    let whole = |unit: i64| ms.unsigned_abs().div_ceil(unit as u64);
    let fits = |&(unit, _): &(i64, &str)| whole(unit) * unit as u64 - ms as u64 <= ms as u64 / 10;
    let (unit, name) =
        if ms == 0 { units[3] } else { units.into_iter().find(fits).unwrap_or((1, "MILLISECOND")) };
    format!("GRACE PERIOD {} {name}{}", whole(unit), if whole(unit) == 1 { "" } else { "S" })
}

/// A percentage that shows as 0 or 100 only if it is.
pub(super) fn share(part: u64, whole: u64) -> String {
    if part == whole {
        return "100%".into();
    }
    match u128::from(part) * 10_000 / u128::from(whole) {
        0 if part == 0 => "0%".into(),
        0 => "<0.01%".into(),
        hundredths => format!("{}.{:02}%", hundredths / 100, hundredths % 100),
    }
}

/// The two largest units.
pub(super) fn rough(ms: i64) -> String {
    Millis(ms).to_string().split(' ').take(2).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clause_never_rounds_down() {
        assert_eq!(clause(0), "GRACE PERIOD 0 SECONDS");
        assert_eq!(clause(7), "GRACE PERIOD 7 MILLISECONDS");
        assert_eq!(clause(3_600_000), "GRACE PERIOD 1 HOUR");
        assert_eq!(clause(3_600_001), "GRACE PERIOD 61 MINUTES");
    }

    #[test]
    fn one_late_row_in_millions_still_shows() {
        assert_eq!(share(9_999_999, 10_000_000), "99.99%");
        assert_eq!(share(1, 10_000_000), "<0.01%");
    }
}
