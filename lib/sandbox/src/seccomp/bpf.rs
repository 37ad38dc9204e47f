//! The few pieces of classic BPF that the filters are made of.
//!
//! They are written by hand because the crates for seccomp can't hand a call to a listener.

use libc::sock_filter;

/// The verdict that lets a call through.
pub const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
/// The verdict that makes a call wait for the listener.
pub const HOLD: u32 = libc::SECCOMP_RET_USER_NOTIF;

// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

/// Ends a caller of another architecture and refuses calls from `too_new` on. It leaves the call's
/// number loaded.
pub fn opening(architecture: u32, too_new: u32) -> Vec<sock_filter> {
    let refusal = from(too_new, fail(libc::ENOSYS));
    [only_on(architecture, libc::SECCOMP_RET_KILL_PROCESS), refusal].concat()
}

/// Gives a caller of another architecture this verdict. It leaves the call's number loaded.
pub fn only_on(architecture: u32, otherwise: u32) -> Vec<sock_filter> {
    vec![load(ARCHITECTURE), skip(libc::BPF_JEQ, architecture, 1, 0), give(otherwise), load(NUMBER)]
}

/// Loads the call's number, for a filter that refuses nothing.
pub fn load_number() -> Vec<sock_filter> {
    vec![load(NUMBER)]
}

/// Takes the steps if `value` is what is loaded. They must end in a verdict.
pub fn only_for(value: u32, steps: &[sock_filter]) -> Vec<sock_filter> {
    [&[skip(libc::BPF_JEQ, value, 0, steps.len() as u8)], steps].concat()
}

/// Gives the verdict if `value` is what is loaded.
pub fn when(value: u32, verdict: u32) -> Vec<sock_filter> {
    only_for(value, &[give(verdict)])
}

/// Gives the verdict if what is loaded is any of these, of which there are at most 255.
pub fn when_any(values: &[u32], verdict: u32) -> Vec<sock_filter> {
    let tests = values.iter().enumerate().map(|(index, value)| {
        let later = (values.len() - 1 - index) as u8;
        skip(libc::BPF_JEQ, *value, later, u8::from(later == 0))
    });
    tests.chain([give(verdict)]).collect()
}

/// Gives the verdict if what is loaded is `least` or more.
pub fn from(least: u32, verdict: u32) -> Vec<sock_filter> {
    vec![skip(libc::BPF_JGE, least, 0, 1), give(verdict)]
}

/// One filter of two: `second` judges each call that `first` allows.
pub fn joined(first: &[sock_filter], second: &[sock_filter]) -> Vec<sock_filter> {
    let allow = give(ALLOW);
    let steps = first.iter().enumerate().map(|(index, step)| {
        let jump = statement(libc::BPF_JMP | libc::BPF_JA, (first.len() - 1 - index) as u32);
        if (step.code, step.k) == (allow.code, allow.k) { jump } else { *step }
    });
    steps.chain(second.iter().copied()).collect()
}

/// It leaves the argument loaded.
pub fn when_argument(index: u32, values: &[u32], verdict: u32) -> Vec<sock_filter> {
    let mut steps = vec![low_half(index)];
    steps.extend(values.iter().flat_map(|value| when(*value, verdict)));
    steps
}

/// A pointer is null only if both its halves are zero.
pub fn when_null(index: u32, verdict: u32) -> Vec<sock_filter> {
    let if_high_is_zero = [vec![high_half(index)], when(0, verdict)].concat();
    [vec![low_half(index), skip(libc::BPF_JEQ, 0, 0, if_high_is_zero.len() as u8)], if_high_is_zero]
        .concat()
}

/// Loads only these bits of an argument.
pub fn bits_of(index: u32, bits: u32) -> Vec<sock_filter> {
    vec![low_half(index), statement(libc::BPF_ALU | libc::BPF_AND | libc::BPF_K, bits)]
}

/// Ends the filter with this verdict.
pub fn give(verdict: u32) -> sock_filter {
    statement(libc::BPF_RET | libc::BPF_K, verdict)
}

/// The verdict that makes a call fail.
pub fn fail(errno: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

fn low_half(argument: u32) -> sock_filter {
    load(ARGUMENTS + 8 * argument)
}

fn high_half(argument: u32) -> sock_filter {
    load(ARGUMENTS + 8 * argument + 4)
}

fn load(offset: u32) -> sock_filter {
    statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset)
}

fn skip(test: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter {
        jt: if_true,
        jf: if_false,
        ..statement(libc::BPF_JMP | test | libc::BPF_K, value)
    }
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}
