//! `java.util.regex`, on Rust's engines.

use std::fmt::Write;
use std::ops::Range;

const LINE_BREAKS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
const LINE_BREAK_CLASS: &str = r"\n\r\x{85}\x{2028}\x{2029}";

/// Where each group of a match lies; group 0 is the whole match.
pub(crate) type Groups = [Option<Range<usize>>];

/// A compiled Java regular expression.
#[derive(Debug)]
pub(crate) struct JavaRegex {
    /// Runs in linear time, but has no look-around, back references or possessive quantifiers.
    linear: Option<regex::Regex>,
    /// Only there if `linear` is not, or if the pattern has a `$`.
    backtracking: Option<fancy_regex::Regex>,
    names: Vec<Option<String>>,
}

impl JavaRegex {
    pub fn compile(pattern: &str) -> Result<Self, String> {
        let translation = Translation::of(pattern, "$");
        let linear =
            regex::Regex::new(&translation.text).ok().filter(|_| !translation.is_possessive);
        // Java's `$` also matches before a line break that ends the text.
        let exact =
            Translation::of(pattern, &format!(r"(?=(?:\r\n|[{LINE_BREAK_CLASS}])?\z)")).text;
        let invalid = |error| format!("invalid regular expression '{pattern}': {error}");
        let backtracking = (linear.is_none() || exact != translation.text)
            .then(|| fancy_regex::Regex::new(&exact).map_err(invalid))
            .transpose()?;
        let owned = |name: Option<&str>| name.map(str::to_owned);
        let names = match &linear {
            Some(regex) => regex.capture_names().map(owned).collect(),
            None => {
                backtracking.iter().flat_map(|regex| regex.capture_names().map(owned)).collect()
            }
        };
        Ok(Self { linear, backtracking, names })
    }

    /// The number of groups, counting the whole match.
    pub fn group_count(&self) -> usize {
        self.names.len()
    }

    pub fn group_named(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|candidate| candidate.as_deref() == Some(name))
    }
}

/// Finds matches, keeping its buffers from one text to the next.
#[derive(Default)]
pub(crate) struct Matcher<'r> {
    locations: Option<(&'r regex::Regex, regex::CaptureLocations)>,
    groups: Vec<Option<Range<usize>>>,
}

impl<'r> Matcher<'r> {
    /// Visits what repeated calls of `Matcher.find` give, until `visit` returns false.
    ///
    /// Without `all_groups` only group 0 is given, which is much faster.
    pub fn each_match(
        &mut self,
        regex: &'r JavaRegex,
        text: &str,
        all_groups: bool,
        mut visit: impl FnMut(Range<usize>, &Groups) -> bool,
    ) -> Result<(), String> {
        let mut from = 0;
        while from <= text.len() {
            self.find(regex, text, from, all_groups)?;
            let Some(Some(whole)) = self.groups.first().cloned() else { break };
            let next_character = text[whole.end..].chars().next().map_or(1, char::len_utf8);
            from = whole.end + if whole.is_empty() { next_character } else { 0 };
            if !visit(whole, &self.groups) {
                break;
            }
        }
        Ok(())
    }

    fn find(
        &mut self,
        regex: &'r JavaRegex,
        text: &str,
        from: usize,
        all_groups: bool,
    ) -> Result<(), String> {
        self.groups.clear();
        match (&regex.linear, &regex.backtracking) {
            (linear, Some(exact)) if linear.is_none() || text.ends_with(LINE_BREAKS) => {
                let found =
                    exact.captures_from_pos(text, from).map_err(|error| error.to_string())?;
                let groups = found.iter().flat_map(|groups| groups.iter());
                self.groups.extend(groups.map(|group| Some(group?.range())));
            }
            (Some(linear), _) if all_groups => {
                self.locations.take_if(|(owner, _)| !std::ptr::eq(*owner, linear));
                let (_, locations) =
                    self.locations.get_or_insert_with(|| (linear, linear.capture_locations()));
                if linear.captures_read_at(locations, text, from).is_some() {
                    let groups = (0..locations.len()).map(|group| locations.get(group));
                    self.groups.extend(groups.map(|group| group.map(|(start, end)| start..end)));
                }
            }
            (linear, _) => {
                let found = linear.as_ref().and_then(|linear| linear.find_at(text, from));
                self.groups.push(found.map(|found| found.range()));
            }
        }
        Ok(())
    }
}

/// A pattern in Rust's syntax.
#[derive(Default)]
struct Translation {
    text: String,
    /// Rust's linear engine would read `a++` as `(a+)+`.
    is_possessive: bool,
}

impl Translation {
    fn of(pattern: &str, end_of_text: &str) -> Self {
        let mut out = Self::default();
        let (mut rest, mut class_depth, mut flags) = (pattern.chars(), 0usize, String::new());
        while let Some(next) = rest.next() {
            let after = rest.as_str();
            match next {
                '\\' => rest = out.escape(after, flags.contains('U')).chars(),
                '[' => {
                    class_depth += 1;
                    // A `]` that comes first is a member.
                    let opening =
                        ["^]", "]"].into_iter().find(|opening| after.starts_with(opening));
                    out.text.push('[');
                    out.text.push_str(&opening.unwrap_or_default().replace(']', r"\]"));
                    rest = after[opening.map_or(0, str::len)..].chars();
                }
                ']' if class_depth > 0 => {
                    class_depth -= 1;
                    out.text.push(']');
                }
                // In a class, Rust reads `~~` and `--` as operations on sets.
                '~' => out.literal('~'),
                '-' if class_depth > 0 && out.text.ends_with('-') => out.literal('-'),
                _ if class_depth > 0 => out.text.push(next),
                '(' if after.starts_with('?') => rest = out.flags(&after[1..], &mut flags).chars(),
                '.' if !flags.contains('s') => out.text.extend(["[^", LINE_BREAK_CLASS, "]"]),
                '$' if !flags.contains('m') => out.text.push_str(end_of_text),
                _ => {
                    out.is_possessive |= "*+?}".contains(next) && after.starts_with('+');
                    out.text.push(next);
                }
            }
        }
        out
    }

    /// Translates what follows `(?`, notes the flags that it sets, and returns the rest.
    fn flags<'p>(&mut self, pattern: &'p str, flags: &mut String) -> &'p str {
        let rest = pattern.trim_start_matches(|letter| "idmsuxU-".contains(letter));
        let letters = &pattern[..pattern.len() - rest.len()];
        let (on, off) = letters.split_once('-').unwrap_or((letters, ""));
        flags.retain(|flag| !off.contains(flag) && !on.contains(flag));
        flags.push_str(on);
        // Rust gives these three letters other meanings, or none.
        let kept = letters.replace(['d', 'u', 'U'], "");
        match (kept.trim_end_matches('-'), rest.strip_prefix(')')) {
            ("", Some(rest)) => return rest,
            (kept, _) => self.text.extend(["(?", kept]),
        }
        rest
    }

    /// Translates what follows a backslash, and returns the rest.
    fn escape<'p>(&mut self, pattern: &'p str, unicode_classes: bool) -> &'p str {
        let mut characters = pattern.chars();
        let (escaped, rest) = (characters.next(), characters.as_str());
        let class = match escaped.map(|letter| letter.to_ascii_lowercase()) {
            Some('d') if !unicode_classes => Some("0-9"),
            Some('w') if !unicode_classes => Some("0-9A-Za-z_"),
            Some('s') if !unicode_classes => Some(r"\x20\t-\r"),
            Some('h') => Some(r"\t\p{Zs}"),
            Some('v') => Some(r"\n-\r\x{85}\x{2028}\x{2029}"),
            _ => None,
        };
        match (escaped, class) {
            (Some(letter), Some(class)) => self.class(letter, class),
            (Some('Q'), _) => {
                let (quoted, rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
                quoted.chars().for_each(|character| self.literal(character));
                return rest;
            }
            (Some(letter @ ('p' | 'P')), _) if rest.starts_with('{') => {
                let (name, rest) = rest[1..].split_once('}').unwrap_or((rest, ""));
                self.class(letter, &property(name));
                return rest;
            }
            (Some('0'), _) => {
                let digits =
                    rest.bytes().take(3).take_while(|digit| (b'0'..=b'7').contains(digit)).count();
                let octal = |digits| Some((u8::from_str_radix(&rest[..digits], 8).ok()?, digits));
                let (code, digits) = (1..=digits).rev().find_map(octal).unwrap_or_default();
                self.literal(code.into());
                return &rest[digits..];
            }
            (Some('e'), _) => self.literal('\u{1b}'),
            (Some('R'), _) => self.text.push_str(r"(?:\r\n|[\n-\r\x{85}\x{2028}\x{2029}])"),
            (Some('Z'), _) => self.text.extend([r"(?=(?:\r\n|[", LINE_BREAK_CLASS, r"])?\z)"]),
            (Some(other), _) if !other.is_ascii_alphanumeric() => self.literal(other),
            _ => self.text.extend(['\\'].into_iter().chain(escaped)),
        }
        rest
    }

    /// An upper-case `letter`, as in `\D`, negates the class.
    fn class(&mut self, letter: char, members: &str) {
        self.text.extend([if letter.is_ascii_uppercase() { "[^" } else { "[" }, members, "]"]);
    }

    fn literal(&mut self, character: char) {
        write!(self.text, r"\x{{{:x}}}", u32::from(character)).expect("a String takes any text");
    }
}

/// The members of `\p{name}`. Java's POSIX classes are ASCII.
fn property(name: &str) -> String {
    match name {
        "Lower" | "Upper" | "ASCII" | "Alpha" | "Digit" | "Alnum" | "Punct" | "Graph" | "Print"
        | "Blank" | "Cntrl" | "XDigit" | "Space" => format!("[:{}:]", name.to_ascii_lowercase()),
        _ => format!(r"\p{{{}}}", name.strip_prefix("java").unwrap_or(name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches<'t>(pattern: &str, text: &'t str) -> Vec<&'t str> {
        let (regex, mut found) = (JavaRegex::compile(pattern).unwrap(), Vec::new());
        let visit = |whole: Range<usize>, _: &Groups| {
            found.push(&text[whole]);
            true
        };
        Matcher::default().each_match(&regex, text, true, visit).unwrap();
        found
    }

    #[test]
    fn classes_are_ascii_unless_asked() {
        assert_eq!(matches(r"\w+", "añb"), ["a", "b"]);
        assert_eq!(matches(r"(?U)\w+", "añb"), ["añb"]);
        assert_eq!(matches(r"[\D&&\p{Alpha}]+", "1ab٣é"), ["ab"]);
    }

    #[test]
    fn an_empty_match_may_follow_another_match() {
        assert_eq!(matches("a*", "aaé"), ["aa", "", ""]);
    }

    #[test]
    fn line_breaks_are_those_of_java() {
        assert_eq!(matches(".+", "a\rb"), ["a", "b"]);
        assert_eq!(matches("(?s).+", "a\rb"), ["a\rb"]);
        assert_eq!(matches("b$", "b\nb\n"), ["b"]);
    }

    #[test]
    fn reads_syntax_that_rust_lacks() {
        assert_eq!(matches(r"\Q.*\E\<\0101", "x.*<A"), [".*<A"]);
        assert_eq!(matches(r"(?<=-)(.)\1", "aa-bb"), ["bb"]);
        assert_eq!(matches("[+--]+", "1+,-"), ["+,-"]);
        assert_eq!(matches("a++a", "aaa"), [""; 0]);
    }
}
