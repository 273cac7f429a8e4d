//! Functions of regular expressions.

use arrow::datatypes::DataType::Utf8;
use arrow::datatypes::Int32Type;
use datafusion_common::Result;

use crate::java::{JavaRegex, Matcher};
use crate::kernel::overload::{fixed, with_defaults};
use crate::kernel::{Batch, Miss, Row};
use crate::types::array;
use crate::{Family, Function, Outcome};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "REGEXP_EXTRACT",
        family: Family::Strings,
        syntax: "REGEXP_EXTRACT(pattern STRING, STRING [, group INT])",
        description: "The first match of a Java regular expression, or one group of it; NULL if \
            there is none.",
        example: "REGEXP_EXTRACT('(\\d+)px', 'width 40px', 1) => 40",
        overload: |given| with_defaults(given, &[Utf8, Utf8], &[0.into()], Utf8, extract),
    },
    Function {
        name: "REGEXP_EXTRACT_ALL",
        family: Family::Strings,
        syntax: "REGEXP_EXTRACT_ALL(pattern STRING, STRING [, group INT])",
        description: "Every match, or one group of each, as an array. NULL if the pattern has no \
            such group.",
        example: "REGEXP_EXTRACT_ALL('\\d+', '4 by 12') => [4, 12]",
        overload: |given| {
            with_defaults(given, &[Utf8, Utf8], &[0.into()], array(Utf8), extract_all)
        },
    },
    Function {
        name: "REGEXP_REPLACE",
        family: Family::Strings,
        syntax: "REGEXP_REPLACE(STRING, pattern STRING, replacement STRING)",
        description: "The text with every match replaced. In the replacement, `$1` and `${name}` \
            are groups, and a backslash makes the next character plain.",
        example: "REGEXP_REPLACE('a=1', '(\\w)=(\\d)', '$2:$1') => 1:a",
        overload: |given| fixed(given, &[Utf8, Utf8, Utf8], Utf8, replace),
    },
    Function {
        name: "REGEXP_SPLIT_TO_ARRAY",
        family: Family::Strings,
        syntax: "REGEXP_SPLIT_TO_ARRAY(STRING, pattern STRING)",
        description: "The parts between matches, empty ones included. A pattern that matches \
            empty text gives no empty parts at the end.",
        example: "REGEXP_SPLIT_TO_ARRAY('a1b22c', '\\d+') => [a, b, c]",
        overload: |given| fixed(given, &[Utf8, Utf8], array(Utf8), split),
    },
];

fn group_of(regex: &JavaRegex, group: i32) -> Row<usize> {
    let group = usize::try_from(group).map_err(|_| format!("there is no group {group}"))?;
    if group < regex.group_count() { Ok(group) } else { Err(Miss::Null) }
}

fn extract(batch: &Batch) -> Result<Outcome> {
    let (patterns, texts) = (batch.compiled(0, JavaRegex::compile)?, batch.strings(1)?);
    let (groups, mut matcher) = (batch.numbers::<Int32Type>(2)?, Matcher::default());
    batch.map_strings(|row, out| {
        let (text, regex) = (texts.at(row)?, patterns.at(row)?);
        let (group, mut found) = (group_of(regex, groups.at(row)?)?, None);
        matcher.each_match(regex, text, group > 0, |_, groups| {
            found = groups[group].clone();
            false
        })?;
        out.push_str(&text[found.ok_or(Miss::Null)?]);
        Ok(())
    })
}

fn extract_all(batch: &Batch) -> Result<Outcome> {
    let (patterns, texts) = (batch.compiled(0, JavaRegex::compile)?, batch.strings(1)?);
    let (groups, mut matcher) = (batch.numbers::<Int32Type>(2)?, Matcher::default());
    batch.map_pieces(|row, pieces| {
        let (text, regex) = (texts.at(row)?, patterns.at(row)?);
        let group = group_of(regex, groups.at(row)?)?;
        Ok(matcher.each_match(regex, text, group > 0, |_, groups| {
            pieces.push_option(groups[group].clone().map(|found| &text[found]));
            true
        })?)
    })
}

/// A piece of a replacement.
enum Part {
    Text(String),
    /// The digits after a `$`. As many as name a group are its number, and the others are text.
    Numbered(String),
    Named(String),
}

fn replacement(template: &str) -> Result<Vec<Part>, String> {
    let malformed =
        || format!(r"in the replacement '{template}', write a plain $ as \$ and a plain \ as \\");
    let (mut parts, mut rest) = (Vec::new(), template);
    while let Some(at) = rest.find(['$', '\\']) {
        parts.push(Part::Text(rest[..at].to_owned()));
        let after = &rest[at + 1..];
        let (part, length) = if rest[at..].starts_with('\\') {
            let plain = after.chars().next().ok_or_else(malformed)?;
            (Part::Text(plain.into()), plain.len_utf8())
        } else if let Some((name, _)) =
            after.strip_prefix('{').and_then(|name| name.split_once('}'))
        {
            (Part::Named(name.to_owned()), name.len() + 2)
        } else {
            match after.bytes().take_while(u8::is_ascii_digit).count() {
                0 => return Err(malformed()),
                digits => (Part::Numbered(after[..digits].to_owned()), digits),
            }
        };
        parts.push(part);
        rest = &after[length..];
    }
    parts.push(Part::Text(rest.to_owned()));
    Ok(parts)
}

impl Part {
    /// The group to copy, if any, and the text after it.
    fn resolve(&self, regex: &JavaRegex) -> Result<(Option<usize>, &str), String> {
        let (found, name) = match self {
            Self::Text(text) => return Ok((None, text)),
            Self::Named(name) => (regex.group_named(name).map(|group| (group, "")), name),
            Self::Numbered(digits) => {
                let splits = (1..=digits.len()).map_while(|length| {
                    let group = digits[..length]
                        .parse()
                        .ok()
                        .filter(|group| *group < regex.group_count())?;
                    Some((group, &digits[length..]))
                });
                (splits.last(), digits)
            }
        };
        found
            .map(|(group, text)| (Some(group), text))
            .ok_or_else(|| format!("the pattern has no group {name}"))
    }
}

fn replace(batch: &Batch) -> Result<Outcome> {
    let (texts, patterns) = (batch.strings(0)?, batch.compiled(1, JavaRegex::compile)?);
    let (templates, mut matcher) = (batch.compiled(2, replacement)?, Matcher::default());
    let mut parts = Vec::new();
    batch.map_strings(|row, out| {
        let (text, regex) = (texts.at(row)?, patterns.at(row)?);
        parts.clear();
        // Java looks at the replacement only once there is a match.
        let resolved = templates.at(row).and_then(|template| {
            for part in template {
                parts.push(part.resolve(regex)?);
            }
            Ok(())
        });
        if resolved == Err(Miss::Null) {
            return resolved;
        }
        let all_groups = parts.iter().any(|(group, _)| group.is_some());
        let mut copied = None;
        matcher.each_match(regex, text, all_groups, |whole, groups| {
            out.push_str(&text[copied.replace(whole.end).unwrap_or(0)..whole.start]);
            for (group, after) in &parts {
                out.push_str(
                    &text[group.and_then(|group| groups[group].clone()).unwrap_or_default()],
                );
                out.push_str(after);
            }
            true
        })?;
        out.push_str(&text[copied.unwrap_or(0)..]);
        copied.map_or(Ok(()), |_| resolved)
    })
}

/// A pattern to split at, and whether it matches empty text.
fn delimiter(pattern: &str) -> Result<(JavaRegex, bool), String> {
    let (regex, mut matches_empty) = (JavaRegex::compile(pattern)?, false);
    Matcher::default()
        .each_match(&regex, "", false, |_, _| std::mem::replace(&mut matches_empty, true))?;
    Ok((regex, matches_empty))
}

fn split(batch: &Batch) -> Result<Outcome> {
    let (texts, patterns) = (batch.strings(0)?, batch.compiled(1, delimiter)?);
    let (mut matcher, mut parts) = (Matcher::default(), Vec::new());
    batch.map_pieces(|row, pieces| {
        let (text, (regex, matches_empty)) = (texts.at(row)?, patterns.at(row)?);
        let mut start = 0;
        parts.clear();
        matcher.each_match(regex, text, false, |whole, _| {
            if !whole.is_empty() || (1..text.len()).contains(&whole.start) {
                parts.push(&text[std::mem::replace(&mut start, whole.end)..whole.start]);
            }
            true
        })?;
        parts.push(&text[start..]);
        // ksqlDB gives these patterns to `Pattern.split`, and the others to Guava's `Splitter`.
        if *matches_empty && !text.is_empty() {
            while parts.pop_if(|last| last.is_empty()).is_some() {}
        }
        parts.iter().for_each(|part| pieces.push(part));
        Ok(())
    })
}
