//! Statements.

use super::Parser;
use super::expression::check_distinct;
use crate::sql::ast::{
    Assertion, ColumnDefinition, Constraint, Create, Ident, Literal, Property, RelationKind, Row,
    ShellCommand, Statement, StatementKind,
};
use crate::sql::lexer::TokenKind;
use crate::sql::{SqlError, SqlResult};

/// How the statements that manage a server begin. The rest of such a statement is not read.
const SERVER: [&str; 12] = [
    "TERMINATE",
    "PAUSE",
    "RESUME",
    "CREATE SOURCE CONNECTOR",
    "CREATE SINK CONNECTOR",
    "DROP CONNECTOR",
    "DESCRIBE CONNECTOR",
    "ALTER SYSTEM",
    "ASSERT TOPIC",
    "ASSERT SCHEMA",
    "ASSERT NOT EXISTS",
    "SPOOL",
];

impl Parser<'_> {
    pub(super) fn statement(&mut self) -> SqlResult<Statement> {
        let start = self.peek().span;
        let kind = self.statement_kind()?;
        Ok(Statement { kind, span: self.since(start) })
    }

    fn statement_kind(&mut self) -> SqlResult<StatementKind> {
        if let Some(words) = SERVER.into_iter().find(|words| self.at(words)) {
            self.next = self.tokens.len() - 1;
            return Ok(StatementKind::Server(words.into()));
        } else if self.definition()? {
            return Ok(StatementKind::Definition);
        }
        Ok(if self.at("SELECT") {
            StatementKind::Query(self.query()?)
        } else if self.eat("CREATE") {
            StatementKind::Create(self.create()?)
        } else if self.eat("INSERT INTO") {
            self.insert()?
        } else if self.eat("DROP") {
            let (kind, if_exists) = (self.relation_kind()?, self.eat("IF EXISTS"));
            let name = self.name("a name")?;
            StatementKind::Drop { kind, name, if_exists, delete_topic: self.eat("DELETE TOPIC") }
        } else if self.eat("ALTER") {
            let (kind, name) = (self.relation_kind()?, self.name("a name")?);
            StatementKind::Alter { kind, name, added: self.list(Self::added_column)? }
        } else if self.eat("SET") {
            let key = self.string("a setting's name")?;
            self.expect("=")?;
            StatementKind::Set { key, value: Some(self.string("a value")?) }
        } else if self.eat("UNSET") {
            StatementKind::Set { key: self.string("a setting's name")?, value: None }
        } else if self.eat("ASSERT") {
            StatementKind::Assert(self.assertion()?)
        } else {
            StatementKind::Shell(self.shell_command()?)
        })
    }

    /// Carries out a statement that defines a type or a variable, if one comes next.
    fn definition(&mut self) -> SqlResult<bool> {
        if self.eat("CREATE TYPE") {
            self.create_type()?;
        } else if self.eat("DROP TYPE") {
            self.drop_type()?;
        } else if self.eat("DEFINE") {
            let name = self.any_name("a variable's name")?;
            self.expect("=")?;
            let value = self.string("a value")?;
            self.variables.define(&name.name, &value);
        } else if self.eat("UNDEFINE") {
            let name = self.any_name("a variable's name")?;
            self.variables.undefine(&name.name);
        } else {
            self.tried.clear();
            return Ok(false);
        }
        Ok(true)
    }

    fn relation_kind(&mut self) -> SqlResult<RelationKind> {
        if self.eat("STREAM") {
            Ok(RelationKind::Stream)
        } else if self.eat("TABLE") {
            Ok(RelationKind::Table)
        } else {
            Err(self.expected("STREAM or TABLE"))
        }
    }

    fn create(&mut self) -> SqlResult<Create> {
        let (or_replace, read_only) = (self.eat("OR REPLACE"), self.eat("SOURCE"));
        let (kind, if_not_exists) = (self.relation_kind()?, self.eat("IF NOT EXISTS"));
        let name = self.name("a name")?;
        let columns = self.parenthesized_list(Self::column_definition)?;
        check_distinct("column", columns.iter().map(|column| &column.name))?;
        let properties = self.properties()?;
        let query =
            if columns.is_empty() && !read_only { self.clause("AS", Self::query)? } else { None };
        Ok(Create { kind, name, or_replace, if_not_exists, read_only, columns, properties, query })
    }

    /// Empty if no parenthesis comes next.
    fn parenthesized_list<T>(&mut self, item: fn(&mut Self) -> SqlResult<T>) -> SqlResult<Vec<T>> {
        Ok(self.clause("(", |parser| parser.list_until(")", item))?.unwrap_or_default())
    }

    fn column_definition(&mut self) -> SqlResult<ColumnDefinition> {
        let (name, data_type) = (self.name("a column name")?, self.data_type()?);
        let constraint = if self.eat("KEY") {
            Some(Constraint::Key)
        } else if self.eat("PRIMARY KEY") {
            Some(Constraint::PrimaryKey)
        } else if self.eat("HEADERS") {
            Some(Constraint::Headers)
        } else if self.eat("HEADER (") {
            let header = self.string("a header's name")?;
            self.expect(")")?;
            Some(Constraint::Header(header))
        } else {
            None
        };
        Ok(ColumnDefinition { name, data_type, constraint })
    }

    fn added_column(&mut self) -> SqlResult<ColumnDefinition> {
        self.expect("ADD")?;
        self.eat("COLUMN");
        let (name, data_type) = (self.name("a column name")?, self.data_type()?);
        Ok(ColumnDefinition { name, data_type, constraint: None })
    }

    fn properties(&mut self) -> SqlResult<Vec<Property>> {
        if !self.eat("WITH") {
            return Ok(Vec::new());
        }
        self.expect("(")?;
        let properties = self.list_until(")", Self::property)?;
        check_distinct("property", properties.iter().map(|property| &property.name))?;
        Ok(properties)
    }

    fn property(&mut self) -> SqlResult<Property> {
        let span = self.peek().span;
        let name = match self.peek().kind {
            TokenKind::String => self.advance().text,
            _ => self.any_name("a property")?.name,
        };
        self.expect("=")?;
        let start = self.peek().span;
        let value = match self.literal("a value, such as text in single quotes")? {
            Literal::String(text) => text,
            other => other.to_string(),
        };
        let name = Ident { name: name.to_uppercase(), quoted: false, span };
        Ok(Property { name, value, value_span: self.since(start) })
    }

    fn insert(&mut self) -> SqlResult<StatementKind> {
        if !matches!(self.syntax(1), "WITH" | "SELECT") {
            return self.row("VALUES").map(StatementKind::InsertValues);
        }
        let (target, properties) = (self.name("a stream")?, self.properties()?);
        Ok(StatementKind::InsertSelect { target, properties, query: self.query()? })
    }

    fn row(&mut self, keyword: &'static str) -> SqlResult<Row> {
        let target = self.name("a stream or table")?;
        let columns = self.parenthesized_list(|parser| parser.name("a column name"))?;
        check_distinct("column", &columns)?;
        self.expect(keyword)?;
        self.expect("(")?;
        Ok(Row { target, columns, values: self.list_until(")", Self::expression)? })
    }

    fn assertion(&mut self) -> SqlResult<Assertion> {
        if self.eat("VALUES") {
            self.row("VALUES").map(Assertion::Values)
        } else if self.eat("NULL VALUES") {
            self.row("KEY").map(Assertion::Tombstone)
        } else {
            self.create().map(Assertion::Relation)
        }
    }

    fn shell_command(&mut self) -> SqlResult<ShellCommand> {
        let command = if self.eat("SHOW") || self.eat("LIST") || self.describes_all() {
            self.eat("ALL");
            let _ = self.eat("SOURCE") || self.eat("SINK");
            let subject = self.name("STREAMS, TABLES or FUNCTIONS")?;
            self.eat("PLUGINS");
            ShellCommand::Show(subject)
        } else if self.eat("DESCRIBE FUNCTION") {
            ShellCommand::DescribeFunction(self.name("a function")?)
        } else if self.eat("DESCRIBE") {
            self.eat("EXTENDED");
            ShellCommand::Describe(self.name("a stream or table")?)
        } else if self.eat("EXPLAIN") {
            self.explain()?
        } else if self.eat("RUN SCRIPT") {
            ShellCommand::RunScript(self.string("a file's path")?)
        } else if self.eat("PRINT") {
            self.print()?
        } else {
            self.tried.push("SELECT");
            return Err(self.expected("a statement, such as SELECT or CREATE"));
        };
        self.eat("EXTENDED");
        Ok(command)
    }

    fn describes_all(&mut self) -> bool {
        matches!(self.syntax(1), "STREAMS" | "TABLES") && self.eat("DESCRIBE")
    }

    fn explain(&mut self) -> SqlResult<ShellCommand> {
        if matches!(self.syntax(0), "SELECT" | "CREATE" | "INSERT") {
            return Ok(ShellCommand::Explain(self.statement()?.span));
        }
        self.name("a query, a stream or a table").map(ShellCommand::ExplainName)
    }

    fn print(&mut self) -> SqlResult<ShellCommand> {
        let token = self.advance();
        let written = &self.script[token.span.range()];
        let topic = match token.kind {
            TokenKind::Word if !written.contains('$') => written.into(),
            TokenKind::Word | TokenKind::QuotedName | TokenKind::String => token.text,
            _ => return Err(SqlError::new("expected a topic", token.span)),
        };
        self.eat("FROM BEGINNING");
        if self.eat("INTERVAL") || self.eat("SAMPLE") {
            self.count::<u64>("a whole number")?;
        }
        let limit = self.clause("LIMIT", |parser| parser.count("a number of rows"))?;
        Ok(ShellCommand::Print { topic, limit })
    }
}
