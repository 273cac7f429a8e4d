//! JSON read in place. No tree is built, so numbers keep their digits and depth costs no stack.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Deserializer};
use serde_json::value::RawValue;

use crate::kernel::{Miss, Row};

/// The text of one valid JSON value.
#[derive(Clone, Copy)]
pub(super) struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    /// The value at the start of `text`. Like Jackson, it ignores what follows, and blank text is NULL.
    pub fn parse(text: &'a str) -> Row<Self> {
        match serde_json::Deserializer::from_str(text).into_iter::<&RawValue>().next() {
            Some(value) => Ok(Self(value.map_err(invalid)?.get())),
            None => Err(Miss::Null),
        }
    }

    pub fn text(self) -> &'a str {
        self.0
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    /// The contents of a string; NULL for any other value.
    pub fn string(self) -> Row<Cow<'a, str>> {
        let inside =
            self.0.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).ok_or(Miss::Null)?;
        if inside.contains('\\') {
            serde_json::from_str(self.0).map_err(invalid)
        } else {
            Ok(inside.into())
        }
    }

    /// Visits the elements of an array; NULL for any other value.
    pub fn elements(self, mut visit: impl FnMut(Json<'a>)) -> Row<()> {
        if self.is_array() { self.children(|_, element| visit(element)) } else { Err(Miss::Null) }
    }

    /// Visits the names and values of an object; NULL for any other value.
    pub fn members(self, visit: impl FnMut(Cow<'a, str>, Json<'a>)) -> Row<()> {
        if self.is_object() { self.children(visit) } else { Err(Miss::Null) }
    }

    fn children(self, visit: impl FnMut(Cow<'a, str>, Json<'a>)) -> Row<()> {
        serde_json::Deserializer::from_str(self.0).deserialize_any(Children(visit)).map_err(invalid)
    }

    /// Appends a string's contents, or any other value as compact JSON.
    pub fn push_unquoted(self, out: &mut String) -> Row<()> {
        match self.string() {
            Err(Miss::Null) => self.push_compact(out)?,
            contents => out.push_str(&contents?),
        }
        Ok(())
    }

    /// Appends the value with no white space and no needless escapes.
    pub fn push_compact(self, out: &mut String) -> Row<()> {
        let mut rest = self.0;
        loop {
            let (between, quoted) = rest.split_at(rest.find('"').unwrap_or(rest.len()));
            out.extend(between.split_ascii_whitespace());
            if quoted.is_empty() {
                return Ok(());
            }
            let string = Json::parse(quoted)?;
            push_quoted(&string.string()?, out);
            rest = &quoted[string.0.len()..];
        }
    }
}

/// Appends text as a JSON string, escaped as Jackson does it.
pub(super) fn push_quoted(text: &str, out: &mut String) {
    out.push('"');
    let mut rest = text;
    while let Some(at) = rest.bytes().position(|byte| byte < b' ' || byte == b'"' || byte == b'\\')
    {
        out.push_str(&rest[..at]);
        match rest.as_bytes()[at] {
            b'"' => out.push_str("\\\""),
            b'\\' => out.push_str(r"\\"),
            b'\n' => out.push_str(r"\n"),
            b'\r' => out.push_str(r"\r"),
            b'\t' => out.push_str(r"\t"),
            0x08 => out.push_str(r"\b"),
            0x0C => out.push_str(r"\f"),
            other => out.push_str(&format!(r"\u{other:04X}")),
        }
        rest = &rest[at + 1..];
    }
    out.push_str(rest);
    out.push('"');
}

fn invalid(error: serde_json::Error) -> Miss {
    Miss::Failed(format!("invalid JSON: {error}"))
}

/// A member's name, borrowed unless it has escapes.
#[derive(serde::Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// Passes each child to a closure. An array's children have empty names.
struct Children<F>(F);

impl<'a, F: FnMut(Cow<'a, str>, Json<'a>)> de::Visitor<'a> for Children<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: de::SeqAccess<'a>>(mut self, mut elements: A) -> Result<(), A::Error> {
        while let Some(element) = elements.next_element::<&RawValue>()? {
            self.0("".into(), Json(element.get()));
        }
        Ok(())
    }

    fn visit_map<A: de::MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
        while let Some((Name(name), value)) = members.next_entry::<Name, &RawValue>()? {
            self.0(name, Json(value.get()));
        }
        Ok(())
    }
}
