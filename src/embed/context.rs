//! ksqlDB SQL over a session's tables: as a method, and as a table function.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::{SchemaProvider, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{TableReference, plan_datafusion_err, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{DataFrame, Expr, SessionContext};
use futures::FutureExt;
use itertools::Itertools;

use super::Script;
use super::catalog::{Catalog, find};
use super::query::{Query, Table, state_of};
use crate::argument;
use crate::dataflow::AtEnd;
use crate::plan::{Contents, Plan};
use crate::source::{SourceSpec, same_name};

/// Adds ksqlDB SQL to DataFusion's [`SessionContext`], whose settings and planner stay as they are.
pub trait SessionContextExt {
    /// The result of a script that reads this context's tables and may call its functions.
    ///
    /// A source is the table of its name or of its `KAFKA_TOPIC` in the default schema. Unquoted
    /// column names come out in lower case, as DataFusion's SQL expects them.
    ///
    /// ```
    /// use datafusion::prelude::*;
    /// use rowtime::{Script, SessionContextExt};
    ///
    /// # #[tokio::main] async fn main() -> datafusion::error::Result<()> {
    /// let ctx = SessionContext::new();
    /// let views = dataframe!("ts" => [1_000_i64, 2_000, 61_000], "page" => ["a", "a", "a"])?;
    /// ctx.register_table("views", views.into_view())?;
    ///
    /// let sql = "SELECT page, COUNT(*) AS n FROM views
    ///            WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY page EMIT FINAL;";
    /// let minutes = ctx.ksql(Script::new(sql).time("views", "ts", None)).await?;
    /// assert_eq!(minutes.filter(col("n").gt(lit(1)))?.count().await?, 1);
    /// # Ok(()) }
    /// ```
    fn ksql(&self, script: impl Into<Script>) -> impl Future<Output = Result<DataFrame>> + Send;

    /// Registers the table function `ksql(script, option, …)`, which does the same in DataFusion's
    /// SQL. The options are the command line's `--time`, `--order-by`, `--emit` and `--at-end`.
    ///
    /// ```
    /// # use datafusion::prelude::*;
    /// # use rowtime::SessionContextExt;
    /// # #[tokio::main] async fn main() -> datafusion::error::Result<()> {
    /// # let ctx = SessionContext::new();
    /// # let views = dataframe!("ts" => [1_000_i64, 2_000, 61_000], "page" => ["a", "a", "a"])?;
    /// # ctx.register_table("views", views.into_view())?;
    /// ctx.register_ksql();
    /// let sql = "SELECT n - LAG(n) OVER (ORDER BY windowstart) AS change
    ///            FROM ksql('SELECT page, COUNT(*) AS n FROM views
    ///                       WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY page EMIT FINAL;',
    ///                      '--time views=ts')";
    /// let fell = ctx.sql(sql).await?.filter(col("change").lt(lit(0)))?;
    /// assert_eq!(fell.count().await?, 1);
    /// # Ok(()) }
    /// ```
    fn register_ksql(&self);
}

impl SessionContextExt for SessionContext {
    fn ksql(&self, script: impl Into<Script>) -> impl Future<Output = Result<DataFrame>> + Send {
        let (script, state) = (script.into(), self.state());
        async move { compile(&script, &state).await?.into_frame(state) }
    }

    fn register_ksql(&self) {
        self.register_udtf("ksql", Arc::new(KsqlFunction));
    }
}

async fn compile(script: &Script, state: &SessionState) -> Result<Query> {
    if script.options.results.len() > 1 {
        return plan_err!("a DataFrame holds one result: call ksql once for each");
    }
    let mut tables = Tables::new(script, state);
    // Looking a table up may take a request, so only those that the planner asks for are.
    let Plan { sources, mut outputs, .. } = loop {
        let (plan, wanted) = {
            let catalog = Catalog::new(script, Some(state), tables.schemas());
            (catalog.compile(), catalog.into_wanted())
        };
        match wanted {
            Some(name) => {
                tables.load(&name).await?;
                tables.inferred.push(name);
            }
            None => break plan?,
        }
    };
    let mut bound = Vec::new();
    for source in sources.iter().unique_by(|source| &source.name).collect_vec() {
        bound.extend(tables.bind(source, script).await?);
    }
    let is_read = |name: &str| sources.iter().any(|source| source.answers_to(name));
    if let Some((name, _)) = script.order_by.iter().find(|(name, _)| !is_read(name)) {
        return plan_err!("order_by names {name}, which the result does not read");
    }
    let root = outputs.swap_remove(0).node;
    let names = root.schema().fields().iter().map(|field| field.name().clone()).collect_vec();
    let folds = state.config_options().sql_parser.enable_ident_normalization;
    let shown = names.iter().map(|name| if folds { unquoted(name, &names) } else { name.clone() });
    let query = Query {
        at_end: script.at_end,
        expects_late_rows: script.options.grace_ms.is_some(),
        ..Query::new(root, sources, bound)
    };
    let columns = query.columns.iter().cloned().zip(shown).collect();
    query.select(columns)
}

/// ksqlDB folds an unquoted name to upper case, and DataFusion to lower.
fn unquoted(name: &str, all: &[String]) -> String {
    let lower = name.to_ascii_lowercase();
    if name == name.to_ascii_uppercase() && !all.contains(&lower) { lower } else { name.into() }
}

/// The script's own inputs, then the tables of the session's default schema.
struct Tables {
    schema: Option<Arc<dyn SchemaProvider>>,
    plans: Vec<(String, Option<LogicalPlan>)>,
    /// Those whose columns the planner has asked for.
    inferred: Vec<String>,
}

impl Tables {
    fn new(script: &Script, state: &SessionState) -> Self {
        let schema = state.schema_for_ref(TableReference::bare("")).ok();
        let is_hidden = |name: &String| script.inputs.iter().any(|(own, _)| same_name(own, name));
        let registered = schema.iter().flat_map(|schema| schema.table_names());
        let registered = registered.filter(|name| !is_hidden(name)).map(|name| (name, None));
        let given = script.inputs.iter().map(|(name, plan)| (name.clone(), Some(plan.clone())));
        let plans = given.rev().chain(registered).collect();
        Self { schema, plans, inferred: Vec::new() }
    }

    fn schemas(&self) -> Vec<(String, Option<SchemaRef>)> {
        let schema = |(name, plan): &(String, Option<LogicalPlan>)| {
            let plan = plan.as_ref().filter(|_| self.inferred.contains(name));
            (name.clone(), plan.map(|plan| plan.schema().inner().clone()))
        };
        self.plans.iter().map(schema).collect()
    }

    async fn load(&mut self, name: &str) -> Result<LogicalPlan> {
        let gone = || plan_datafusion_err!("the table {name} is no longer registered");
        let (_, slot) = self.plans.iter_mut().find(|(known, _)| known == name).ok_or_else(gone)?;
        if let Some(plan) = slot {
            return Ok(plan.clone());
        }
        let table = self.schema.as_ref().ok_or_else(gone)?.table(name).await?.ok_or_else(gone)?;
        let scan =
            LogicalPlanBuilder::scan(TableReference::bare(name), provider_as_source(table), None);
        Ok(slot.insert(scan?.build()?).clone())
    }

    /// `None` for a source that only `INSERT INTO … VALUES` fills.
    async fn bind(&mut self, source: &SourceSpec, script: &Script) -> Result<Option<Table>> {
        let names = self.plans.iter().map(|(name, _)| name.as_str()).collect_vec();
        let by_topic = || source.topic.as_ref().map_or(Ok(None), |topic| find(topic, &names));
        let found = find(&source.name, &names)?.map_or_else(by_topic, |name| Ok(Some(name)))?;
        let Some(found) = found.map(String::from) else {
            if source.path.is_none() && !source.inserted.is_empty() {
                return Ok(None);
            }
            return plan_err!(
                "there is no table for {}: register one of that name, or bind a DataFrame with \
                 Script::input. An embedded script reads no PATH.",
                source.name
            );
        };
        let order_by = script.order_by.iter().rfind(|(name, _)| source.answers_to(name));
        let order_by = order_by.map(|(_, column)| column.clone());
        let (plan, is_declared) = (self.load(&found).await?, !self.inferred.contains(&found));
        Ok(Some(Table { name: source.name.clone(), plan, order_by, is_declared }))
    }
}

#[derive(Debug)]
struct KsqlFunction;

impl TableFunctionImpl for KsqlFunction {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let texts: Option<Vec<_>> = args.exprs().iter().map(text).collect();
        let Some([text, options @ ..]) = texts.as_deref() else {
            return plan_err!("ksql takes a script and any options, each as a string");
        };
        let script = options.iter().try_fold(Script::new(*text), |script, option| {
            with_option(script, option)
                .map_err(|why| plan_datafusion_err!("ksql: '{option}': {why}"))
        })?;
        let Some(query) = compile(&script, state_of(args.session())?).now_or_never() else {
            return plan_err!(
                "a table function cannot wait for a remote catalog: register the script's tables \
                 in memory, or call SessionContextExt::ksql"
            );
        };
        Ok(Arc::new(query?))
    }
}

fn text(argument: &Expr) -> Option<&str> {
    argument.as_literal()?.try_as_str()?
}

fn with_option(script: Script, option: &str) -> Result<Script, &'static str> {
    let (flag, value) = option.trim().split_once([' ', '=']).unwrap_or_default();
    Ok(match (flag, value.trim()) {
        ("--time", value) => {
            let (name, column, unit) = argument::time_column(value)?;
            script.time(&name, &column, unit)
        }
        ("--order-by", value) => {
            let (name, column) = argument::named(value)?;
            script.order_by(&name, &column)
        }
        ("--emit", "table") => script.emit(Contents::Table),
        ("--emit", "changes") => script.emit(Contents::Changes),
        ("--at-end", "flush") => script.at_end(AtEnd::Flush),
        ("--at-end", "hold") => script.at_end(AtEnd::Hold),
        _ => {
            return Err("the options are --time NAME=COLUMN, --order-by NAME=COLUMN, \
                        --emit table|changes and --at-end flush|hold");
        }
    })
}
