//! The function reference, rendered from the functions' own documentation.

use rowtime_udfs::{Entry, reference_section};

use crate::aggregate;
use crate::expression::{TableFunction, Traversal};

const INTRODUCTION: &str = "\
# Functions

<!-- Generated. To rewrite it, run: ROWTIME_REWRITE=1 cargo test function_reference -->

Each example shows a call and, after `=>`, its result cast to STRING. An aggregate's example lists its input after `over`,
and a table function's separates its rows with `;`. [Expressions](expressions.md) covers operators, casts and failures.
";

/// Every scalar, lambda, aggregate and table function, as a Markdown page.
pub fn function_reference() -> String {
    [
        INTRODUCTION.into(),
        rowtime_udfs::reference(),
        reference_section("Lambdas", Traversal::ALL.map(Traversal::entry)),
        reference_section("Aggregates", aggregates()),
        reference_section("Table functions", TableFunction::ALL.map(TableFunction::entry)),
    ]
    .join("\n")
}

fn aggregates() -> impl Iterator<Item = Entry> {
    aggregate::all().map(|function| Entry {
        name: function.name,
        syntax: function.syntax,
        description: function.description,
        example: function.example,
    })
}

/// Every function, after its kind.
#[cfg(feature = "cli")]
pub(crate) fn functions() -> impl Iterator<Item = (&'static str, Entry)> {
    let scalars = rowtime_udfs::all().map(|function| ("scalar", function.entry()));
    let lambdas = Traversal::ALL.map(|function| ("lambda", function.entry()));
    let tables = TableFunction::ALL.map(|function| ("table", function.entry()));
    scalars.chain(lambdas).chain(aggregates().map(|entry| ("aggregate", entry))).chain(tables)
}
