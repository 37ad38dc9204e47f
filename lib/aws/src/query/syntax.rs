//! The parts of a query.

use crate::json::Json;

/// Why a query was not read.
#[derive(Debug, PartialEq)]
pub enum Fault {
    /// The CLI's message.
    Syntax(String),
    /// It may be right, but it is over the limit on nesting.
    TooDeep,
}

/// An expression, which makes a value from the current one.
pub enum Node {
    Current,
    Literal(Json),
    Field(String),
    Index(i128),
    /// A start, an end and a step.
    Slice([Option<i128>; 3]),
    /// An object's values, as a list.
    Values,
    /// A list, with the items of the lists in it in their place.
    Flatten,
    /// The second, of what the first gives.
    Chain(Box<Node>, Box<Node>),
    /// For each item that the first gives and that passes the filter, what the last makes of it.
    Project(Box<Node>, Option<Box<Node>>, Box<Node>),
    List(Vec<Node>),
    Object(Vec<(String, Node)>),
    Or(Box<Node>, Box<Node>),
    And(Box<Node>, Box<Node>),
    Not(Box<Node>),
    /// With the name of the operator's token.
    Compare(&'static str, Box<Node>, Box<Node>),
    Function(String, Vec<Node>),
    /// `&expression`, which a function applies itself.
    Reference(Box<Node>),
}
