//! An ordinary user in place of root, for servers that refuse to run as root.
//!
//! A real change of user would close the operator's toolchains to the command, and the command to
//! the worker that judges its calls.

use std::mem::offset_of;

use nix::Result;

use super::call::{After, Call, Memory};
use super::calls::Kind;

/// Every machine's `/etc/passwd` has it.
pub const NOBODY: u32 = 65534;

/// Has a call that asks for a file's owner changed when it returns.
pub fn watch_owner(call: &mut Call, kind: Kind) {
    const IN_STATX: usize = 20;
    if let Kind::Look(_, Some((argument, _))) | Kind::LookAtOpen((argument, _)) = kind {
        let is_statx = call.number == libc::SYS_statx;
        let offset = if is_statx { IN_STATX } else { offset_of!(libc::stat, st_uid) };
        call.after = After::ChangeOwner(call.arguments[argument].wrapping_add(offset as u64));
    }
}

/// Changes the id that the kernel has just written, if it is root's.
pub fn change_owner(memory: Memory, address: u64) -> Result<()> {
    let is_roots = memory.read(address, size_of::<u32>())? == 0u32.to_ne_bytes();
    if is_roots { memory.write(address, &NOBODY.to_ne_bytes()) } else { Ok(()) }
}
