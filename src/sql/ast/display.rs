//! Expressions as SQL text that parses back to the same expression.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use rowtime_udfs::types::sql_name;

use super::{Arithmetic, Comparison, Expr, ExprKind, Ident, Literal};

impl Display for Ident {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.quoted {
            write!(f, "`{}`", self.name.replace('`', "``"))
        } else {
            f.write_str(&self.name)
        }
    }
}

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean(value) => f.write_str(if *value { "TRUE" } else { "FALSE" }),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Decimal(text) => f.write_str(text),
            Self::Double(value) => write!(f, "{value:E}"),
            Self::String(text) => write!(f, "'{}'", text.replace('\'', "''")),
        }
    }
}

impl Display for Arithmetic {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Modulo => "%",
        })
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::DistinctFrom => "IS DISTINCT FROM",
            Self::NotDistinctFrom => "IS NOT DISTINCT FROM",
        })
    }
}

/// An operator's operand: in parentheses if it has an operator of its own.
struct Operand<'a>(&'a Expr);

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        use ExprKind::*;
        match self.0.kind {
            Negate(_) | Arithmetic { .. } | Comparison { .. } | And(_) | Or(_) | Not(_) => {}
            IsNull(_) | Between { .. } | In { .. } | Like { .. } => {}
            _ => return self.0.fmt(f),
        }
        write!(f, "({})", self.0)
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.kind {
            ExprKind::Literal(literal) => literal.fmt(f),
            ExprKind::Column { source: Some(source), name } => write!(f, "{source}.{name}"),
            ExprKind::Column { source: None, name } => name.fmt(f),
            ExprKind::Negate(value) => write!(f, "-({value})"),
            ExprKind::Arithmetic { left, operator, right } => {
                write!(f, "{} {operator} {}", Operand(left), Operand(right))
            }
            ExprKind::Comparison { left, operator, right } => {
                write!(f, "{} {operator} {}", Operand(left), Operand(right))
            }
            ExprKind::And(terms) => terms.iter().map(Operand).format(" AND ").fmt(f),
            ExprKind::Or(terms) => terms.iter().map(Operand).format(" OR ").fmt(f),
            ExprKind::Not(value) => write!(f, "NOT {}", Operand(value)),
            ExprKind::IsNull(value) => write!(f, "{} IS NULL", Operand(value)),
            ExprKind::Between { value, low, high } => {
                write!(f, "{} BETWEEN {} AND {}", Operand(value), Operand(low), Operand(high))
            }
            ExprKind::In { value, list } => {
                write!(f, "{} IN ({})", Operand(value), list.iter().format(", "))
            }
            ExprKind::Like { value, pattern, escape } => {
                write!(f, "{} LIKE {}", Operand(value), Operand(pattern))?;
                escape.map_or(Ok(()), |c| write!(f, " ESCAPE {}", Literal::String(c.into())))
            }
            ExprKind::Case { operand, branches, otherwise } => {
                f.write_str("CASE")?;
                operand.iter().try_for_each(|operand| write!(f, " {operand}"))?;
                branches
                    .iter()
                    .try_for_each(|(when, then)| write!(f, " WHEN {when} THEN {then}"))?;
                otherwise.iter().try_for_each(|otherwise| write!(f, " ELSE {otherwise}"))?;
                f.write_str(" END")
            }
            ExprKind::Cast { value, to } => write!(f, "CAST({value} AS {})", sql_name(to)),
            ExprKind::Call { name, arguments } if arguments.is_empty() && name.name == "COUNT" => {
                f.write_str("COUNT(*)")
            }
            ExprKind::Call { name, arguments } => {
                write!(f, "{name}({})", arguments.iter().format(", "))
            }
            ExprKind::Lambda { parameters, body } => {
                write!(f, "({}) => {body}", parameters.iter().format(", "))
            }
            ExprKind::IntervalUnit(unit) => f.write_str(&format!("{unit:?}").to_uppercase()),
            ExprKind::Subscript { base, index } => write!(f, "{}[{index}]", Operand(base)),
            ExprKind::Field { base, name } => write!(f, "{}->{name}", Operand(base)),
            ExprKind::Array(elements) => write!(f, "ARRAY[{}]", elements.iter().format(", ")),
            ExprKind::Map(entries) => write!(f, "MAP({})", assignments(entries)),
            ExprKind::Struct(fields) => write!(f, "STRUCT({})", assignments(fields)),
        }
    }
}

fn assignments(pairs: &[(impl Display, Expr)]) -> impl Display {
    pairs.iter().format_with(", ", |(name, value), f| f(&format_args!("{name} := {value}")))
}
