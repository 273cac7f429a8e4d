//! The tree's nodes, and what is known of each before any row arrives.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use itertools::Itertools;
use rowtime_udfs::Kernel;

use super::{Expression, Traversal};

/// A lambda's parameter, or a value that is computed once and used several times.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Variable(pub usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Input {
    Column(usize),
    Variable(Variable),
}

impl Input {
    pub fn column(self) -> Option<usize> {
        match self {
            Self::Column(index) => Some(index),
            Self::Variable(_) => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Connective {
    And,
    Or,
}

/// What it takes to run a kernel on rows whose values will not be used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cost {
    /// Less than gathering the other rows would.
    Slight,
    Considerable,
    /// Each call gives new values, so none is folded or shared between rows either.
    Volatile,
}

#[derive(Clone)]
pub(super) enum Kind {
    Input(Input),
    Literal(ScalarValue),
    /// The children are the arguments.
    Call {
        name: Arc<str>,
        kernel: Kernel,
        cost: Cost,
    },
    /// Its one child, whose failures are NULLs that go no further.
    Contained,
    /// The children are the terms, from left to right.
    Logic(Connective),
    /// The children are each WHEN and its THEN, and last the ELSE.
    Case,
    /// The children are the variable's value, and the expression that uses it.
    Let(Variable),
    /// The children are the collection, REDUCE's initial state, and the bodies.
    Lambda {
        traversal: Traversal,
        parameters: Vec<Variable>,
    },
}

pub(super) struct Node {
    pub kind: Kind,
    pub children: Vec<Expression>,
    pub data_type: DataType,
    /// What it reads from outside itself, in rising order.
    pub inputs: Vec<Input>,
    /// The highest in the tree.
    pub cost: Cost,
}

impl Node {
    pub fn new(kind: Kind, children: Vec<Expression>, data_type: DataType) -> Self {
        let read = children.iter().flat_map(|child| child.node.inputs.iter().copied());
        let mut inputs: Vec<Input> = read.sorted().dedup().collect();
        let mut bind = |variables: &[Variable]| {
            inputs.retain(|input| !variables.iter().any(|own| *input == Input::Variable(*own)));
        };
        let mut cost = Cost::Slight;
        match &kind {
            Kind::Input(input) => inputs.push(*input),
            Kind::Call { cost: own, .. } => cost = *own,
            Kind::Let(variable) => bind(&[*variable]),
            Kind::Lambda { parameters, .. } => {
                bind(parameters);
                cost = Cost::Considerable;
            }
            Kind::Literal(_) | Kind::Contained | Kind::Logic(_) | Kind::Case => {}
        }
        let cost = children.iter().map(|child| child.node.cost).fold(cost, Ord::max);
        Self { kind, children, data_type, inputs, cost }
    }
}
