//! Faked programs: the runner's side of the talk with a shim.

pub mod args;
mod aws;
pub mod call;
pub mod rule;

use std::io::{self, BufReader, ErrorKind, Read, Write};

use self::call::CliCall;
use crate::Session;
use crate::question::{Mismatch, Question};
use crate::wire::{self, Output, Step};

pub fn serve(
    session: &Session,
    shim: &mut BufReader<impl Read + Write>,
    program: &str,
    args: &[String],
    has_stdin: bool,
) -> io::Result<()> {
    let mut call = CliCall::new(program, args);
    let (patient, needs_files) = needs(session, &call);
    // The usual call has neither, and takes one round trip.
    if has_stdin || needs_files {
        let files = if needs_files { call.args.named_files() } else { Vec::new() };
        wire::send(shim.get_mut(), &Step::Collect { patient, files })?;
        match wire::receive(shim) {
            Ok(input) => call.input = input,
            // The shim was killed. The call counts all the same.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {}
            Err(error) => session.ledger().fail(format!("the input of `{}` was unreadable: {error}", call.target())),
        }
    }
    let Some(reply) = session.ledger().answer(&call) else {
        return wire::send(shim.get_mut(), &Step::Exit(Output::refusal()));
    };
    let write = reply.write.as_ref().map(|write| (write, write.path(&call.args)));
    if let Some((_, Err(why))) = &write {
        return refuse(session, shim.get_mut(), &call, why);
    }
    session.pause(reply.delay);
    if let Some((write, Ok(path))) = write {
        wire::send(shim.get_mut(), &Step::Write { path, bytes: write.bytes.clone() })?;
        match wire::receive::<Result<(), String>>(shim) {
            Ok(Ok(())) => {}
            Ok(Err(why)) => return refuse(session, shim.get_mut(), &call, &why),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(error),
        }
    }
    wire::send(shim.get_mut(), &Step::Exit(reply.output(&call.args)))
}

/// Whether the choice of a rule depends on the call's stdin, and on its files.
fn needs(session: &Session, call: &CliCall) -> (bool, bool) {
    let (mut stdin, mut files) = (false, false);
    for rule in session.ledger().rules().filter_map(|rule| rule.cli()) {
        if rule.stdin_matches.is_some() || rule.file_matches.is_some() {
            let possible = matches!(rule.check(call), Ok(()) | Err(Mismatch::Content | Mismatch::Files));
            stdin |= possible && rule.stdin_matches.is_some();
            files |= possible && rule.file_matches.is_some();
        }
    }
    (stdin, files)
}

fn refuse(session: &Session, shim: &mut impl Write, call: &CliCall, why: &str) -> io::Result<()> {
    let why = crate::text::short(why);
    session.ledger().fail(format!("the reply to `{}` could not write its file: {why}", call.target()));
    wire::send(shim, &Step::Exit(Output::refusal()))
}
