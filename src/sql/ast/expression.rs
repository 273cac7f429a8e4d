//! Expressions. Two are equal if they read the same, wherever they stand in the script.

use arrow::datatypes::DataType;

use crate::sql::Span;

/// A name: in upper case, unless it was quoted.
#[derive(Debug, Clone)]
pub(crate) struct Ident {
    pub name: String,
    pub quoted: bool,
    pub span: Span,
}

impl PartialEq for Ident {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// No deeper than [`crate::sql::MAX_DEPTH`], so it may be walked by recursion.
#[derive(Debug, Clone)]
pub(crate) struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
    }
}

/// Parentheses leave no trace, and `NOT BETWEEN`, `IS NOT NULL` and the like are a
/// [`ExprKind::Not`] around the plain form.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum ExprKind {
    Literal(Literal),
    /// `name` or `source.name`. A lambda's parameter is one too.
    Column {
        source: Option<Ident>,
        name: Ident,
    },
    Negate(Box<Expr>),
    Arithmetic {
        left: Box<Expr>,
        operator: Arithmetic,
        right: Box<Expr>,
    },
    Comparison {
        left: Box<Expr>,
        operator: Comparison,
        right: Box<Expr>,
    },
    /// Two or more terms.
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    IsNull(Box<Expr>),
    Between {
        value: Box<Expr>,
        low: Box<Expr>,
        high: Box<Expr>,
    },
    In {
        value: Box<Expr>,
        list: Vec<Expr>,
    },
    Like {
        value: Box<Expr>,
        pattern: Box<Expr>,
        escape: Option<char>,
    },
    /// Each branch is a WHEN and its THEN.
    Case {
        operand: Option<Box<Expr>>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    /// Names made by CREATE TYPE are already resolved.
    Cast {
        value: Box<Expr>,
        to: DataType,
    },
    /// `COUNT(*)` has no arguments, and `a || b || c` is `CONCAT(a, b, c)`. The name is in upper
    /// case even if it was quoted.
    Call {
        name: Ident,
        arguments: Vec<Expr>,
    },
    /// Only ever a call's argument.
    Lambda {
        parameters: Vec<Ident>,
        body: Box<Expr>,
    },
    /// The first argument of DATEADD, TIMESTAMPSUB and their kin.
    IntervalUnit(IntervalUnit),
    /// `base[index]`
    Subscript {
        base: Box<Expr>,
        index: Box<Expr>,
    },
    /// `base->name`
    Field {
        base: Box<Expr>,
        name: Ident,
    },
    Array(Vec<Expr>),
    Map(Vec<(Expr, Expr)>),
    Struct(Vec<(Ident, Expr)>),
}

/// A minus sign directly before a number is part of it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Literal {
    Null,
    Boolean(bool),
    /// An INT if it fits one, and otherwise a BIGINT.
    Integer(i64),
    /// As written, such as `-1.50`, `.5` or `1.`.
    Decimal(String),
    /// A finite number written with an exponent.
    Double(f64),
    String(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    DistinctFrom,
    NotDistinctFrom,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum IntervalUnit {
    Milliseconds,
    Seconds,
    Minutes,
    Hours,
    Days,
}

impl IntervalUnit {
    pub fn millis(self) -> i64 {
        match self {
            Self::Milliseconds => 1,
            Self::Seconds => 1000,
            Self::Minutes => 60_000,
            Self::Hours => 3_600_000,
            Self::Days => 86_400_000,
        }
    }
}

/// Lists the operands of an expression kind, by shared or by mutable reference.
macro_rules! operands {
    ($kind:expr, $iter:ident, $($borrow:tt)+) => {
        match $kind {
            ExprKind::Literal(_) | ExprKind::Column { .. } | ExprKind::IntervalUnit(_) => Vec::new(),
            ExprKind::Negate(value)
            | ExprKind::Not(value)
            | ExprKind::IsNull(value)
            | ExprKind::Cast { value, .. }
            | ExprKind::Lambda { body: value, .. }
            | ExprKind::Field { base: value, .. } => vec![value],
            ExprKind::Arithmetic { left, right, .. }
            | ExprKind::Comparison { left, right, .. }
            | ExprKind::Like { value: left, pattern: right, .. }
            | ExprKind::Subscript { base: left, index: right } => vec![left, right],
            ExprKind::And(list)
            | ExprKind::Or(list)
            | ExprKind::Array(list)
            | ExprKind::Call { arguments: list, .. } => list.$iter().collect(),
            ExprKind::Between { value, low, high } => vec![value, low, high],
            ExprKind::In { value, list } => [$($borrow)+ **value].into_iter().chain(list).collect(),
            ExprKind::Case { operand, branches, otherwise } => {
                let branches = branches.$iter().flat_map(|(when, then)| [when, then]);
                let operand = operand.$iter().map(|operand| $($borrow)+ **operand);
                operand.chain(branches).chain(otherwise.$iter().map(|e| $($borrow)+ **e)).collect()
            }
            ExprKind::Map(entries) => entries.$iter().flat_map(|(key, value)| [key, value]).collect(),
            ExprKind::Struct(fields) => fields.$iter().map(|(_, value)| value).collect(),
        }
    };
}

impl Expr {
    /// The expressions directly inside this one, in written order.
    pub fn children(&self) -> Vec<&Expr> {
        operands!(&self.kind, iter, &)
    }

    pub fn children_mut(&mut self) -> Vec<&mut Expr> {
        operands!(&mut self.kind, iter_mut, &mut)
    }

    /// This expression and all inside it, parents first.
    pub fn descendants(&self) -> impl Iterator<Item = &Expr> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            pending.extend(next.children().into_iter().rev());
            Some(next)
        })
    }
}
