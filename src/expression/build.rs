//! Making expressions. A node whose children are all constant is folded as it is made.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use itertools::Itertools;
use rowtime_udfs::types::sql_name;
use rowtime_udfs::{Call, cast, lookup};

use super::node::{Cost, Input, Kind, Node};
use super::{Connective, Expression, Traversal, Variable};
use crate::error::{Error, Result};

impl Expression {
    pub fn column(index: usize, name: &str, data_type: DataType) -> Self {
        Self::new(Kind::Input(Input::Column(index)), Vec::new(), data_type).named(name)
    }

    pub fn variable(variable: Variable, data_type: DataType) -> Self {
        Self::new(Kind::Input(Input::Variable(variable)), Vec::new(), data_type)
    }

    pub fn literal(value: ScalarValue) -> Self {
        let data_type = value.data_type();
        Self::new(Kind::Literal(value), Vec::new(), data_type)
    }

    pub fn null(data_type: &DataType) -> Self {
        Self::literal(ScalarValue::try_from(data_type).unwrap_or(ScalarValue::Null))
    }

    /// The first of `values` that is not NULL, in their common type.
    pub fn coalesce(values: Vec<Self>) -> Result<Self> {
        let types = values.iter().map(|value| value.data_type().clone()).collect_vec();
        let function = lookup("COALESCE").ok_or_else(|| Error::Failed("no COALESCE".into()))?;
        let call = function.bind(&types).map_err(|error| Error::Invalid(error.to_string()))?;
        Self::call(function.name, call, values)
    }

    /// Converts by the rules of CAST, except that a failure is not contained.
    pub fn cast(self, to: &DataType) -> Result<Self> {
        let from = self.data_type();
        if from == to {
            return Ok(self);
        }
        let call = cast::bind(from, to).ok_or_else(|| {
            Error::Invalid(format!("cannot cast {} to {}", sql_name(from), sql_name(to)))
        })?;
        if from.is_numeric() && to.is_numeric() {
            Self::slight_call("CAST", call, vec![self])
        } else {
            Self::call("CAST", call, vec![self])
        }
    }

    /// Applies `call` to `arguments`, each cast to its parameter's type.
    pub fn call(name: &str, call: Call, arguments: Vec<Self>) -> Result<Self> {
        let cost = if call.volatile { Cost::Volatile } else { Cost::Considerable };
        Self::call_costing(cost, name, call, arguments)
    }

    /// Like [`Self::call`], for a kernel so quick that AND, OR and CASE should run it on all rows
    /// rather than gather the ones that they need.
    pub fn slight_call(name: &str, call: Call, arguments: Vec<Self>) -> Result<Self> {
        Self::call_costing(Cost::Slight, name, call, arguments)
    }

    fn call_costing(cost: Cost, name: &str, call: Call, arguments: Vec<Self>) -> Result<Self> {
        let arguments = arguments.into_iter().zip(&call.parameters);
        let arguments = arguments.map(|(argument, to)| argument.cast(to)).try_collect()?;
        let kind = Kind::Call { name: name.into(), kernel: call.kernel, cost };
        Ok(Self::folded(kind, arguments, call.return_type))
    }

    /// Where this fails it is NULL, and the expression around it carries on.
    pub fn contained(self) -> Self {
        if matches!(self.node.kind, Kind::Input(_) | Kind::Literal(_) | Kind::Contained) {
            return self;
        }
        let data_type = self.data_type().clone();
        Self::new(Kind::Contained, vec![self], data_type)
    }

    /// Joins BOOLEAN `terms`. Each counts only in the rows that those before it left undecided.
    pub fn logic(connective: Connective, terms: Vec<Self>) -> Self {
        Self::folded(Kind::Logic(connective), terms, DataType::Boolean)
    }

    /// Every result has the type of `otherwise`.
    pub fn case(branches: Vec<(Self, Self)>, otherwise: Self) -> Self {
        let data_type = otherwise.data_type().clone();
        let children = branches.into_iter().flat_map(|(when, then)| [when, then]);
        Self::folded(Kind::Case, children.chain([otherwise]).collect(), data_type)
    }

    /// Lets `body` use this many times while it is computed only once.
    pub fn shared<E>(
        self,
        variable: Variable,
        body: impl FnOnce(Self) -> Result<Self, E>,
    ) -> Result<Self, E> {
        if self.node.children.is_empty() && self.node.cost == Cost::Slight {
            return body(self);
        }
        let body = body(Self::variable(variable, self.data_type().clone()))?;
        let data_type = body.data_type().clone();
        Ok(Self::folded(Kind::Let(variable), vec![self, body], data_type))
    }

    /// `operands` are the collection, REDUCE's initial state, and the bodies. `parameters` are
    /// REDUCE's state, and then the element or the key and value.
    pub fn lambda(
        traversal: Traversal,
        parameters: Vec<Variable>,
        operands: Vec<Self>,
        data_type: DataType,
    ) -> Self {
        Self::folded(Kind::Lambda { traversal, parameters }, operands, data_type)
    }

    /// A constant that fails stays as it is, so that it fails in just the rows that need it.
    fn folded(kind: Kind, children: Vec<Self>, data_type: DataType) -> Self {
        let expression = Self::new(kind, children, data_type);
        if !expression.node.inputs.is_empty() || expression.node.cost == Cost::Volatile {
            return expression;
        }
        expression.evaluate_constant().map_or(expression, Self::literal)
    }

    fn new(kind: Kind, children: Vec<Self>, data_type: DataType) -> Self {
        Self { node: Arc::new(Node::new(kind, children, data_type)), text: None }
    }
}
