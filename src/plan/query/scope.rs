//! The columns that a query's FROM and JOIN clauses bring into scope.

use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;
use indexmap::IndexMap;
use itertools::Itertools;

use crate::aggregate::is_aggregate;
use crate::expression::Expression;
use crate::plan::Inputs;
use crate::plan::catalog::{Relation, unknown};
use crate::plan::expression::Scope;
use crate::plan::logical::Column;
use crate::sql::ast::{self, Expr, ExprKind, Ident};
use crate::sql::{Span, SqlError, SqlResult};

/// Decides where a column comes in `*`, if at all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Key,
    Bound,
    Value,
    Pseudo,
}

pub(super) struct Source {
    pub qualifier: String,
    pub name: String,
    any_case: bool,
    pub columns: IndexMap<String, (Column, Role)>,
}

pub(super) struct Sources<'c> {
    pub all: Vec<Source>,
    /// A join's key, where none of its sources' columns stands for it.
    pub synthetic: Vec<Column>,
    rowtime: Column,
    pub inputs: &'c dyn Inputs,
}

impl Source {
    /// `relation` as `written` names it. `rename` gives each of its columns' identity here.
    pub fn new(
        written: &ast::Relation,
        relation: &Relation,
        mut rename: impl FnMut(&Column) -> Column,
    ) -> Self {
        let rowtime = Column::rowtime();
        let keys = relation.rows.keys.iter().map(|key| (key, Role::Key));
        let values = relation.values().map(|value| (value, Role::Value));
        let bounds = relation.rows.bounds().iter().map(|bound| (bound, Role::Bound));
        let pseudo =
            [&rowtime].into_iter().chain(relation.coordinates()).map(|each| (each, Role::Pseudo));
        let mut columns = IndexMap::new();
        for (column, role) in keys.chain(bounds).chain(pseudo).chain(values) {
            let renamed = rename(column);
            columns.entry(column.name.clone()).or_insert((renamed, role));
        }
        Self {
            qualifier: written.qualifier().name.clone(),
            name: written.name.name.clone(),
            any_case: relation.declaration.as_ref().is_some_and(|declared| declared.inferred),
            columns,
        }
    }

    fn get(&self, name: &str) -> Option<&Column> {
        let folded = || self.columns.get(&name.to_uppercase()).filter(|_| self.any_case);
        self.columns.get(name).or_else(folded).map(|(column, _)| column)
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Column> {
        self.columns.values().filter(move |each| each.1 == role).map(|(column, _)| column)
    }
}

impl<'c> Sources<'c> {
    pub fn new(inputs: &'c dyn Inputs) -> Self {
        Self { all: Vec::new(), synthetic: Vec::new(), rowtime: Column::rowtime(), inputs }
    }

    pub fn is_join(&self) -> bool {
        self.all.len() > 1
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        let columns = self.all.iter().flat_map(|source| source.columns.keys());
        columns.chain(self.synthetic.iter().map(|key| &key.name)).map(String::as_str)
    }

    /// The sources that have a column called `name`.
    fn holders(&self, name: &str) -> impl Iterator<Item = &Source> {
        self.all.iter().filter(move |source| source.get(name).is_some())
    }

    /// A selected column keeps its name, after its source's if another source has the name too.
    pub fn output_name(&self, source: &Source, name: &str) -> String {
        if self.holders(name).count() > 1 {
            format!("{}_{name}", source.qualifier)
        } else {
            name.into()
        }
    }

    pub fn source(&self, name: &Ident) -> SqlResult<&Source> {
        let by_alias = self.all.iter().find(|source| source.qualifier == name.name);
        let by_name = || self.all.iter().filter(|each| each.name == name.name).exactly_one().ok();
        by_alias.or_else(by_name).ok_or_else(|| {
            let qualifiers = self.all.iter().map(|source| source.qualifier.as_str());
            let mut error = unknown("stream, table or alias", name, qualifiers.clone());
            if self.holders(&name.name).next().is_some() {
                error.help = Some(format!("a struct's field is written {name}->field"));
            }
            error
                .help
                .get_or_insert_with(|| format!("the query reads {}", qualifiers.format(", ")));
            error
        })
    }

    /// The column, and its source unless it belongs to a join as a whole.
    pub fn resolve(
        &self,
        source: Option<&Ident>,
        name: &Ident,
    ) -> SqlResult<(Option<&Source>, &Column)> {
        let candidates = match source {
            Some(source) => std::slice::from_ref(self.source(source)?),
            None => &self.all,
        };
        let found = candidates.iter().filter_map(|each| Some((each, each.get(&name.name)?)));
        match &found.collect_vec()[..] {
            &[(source, column)] => Ok((Some(source), column)),
            [] => {
                let key =
                    self.synthetic.iter().find(|key| source.is_none() && key.name == name.name);
                key.map(|key| (None, key)).ok_or_else(|| unknown_column(name, candidates))
            }
            _ if name.name == self.rowtime.name => Ok((None, &self.rowtime)),
            several => {
                let options = several.iter().map(|(of, _)| format!("{}.{name}", of.qualifier));
                Err(SqlError::new(format!("the column {name} is ambiguous"), name.span)
                    .with_help(format!("write {}", options.format(" or "))))
            }
        }
    }

    /// `expr` in a form that is equal for any two ways of naming the same columns.
    pub fn canonical(&self, expr: &Expr) -> Expr {
        let mut copy = expr.clone();
        let mut pending = vec![&mut copy];
        while let Some(part) = pending.pop() {
            if let ExprKind::Column { source, name } = &part.kind
                && let Ok((_, column)) = self.resolve(source.as_ref(), name)
            {
                *part = canonical_column(column);
            } else {
                pending.extend(part.children_mut());
            }
        }
        copy
    }

    /// The name and arguments of `expr`, if it is a call of an aggregate function.
    pub fn aggregate_call<'e>(&self, expr: &'e Expr) -> Option<(&'e Ident, &'e [Expr])> {
        let ExprKind::Call { name, arguments } = &expr.kind else { return None };
        let is_users = || {
            rowtime_udfs::lookup(&name.name).is_none()
                && self.inputs.user_aggregate(&name.name).is_some()
        };
        (is_aggregate(&name.name) || is_users()).then_some((name, arguments))
    }
}

/// The canonical form of a reference to `column`. No script can write it: the source has no name.
pub(super) fn canonical_column(column: &Column) -> Expr {
    reference(Some(""), &column.id.to_string(), Span::default())
}

pub(super) fn reference(source: Option<&str>, name: &str, span: Span) -> Expr {
    let ident = |name: &str| Ident { name: name.into(), quoted: false, span };
    Expr { kind: ExprKind::Column { source: source.map(ident), name: ident(name) }, span }
}

fn unknown_column(name: &Ident, sources: &[Source]) -> SqlError {
    let columns = sources.iter().flat_map(|source| source.columns.keys().map(String::as_str));
    let mut error = unknown("column", name, columns);
    let help = match name.name.as_str() {
        "WINDOWSTART" | "WINDOWEND" => {
            "only a windowed source, or the SELECT list of a query with WINDOW, has it".into()
        }
        "ROWPARTITION" | "ROWOFFSET" => "select it, under an alias, where the input is read".into(),
        _ if error.help.is_some() => return error,
        _ if name.quoted => "text goes in single quotes; other quotes make a name".into(),
        _ => {
            let columns = sources.iter().flat_map(|source| source.columns.values());
            let mut names = columns.filter(|each| each.1 != Role::Pseudo).map(|each| &each.0.name);
            let shown = names.by_ref().take(20).join(", ");
            format!("the columns are {shown}{}", names.next().map_or("", |_| ", …"))
        }
    };
    error.help = Some(help);
    error
}

impl Scope for &Sources<'_> {
    fn column(&mut self, source: Option<&Ident>, name: &Ident) -> SqlResult<Expression> {
        Ok(self.resolve(source, name)?.1.expression())
    }

    fn intercept(&mut self, expr: &Expr) -> SqlResult<Option<Expression>> {
        let Some((name, _)) = self.aggregate_call(expr) else { return Ok(None) };
        Err(SqlError::new(format!("the aggregate function {name} cannot be used here"), expr.span)
            .with_help("it belongs in SELECT or HAVING, outside any other aggregate"))
    }

    fn user_function(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.inputs.user_function(name)
    }
}
