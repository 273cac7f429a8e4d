//! The findings as one HTML file, which runs no script and loads nothing.

use std::path::Path;

use itertools::Itertools;

use super::chart;
use super::tables::{self, Table};
use crate::cli::summary::count;
use crate::sink::printable;
use crate::workbench::lateness::{Lateness, OperatorLateness};

const STYLE: &str = include_str!("page.css");

pub(super) fn of(lateness: &Lateness, script: Option<&Path>) -> String {
    let script = script.and_then(Path::file_name).map(|name| name.to_string_lossy());
    let title = escape(&script.map_or("Lateness".into(), |name| format!("Lateness in {name}")));
    let rows = count(lateness.input_rows, "input row");
    let sections = lateness.operators.iter().map(section).join("\n");
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{STYLE}</style>
<h1>{title}</h1>
<p class="aside">{rows}. Each count is what <code>rowtime run --grace</code> would report. Times are in UTC.</p>
{sections}
{}
</html>
"#,
        asides(&lateness.notes)
    )
}

fn section(operator: &OperatorLateness) -> String {
    let (name, window) = (escape(&operator.name), escape(&operator.window));
    let (verdict, remarks) =
        (escape(&tables::verdict(operator)), asides(&tables::remarks(operator)));
    let (smallest, candidates) =
        (table(tables::smallest(operator)), table(tables::candidates(operator)));
    let (histogram, percentiles) =
        (chart::histogram(operator), escape(&tables::percentiles(operator)));
    let (curve, timelines) = (chart::curve(operator), chart::timelines(operator));
    let stragglers = match operator.stragglers.len() {
        0 => String::new(),
        _ => format!(
            "<h3>The rows that need the most grace</h3>{}",
            table(tables::stragglers(operator))
        ),
    };
    format!(
        r#"<section>
<h2>{name} <span class="aside">{window}</span></h2>
<p class="verdict">{verdict}</p>
{smallest}{remarks}
<div class="pair">
<div><h3>How far behind stream time rows arrive</h3>{histogram}<p class="aside">{percentiles}</p></div>
<div><h3>Late rows by grace period</h3>{curve}<p class="aside">Both scales are logarithmic.</p></div>
</div>
<h3>Drops over time, by grace period</h3>{timelines}
<h3>What each grace period keeps</h3>{candidates}
{stragglers}
</section>"#
    )
}

fn asides(texts: &[String]) -> String {
    texts.iter().map(|text| format!(r#"<p class="aside">{}</p>"#, escape(text))).join("\n")
}

fn table(Table { layout, rows }: Table) -> String {
    let line = |(index, row): (usize, &Vec<String>)| {
        let tag = if index == 0 { "th" } else { "td" };
        let cells =
            row.iter().zip(layout.chars()).zip(&rows[0]).filter(|(_, heading)| !heading.is_empty());
        let mut cells = cells.map(|((cell, side), _)| {
            let class = if side == '>' { r#" class="number""# } else { "" };
            format!("<{tag}{class}>{}</{tag}>", escape(cell))
        });
        format!("<tr>{}</tr>\n", cells.join(""))
    };
    format!(
        "<div class=\"table\"><table>\n{}</table></div>",
        rows.iter().enumerate().map(line).join("")
    )
}

/// For an element's content.
pub(super) fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
