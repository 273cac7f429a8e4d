//! Completion, highlighting, and when Enter ends a statement.

use std::borrow::Cow;

use console::Style;
use itertools::Itertools;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};

use crate::plan::Outline;
use crate::reference::functions;
use crate::sql::{self, TokenKind};

const KEYWORDS: &str = "\
    ADVANCE ALTER AND ARRAY AS BETWEEN BIGINT BOOLEAN BY BYTES CASE CAST CHANGES CREATE DATE DAY DAYS DECIMAL DEFINE \
    DESCRIBE DOUBLE DROP ELSE EMIT END EXISTS EXPLAIN FALSE FINAL FOR FROM FULL FUNCTION FUNCTIONS GRACE GROUP HAVING \
    HOPPING HOUR HOURS IF IN INNER INSERT INT INTEGER INTO IS JOIN KAFKA_TOPIC KEY KEY_FORMAT LEFT LIKE LIMIT MAP \
    MILLISECONDS MINUTE MINUTES MONTH MONTHS NOT NULL OF OFFSET ON OR OUTER PARTITION PATH PERIOD PRIMARY PRINT REPLACE \
    RETENTION RIGHT ROWOFFSET ROWPARTITION ROWTIME RUN SCRIPT SECOND SECONDS SELECT SESSION SET SHOW SIZE STREAM STREAMS \
    STRING STRUCT SYSTEM_TIME TABLE TABLES THEN TIME TIMESTAMP TOPICS TRUE TUMBLING TYPE UNDEFINE UNSET VALUES \
    VALUE_FORMAT VARCHAR WEEK WEEKS WHEN WHERE WINDOW WINDOWEND WINDOWSTART WITH WITHIN ZONE";

/// Only a stream or a table can follow these.
const BEFORE_RELATION: [&str; 5] = ["FROM", "JOIN", "INTO", "DESCRIBE", "PRINT"];

pub(super) struct Assistant {
    relations: Vec<String>,
    columns: Vec<String>,
}

impl Assistant {
    pub fn new(outline: &Outline) -> Self {
        let columns = outline.relations.iter().flat_map(|relation| &relation.columns);
        Self {
            relations: outline.relations.iter().map(|relation| relation.name.clone()).collect(),
            columns: columns.map(|(name, _)| name.clone()).collect(),
        }
    }

    /// Where the word that ends `typed` starts, and what it may become, in its own letter case.
    fn words(&self, typed: &str) -> (usize, Vec<String>) {
        let start = typed.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len();
        let (word, previous) = (&typed[start..], sql::tokens(&typed[..start]).last());
        let mut names = self.relations.iter().map(String::as_str).collect_vec();
        if !previous.is_some_and(|token| BEFORE_RELATION.contains(&&*token.text)) {
            names.extend(self.columns.iter().map(String::as_str).chain(KEYWORDS.split(' ')));
            names.extend(functions().map(|(_, entry)| entry.name));
        }
        let spell = |name: &str| {
            let is_plain = sql::tokens(name)
                .next()
                .is_some_and(|it| it.kind == TokenKind::Word && it.text == name);
            match (is_plain, word.chars().any(char::is_uppercase)) {
                (false, _) => format!("`{}`", name.replace('`', "``")),
                (true, true) => name.into(),
                (true, false) => name.to_lowercase(),
            }
        };
        let upper = word.to_uppercase();
        names.retain(|name| {
            name.to_uppercase().starts_with(&upper) && !name.contains(char::is_control)
        });
        (start, names.into_iter().map(spell).sorted().dedup().collect())
    }
}

impl Completer for Assistant {
    type Candidate = Pair;

    /// Inside quotes, the names of files.
    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let lexed = sql::tokens(&line[..cursor]).last().map_or(0, |token| token.span.end);
        let rest = line[lexed..cursor].trim_start();
        if rest.starts_with('\'') {
            let (start, files) = FilenameCompleter::new().complete_path(rest, rest.len())?;
            return Ok((cursor - rest.len() + start, files));
        }
        let (start, words) = self.words(&line[..cursor]);
        Ok((
            start,
            words
                .into_iter()
                .map(|word| Pair { display: word.clone(), replacement: word })
                .collect(),
        ))
    }
}

impl Highlighter for Assistant {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        let (mut styled, mut done) = (String::new(), 0);
        for token in sql::tokens(line) {
            let style = match token.kind {
                TokenKind::Word if KEYWORDS.split(' ').contains(&&*token.text) => {
                    Style::new().blue().bold()
                }
                TokenKind::String => Style::new().green(),
                TokenKind::Number => Style::new().magenta(),
                _ => continue,
            };
            styled += &format!(
                "{}{}",
                &line[done..token.span.start],
                style.apply_to(&line[token.span.range()])
            );
            done = token.span.end;
        }
        (styled + &line[done..]).into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}

impl Validator for Assistant {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_ready = sql::statements(context.input()).last().is_none_or(|last| {
            last.is_complete || matches!(&*last.first_word, "HELP" | "EXIT" | "QUIT")
        });
        Ok(if is_ready { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for Assistant {
    type Hint = String;
}

impl Helper for Assistant {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn completes_in_the_typed_case_and_quotes_what_needs_it() {
        let assistant =
            Assistant { relations: vec!["ORDERS".into()], columns: vec!["order id".into()] };
        assert_eq!(assistant.words("SELECT * FROM or"), (14, vec!["orders".into()]));
        assert_eq!(assistant.words("SELECT ORD"), (7, vec!["ORDERS".into(), "`order id`".into()]));
        assert_eq!(assistant.words("window tumb").1, ["tumbling"]);
    }
}
