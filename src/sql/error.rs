//! A fault in a script, and how it is shown.

use std::ops::Range;

/// How much of a long line is shown on each side of a fault, in characters.
const CONTEXT: usize = 60;

/// A range of bytes in the script as the user wrote it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end.max(self.end) }
    }

    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }
}

/// What is wrong with a script, where, and how to put it right.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct SqlError {
    pub message: String,
    pub span: Span,
    pub help: Option<String>,
}

pub(crate) type SqlResult<T> = Result<T, SqlError>;

impl SqlError {
    pub fn new(message: impl Into<String>, span: Span) -> Self {
        Self { message: message.into(), span, help: None }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Offers the candidate nearest to `name`, if one is near, in place of any other help.
    pub fn suggest<S: AsRef<str>>(
        self,
        name: &str,
        candidates: impl IntoIterator<Item = S>,
    ) -> Self {
        let upper = name.to_uppercase();
        let scored = candidates.into_iter().map(|candidate| {
            let text = candidate.as_ref().to_uppercase();
            let near_in_length = text.len().abs_diff(upper.len()) <= upper.len().min(32);
            let comparable = near_in_length && upper.len() <= 256;
            (if comparable { strsim::osa_distance(&upper, &text) } else { usize::MAX }, candidate)
        });
        match scored.min_by_key(|(distance, _)| *distance) {
            Some((distance, nearest)) if distance <= (upper.len() + 1) / 3 => {
                self.with_help(format!("did you mean {}?", nearest.as_ref()))
            }
            _ => self,
        }
    }

    /// The message, then the file, line and column, the line with a caret beneath it, and the help.
    pub fn render(&self, file: &str, script: &str) -> String {
        let start = script.floor_char_boundary(self.span.start);
        let (before, after) = script.split_at(start);
        let number = (before.matches('\n').count() + 1).to_string();
        let before: Vec<char> = before.rsplit('\n').next().unwrap_or_default().chars().collect();
        let after = after.lines().next().unwrap_or_default();
        let marked = after.char_indices().take_while(|(at, _)| start + at < self.span.end);
        let marked = marked.take(CONTEXT).count().max(1);

        let hidden = before.len().saturating_sub(CONTEXT);
        let mut line = if hidden > 0 { vec!['…'] } else { Vec::new() };
        line.extend(&before[hidden..]);
        let caret = " ".repeat(line.len()) + &"^".repeat(marked);
        let mut rest = after.chars();
        line.extend(rest.by_ref().take(marked + CONTEXT));
        line.extend(rest.next().map(|_| '…'));
        let line: String = line.into_iter().map(|c| if c.is_control() { ' ' } else { c }).collect();

        let (pad, column, message) = (" ".repeat(number.len()), before.len() + 1, &self.message);
        let help = self.help.as_ref().map(|help| format!("\n{pad} = help: {help}"));
        format!(
            "{message}\n{pad}--> {file}:{number}:{column}\n{pad} |\n{number} | {line}\n{pad} | {caret}{}",
            help.unwrap_or_default()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn error_shows_its_line_with_a_caret_and_a_near_name() {
        let error = SqlError::new("unknown column ZPI", Span { start: 16, end: 19 });
        let error = error.suggest("ZPI", ["ID", "ZIP"]);
        assert_eq!(
            error.render("a.sql", "-- café\nSELECT zpi FROM s;"),
            "unknown column ZPI\n --> a.sql:2:8\n  |\n2 | SELECT zpi FROM s;\n  |        ^^^\n  = help: did you mean ZIP?"
        );
    }

    #[test]
    fn long_line_is_cut_around_the_fault() {
        let error = SqlError::new("wrong", Span { start: 5000, end: 5001 });
        assert!(error.render("a.sql", &"x".repeat(10_000)).len() < 300);
    }
}
