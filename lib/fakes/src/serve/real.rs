//! Has a shim run the real program, and keeps what a draft needs of each call.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use gate_report::Call;
use serde::de::IgnoredAny;

use super::state::State;
use crate::cli::args::{Args, CliCall, Flags};
use crate::cli::flags::is_flag_name;
use crate::limits;
use crate::passthrough::{Exchange, Reply};
use crate::question::Question;
use crate::text::quoted;
use crate::wire::{self, Output, Ran, Step};

/// Answers a call with the real program. `logged` is its entry, which has no exit code yet.
pub fn serve(
    state: &State,
    shim: &mut BufReader<impl Read + Write>,
    call: &CliCall,
    logged: &Arc<Call>,
) -> io::Result<()> {
    let running = state.real_calls.fetch_add(1, Ordering::Relaxed);
    let ran = run(state, shim, call, running);
    state.real_calls.fetch_sub(1, Ordering::Relaxed);
    let output = match ran? {
        // The shim was killed.
        None => return Ok(()),
        Some(Ok(ran)) => {
            let exit = ran.output.exit;
            record(state, call, Some(ran));
            Output { exit, ..Output::default() }
        }
        Some(Err(why)) => {
            state.ledger().fail(format!("`{}` can't be passed through: {why}", call.target()));
            Output::refusal()
        }
    };
    state.ledger().settle(logged, output.exit);
    wire::send(shim.get_mut(), &Step::Exit(output))
}

fn run(
    state: &State,
    shim: &mut BufReader<impl Read + Write>,
    call: &CliCall,
    running: usize,
) -> io::Result<Option<Result<Ran, String>>> {
    let Some(path) = state.passthrough.programs.get(call.program) else {
        let why = "the sandbox lacks the real program; it has those of the `passthrough` rules in \
            files, and in a live stage only those in `needs.tools`";
        return Ok(Some(Err(why.into())));
    };
    if running >= limits::REAL_CALLS {
        let why = format!("{running} calls are running, so the program may be calling itself");
        return Ok(Some(Err(why)));
    }
    let step = Step::Run { path: path.into(), records: state.passthrough.records };
    wire::send(shim.get_mut(), &step)?;
    match wire::receive(shim) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
        ran => ran.map(Some),
    }
}

/// Keeps a call for a draft, if one is being made, with its output and the file that it wrote.
pub fn record(state: &State, call: &CliCall, answer: Option<Ran>) {
    if !state.passthrough.records {
        return;
    }
    let reply = answer.map(|Ran { output, written, filled_a_folder }| {
        let Output { stdout, stderr, exit } = output;
        let written = written.and_then(|(index, bytes)| Some((place(&call.args, index)?, bytes)));
        Reply { stdout, stderr, exit, written, filled_a_folder }
    });
    let aws = (call.program == "aws").then(|| call.for_aws());
    let is_json = |reply: &Reply| serde_json::from_slice::<IgnoredAny>(&reply.stdout).is_ok();
    let unnamed = aws.and_then(|aws| aws.unnamed_members(reply.as_ref().is_none_or(is_json)));
    state.ledger().keep(Exchange {
        program: call.program.into(),
        args: call.args.texts.into(),
        reply,
        outline: aws.and_then(|aws| aws.outline()),
        unnamed,
        refusal: aws.and_then(|aws| aws.refusal()).map(|refusal| refusal.reason.clone()),
    });
}

/// How a `write` names this argument.
fn place(args: &Args, index: usize) -> Option<String> {
    match args.words(&Flags::new()).iter().position(|word| *word == index) {
        Some(position) => Some(format!("position = {}", position + 1)),
        None => {
            let flag = args.texts.get(index.checked_sub(1)?).filter(|flag| is_flag_name(flag))?;
            Some(format!("flag = {}", quoted(flag)))
        }
    }
}
