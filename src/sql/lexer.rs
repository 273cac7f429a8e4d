//! Text to tokens.

use super::{Span, SqlError, SqlResult};

/// Longer symbols come first.
const SYMBOLS: [&str; 24] = [
    "<>", "!=", "<=", ">=", "||", ":=", "->", "=>", "=", "<", ">", "+", "-", "*", "/", "%", "(",
    ")", "[", "]", ",", ".", ";", ":",
];

#[derive(Debug, Clone)]
pub(crate) struct Token {
    pub kind: TokenKind,
    /// A word is in upper case, and quoted text has lost its quotes.
    pub text: String,
    pub span: Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TokenKind {
    Word,
    QuotedName,
    String,
    Number,
    Symbol,
    /// A word with a `${variable}` in it, as written.
    Template,
    End,
}

pub(super) struct Lexer<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: text.len() - text.trim_start_matches('\u{feff}').len() }
    }

    /// The next token, and [`TokenKind::End`] for ever after the last.
    pub fn next_token(&mut self) -> SqlResult<Token> {
        self.skip_blanks()?;
        let (start, rest) = (self.at, &self.text[self.at..]);
        let (word, number) = (word_len(rest), number_len(rest));
        let (kind, len, text) = match rest.chars().next() {
            None => (TokenKind::End, 0, String::new()),
            Some(quote @ ('\'' | '"' | '`')) => {
                let (len, text) = unquote(rest, quote)
                    .ok_or_else(|| self.error(format!("this {quote} is never closed")))?;
                (if quote == '\'' { TokenKind::String } else { TokenKind::QuotedName }, len, text)
            }
            _ if number > 0 && number >= word => (TokenKind::Number, number, rest[..number].into()),
            _ if rest[..word].contains('$') => (TokenKind::Template, word, rest[..word].into()),
            _ if word > 0 => (TokenKind::Word, word, rest[..word].to_uppercase()),
            Some(other) => {
                let symbol = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol));
                let symbol =
                    symbol.ok_or_else(|| self.error(format!("unexpected character {other:?}")))?;
                (TokenKind::Symbol, symbol.len(), symbol.into())
            }
        };
        self.at += len;
        Ok(Token { kind, text, span: Span { start, end: self.at } })
    }

    fn skip_blanks(&mut self) -> SqlResult<()> {
        loop {
            let rest = self.text[self.at..].trim_start();
            self.at = self.text.len() - rest.len();
            if rest.starts_with("--") {
                self.at += rest.find(['\n', '\r']).unwrap_or(rest.len());
            } else if let Some(comment) = rest.strip_prefix("/*") {
                let len = comment.find("*/");
                self.at += len.ok_or_else(|| self.error("this comment is never closed"))? + 4;
            } else {
                return Ok(());
            }
        }
    }

    fn error(&self, message: impl Into<String>) -> SqlError {
        SqlError::new(message, Span { start: self.at, end: self.at + 1 })
    }
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '@'
}

/// The name in the `${name}` that starts `text`.
pub(super) fn variable_at(text: &str) -> Option<&str> {
    let inside = text.strip_prefix("${")?;
    let (name, rest) = inside.split_at(inside.find(|c| !is_word_char(c))?);
    rest.starts_with('}').then_some(name)
}

fn word_len(text: &str) -> usize {
    let mut rest = text.trim_start_matches(is_word_char);
    while let Some(name) = variable_at(rest) {
        rest = rest[name.len() + "${}".len()..].trim_start_matches(is_word_char);
    }
    text.len() - rest.len()
}

fn number_len(text: &str) -> usize {
    fn after_digits(text: &str) -> &str {
        text.trim_start_matches(|c: char| c.is_ascii_digit())
    }
    let rest = after_digits(text);
    let rest = rest.strip_prefix('.').map_or(rest, after_digits);
    if matches!(&text[..text.len() - rest.len()], "" | ".") {
        return 0;
    }
    let exponent = rest.strip_prefix(['e', 'E']).map(|e| e.strip_prefix(['+', '-']).unwrap_or(e));
    let exponent = exponent.filter(|digits| digits.starts_with(|c: char| c.is_ascii_digit()));
    text.len() - exponent.map_or(rest, after_digits).len()
}

/// The length and contents of the quoted text that starts `text`. A doubled quote stands for one.
fn unquote(text: &str, quote: char) -> Option<(usize, String)> {
    let (mut contents, mut rest) = (String::new(), &text[1..]);
    loop {
        let (part, after) = rest.split_once(quote)?;
        contents.push_str(part);
        let Some(after) = after.strip_prefix(quote) else {
            return Some((text.len() - after.len(), contents));
        };
        contents.push(quote);
        rest = after;
    }
}
