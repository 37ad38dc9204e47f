//! The commands and types of the index, as `index/build.py` writes them.

use serde::Deserialize;

/// A shape's place among those of its service.
pub type ShapeId = usize;

/// A type of the API. Each number that is no id is the least value or length.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    /// Any JSON.
    Document,
    /// A string in a request, which the CLI prints as the JSON that it holds.
    Decoded,
    Boolean,
    Timestamp,
    Blob,
    /// A blob that a flag gives as a file's path.
    Stream,
    String(usize),
    Integer(Option<f64>),
    Float(Option<f64>),
    List(ShapeId, usize),
    Map(ShapeId, ShapeId),
    Structure(Structure),
}

/// A type with named members.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Structure {
    pub members: Vec<(String, ShapeId)>,
    pub required: Vec<String>,
    /// It must have exactly one member.
    pub union: bool,
}

impl Structure {
    /// The type of the member with this name.
    pub fn member(&self, name: &str) -> Option<ShapeId> {
        self.members.iter().find(|(own, _)| own == name).map(|(_, shape)| *shape)
    }

    /// The members' names, in the model's order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.members.iter().map(|(name, _)| name.as_str())
    }
}

/// What some leading words of a command line name, such as `ec2` or `ec2 wait vpc-available`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Command {
    pub kind: Kind,
    pub flags: Vec<Flag>,
    /// The API's name for what it calls.
    pub operation: Option<String>,
    pub input: Option<ShapeId>,
    /// The members that a request must have, and that only the caller can give.
    pub needs: Vec<String>,
    /// None unless the command prints the API's response.
    pub output: Option<ShapeId>,
    pub paging: Option<Paging>,
    pub waiter: Option<Waiter>,
}

/// How a command reads its arguments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// It needs an operation's name.
    Service,
    /// It needs a subcommand's name.
    Group,
    /// Its flags make a request.
    Operation,
    /// One of the CLI's own. It may have subcommands too.
    #[default]
    Custom,
}

/// A flag, or a word if its name has no dashes in front.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Flag {
    pub name: String,
    pub takes: Takes,
    pub required: bool,
    pub number: Option<Number>,
    pub choices: Vec<String>,
    /// The member of the request that gets its value. None if it has code of its own.
    pub member: Option<String>,
    pub shape: Option<ShapeId>,
}

/// How many arguments a flag takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Takes {
    #[serde(rename = "0")]
    Nothing,
    #[default]
    One,
    #[serde(rename = "2")]
    Two,
    #[serde(rename = "?")]
    AtMostOne,
    #[serde(rename = "*")]
    Any,
    #[serde(rename = "+")]
    AtLeastOne,
}

/// A type that is checked as soon as the flag is read.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Number {
    Int,
    Float,
}

/// How the CLI joins an operation's pages. Members of a response are named by paths with dots.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Paging {
    /// The members of a response that are joined.
    pub results: Vec<String>,
    /// The others that are printed.
    pub kept: Vec<String>,
    /// The members of a request that pick a page. Giving one turns paging off, as `limit` does.
    pub tokens: Vec<String>,
    pub limit: Option<String>,
    /// The flags that only paging has.
    pub flags: Vec<String>,
}

/// What `aws SERVICE wait` does with an error.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Waiter {
    pub name: String,
    /// The codes that it waits for, as that of a thing which is gone.
    pub success: Vec<String>,
    /// Those on which it keeps trying.
    pub retry: Vec<String>,
    /// Those that it expects, and gives up on.
    pub failure: Vec<String>,
}
