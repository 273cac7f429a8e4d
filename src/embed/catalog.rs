//! What the planner may ask about an embedded script's inputs and functions.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use itertools::Itertools;

use super::Script;
use crate::error::{Error, Result};
use crate::plan::{self, Plan};
use crate::source::{same_name, sql_schema};

pub(super) struct Catalog<'a> {
    script: &'a Script,
    state: Option<&'a SessionState>,
    /// Every input, with its columns if they are known yet.
    inputs: Vec<(String, Option<SchemaRef>)>,
    /// The first input whose columns were needed and not known.
    wanted: RefCell<Option<String>>,
}

impl<'a> Catalog<'a> {
    pub fn new(
        script: &'a Script,
        state: Option<&'a SessionState>,
        inputs: Vec<(String, Option<SchemaRef>)>,
    ) -> Self {
        Self { script, state, inputs, wanted: RefCell::default() }
    }

    pub fn compile(&self) -> Result<Plan> {
        let mut options = self.script.options.clone();
        if options.results.is_empty() {
            options.results.push(None);
        }
        plan::compile(&self.script.text, &options, self)
    }

    /// If there is one, what [`Self::compile`] gave means nothing.
    pub fn into_wanted(self) -> Option<String> {
        self.wanted.into_inner()
    }
}

/// The one of `names` that is `name`, or else that differs from it only in letter case.
pub(super) fn find<'n>(name: &str, names: &[&'n str]) -> Result<Option<&'n str>> {
    let is_exact = names.contains(&name);
    let fits = |other: &&str| if is_exact { *other == name } else { same_name(other, name) };
    names.iter().copied().filter(fits).unique().at_most_one().map_err(|found| {
        Error::Invalid(format!("{name} could mean any of the tables {}", found.sorted().join(", ")))
    })
}

impl plan::Inputs for Catalog<'_> {
    fn names(&self) -> Vec<String> {
        self.inputs.iter().map(|(name, _)| name.clone()).collect()
    }

    fn has_every_topic(&self) -> bool {
        false
    }

    fn schema(&self, name: &str) -> Result<Option<SchemaRef>> {
        let found = find(name, &self.inputs.iter().map(|(name, _)| name.as_str()).collect_vec())?;
        match self.inputs.iter().find(|(name, _)| Some(name.as_str()) == found) {
            Some((_, Some(schema))) => Ok(Some(sql_schema([schema.fields().clone()]))),
            Some((name, None)) => {
                self.wanted.borrow_mut().get_or_insert_with(|| name.clone());
                Ok(None)
            }
            None => Ok(None),
        }
    }

    /// Whoever may only query a session must not gain a way to read its machine's files.
    fn schema_at(&self, path: &Path) -> Result<SchemaRef> {
        Err(Error::Invalid(format!(
            "an embedded script reads no PATH: register {} as a table of the source's name",
            path.display()
        )))
    }

    fn user_function(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let given = self.script.functions.iter().map(|function| (function.name(), function));
        let registered = self.state.into_iter().flat_map(SessionState::scalar_functions);
        function(name, given, registered)
    }

    fn user_aggregate(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        let given = self.script.aggregates.iter().map(|function| (function.name(), function));
        let registered = self.state.into_iter().flat_map(SessionState::aggregate_functions);
        function(name, given, registered)
    }
}

/// Where registered names differ only in letter case, the lower case wins, as in DataFusion's SQL.
fn function<'f, F>(
    name: &str,
    mut given: impl Iterator<Item = (&'f str, &'f Arc<F>)>,
    registered: impl Iterator<Item = (&'f String, &'f Arc<F>)>,
) -> Option<Arc<F>>
where
    F: 'f,
{
    let registered = registered.filter(|(known, _)| same_name(known, name));
    let given = given.find(|(known, _)| same_name(known, name)).map(|(_, function)| function);
    given.or_else(|| Some(registered.max_by_key(|(known, _)| *known)?.1)).cloned()
}
