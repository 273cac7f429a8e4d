//! What the names of files and folders say: their order, whether they hold data, and Hive values.

use std::cmp::Ordering;

use glob::MatchOptions;
use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};

pub(super) const WILDCARDS: [char; 3] = ['*', '?', '['];

pub(super) const GLOB: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

const HIVE_NULLS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];

/// Compares runs of digits as numbers, so that `part-9` comes before `part-10`.
pub(crate) fn natural_order(a: &str, b: &str) -> Ordering {
    runs(a).cmp(runs(b)).then_with(|| a.cmp(b))
}

/// A key for each number and for each other byte. A folder sorts before any name that extends it.
fn runs(name: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    runs.map(|run| match run[0] {
        b'0'..=b'9' => {
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            (b'0', digits.len(), digits)
        }
        b'/' => (0, 0, run),
        byte => (byte, 0, run),
    })
}

/// Whether a file or folder is hidden, or is a writer's own, like `_SUCCESS` and `_temporary`.
///
/// Kafka allows a topic's name to start with `_`, so data with such a name is kept.
pub(super) fn is_hidden(name: &str) -> bool {
    let is_data = name.contains(['=', '+']);
    name.starts_with('.')
        || (name.starts_with('_') && !is_data)
        || ["_$folder$", ".crc", ".tmp", "~", ".md", ".avsc"]
            .iter()
            .any(|suffix| name.ends_with(suffix))
        || ["Thumbs.db", "desktop.ini", "+tmp", "README", "README.txt"].contains(&name)
        || name.starts_with("~$")
}

/// Fails if `name`, found within `folder`, shows that to be a table with a log of its own.
pub(super) fn refuse_table(name: &str, folder: &str) -> Result<()> {
    let kind = match name {
        "_delta_log" => "a Delta",
        ".hoodie" => "a Hudi",
        _ if name.ends_with(".metadata.json") => "an Iceberg",
        _ => return Ok(()),
    };
    Err(Error::Invalid(format!(
        "{folder} holds {kind} table, whose files may include replaced and deleted rows. Export \
         it, or if it was only ever appended to, read {}/**/*.parquet",
        folder.trim_end_matches('/')
    )))
}

/// Whether `pattern` spells out the start of the hidden `name`, as `_logs/*` and `_part*` do.
pub(super) fn is_asked_for(name: &str, pattern: &str) -> bool {
    pattern.split(std::path::is_separator).any(|part| {
        let literal = part.split(WILDCARDS).next().unwrap_or_default();
        part == name || (literal.starts_with(['.', '_']) && name.starts_with(literal))
    })
}

/// The values of the `key=value` folders in a file's path.
pub(super) fn partition_values(path: &str) -> Vec<(String, Option<String>)> {
    let folders = path.rsplit_once(std::path::is_separator).map_or("", |(folders, _)| folders);
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = folders.split(std::path::is_separator).filter_map(|name| name.split_once('='));
    pairs
        .filter(|(key, _)| !key.is_empty())
        .map(|(key, value)| (decode(key), (!HIVE_NULLS.contains(&value)).then(|| decode(value))))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_in_names_sort_by_value() {
        let sorted = ["a/2", "a/10", "a-1/1", "t-0-007", "t-0-7", "t-0-9", "t-0-10", "t-2-0", "u"];
        let mut names = sorted;
        names.reverse();
        names.sort_by(|a, b| natural_order(a, b));
        assert_eq!(names, sorted);
    }

    #[test]
    fn folders_give_values_and_the_file_name_does_not() {
        let values =
            partition_values("t/city=S%C3%A3o%20Paulo/n=__HIVE_DEFAULT_PARTITION__/a=1.csv");
        assert_eq!(values, [("city".into(), Some("São Paulo".into())), ("n".into(), None)]);
    }
}
