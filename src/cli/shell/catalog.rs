//! SHOW, DESCRIBE and PRINT.

use console::{Term, style, truncate_str};
use itertools::Itertools;
use rowtime_udfs::types::sql_name;

use crate::cli::grid::aligned;
use crate::plan::{Described, Outline};
use crate::record::WindowKind;
use crate::reference::functions;
use crate::sink::printable;
use crate::sql::ast::{Ident, RelationKind};
use crate::sql::{Span, SqlError, SqlResult};

pub(super) fn show(outline: &Outline, subject: &Ident) -> SqlResult<String> {
    let relations = |heading, kind| {
        let row = |relation: &Described| {
            let keys =
                relation.columns[..relation.key_columns].iter().map(|(name, _)| name).join(", ");
            let origin = if relation.is_written { "a query" } else { "input" };
            vec![
                relation.name.clone(),
                relation.topic.clone(),
                keys,
                window(relation).into(),
                origin.into(),
            ]
        };
        let rows = outline.relations.iter().filter(|relation| relation.kind == kind).map(row);
        listing(&[heading, "Topic", "Key", "Windows", "From"], rows)
    };
    Ok(match &*subject.name {
        "STREAMS" => relations("Stream", RelationKind::Stream),
        "TABLES" => relations("Table", RelationKind::Table),
        "TOPICS" => {
            let rows = outline.relations.iter().map(|it| vec![it.topic.clone(), it.name.clone()]);
            listing(&["Topic", "Stream or table"], rows.sorted())
        }
        "FUNCTIONS" => {
            let rows = functions().map(|(kind, entry)| {
                vec![entry.name.into(), kind.into(), entry.description.split_whitespace().join(" ")]
            });
            let (text, width) = (
                listing(&["Function", "Kind", "Description"], rows.sorted()),
                Term::stdout().size_checked(),
            );
            let cut = |line| {
                truncate_str(line, width.map_or(usize::MAX, |(_, width)| width.into()), "…") + "\n"
            };
            text.lines().map(cut).collect()
        }
        other => {
            return Err(SqlError::new(format!("there are no {other} to show"), subject.span)
                .with_help("SHOW lists STREAMS, TABLES, TOPICS or FUNCTIONS"));
        }
    })
}

pub(super) fn describe(relation: &Described) -> String {
    let key = if relation.kind == RelationKind::Table { "primary key" } else { "key" };
    let rows = relation.columns.iter().enumerate().map(|(index, (name, data_type))| {
        let is_time = relation.time_column.as_ref() == Some(name);
        let roles = [(index < relation.key_columns).then_some(key), is_time.then_some("ROWTIME")];
        vec![name.clone(), sql_name(data_type), roles.into_iter().flatten().join(", ")]
    });
    let Described { name, kind, topic, .. } = relation;
    let windows =
        relation.window.map(|_| format!(", in {} windows", window(relation))).unwrap_or_default();
    let title = format!("{name} is a {kind} on the topic '{topic}'{windows}.");
    format!("{}\n{}", printable(&title), listing(&["Column", "Type", ""], rows))
}

pub(super) fn describe_function(name: &Ident) -> SqlResult<String> {
    let entries = functions().filter(|(_, entry)| entry.name == name.name);
    let mut texts = entries.map(|(_, it)| {
        format!("{}\n\n{}\n\n{}\n", style(it.syntax).bold(), it.description, it.example)
    });
    Some(texts.join("\n")).filter(|text| !text.is_empty()).ok_or_else(|| {
        let error = SqlError::new(format!("unknown function {name}"), name.span);
        error.suggest(&name.name, functions().map(|(_, entry)| entry.name))
    })
}

/// The push query that gives each record of `topic`, or else of the stream or table of that name.
pub(super) fn select_topic(
    outline: &Outline,
    topic: &str,
    limit: Option<usize>,
    span: Span,
) -> SqlResult<String> {
    let all = || outline.relations.iter();
    let relation =
        all().find(|it| it.topic == topic).or_else(|| all().find(|it| it.answers_to(topic)));
    let relation = relation.ok_or_else(|| {
        SqlError::new(format!("no stream or table has the topic '{topic}'"), span)
            .suggest(topic, all().map(|it| &it.topic))
    })?;
    let limit = limit.map(|rows| format!(" LIMIT {rows}")).unwrap_or_default();
    Ok(format!(
        "SELECT ROWTIME, * FROM `{}` EMIT CHANGES{limit};",
        relation.name.replace('`', "``")
    ))
}

fn window(relation: &Described) -> &'static str {
    match relation.window {
        None => "",
        Some(WindowKind::Time { .. }) => "time",
        Some(WindowKind::Session) => "session",
    }
}

fn listing(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows = rows
        .map(|row| row.iter().map(|cell| printable(cell).into_owned()).collect_vec())
        .collect_vec();
    if rows.is_empty() {
        return "There are none.\n".into();
    }
    let titles = heading.iter().map(|title| style(title).bold().to_string()).collect();
    aligned("", &"<".repeat(heading.len()), &[vec![titles], rows].concat())
}
