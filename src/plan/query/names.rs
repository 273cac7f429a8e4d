//! The names that ksqlDB gives to columns without an alias.

use std::collections::HashSet;

use super::scope::Sources;
use crate::sql::ast::{Expr, ExprKind};

/// Hands out names that no source column has, each once.
pub(super) struct Names<'a> {
    sources: &'a Sources<'a>,
    taken: HashSet<String>,
    next_number: usize,
}

impl<'a> Names<'a> {
    pub fn new(sources: &'a Sources<'a>) -> Self {
        Self { sources, taken: sources.names().map(String::from).collect(), next_number: 0 }
    }

    /// A column or a struct's field gives its name. Anything else is `KSQL_COL_0`, `KSQL_COL_1` and so on.
    pub fn of(&mut self, expr: &Expr) -> String {
        match &expr.kind {
            ExprKind::Column { source, name } => {
                match self.sources.resolve(source.as_ref(), name) {
                    Ok((Some(source), _)) => self.sources.output_name(source, &name.name),
                    _ => name.name.clone(),
                }
            }
            ExprKind::Field { name, .. } => claim(&name.name, &mut self.taken),
            _ => loop {
                let name = format!("KSQL_COL_{}", self.next_number);
                self.next_number += 1;
                if self.taken.insert(name.clone()) {
                    break name;
                }
            },
        }
    }
}

/// Takes `name` if it is free, and otherwise the first free of `name_1`, `name_2` and so on.
/// A number that `name` already ends in is counted on from.
pub(in crate::plan) fn claim(name: &str, taken: &mut HashSet<String>) -> String {
    let numbered = name.rsplit_once('_').and_then(|(stem, n)| Some((stem, n.parse::<u32>().ok()?)));
    let (stem, mut number) = numbered.map_or((name, 0), |(stem, n)| (stem, u64::from(n)));
    let mut name = name.to_string();
    while !taken.insert(name.clone()) {
        number += 1;
        name = format!("{stem}_{number}");
    }
    name
}
