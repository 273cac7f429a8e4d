//! The function reference, rendered from the functions' own documentation.

use itertools::Itertools;

use crate::{Function, all};

/// Every scalar function in Markdown: a `##` section for each family, a `###` one for each function.
pub fn reference() -> String {
    let functions = all().sorted_by_key(|function| (function.family, function.name)).collect_vec();
    functions.chunk_by(|a, b| a.family == b.family).map(section).join("\n")
}

fn section(family: &[&Function]) -> String {
    let link =
        |function: &&Function| format!("[{}](#{})", function.name, function.name.to_lowercase());
    let (links, entries) =
        (family.iter().map(link).join(" ·\n"), family.iter().copied().map(entry).join("\n"));
    format!("## {}\n\n{links}\n\n{entries}", family[0].family.title())
}

fn entry(function: &Function) -> String {
    let Function { name, syntax, description, example, .. } = function;
    format!("### {name}\n\n```text\n{syntax}\n```\n\n{description}\n\n```text\n{example}\n```\n")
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
