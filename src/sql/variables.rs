//! `${variables}`. They are replaced within one token, so a value can never add syntax.

use std::collections::HashMap;

use super::lexer::{Lexer, Token, TokenKind, variable_at};
use super::{SqlError, SqlResult};

/// The most text that variables may add to a script, in bytes.
const MAX_EXPANSION: usize = 16 << 20;

/// Names match in any letter case.
#[derive(Debug, Default)]
pub(super) struct Variables {
    values: HashMap<String, String>,
    expanded_bytes: usize,
}

impl Variables {
    pub fn define(&mut self, name: &str, value: &str) {
        self.values.insert(name.to_uppercase(), value.into());
    }

    pub fn undefine(&mut self, name: &str) {
        self.values.remove(&name.to_uppercase());
    }

    /// `token` with its variables replaced. It keeps its span.
    pub fn substitute(&mut self, token: Token) -> SqlResult<Token> {
        match token.kind {
            TokenKind::String | TokenKind::QuotedName if token.text.contains("${") => {
                Ok(Token { text: self.expand(&token)?, ..token })
            }
            TokenKind::Template => single_token(&self.expand(&token)?)
                .map(|single| Token { span: token.span, ..single })
                .ok_or_else(|| {
                    SqlError::new("this variable's value is not one name or literal", token.span)
                        .with_help("to use it as text, write it in quotes: '${name}'")
                }),
            _ => Ok(token),
        }
    }

    /// In quotes, `$${name}` and an undefined `${name}` both give the text `${name}`.
    fn expand(&mut self, token: &Token) -> SqlResult<String> {
        let (mut text, mut rest) = (String::new(), token.text.as_str());
        while let Some(at) = rest.find("${") {
            let (before, from) = rest.split_at(at);
            let escaped = before.strip_suffix('$');
            text.push_str(escaped.unwrap_or(before));
            let name = variable_at(from).filter(|_| escaped.is_none());
            let (value, len) = match name.map(|name| (name, self.values.get(&name.to_uppercase())))
            {
                Some((name, Some(value))) => (value.as_str(), name.len() + "${}".len()),
                Some((name, None)) if token.kind == TokenKind::Template => {
                    return Err(SqlError::new(format!("{name} is not defined"), token.span)
                        .with_help(format!("write DEFINE {name} = '…'; or pass --define {name}=…"))
                        .suggest(name, self.values.keys()));
                }
                _ => ("${", "${".len()),
            };
            self.expanded_bytes += value.len();
            if self.expanded_bytes > MAX_EXPANSION {
                return Err(SqlError::new("variables add over 16 MiB to the script", token.span));
            }
            text.push_str(value);
            rest = &from[len..];
        }
        Ok(text + rest)
    }
}

/// The name or literal that is all of `text`.
fn single_token(text: &str) -> Option<Token> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let token = Lexer::new(unsigned).next_token().ok()?;
    match token.kind {
        _ if token.span.range() != (0..unsigned.len()) => None,
        TokenKind::Number => Some(Token { text: text.into(), ..token }),
        TokenKind::Word | TokenKind::QuotedName | TokenKind::String if unsigned == text => {
            Some(token)
        }
        _ => None,
    }
}
