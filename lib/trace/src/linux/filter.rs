//! The seccomp filter, which stops only the calls that a request needs.
//!
//! At `confined` the sandbox's listener hears each exec, address and change to a file, and a
//! listener outranks a tracer. Only a trap outranks a listener. So those calls trap, and the tracer
//! has the thread make them again with a password. The listener then judges them as they were changed.

use gate_sandbox::bpf::{self, ALLOW, bits_of, give, only_for, when, when_argument, when_null};
use libc::sock_filter;

use super::calls::{self, Kind};
use super::clock::WALL_CLOCKS;
use super::registers::ARCHITECTURE;
use crate::request::Request;

/// Tells this filter's traps from those of the command's own.
pub const TRAP_DATA: i32 = 0x6A7E;
/// In the sixth argument, which none of the calls that trap has.
pub const PASSWORD: u32 = 0x6A7E_7ACE;
const FUTEX_LOCK_PI2: i32 = 13;
const STOP: u32 = libc::SECCOMP_RET_TRACE;
const TRAP: u32 = libc::SECCOMP_RET_TRAP | TRAP_DATA as u32;

/// Whether calls of this kind trap.
pub fn traps(kind: Kind) -> bool {
    matches!(kind, Kind::Exec(_) | Kind::SetTimes { .. } | Kind::Use(_) | Kind::Address)
}

/// A program of another architecture runs freely. The tracer notices it at its exec.
pub fn program(request: &Request) -> Vec<sock_filter> {
    let mut program = bpf::only_on(ARCHITECTURE, ALLOW);
    for (number, kind) in calls::all().filter(|(_, kind)| is_needed(*kind, request)) {
        program.extend(only_for(number as u32, &steps(kind)));
    }
    program.push(give(ALLOW));
    program
}

fn is_needed(kind: Kind, request: &Request) -> bool {
    match kind {
        // A service is only to be told who it is.
        Kind::Open(_) if request.ordinary_user => false,
        Kind::Exec(_) | Kind::Open(_) | Kind::Look(..) | Kind::Untraced | Kind::Unreached(_) => {
            true
        }
        Kind::List => request.reorder_folders || request.watch_tree || !request.programs.is_empty(),
        Kind::Use(_) => request.redirect.is_some() || request.watch_tree,
        Kind::Address => request.redirect.is_some(),
        Kind::SetTimes { .. } => request.redirect.is_some() || request.clock_ahead > 0,
        Kind::ReadUser => request.ordinary_user,
        Kind::LookAtOpen(_) if request.ordinary_user => true,
        _ => request.clock_ahead > 0,
    }
}

fn steps(kind: Kind) -> Vec<sock_filter> {
    let if_bit = |argument, bit| [bits_of(argument, bit), when(bit, STOP)].concat();
    let (first, otherwise) = match kind {
        _ if traps(kind) => (when_argument(5, &[PASSWORD], ALLOW), TRAP),
        Kind::ReadClock => (when_argument(0, &WALL_CLOCKS.map(|id| id as u32), STOP), ALLOW),
        Kind::Futex => {
            let operation = bits_of(1, !(libc::FUTEX_PRIVATE_FLAG as u32));
            let on_wall_clock =
                [libc::FUTEX_WAIT_BITSET, libc::FUTEX_WAIT_REQUEUE_PI, FUTEX_LOCK_PI2]
                    .map(|operation| operation | libc::FUTEX_CLOCK_REALTIME);
            let stops = on_wall_clock.into_iter().chain([libc::FUTEX_LOCK_PI]);
            let stops = stops.flat_map(|operation| when(operation as u32, STOP)).collect();
            ([when_null(3, ALLOW), operation, stops].concat(), ALLOW)
        }
        Kind::Deadline { flags: Some(flags), .. } => (if_bit(flags as u32, 1), ALLOW),
        Kind::Timer => (if_bit(1, 1), ALLOW),
        Kind::Untraced => (if_bit(0, libc::CLONE_UNTRACED as u32), ALLOW),
        _ => (Vec::new(), STOP),
    };
    [first, vec![give(otherwise)]].concat()
}
