//! The function reference, rendered from the functions' own documentation.

use itertools::Itertools;

use crate::{Function, all};

/// What the reference says of one function. The fields are those of [`Function`].
#[derive(Debug, Clone, Copy)]
#[expect(missing_docs)]
pub struct Entry {
    pub name: &'static str,
    pub syntax: &'static str,
    pub description: &'static str,
    pub example: &'static str,
}

impl Function {
    /// What the reference says of it.
    pub fn entry(&self) -> Entry {
        let &Self { name, syntax, description, example, .. } = self;
        Entry { name, syntax, description, example }
    }
}

/// Every scalar function in Markdown: a `##` section for each family, a `###` one for each function.
pub fn reference() -> String {
    let functions = all().sorted_by_key(|function| function.family).collect_vec();
    let section = |family: &[&Function]| {
        let entries = family.iter().map(|function| function.entry());
        reference_section(family[0].family.title(), entries)
    };
    functions.chunk_by(|a, b| a.family == b.family).map(section).join("\n")
}

/// One `##` section of the reference, with its entries in order of name.
pub fn reference_section(title: &str, entries: impl IntoIterator<Item = Entry>) -> String {
    let entries = entries.into_iter().sorted_by_key(|entry| entry.name).collect_vec();
    let link = |entry: &Entry| format!("[{}](#{})", entry.name, entry.name.to_lowercase());
    let text = |Entry { name, syntax, description, example }: &Entry| {
        format!(
            "### {name}\n\n```text\n{syntax}\n```\n\n{description}\n\n```text\n{example}\n```\n"
        )
    };
    let (links, texts) =
        (entries.iter().map(link).join(" ·\n"), entries.iter().map(text).join("\n"));
    format!("## {title}\n\n{links}\n\n{texts}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn documents_each_function_once_with_an_example_of_it() {
        let reference = reference();
        for function in all() {
            assert_eq!(reference.matches(&format!("### {}\n", function.name)).count(), 1);
            assert!(function.example.contains(&format!("{}(", function.name)), "{}", function.name);
        }
    }
}
