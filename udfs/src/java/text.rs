//! Java's view of a string as UTF-16 code units.

use std::ops::Range;

/// `String.length`.
pub(crate) fn utf16_len(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().map(char::len_utf16).sum() }
}

/// Appends `String.substring`. Half of a surrogate pair becomes `?`, as it does when Java writes it.
pub(crate) fn push_utf16_range(text: &str, units: Range<usize>, out: &mut String) {
    if text.is_ascii() {
        return out.push_str(text.get(units).unwrap_or_default());
    }
    let units = text.encode_utf16().skip(units.start).take(units.len());
    out.extend(char::decode_utf16(units).map(|decoded| decoded.unwrap_or('?')));
}
