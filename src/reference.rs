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
    let aggregates = aggregate::all().map(|function| Entry {
        name: function.name,
        syntax: function.syntax,
        description: function.description,
        example: function.example,
    });
    [
        INTRODUCTION.into(),
        rowtime_udfs::reference(),
        reference_section("Lambdas", Traversal::ALL.map(Traversal::entry)),
        reference_section("Aggregates", aggregates),
        reference_section("Table functions", TableFunction::ALL.map(TableFunction::entry)),
    ]
    .join("\n")
}
