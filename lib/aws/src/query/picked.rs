//! Which members' values a query may give, told from the query alone.

use super::syntax::Node;

/// A value that a query may give, whole or in part.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Picked<'a> {
    /// The member that has it. None for the whole response.
    pub member: Option<&'a str>,
    /// Whether what it holds comes with the names of those members.
    pub keeps_names: bool,
}

impl Picked<'_> {
    /// What a call with no query gives.
    pub const ALL: Self = Self { member: None, keeps_names: true };
}

/// Errs on the side of more.
pub fn by<'a>(node: &'a Node, current: &[Picked<'a>]) -> Vec<Picked<'a>> {
    let each = |nodes: &mut dyn Iterator<Item = &'a Node>| {
        let mut all = Vec::new();
        for picked in nodes.flat_map(|node| by(node, current)) {
            all.extend((!all.contains(&picked)).then_some(picked));
        }
        all
    };
    let nameless =
        |all: &[Picked<'a>]| all.iter().map(|it| Picked { keeps_names: false, ..*it }).collect();
    match node {
        Node::Literal(_) | Node::Not(_) | Node::Compare(..) => Vec::new(),
        Node::Current | Node::Index(_) | Node::Slice(_) | Node::Flatten => current.into(),
        Node::Field(name) => vec![Picked { member: Some(name), keeps_names: true }],
        Node::Values => nameless(current),
        Node::Chain(first, second) | Node::Project(first, _, second) => {
            let earlier = by(first, current);
            let mut all = by(second, &earlier);
            // The second may ask for a value by the new name that the first gave it.
            let is_new = |it: &&Picked| renames(first) && !all.contains(it);
            all.extend(Vec::from_iter(earlier.iter().filter(is_new)));
            all
        }
        Node::List(items) => each(&mut items.iter()),
        Node::Object(fields) => each(&mut fields.iter().map(|(_, node)| node)),
        Node::Or(first, second) | Node::And(first, second) => {
            each(&mut [&**first, second].into_iter())
        }
        Node::Function(name, args) => match name.as_str() {
            "length" | "keys" | "type" | "contains" | "starts_with" | "ends_with" => Vec::new(),
            "values" => nameless(&each(&mut args.iter())),
            _ => each(&mut args.iter()),
        },
        Node::Reference(inner) => by(inner, current),
    }
}

fn renames(node: &Node) -> bool {
    match node {
        Node::Object(_) => true,
        Node::Chain(first, second)
        | Node::Project(first, _, second)
        | Node::Or(first, second)
        | Node::And(first, second) => renames(first) || renames(second),
        Node::List(items) | Node::Function(_, items) => items.iter().any(renames),
        Node::Reference(inner) => renames(inner),
        _ => false,
    }
}
