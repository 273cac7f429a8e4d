//! Functions of URLs.

use std::borrow::Cow;

use arrow::datatypes::DataType::{self, Int32, Utf8};
use arrow::datatypes::Int32Type;
use datafusion_common::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::java::Uri;
use crate::kernel::overload::{fixed, rewrite};
use crate::kernel::{Batch, Miss, Row};
use crate::{Call, Family, Function, Outcome};

/// What `URLEncoder` escapes.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'*').remove(b'_');

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "URL_DECODE_PARAM",
        family: Family::Urls,
        syntax: "URL_DECODE_PARAM(STRING)",
        description: "Reverses `URL_ENCODE_PARAM`. A `%` without two hexadecimal digits fails.",
        example: "URL_DECODE_PARAM('caf%C3%A9+noir') => café noir",
        overload: |given| rewrite(given, decode_parameter),
    },
    Function {
        name: "URL_ENCODE_PARAM",
        family: Family::Urls,
        syntax: "URL_ENCODE_PARAM(STRING)",
        description: "Text escaped for a query string: a space becomes `+`, and all but ASCII \
            letters, digits and `.-*_` become `%XX`.",
        example: "URL_ENCODE_PARAM('a&b c') => a%26b+c",
        overload: |given| rewrite(given, encode_parameter),
    },
    Function {
        name: "URL_EXTRACT_FRAGMENT",
        family: Family::Urls,
        syntax: "URL_EXTRACT_FRAGMENT(STRING)",
        description: "The decoded part after `#`, or NULL.",
        example: "URL_EXTRACT_FRAGMENT('https://example.com/a#top') => top",
        overload: |given| extract(given, |uri| uri.fragment.map(decode)),
    },
    Function {
        name: "URL_EXTRACT_HOST",
        family: Family::Urls,
        syntax: "URL_EXTRACT_HOST(STRING)",
        description: "The host, or NULL. Like the other `URL_EXTRACT` functions, it fails on \
            text that is not a URI, such as text with a space.",
        example: "URL_EXTRACT_HOST('https://me@example.com:8443/a') => example.com",
        overload: |given| extract(given, |uri| uri.host.map(Cow::from)),
    },
    Function {
        name: "URL_EXTRACT_PARAMETER",
        family: Family::Urls,
        syntax: "URL_EXTRACT_PARAMETER(STRING, name STRING)",
        description: "The value of the first query parameter of that name: empty if it has none, \
            NULL if it is not there. The query is decoded before it is split, and `+` \
            is left as it is.",
        example: "URL_EXTRACT_PARAMETER('/search?q=tea&page=2', 'page') => 2",
        overload: |given| fixed(given, &[Utf8, Utf8], Utf8, parameter),
    },
    Function {
        name: "URL_EXTRACT_PATH",
        family: Family::Urls,
        syntax: "URL_EXTRACT_PATH(STRING)",
        description: "The decoded path, which may be empty.",
        example: "URL_EXTRACT_PATH('https://example.com/a%20b?q') => /a b",
        overload: |given| extract(given, |uri| uri.path.map(decode)),
    },
    Function {
        name: "URL_EXTRACT_PORT",
        family: Family::Urls,
        syntax: "URL_EXTRACT_PORT(STRING)",
        description: "The port as an INT, or NULL if none is written.",
        example: "URL_EXTRACT_PORT('https://example.com:8443/') => 8443",
        overload: |given| fixed(given, &[Utf8], Int32, port),
    },
    Function {
        name: "URL_EXTRACT_PROTOCOL",
        family: Family::Urls,
        syntax: "URL_EXTRACT_PROTOCOL(STRING)",
        description: "The scheme, or NULL.",
        example: "URL_EXTRACT_PROTOCOL('ftp://example.com') => ftp",
        overload: |given| extract(given, |uri| uri.scheme.map(Cow::from)),
    },
    Function {
        name: "URL_EXTRACT_QUERY",
        family: Family::Urls,
        syntax: "URL_EXTRACT_QUERY(STRING)",
        description: "The decoded part between `?` and `#`, or NULL.",
        example: "URL_EXTRACT_QUERY('/search?q=tea#top') => q=tea",
        overload: |given| extract(given, |uri| uri.query.map(decode)),
    },
];

/// The message leaves the text out, since URLs often carry passwords and tokens.
fn parse(text: &str) -> Row<Uri<'_>> {
    Ok(Uri::parse(text).ok_or("the text is not a valid URI")?)
}

fn decode(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

fn extract(given: &[DataType], part: fn(Uri<'_>) -> Option<Cow<'_, str>>) -> Option<Call> {
    rewrite(given, move |text, out| {
        out.push_str(&part(parse(text)?).ok_or(Miss::Null)?);
        Ok(())
    })
}

fn port(batch: &Batch) -> Result<Outcome> {
    let texts = batch.strings(0)?;
    batch.map_numbers::<Int32Type>(|row| parse(texts.at(row)?)?.port.ok_or(Miss::Null))
}

fn parameter(batch: &Batch) -> Result<Outcome> {
    let (texts, names) = (batch.strings(0)?, batch.strings(1)?);
    batch.map_strings(|row, out| {
        let (text, wanted) = (texts.at(row)?, names.at(row)?);
        let query = decode(parse(text)?.query.ok_or(Miss::Null)?);
        let mut parameters =
            query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        out.push_str(parameters.find(|(name, _)| *name == wanted).ok_or(Miss::Null)?.1);
        Ok(())
    })
}

fn encode_parameter(text: &str, out: &mut String) -> Row<()> {
    out.extend(
        utf8_percent_encode(text, ESCAPED).map(|piece| if piece == "%20" { "+" } else { piece }),
    );
    Ok(())
}

fn decode_parameter(text: &str, out: &mut String) -> Row<()> {
    let is_escape = |after: &str| {
        after.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    };
    if !text.split('%').skip(1).all(is_escape) {
        return Err("a % is not followed by two hexadecimal digits".into());
    }
    for (index, word) in text.split('+').enumerate() {
        if index > 0 {
            out.push(' ');
        }
        out.push_str(&decode(word));
    }
    Ok(())
}
