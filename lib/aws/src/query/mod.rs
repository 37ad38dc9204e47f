//! `--query`: JMESPath as the CLI's Python library has it. That differs from the specification, and
//! from the Rust crate, in ways that real queries rely on: `` `web` `` is a string, strings have an
//! order, and `{Name: a, Id: b}` keeps its keys' order.

mod functions;
mod parse;
mod picked;
mod search;
mod syntax;
mod tokens;

pub use picked::Picked;
pub use syntax::Fault;
use syntax::Node;

use crate::json::Json;

/// A query whose syntax is right.
pub struct Query(Node);

impl Query {
    /// Reads a query.
    pub fn parse(text: &str) -> Result<Self, Fault> {
        parse::parse(text).map(Self)
    }

    /// What it picks out of a value. An error is the CLI's message.
    pub fn search(&self, value: &Json) -> Result<Json, String> {
        search::search(&self.0, value)
    }

    /// What it may give of any response.
    pub fn picked(&self) -> Vec<Picked<'_>> {
        picked::by(&self.0, &[Picked::ALL])
    }

    /// The error of a wrong call to a function, if every search would come to that call.
    pub fn certain_fault(&self) -> Option<String> {
        certain_fault(&self.0)
    }
}

fn certain_fault(node: &Node) -> Option<String> {
    match node {
        Node::Chain(left, right) | Node::Compare(_, left, right) => {
            certain_fault(left).or_else(|| certain_fault(right))
        }
        Node::Project(first, ..) | Node::Or(first, _) | Node::And(first, _) | Node::Not(first) => {
            certain_fault(first)
        }
        Node::Function(name, args) => {
            args.iter().find_map(certain_fault).or(functions::signature(name, args.len()).err())
        }
        _ => None,
    }
}
