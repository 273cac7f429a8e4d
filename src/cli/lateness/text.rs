//! The findings for a terminal.

use console::style;
use itertools::Itertools;

use super::tables::{self, Table};
use crate::cli::grid::aligned;
use crate::cli::summary::grouped;
use crate::sink::printable;
use crate::workbench::lateness::{Band, Lateness, OperatorLateness};

const BAR_CELLS: u64 = 36;

/// How many periods of a timeline make one character.
const PERIODS_IN_A_CELL: usize = 3;

pub(super) fn of(lateness: &Lateness) -> String {
    lateness.operators.iter().map(section).join("\n")
}

fn section(operator: &OperatorLateness) -> String {
    let title = format!("{}: {}", printable(&operator.name), operator.window);
    let mut parts = vec![format!("{}\n  {}\n", style(title).bold(), tables::verdict(operator))];
    if operator.candidates.iter().chain([&operator.as_written]).any(|candidate| candidate.rows > 0)
    {
        parts.extend([histogram(operator), candidates(operator), show(tables::smallest(operator))]);
    }
    parts.extend(
        tables::remarks(operator).iter().map(|remark| format!("  {}\n", printable(remark))),
    );
    if !operator.stragglers.is_empty() {
        parts.push(show(tables::stragglers(operator)));
    }
    parts.join("\n")
}

fn histogram(operator: &OperatorLateness) -> String {
    let most = operator.histogram.iter().map(|band| band.rows).max().unwrap_or(0).max(1);
    let row = |band: &Band| {
        let eighths = (band.rows * BAR_CELLS * 8).div_ceil(most) as usize;
        let bar = "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
        let share = tables::share(band.rows, operator.as_written.rows);
        vec![tables::band_name(band), grouped(band.rows), share, style(bar).cyan().to_string()]
    };
    let bars = aligned("  ", ">>><", &operator.histogram.iter().map(row).collect_vec());
    format!("  {} {}\n{bars}", style("Behind stream time:").bold(), tables::percentiles(operator))
}

fn candidates(operator: &OperatorLateness) -> String {
    let timelines = operator.candidates.iter().map(|candidate| {
        candidate.timeline.chunks(PERIODS_IN_A_CELL).map(|late| late.iter().sum()).collect_vec()
    });
    let timelines: Vec<Vec<u64>> = timelines.collect();
    let mut table = tables::candidates(operator);
    if let Some(&most) = timelines.iter().flatten().max().filter(|&&most| most > 0) {
        let cell = |late: &u64| {
            [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][(late * 8).div_ceil(most) as usize]
        };
        let lines = timelines.iter().map(|timeline| timeline.iter().map(cell).collect());
        let heading = format!(
            "Drops over {} of stream time",
            tables::rough(operator.axis.1 - operator.axis.0)
        );
        table
            .rows
            .iter_mut()
            .zip([heading].into_iter().chain(lines))
            .for_each(|(row, line)| row.push(line));
    }
    show(table)
}

fn show(Table { layout, mut rows }: Table) -> String {
    for (index, row) in rows.iter_mut().enumerate() {
        for cell in row.iter_mut().filter(|cell| !cell.is_empty()) {
            let text = style(printable(cell).into_owned());
            *cell = if index == 0 { text.bold() } else { text }.to_string();
        }
    }
    aligned("  ", layout, &rows)
}
