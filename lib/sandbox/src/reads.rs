//! What a command took from the files around it. See [`Spec::traces_reads`](crate::Spec).

use std::collections::BTreeSet;
use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// Every path that a command or a child of it used, apart from what its sandbox starts afresh.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reads {
    /// Each link on the way to a file is one of these, and so is a path that was not there.
    pub paths: BTreeSet<Read>,
    /// Why there may be more. It follows "it", as in "it changed its mounts".
    pub unseen: Option<String>,
    /// Tracing may have changed what the command did: a signal cut a waiting call short, or the
    /// command was ended because it needs the one seccomp listener that a process tree can have.
    pub was_disturbed: bool,
    /// Tracing took a large enough share of its time to be the cause of a timeout.
    pub was_slowed: bool,
}

/// One use of one path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Read {
    /// How to find the file.
    pub origin: Origin,
    /// Absolute. It had no link in it when it was used, but perhaps at its end.
    pub path: OsString,
    /// How much of the file the command could learn.
    pub how: Use,
}

/// Whose file a path names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Origin {
    /// It is in the tree or in one of the layout's mounts, under its fixed name.
    Layout,
    /// It is the host's, under the same name.
    Host,
    /// It is the host's, and below `full` a command can examine it but not open it.
    Closed,
}

/// What a command did with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Use {
    /// It learned whether that is there, and its type, mode and size.
    Examine,
    /// It opened or ran it.
    Open,
    /// It learned the names in a folder.
    List,
    /// It gave it another name, under which it may have read all that is below.
    Move,
}

impl Reads {
    /// Adds those of another command.
    pub fn extend(&mut self, other: Self) {
        self.paths.extend(other.paths);
        self.unseen = self.unseen.take().or(other.unseen);
        self.was_disturbed |= other.was_disturbed;
        self.was_slowed |= other.was_slowed;
    }

    /// Those of a command that was not traced.
    pub fn unknown() -> Self {
        Self { unseen: Some("could not be traced here".into()), ..Self::default() }
    }
}
