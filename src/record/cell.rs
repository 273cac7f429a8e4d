//! One value of a record before it has a type, and ksqlDB's coercions of it.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;

use super::{json, number};

/// How much of a value a message quotes, in bytes.
const EXCERPT: usize = 60;

#[derive(Debug, Clone, Default)]
pub(super) enum Cell<'a> {
    #[default]
    Null,
    /// Valid JSON other than `null`, with no space around it.
    Json(&'a str),
    /// A DELIMITED field, or the name of a JSON field.
    Text(Cow<'a, str>),
    /// A payload in the KAFKA format.
    Binary(&'a [u8]),
}

impl<'a> Cell<'a> {
    pub fn from_json(json: &'a str) -> Self {
        if json == "null" { Self::Null } else { Self::Json(json) }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn json(&self) -> Option<&'a str> {
        match self {
            Self::Json(json) => Some(json),
            _ => None,
        }
    }

    /// Every cell can be a STRING.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Null => "null".into(),
            Self::Json(json) => json::to_text(json),
            Self::Text(text) => text.as_ref().into(),
            Self::Binary(bytes) => String::from_utf8_lossy(bytes),
        }
    }

    /// JSON must say `true` or `false`. As in `Boolean.parseBoolean`, any other text is false.
    pub fn boolean(&self) -> Option<bool> {
        match self {
            Self::Json(json) => json.parse().ok(),
            Self::Text(text) => Some(text.eq_ignore_ascii_case("true")),
            _ => None,
        }
    }

    /// A JSON number loses its fraction, but text with one is refused. ksqlDB wraps a number that
    /// is too large; here it is refused too.
    pub fn integer<N: TryFrom<i64>>(&self) -> Option<N> {
        let value = match self {
            Self::Json(json) if !json.starts_with('"') => number::truncated(json)?,
            Self::Binary(bytes) if bytes.len() != size_of::<N>() => return None,
            Self::Binary(bytes) => match <[u8; 4]>::try_from(*bytes) {
                Ok(bytes) => i32::from_be_bytes(bytes).into(),
                Err(_) => i64::from_be_bytes((*bytes).try_into().ok()?),
            },
            _ => self.text().parse().ok()?,
        };
        value.try_into().ok()
    }

    pub fn double(&self) -> Option<f64> {
        match self {
            Self::Binary(bytes) => (*bytes).try_into().ok().map(f64::from_be_bytes),
            _ => number::double(&self.text()),
        }
    }

    pub fn bytes(&self) -> Option<Cow<'a, [u8]>> {
        let base64 = match self {
            Self::Binary(bytes) => return Some((*bytes).into()),
            Self::Json(json) => json::unquote(json)?,
            _ => self.text(),
        };
        let decode = |text: &[u8]| STANDARD_PAD_INDIFFERENT.decode(text).ok().map(Cow::Owned);
        decode(base64.as_bytes()).or_else(|| {
            // Java's MIME encoder breaks long lines.
            decode(&base64.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect::<Vec<_>>())
        })
    }

    /// The start of the value, for a message.
    pub fn excerpt(&self) -> String {
        match self {
            Self::Json(json) => excerpt(json),
            Self::Binary(bytes) => format!("a payload of {} bytes", bytes.len()),
            _ => format!("'{}'", excerpt(&self.text())),
        }
    }
}

pub(crate) fn excerpt(text: &str) -> String {
    let (start, rest) = text.split_at(text.floor_char_boundary(EXCERPT));
    format!("{start}{}", if rest.is_empty() { "" } else { "…" })
}
