//! Makes a tree of a query's tokens, by how tightly each operator binds.

use super::syntax::{Fault, Node};
use super::tokens::{self, Token};
use crate::json::Json;
use crate::python;

/// Operators on one path down the tree, which is searched by recursion.
const DEEPEST: usize = 200;
/// An operator that binds less tightly than this ends a projection.
const WITHIN_PROJECTION: u8 = 10;

fn strength(kind: &str) -> u8 {
    match kind {
        "pipe" => 1,
        "or" => 2,
        "and" => 3,
        "eq" | "ne" | "lt" | "lte" | "gt" | "gte" => 5,
        "flatten" => 9,
        "star" => 20,
        "filter" => 21,
        "dot" => 40,
        "not" => 45,
        "lbrace" => 50,
        "lbracket" => 55,
        "lparen" => 60,
        _ => 0,
    }
}

/// Reads a whole query.
pub fn parse(query: &str) -> Result<Node, Fault> {
    if query.is_empty() {
        return Err(Fault::Syntax("Invalid JMESPath expression: cannot be empty.".into()));
    }
    let mut parser = Parser { query, tokens: tokens::split(query)?, at: 0, depth: 0 };
    let node = parser.expression(0)?;
    match parser.ahead(0) {
        Token { kind: "eof", .. } => Ok(node),
        token => {
            Err(parser.fault(token, &format!("Unexpected token: {}", python::str(&token.value))))
        }
    }
}

fn chain(left: Node, right: Node) -> Node {
    Node::Chain(left.into(), right.into())
}

struct Parser<'a> {
    query: &'a str,
    tokens: Vec<Token>,
    at: usize,
    depth: usize,
}

impl Parser<'_> {
    fn ahead(&self, steps: usize) -> &Token {
        &self.tokens[(self.at + steps).min(self.tokens.len() - 1)]
    }

    fn kind(&self) -> &'static str {
        self.ahead(0).kind
    }

    fn advance(&mut self) -> Token {
        let token = self.ahead(0).clone();
        self.at += 1;
        token
    }

    fn take(&mut self, kind: &str) -> bool {
        let found = self.kind() == kind;
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, kind: &str) -> Result<(), Fault> {
        if self.take(kind) { Ok(()) } else { Err(self.lacks(kind)) }
    }

    fn lacks(&self, wanted: &str) -> Fault {
        match self.ahead(0) {
            token @ Token { kind: "eof", .. } => self.incomplete(token),
            token => self.fault(token, &format!("Expecting: {wanted}, got: {}", token.kind)),
        }
    }

    fn incomplete(&self, end: &Token) -> Fault {
        self.pointing(end, "Invalid jmespath expression: Incomplete expression")
    }

    fn fault(&self, token: &Token, why: &str) -> Fault {
        let place = format!(
            "Parse error at column {}, token \"{}\" ({})",
            token.column,
            python::str(&token.value),
            token.kind.to_uppercase()
        );
        self.pointing(token, &format!("{why}: {place}, for expression"))
    }

    fn pointing(&self, token: &Token, message: &str) -> Fault {
        Fault::Syntax(format!("{message}:\n\"{}\"\n{}^", self.query, " ".repeat(token.column + 1)))
    }

    fn descend(&mut self) -> Result<(), Fault> {
        self.depth += 1;
        if self.depth > DEEPEST { Err(Fault::TooDeep) } else { Ok(()) }
    }

    /// An operand, and the operators after it that bind more tightly than `outer`.
    fn expression(&mut self, outer: u8) -> Result<Node, Fault> {
        let depth = self.depth;
        self.descend()?;
        let mut node = self.operand()?;
        while strength(self.kind()) > outer {
            self.descend()?;
            node = self.operator(node)?;
        }
        self.depth = depth;
        Ok(node)
    }

    fn operand(&mut self) -> Result<Node, Fault> {
        if matches!(self.kind(), "filter" | "flatten") {
            return self.operator(Node::Current);
        }
        let token = self.advance();
        match token.kind {
            "literal" => Ok(Node::Literal(token.value)),
            "quoted_identifier" if self.kind() == "lparen" => {
                let token = Token { column: 0, ..self.advance() };
                Err(self.fault(&token, "Quoted identifier not allowed for function names."))
            }
            "quoted_identifier" | "unquoted_identifier" => {
                Ok(Node::Field(python::str(&token.value)))
            }
            "current" => Ok(Node::Current),
            "star" => self.projection(Node::Values, None, "star"),
            "not" => Ok(Node::Not(self.expression(strength("not"))?.into())),
            "expref" => Ok(Node::Reference(self.expression(0)?.into())),
            "lparen" => {
                let node = self.expression(0)?;
                self.expect("rparen").map(|()| node)
            }
            "lbrace" => self.object(),
            "lbracket" => match (self.kind(), self.ahead(1).kind) {
                ("number" | "colon", _) | ("star", "rbracket") => self.brackets(Node::Current),
                _ => self.list(),
            },
            "eof" => Err(self.incomplete(&token)),
            _ => Err(self.fault(&token, "invalid token")),
        }
    }

    fn operator(&mut self, left: Node) -> Result<Node, Fault> {
        let token = self.advance();
        let tightness = strength(token.kind);
        match token.kind {
            "dot" if self.take("star") => self.projection(chain(left, Node::Values), None, "dot"),
            "dot" => Ok(chain(left, self.after_dot(tightness)?)),
            "pipe" => Ok(chain(left, self.expression(tightness)?)),
            "or" => Ok(Node::Or(left.into(), self.expression(tightness)?.into())),
            "and" => Ok(Node::And(left.into(), self.expression(tightness)?.into())),
            "eq" | "ne" | "lt" | "lte" | "gt" | "gte" => {
                Ok(Node::Compare(token.kind, left.into(), self.expression(tightness)?.into()))
            }
            "flatten" => self.projection(chain(left, Node::Flatten), None, "flatten"),
            "filter" => {
                let filter = self.expression(0)?;
                self.expect("rbracket")?;
                self.projection(left, Some(filter.into()), "filter")
            }
            "lbracket" => self.brackets(left),
            "lparen" => self.function(left),
            _ => Err(self.fault(&token, "invalid token")),
        }
    }

    /// Reads what is applied to each item of `items`. `kind` is the operator that gave them.
    fn projection(
        &mut self,
        items: Node,
        filter: Option<Box<Node>>,
        kind: &str,
    ) -> Result<Node, Fault> {
        let each = match self.kind() {
            next if strength(next) < WITHIN_PROJECTION => Node::Current,
            "lbracket" | "filter" => self.expression(strength(kind))?,
            _ if self.take("dot") => self.after_dot(strength(kind))?,
            _ => return Err(self.fault(self.ahead(0), "syntax error")),
        };
        Ok(Node::Project(items.into(), filter, each.into()))
    }

    fn after_dot(&mut self, outer: u8) -> Result<Node, Fault> {
        match self.kind() {
            "quoted_identifier" | "unquoted_identifier" | "star" => self.expression(outer),
            _ if self.take("lbracket") => self.list(),
            _ if self.take("lbrace") => self.object(),
            found => {
                let wanted = "['quoted_identifier', 'unquoted_identifier', 'lbracket', 'lbrace']";
                Err(self.fault(self.ahead(0), &format!("Expecting: {wanted}, got: {found}")))
            }
        }
    }

    /// `[*]`, an index or a slice, after its `[`.
    fn brackets(&mut self, left: Node) -> Result<Node, Fault> {
        match (self.ahead(0), self.ahead(1).kind) {
            (Token { kind: "colon", .. }, _) | (Token { kind: "number", .. }, "colon") => {
                let slice = self.slice()?;
                // After an index, the CLI takes the slice as one more index.
                if matches!(&left, Node::Chain(_, last) if matches!(**last, Node::Index(_))) {
                    return Ok(chain(left, slice));
                }
                self.projection(chain(left, slice), None, "star")
            }
            (Token { kind: "number", value: Json::Int(index), .. }, _) => {
                let node = chain(left, Node::Index(*index));
                self.at += 1;
                self.expect("rbracket").map(|()| node)
            }
            _ => {
                self.expect("star")?;
                self.expect("rbracket")?;
                self.projection(left, None, "star")
            }
        }
    }

    fn slice(&mut self) -> Result<Node, Fault> {
        let mut parts = [None; 3];
        let mut part = 0;
        while !self.take("rbracket") {
            match self.advance() {
                Token { kind: "colon", .. } if part + 1 < parts.len() => part += 1,
                Token { kind: "number", value: Json::Int(number), .. } => {
                    parts[part] = Some(number)
                }
                token => return Err(self.fault(&token, "syntax error")),
            }
        }
        Ok(Node::Slice(parts))
    }

    fn list(&mut self) -> Result<Node, Fault> {
        let mut items = vec![self.expression(0)?];
        while !self.take("rbracket") {
            self.expect("comma")?;
            items.push(self.expression(0)?);
        }
        Ok(Node::List(items))
    }

    /// The CLI needs no comma between fields, or between a function's arguments.
    fn object(&mut self) -> Result<Node, Fault> {
        let mut fields = Vec::new();
        loop {
            if !self.kind().ends_with("identifier") {
                return Err(self.lacks("['quoted_identifier', 'unquoted_identifier']"));
            }
            let key = python::str(&self.advance().value);
            self.expect("colon")?;
            fields.push((key, self.expression(0)?));
            if !self.take("comma") && self.take("rbrace") {
                return Ok(Node::Object(fields));
            }
        }
    }

    fn function(&mut self, left: Node) -> Result<Node, Fault> {
        let Node::Field(name) = left else {
            let token = &self.tokens[self.at - 2];
            let why = format!("Invalid function name '{}'", python::str(&token.value));
            return Err(self.fault(token, &why));
        };
        let mut args = Vec::new();
        while !self.take("rparen") {
            args.push(self.expression(0)?);
            self.take("comma");
        }
        Ok(Node::Function(name, args))
    }
}
