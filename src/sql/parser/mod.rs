//! A recursive-descent parser, one statement at a time.
//!
//! Variables and named types are settled here, since each changes how later statements read.

mod expression;
mod query;
mod statement;
mod types;
mod window;

use std::collections::HashMap;

use arrow::datatypes::DataType;

use super::ast::{Expr, Ident, Statement};
use super::lexer::{Lexer, Token, TokenKind};
use super::variables::Variables;
use super::{MAX_DEPTH, Span, SqlError, SqlResult};

/// Words that are names only in quotes. ksqlDB reserves more, but these are all that need it.
const RESERVED: [&str; 32] = [
    "AND", "AS", "BETWEEN", "BY", "CASE", "CAST", "CREATE", "DISTINCT", "ELSE", "FALSE", "FROM",
    "FULL", "GROUP", "HAVING", "IN", "INNER", "INSERT", "IS", "JOIN", "LEFT", "LIKE", "LIMIT",
    "NOT", "NULL", "ON", "OR", "RIGHT", "SELECT", "THEN", "TRUE", "WHEN", "WHERE",
];

/// The statements of `script`, given the variables defined outside it.
/// The last statement needs no semicolon.
pub(crate) fn parse_script(
    script: &str,
    variables: &[(String, String)],
) -> SqlResult<Vec<Statement>> {
    let mut parser = Parser::new(script);
    variables.iter().for_each(|(name, value)| parser.variables.define(name, value));
    let mut statements = Vec::new();
    while parser.read_statement()? {
        statements.push(parser.statement()?);
        parser.expect_end()?;
    }
    Ok(statements)
}

/// The one expression that is all of `text`.
pub(crate) fn parse_expression(text: &str) -> SqlResult<Expr> {
    let mut parser = Parser::new(text);
    parser.read_statement()?;
    let expr = parser.expression()?;
    parser.expect_end()?;
    if parser.read_statement()? { Err(parser.expected("one expression only")) } else { Ok(expr) }
}

struct Parser<'a> {
    script: &'a str,
    lexer: Lexer<'a>,
    variables: Variables,
    types: HashMap<String, DataType>,
    /// The current statement's. The last is its end, which is never passed.
    tokens: Vec<Token>,
    next: usize,
    /// The keywords that were tried at the next token, for suggestions.
    tried: Vec<&'static str>,
    /// How many expressions or types are open.
    depth: usize,
    /// The height of the tallest operand so far of the expression being read.
    height: usize,
}

impl<'a> Parser<'a> {
    fn new(script: &'a str) -> Self {
        Self {
            script,
            lexer: Lexer::new(script),
            variables: Variables::default(),
            types: HashMap::new(),
            tokens: Vec::new(),
            next: 0,
            tried: Vec::new(),
            depth: 0,
            height: 0,
        }
    }

    /// Loads the next statement's tokens, and says whether there is one.
    fn read_statement(&mut self) -> SqlResult<bool> {
        self.tokens.clear();
        self.tried.clear();
        self.next = 0;
        loop {
            let token = self.lexer.next_token()?;
            let semicolon = token.kind == TokenKind::Symbol && token.text == ";";
            if token.kind == TokenKind::End || (semicolon && !self.tokens.is_empty()) {
                let end = self.tokens.last().map_or(0, |last| last.span.end);
                let span = if semicolon { token.span } else { Span { start: end, end } };
                self.tokens.push(Token { kind: TokenKind::End, span, ..token });
                return Ok(self.tokens.len() > 1);
            } else if !semicolon {
                self.tokens.push(self.variables.substitute(token)?);
            }
        }
    }

    fn ahead(&self, distance: usize) -> &Token {
        &self.tokens[(self.next + distance).min(self.tokens.len() - 1)]
    }

    fn peek(&self) -> &Token {
        self.ahead(0)
    }

    fn advance(&mut self) -> Token {
        let token = self.peek().clone();
        self.next = (self.next + 1).min(self.tokens.len() - 1);
        self.tried.clear();
        token
    }

    /// From `start` to the end of the last token read.
    fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.next.saturating_sub(1)].span)
    }

    /// The keyword or symbol at `distance`, or nothing for any other token.
    fn syntax(&self, distance: usize) -> &str {
        let token = self.ahead(distance);
        if matches!(token.kind, TokenKind::Word | TokenKind::Symbol) { &token.text } else { "" }
    }

    /// Whether the keywords and symbols of `phrase`, which spaces separate, come next.
    fn at(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(distance, part)| self.syntax(distance) == part)
    }

    fn eat(&mut self, phrase: &'static str) -> bool {
        let found = self.at(phrase);
        if found {
            phrase.split(' ').for_each(|_| drop(self.advance()));
        } else {
            self.tried.push(phrase);
        }
        found
    }

    fn expect(&mut self, phrase: &'static str) -> SqlResult<()> {
        if self.eat(phrase) { Ok(()) } else { Err(self.expected(&format!("`{phrase}`"))) }
    }

    fn expect_end(&self) -> SqlResult<()> {
        if self.peek().kind == TokenKind::End { Ok(()) } else { Err(self.expected("`;`")) }
    }

    fn expected(&self, what: &str) -> SqlError {
        let token = self.peek();
        let found = match token.kind {
            TokenKind::End => "the end of the statement".into(),
            TokenKind::String => "a string".into(),
            _ => format!("`{:.40}`", token.text),
        };
        let error = SqlError::new(format!("expected {what}, but found {found}"), token.span);
        if let Some(advice) = advice(self.syntax(0)) {
            return error.with_help(advice);
        } else if token.kind != TokenKind::Word {
            return error;
        }
        let near = |phrase: &&str| {
            let first = phrase.split(' ').next().unwrap_or_default();
            first.len() > 2 && strsim::osa_distance(first, &token.text) <= (first.len() + 1) / 3
        };
        match self.tried.iter().copied().find(near) {
            Some(phrase) => error.with_help(format!("did you mean {phrase}?")),
            None if matches!(self.syntax(0), "WINDOW" | "WHERE" | "GROUP" | "HAVING" | "JOIN") => {
                error.with_help(
                    "clauses go in the order SELECT, FROM, JOIN, WINDOW, WHERE, GROUP BY, \
                     PARTITION BY, HAVING, EMIT, LIMIT",
                )
            }
            None => error,
        }
    }

    fn at_name(&self) -> bool {
        match self.peek().kind {
            TokenKind::Word => !RESERVED.contains(&self.syntax(0)),
            kind => kind == TokenKind::QuotedName,
        }
    }

    fn name(&mut self, what: &str) -> SqlResult<Ident> {
        if self.at_name() {
            return self.any_name(what);
        }
        let mut error = self.expected(what);
        if self.peek().kind == TokenKind::Word && advice(self.syntax(0)).is_none() {
            error.help = Some(format!("as a name, write it in backticks: `{}`", self.syntax(0)));
        }
        Err(error)
    }

    /// A name where even a reserved word could be nothing else.
    fn any_name(&mut self, what: &str) -> SqlResult<Ident> {
        let token = self.peek();
        if !matches!(token.kind, TokenKind::Word | TokenKind::QuotedName) || token.text.is_empty() {
            return Err(self.expected(what));
        }
        let Token { kind, text, span } = self.advance();
        Ok(Ident { name: text, quoted: kind == TokenKind::QuotedName, span })
    }

    fn string(&mut self, what: &str) -> SqlResult<String> {
        match self.peek().kind {
            TokenKind::String => Ok(self.advance().text),
            _ => Err(self.expected(&format!("{what} in single quotes"))),
        }
    }

    /// A whole number that is not negative.
    fn count<T: TryFrom<u64>>(&mut self, what: &str) -> SqlResult<T> {
        let token = Some(self.peek()).filter(|token| token.kind == TokenKind::Number);
        let count = token.and_then(|token| T::try_from(token.text.parse().ok()?).ok());
        let count = count.ok_or_else(|| self.expected(what))?;
        self.advance();
        Ok(count)
    }

    /// One or more items, separated by commas.
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> SqlResult<T>) -> SqlResult<Vec<T>> {
        let mut items = Vec::new();
        loop {
            items.push(item(self)?);
            if !self.eat(",") {
                return Ok(items);
            }
        }
    }

    /// Any number of items, and the symbol that closes them.
    fn list_until<T>(
        &mut self,
        close: &'static str,
        item: impl Fn(&mut Self) -> SqlResult<T>,
    ) -> SqlResult<Vec<T>> {
        let items = if self.at(close) { Vec::new() } else { self.list(item)? };
        if self.eat(close) { Ok(items) } else { Err(self.expected(&format!("`,` or `{close}`"))) }
    }

    /// What `rest` reads after `phrase`, if that comes next.
    fn clause<T>(
        &mut self,
        phrase: &'static str,
        rest: impl FnOnce(&mut Self) -> SqlResult<T>,
    ) -> SqlResult<Option<T>> {
        if self.eat(phrase) { rest(self).map(Some) } else { Ok(None) }
    }

    fn check_depth(&self, depth: usize) -> SqlResult<()> {
        if depth <= MAX_DEPTH {
            return Ok(());
        }
        Err(SqlError::new(format!("this nests more than {MAX_DEPTH} deep"), self.peek().span)
            .with_help("compute a part of it in an earlier statement"))
    }
}

/// What to write in place of the standard SQL that `word` begins.
fn advice(word: &str) -> Option<&'static str> {
    Some(match word {
        "ORDER" => "there is no ORDER BY: rows come in the order they are emitted; see TOPK",
        "DISTINCT" => "there is no DISTINCT: use GROUP BY, COUNT_DISTINCT or COLLECT_SET",
        "SELECT" | "EXISTS" => {
            "there are no subqueries: name one with CREATE STREAM or CREATE TABLE … AS SELECT, \
             and end each statement with `;`"
        }
        "UNION" => "there is no UNION: use INSERT INTO … SELECT to merge streams",
        "OVER" => "there is no OVER: use a WINDOW clause with GROUP BY",
        "USING" | "CROSS" | "NATURAL" => "a join needs ON, such as ON a.id = b.id",
        "CREATE" | "INSERT" => "is a `;` missing before this?",
        _ => return None,
    })
}
