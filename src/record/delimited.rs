//! The DELIMITED format: one line, quoted as Apache Commons CSV does it.

use std::borrow::Cow;

/// Calls `each` with every field of the first line in `text`.
pub(super) fn split<'a>(
    text: &'a str,
    delimiter: char,
    mut each: impl FnMut(Cow<'a, str>),
) -> Result<(), &'static str> {
    let ends_field = |c| c == delimiter || c == '\n' || c == '\r';
    let mut rest = text.trim_start_matches(['\n', '\r']);
    if rest.is_empty() {
        return Err("the line is empty");
    }
    loop {
        if let Some(quoted) = rest.strip_prefix('"') {
            let end = closing_quote(quoted).ok_or("a quote is never closed")?;
            let field = &quoted[..end];
            each(if field.contains('"') {
                field.replace("\"\"", "\"").into()
            } else {
                field.into()
            });
            rest =
                quoted[end + 1..].trim_start_matches(|c: char| c.is_whitespace() && !ends_field(c));
            if rest.starts_with(|c| !ends_field(c)) {
                return Err("text follows a closing quote");
            }
        } else {
            let field;
            (field, rest) = rest.split_at(rest.find(ends_field).unwrap_or(rest.len()));
            each(field.into());
        }
        match rest.strip_prefix(delimiter) {
            Some(next) => rest = next,
            None => return Ok(()),
        }
    }
}

fn closing_quote(text: &str) -> Option<usize> {
    let mut from = 0;
    loop {
        let quote = from + text[from..].find('"')?;
        if !text[quote + 1..].starts_with('"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}

/// Appends a field that is not NULL.
///
/// `CSVFormat` quotes a line's first field unless it starts with a letter or a digit, so `-1` is
/// quoted there and nowhere else.
pub(super) fn push_field(line: &mut String, field: &str, is_first: bool, delimiter: char) {
    let needs_quotes = (is_first && !field.starts_with(|c: char| c.is_ascii_alphanumeric()))
        || field.starts_with(|c| c <= '#')
        || field.ends_with(|c| c <= ' ')
        || field.contains([delimiter, '"', '\n', '\r']);
    if needs_quotes {
        line.extend(["\"", &field.replace('"', "\"\""), "\""]);
    } else {
        line.push_str(field);
    }
}
