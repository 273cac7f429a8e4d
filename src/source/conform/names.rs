//! Finds a declared column among a file's.

use arrow::datatypes::Fields;
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::source::SourceColumn;

/// How many of a file's columns a message lists.
const LISTED: usize = 20;

/// A column's name, which matches in any letter case unless it was quoted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Name {
    pub text: String,
    pub quoted: bool,
}

impl Name {
    pub fn unquoted(text: &str) -> Self {
        Self { text: text.into(), quoted: false }
    }

    pub fn of(column: &SourceColumn) -> Self {
        Self { text: column.name.clone(), quoted: column.quoted }
    }

    pub fn matches(&self, stored: &str) -> bool {
        self.text == stored || (!self.quoted && same_name(&self.text, stored))
    }

    /// The field of exactly this name, or else the one that matches.
    pub fn find(&self, fields: &Fields) -> Result<Option<usize>> {
        let exact = fields.iter().any(|field| *field.name() == self.text);
        let fits = |name: &str| if exact { name == self.text } else { self.matches(name) };
        fields.iter().positions(|field| fits(field.name())).at_most_one().map_err(|found| {
            let names = found.map(|index| fields[index].name()).join(" and ");
            Error::Failed(format!("{} could mean any of the columns {names}", self.text))
        })
    }

    /// Says that `input`, whose columns are `fields`, lacks this one.
    pub fn missing_from(&self, input: &str, fields: &Fields) -> Error {
        let names = fields.iter().map(|field| field.name());
        let wanted = self.text.to_uppercase();
        let distance = |name: &str| strsim::osa_distance(&wanted, &name.to_uppercase());
        let near = names.clone().min_by_key(|name| distance(name));
        let advice = match near.filter(|name| distance(name) <= wanted.len().div_ceil(3)) {
            Some(near) => format!("Did you mean {near}?"),
            None if fields.is_empty() => "It has no columns.".into(),
            None => {
                let more = if fields.len() > LISTED { ", …" } else { "" };
                format!("Its columns are {}{more}.", names.take(LISTED).join(", "))
            }
        };
        Error::Invalid(format!("{input} has no column {}. {advice}", self.text))
    }
}

pub(crate) fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.chars().flat_map(char::to_uppercase).eq(b.chars().flat_map(char::to_uppercase))
}
