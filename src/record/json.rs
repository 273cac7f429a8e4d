//! Walks JSON text one level at a time, leaving the values beneath as text.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use serde::de::{Deserializer as _, Visitor};
use serde_json::Deserializer;

use super::cursor::Cursor;

/// JSON nested deeper than this goes into a STRING column as it was written.
const MAX_REWRITE_DEPTH: usize = 32;

/// Calls `each` with the name and the JSON of every field, or gives `None` for a non-object.
pub(crate) fn fields<'a>(json: &'a str, mut each: impl FnMut(Cow<'a, str>, &'a str)) -> Option<()> {
    let mut cursor = Cursor::new(json);
    cursor.items(b'{', b'}', |cursor| {
        let name = match cursor.plain_string() {
            Some(contents) => contents.into(),
            None => unquote(cursor.value()?)?,
        };
        cursor.take(b':').then(|| cursor.value())?.map(|value| each(name, value))
    })?;
    cursor.peek().is_none().then_some(())
}

/// Calls `each` with the JSON of every element, or gives `None` for a non-array.
pub(crate) fn elements<'a>(json: &'a str, mut each: impl FnMut(&'a str)) -> Option<()> {
    Cursor::new(json).items(b'[', b']', |cursor| cursor.value().map(&mut each))
}

/// The contents of a valid JSON string, or `None` for other JSON.
#[inline]
pub(crate) fn unquote(json: &str) -> Option<Cow<'_, str>> {
    let contents = json.strip_prefix('"')?.strip_suffix('"')?;
    if !contents.bytes().fold(false, |found, byte| found | (byte == b'\\')) {
        return Some(contents.into());
    }
    // Read as bytes, so that half of a surrogate pair costs one character and not the record.
    Deserializer::from_str(json).deserialize_bytes(Lossy).ok()
}

/// Any JSON value as a STRING column holds it.
///
/// As in `KsqlJsonDeserializer`, an object is compact JSON, while an array is
/// written like `[a, b]`, without quotes.
pub(super) fn to_text(json: &str) -> Cow<'_, str> {
    to_text_at(json, 0)
}

fn to_text_at(json: &str, depth: usize) -> Cow<'_, str> {
    match json.as_bytes().first() {
        Some(b'{') => compact(json, depth),
        Some(b'[') if depth < MAX_REWRITE_DEPTH => {
            let mut parts = Vec::new();
            elements(json, |element| parts.push(to_text_at(element, depth + 1)));
            format!("[{}]", parts.join(", ")).into()
        }
        _ => unquote(json).unwrap_or(json.into()),
    }
}

fn compact(json: &str, depth: usize) -> Cow<'_, str> {
    match json.as_bytes().first() {
        Some(b'{') if depth < MAX_REWRITE_DEPTH => {
            let mut distinct = IndexMap::new();
            fields(json, |name, value| _ = distinct.insert(name, value));
            let parts = distinct.into_iter().map(|(name, value)| {
                format!("{}:{}", serde_json::Value::from(name), compact(value, depth + 1))
            });
            format!("{{{}}}", parts.collect::<Vec<_>>().join(",")).into()
        }
        Some(b'[') if depth < MAX_REWRITE_DEPTH => {
            let mut parts = Vec::new();
            elements(json, |element| parts.push(compact(element, depth + 1)));
            format!("[{}]", parts.join(",")).into()
        }
        _ => json.into(),
    }
}

struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = Cow<'static, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned().into())
    }
}
