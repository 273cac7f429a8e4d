//! Steps through the tokens of JSON text, and checks them.
//!
//! Numbers and strings without escapes are most of any record, and are passed over here. Every other
//! value is left to `serde_json`, whose cost for each value is several times that of scanning these.

use serde::de::IgnoredAny;
use serde_json::Deserializer;

const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = ONES * 0x80;

pub(super) struct Cursor<'a> {
    json: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(json: &'a str) -> Self {
        Self { json, at: 0 }
    }

    /// The first byte of the next token.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.byte(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Passes over `token` if it is next.
    #[inline(always)]
    pub fn take(&mut self, token: u8) -> bool {
        let is_next = self.peek() == Some(token);
        self.at += usize::from(is_next);
        is_next
    }

    /// Has `item` read each item of the object or array that is next.
    #[inline(always)]
    pub fn items(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.take(open).then_some(())?;
        if self.take(close) {
            return Some(());
        }
        loop {
            item(self)?;
            if !self.take(b',') {
                return self.take(close).then_some(());
            }
        }
    }

    /// The contents of the next token, if it is a string without escapes.
    #[inline(always)]
    pub fn plain_string(&mut self) -> Option<&'a str> {
        (self.peek()? == b'"').then_some(())?;
        let start = self.at + 1;
        let end = self.plain_string_end(start)?;
        self.at = end + 1;
        self.json.get(start..end)
    }

    /// The text of the next value, if it is valid.
    #[inline(always)]
    pub fn value(&mut self) -> Option<&'a str> {
        let (first, start) = (self.peek()?, self.at);
        let end = match first {
            b'"' => self.plain_string_end(start + 1).map(|quote| quote + 1),
            b'-' | b'0'..=b'9' => self.plain_number_end(start + usize::from(first == b'-')),
            _ => None,
        };
        self.at = end.or_else(|| other_value_end(self.json, start))?;
        self.json.get(start..self.at)
    }

    #[inline(always)]
    fn byte(&self, at: usize) -> Option<u8> {
        self.json.as_bytes().get(at).copied()
    }

    /// Where the closing quote is, unless a backslash or a control character comes first.
    #[inline(always)]
    fn plain_string_end(&self, from: usize) -> Option<usize> {
        let is = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let end = self.find(from, |word| is(word, b'"') | is(word, b'\\') | below(word, b' '));
        (self.byte(end)? == b'"').then_some(end)
    }

    /// Where a number's digits and fraction end, unless it has an exponent or is not valid.
    #[inline(always)]
    fn plain_number_end(&self, from: usize) -> Option<usize> {
        let mut end = self.digits_end(from)?;
        if end > from + 1 && self.byte(from) == Some(b'0') {
            return None;
        }
        if self.byte(end) == Some(b'.') {
            end = self.digits_end(end + 1)?;
        }
        (!matches!(self.byte(end), Some(b'e' | b'E'))).then_some(end)
    }

    /// `None` if there is no digit at `from`.
    #[inline(always)]
    fn digits_end(&self, from: usize) -> Option<usize> {
        let end = self.find(from, |word| {
            // Digits become 0 to 9, and adding 118 sets the high bit of anything larger.
            let values = word ^ (ONES * u64::from(b'0'));
            (values | values.wrapping_add(ONES * 118)) & HIGH_BITS
        });
        (end > from).then_some(end)
    }

    /// The place of the first byte from `at` on whose high bit `marks` sets, given eight bytes at a
    /// time. It must mark a zero byte, which is what follows the text.
    #[inline(always)]
    fn find(&self, mut at: usize, marks: impl Fn(u64) -> u64) -> usize {
        loop {
            let rest = &self.json.as_bytes()[at..];
            let word = match rest.first_chunk() {
                Some(bytes) => u64::from_le_bytes(*bytes),
                None => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
            };
            match marks(word) {
                0 => at += 8,
                marks => return at + marks.trailing_zeros() as usize / 8,
            }
        }
    }
}

/// Marks the first byte of `word` that is less than `limit`. Later marks may be wrong.
#[inline(always)]
fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & HIGH_BITS
}

fn other_value_end(json: &str, start: usize) -> Option<usize> {
    let mut values = Deserializer::from_str(&json[start..]).into_iter::<IgnoredAny>();
    values.next()?.ok().map(|_| start + values.byte_offset())
}

#[cfg(test)]
mod tests {
    use indexmap::IndexMap;
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    use serde_json::value::RawValue;

    use crate::record::json::fields;

    #[test]
    fn damaged_objects_are_read_as_serde_reads_them() {
        let valid = r#"{"ts":1767225600008, "é":"région 53","a\"b":-0.25,"e":1e-7,"z":0,
            "s":"x\ny","n":null,"t":true,"in":{"k":[1,"]"]},"":"" }"#;
        let alphabet: Vec<char> = "\"\\{}[]:,.-+eE019/ \t\0\u{1f}\u{7f}é!#".chars().collect();
        let (mut random, mut accepted) = (StdRng::seed_from_u64(1), 0);
        for _ in 0..20_000 {
            let mut letters: Vec<char> = valid.chars().collect();
            for _ in 0..random.random_range(0..3) {
                let (at, letter) =
                    (random.random_range(0..letters.len()), *alphabet.choose(&mut random).unwrap());
                match random.random_range(0..7) {
                    0 => letters.truncate(at + 1),
                    1 | 2 if at > 0 => _ = letters.remove(at),
                    3 | 4 => letters[at] = letter,
                    _ => letters.insert(at, letter),
                }
            }
            let (text, mut found) = (String::from_iter(letters), IndexMap::new());
            let read = fields(&text, |name, value| _ = found.insert(name.into_owned(), value));
            let expected = serde_json::from_str::<IndexMap<String, &RawValue>>(&text).ok();
            let expected = expected.map(|all| all.into_iter().map(|(k, v)| (k, v.get())).collect());
            accepted += usize::from(read.is_some());
            assert_eq!(read.map(|()| found), expected, "{text}");
        }
        assert!((5_000..15_000).contains(&accepted), "{accepted}");
    }
}
