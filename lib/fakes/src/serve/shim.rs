//! Answers a shim. It asks for the call's input, and has the shim write files, as only that can see
//! the test's.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::sync::Arc;

use super::real;
use super::state::State;
use crate::cli::args::CliCall;
use crate::mismatch::Mismatch;
use crate::question::Question;
use crate::rules::Rule;
use crate::wire::{self, Output, Ran, Step};

/// Answers one call, after the shim's first message.
pub fn serve(
    state: &State,
    shim: &mut BufReader<impl Read + Write>,
    mut call: CliCall,
    has_stdin: bool,
) -> io::Result<()> {
    let needs = Needs::of(&call, state);
    // The usual call has neither, and takes one round trip.
    if has_stdin || needs.files {
        let files = if needs.files { call.args.named_files() } else { Vec::new() };
        let step = Step::Collect { needs_stdin: needs.stdin, keeps_stdin: needs.real, files };
        wire::send(shim.get_mut(), &step)?;
        match wire::receive(shim) {
            Ok(input) => call.input = input,
            // The shim was killed. The call counts all the same.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {}
            Err(error) => state
                .ledger()
                .fail(format!("the input of `{}` was unreadable: {error}", call.target())),
        }
    }
    let (reply, logged) = {
        let mut ledger = state.ledger();
        (ledger.answer(&call), Arc::clone(&ledger.last_call))
    };
    let Some(reply) = reply else {
        // Otherwise a ban took it.
        if logged.rule.is_none() {
            real::record(state, &call, None);
        }
        return wire::send(shim.get_mut(), &Step::Exit(Output::refusal()));
    };
    if reply.is_real {
        return real::serve(state, shim, &call, &logged);
    }
    let answer = reply.answer(&call);
    if answer.fault.is_some() {
        return wire::send(shim.get_mut(), &Step::Exit(answer.output.clone()));
    }
    // A draft takes the place of the whole of a `passthrough` rule.
    if needs.real && state.ledger().rules().any(|rule| is_passing_at(rule, &logged.rule)) {
        let ran = Ran { output: answer.output.clone(), written: None, filled_a_folder: false };
        real::record(state, &call, Some(ran));
    }
    let write = reply.write.as_ref().map(|write| (write, write.path(&call.args)));
    if let Some((_, Err(why))) = &write {
        return refuse(state, shim.get_mut(), &call, why);
    }
    state.closing.pause(reply.delay);
    if let Some((write, Ok(path))) = write {
        wire::send(shim.get_mut(), &Step::Write { path, bytes: write.bytes.clone() })?;
        match wire::receive::<Result<(), String>>(shim) {
            Ok(Ok(())) => {}
            Ok(Err(why)) => return refuse(state, shim.get_mut(), &call, &why),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(error),
        }
    }
    wire::send(shim.get_mut(), &Step::Exit(answer.output.clone()))
}

fn is_passing_at(rule: &Rule, place: &Option<String>) -> bool {
    place.as_ref() == Some(&rule.place) && rule.cli().is_some_and(|rule| rule.passes_through())
}

/// What the answer depends on, besides the call's arguments.
#[derive(Default)]
struct Needs {
    stdin: bool,
    files: bool,
    /// The real program may get the call, and then needs all of its input.
    real: bool,
}

impl Needs {
    fn of(call: &CliCall, state: &State) -> Self {
        // The AWS CLI reads a value from such a file before it judges the call.
        let files = call.program == "aws" && !call.args.named_files().is_empty();
        let mut needs = Self { files, ..Self::default() };
        for rule in state.ledger().rules().filter_map(|rule| rule.cli()) {
            needs.real |= rule.passes_through() && rule.program == call.program;
            // A flag's value may be in a file, so a ban can't be ruled out before those are read.
            let may_ban =
                rule.is_ban && rule.program == call.program && !call.args.named_files().is_empty();
            let searches = rule.stdin_matches.is_some() || rule.file_matches.is_some();
            if may_ban
                || searches
                    && matches!(rule.check(call), Ok(()) | Err(Mismatch::Content | Mismatch::Files))
            {
                needs.stdin |= rule.stdin_matches.is_some();
                needs.files |= may_ban || rule.file_matches.is_some();
            }
        }
        needs
    }
}

fn refuse(state: &State, shim: &mut impl Write, call: &CliCall, why: &str) -> io::Result<()> {
    let why = crate::text::short(why);
    state
        .ledger()
        .fail(format!("the reply to `{}` could not write its file: {why}", call.target()));
    wire::send(shim, &Step::Exit(Output::refusal()))
}
