//! One call to a faked program.

use super::args::Args;
use crate::wire::Input;

pub struct CliCall<'a> {
    pub program: &'a str,
    pub args: Args<'a>,
    pub input: Input,
}

impl<'a> CliCall<'a> {
    pub fn new(program: &'a str, args: &'a [String]) -> Self {
        Self { program, args: Args::new(program, args), input: Input::default() }
    }
}
