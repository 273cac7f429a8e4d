//! What the shell has been told so far.
//!
//! Nothing runs between queries. The session keeps the definitions as text, and each statement is
//! compiled after them, so it means exactly what it would at the end of a script.

use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};

use super::{HELP, catalog, query};
use crate::cli::interrupt::Running;
use crate::cli::{explain, print, say_notes};
use crate::error::{Error, Result};
use crate::plan::{Outline, Plan};
use crate::run::{Run, read_text};
use crate::sql::ast::{ShellCommand, Statement, StatementKind};
use crate::sql::{self, Piece, SqlError, parse_script};

const DEFINING: [&str; 8] =
    ["CREATE", "INSERT", "DROP", "ALTER", "SET", "UNSET", "DEFINE", "UNDEFINE"];

pub(super) struct Session {
    run: Run,
    definitions: String,
    pub outline: Outline,
    /// The query that Ctrl-C cancels.
    pub running: Running,
    /// The files of the RUN SCRIPT statements under way.
    scripts: Vec<PathBuf>,
}

impl Session {
    pub fn new(run: Run) -> Result<Self> {
        let outline = run.outline_with_inputs()?;
        Ok(Self {
            run,
            definitions: String::new(),
            outline,
            running: Running::default(),
            scripts: Vec::new(),
        })
    }

    /// Carries out the statements of `text`, up to the first that fails. Breaks at `exit`.
    pub fn take(&mut self, text: &str, path: Option<&Path>) -> Result<ControlFlow<()>> {
        let defines = |piece: &Piece| DEFINING.contains(&&*piece.first_word);
        for pieces in sql::statements(text).chunk_by(|a, b| defines(a) && defines(b)) {
            let flow = match &*pieces[0].first_word {
                "EXIT" | "QUIT" => ControlFlow::Break(()),
                "HELP" => print(HELP).map(ControlFlow::Continue)?,
                _ => self.carry_out(
                    text,
                    pieces[0].range.start..pieces[pieces.len() - 1].range.end,
                    path,
                )?,
            };
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// `range` of `text` is one statement, or several definitions that stand or fall together.
    fn carry_out(
        &mut self,
        text: &str,
        range: Range<usize>,
        path: Option<&Path>,
    ) -> Result<ControlFlow<()>> {
        let (mut script, known) =
            (self.definitions.clone() + &text[..range.end], self.definitions.len());
        sql::blank(&mut script, known..known + range.start);
        self.run.rewrite(script.clone(), known, path);
        let options = self.run.options().clone();
        let fault = |error: SqlError| Error::Invalid(options.render(&error, &script));
        let mut statements = parse_script(&script, &options.variables).map_err(fault)?;
        statements.retain(|statement| statement.span.start >= known);
        match statements.first().map(|first| (&first.kind, first.span)) {
            Some((StatementKind::Query(query), _)) => self.query(&query::time_columns(query))?,
            Some((StatementKind::Shell(ShellCommand::RunScript(file)), _)) => {
                return self
                    .run_script(&path.and_then(Path::parent).unwrap_or(Path::new("")).join(file));
            }
            Some((StatementKind::Shell(ShellCommand::Explain(span)), whole)) => {
                let mut explained = script.clone();
                sql::blank(&mut explained, whole.start..span.start);
                self.run.rewrite(explained, known, path);
                explain::show(&self.run, &self.plan(None)?, &[])?;
            }
            Some((StatementKind::Shell(ShellCommand::ExplainName(name)), _)) => {
                let name = self.outline.find(name).map_err(fault)?.name.clone();
                explain::show(&self.run, &self.plan(Some(name))?, &[])?;
            }
            Some((StatementKind::Shell(ShellCommand::Print { topic, limit }), span)) => {
                let select =
                    catalog::select_topic(&self.outline, topic, *limit, span).map_err(fault)?;
                self.run.rewrite(self.definitions.clone() + &select, known, None);
                self.query(&[])?;
            }
            Some((StatementKind::Shell(ShellCommand::Show(subject)), _)) => {
                print(&catalog::show(&self.outline, subject).map_err(fault)?)?;
            }
            Some((StatementKind::Shell(ShellCommand::Describe(name)), _)) => {
                print(&catalog::describe(self.outline.find(name).map_err(fault)?))?;
            }
            Some((StatementKind::Shell(ShellCommand::DescribeFunction(name)), _)) => {
                print(&catalog::describe_function(name).map_err(fault)?)?;
            }
            _ => self.define(&statements, &script, path)?,
        }
        Ok(ControlFlow::Continue(()))
    }

    fn define(
        &mut self,
        statements: &[Statement],
        script: &str,
        path: Option<&Path>,
    ) -> Result<()> {
        let outline = self.run.outline_with_inputs()?;
        let mut added = String::new();
        for Statement { kind, span } in statements {
            let mut text = script[span.range()].to_owned();
            if let StatementKind::Server(words) = kind {
                say_notes(&[format!("skipped {words}, which manages a server")]);
                continue;
            } else if let StatementKind::Create(create) = kind {
                print(&format!(
                    "Created the {} {}.\n",
                    create.kind,
                    crate::sink::printable(&create.name.name)
                ))?;
                // Later statements come from elsewhere, so a PATH must not stay relative to this file.
                let is_local = |value: &str| !value.contains("://");
                if let Some(place) = create
                    .properties
                    .iter()
                    .find(|it| it.name.name == "PATH" && is_local(&it.value))
                {
                    let folder = path.and_then(Path::parent).unwrap_or(Path::new(""));
                    let file = std::path::absolute(folder.join(&place.value))?;
                    let quoted = format!("'{}'", file.to_string_lossy().replace('\'', "''"));
                    text.replace_range(
                        place.value_span.start - span.start..place.value_span.end - span.start,
                        &quoted,
                    );
                }
            }
            added += &(text + ";\n");
        }
        self.definitions += &added;
        self.outline = outline;
        Ok(())
    }

    fn run_script(&mut self, file: &Path) -> Result<ControlFlow<()>> {
        let (text, real) = (read_text(file)?, file.canonicalize()?);
        if self.scripts.contains(&real) {
            return Err(Error::Invalid(format!("{} runs itself", file.display())));
        }
        self.scripts.push(real);
        let flow = self.take(&text, Some(file));
        self.scripts.pop();
        flow
    }

    fn plan(&self, result: Option<String>) -> Result<Plan> {
        let used = self.run.outline()?;
        self.run.plan(|options| {
            // An input that this statement leaves alone is not a source yet.
            let is_idle = |name: &str| self.outline.answers_to(name) && !used.answers_to(name);
            options.times.retain(|(name, ..)| !is_idle(name));
            options.results = vec![result];
        })
    }

    fn query(&mut self, time_columns: &[String]) -> Result<()> {
        let plan = self.plan(None)?;
        *self.running.lock() = Some((self.run.canceller(), 0));
        let outcome = query::show(&mut self.run, &plan, time_columns);
        *self.running.lock() = None;
        outcome
    }
}
