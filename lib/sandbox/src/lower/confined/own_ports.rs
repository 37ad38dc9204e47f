//! Ports that a command has to itself, though its loopback is the host's. When it binds one it gets
//! a free one, and its connections are led there.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;

use nix::sys::socket::{AddressFamily, SockFlag, SockType, SockaddrIn, bind, getsockname, socket};

use super::addresses::{self, Address, Form};
use crate::seccomp::caller::Caller;

/// For each such port, the one that stands in for it, once it has been bound.
#[derive(Default)]
pub struct OwnPorts(HashMap<u16, Option<u16>>);

impl OwnPorts {
    /// None of them is bound yet.
    pub fn new(ports: &[u16]) -> Self {
        Self(ports.iter().map(|port| (*port, None)).collect())
    }

    /// Whether this is one of them.
    pub fn has(&self, port: u16) -> bool {
        self.0.contains_key(&port)
    }

    /// Where a connection to one of them leads. None if nothing has bound it.
    pub fn stand_in(&self, to: SocketAddr) -> Option<SocketAddr> {
        Some(SocketAddr::new(to.ip(), (*self.0.get(&to.port())?)?))
    }

    /// Changes a call that binds one of them.
    pub fn move_bind(&mut self, caller: &Caller) -> nix::Result<()> {
        // `bind` takes its arguments as `connect` does.
        for given in addresses::read(caller, Form::Connect)? {
            if let Address::Inet(written) = given.address
                && let Some(stand_in) = self.0.get_mut(&written.port())
            {
                let port = *stand_in.insert(stand_in.map_or_else(free_port, Ok)?);
                given.redirect(caller, SocketAddr::new(written.ip(), port))?;
            }
        }
        Ok(())
    }
}

/// It is free on every address, and nothing listens while it is chosen.
fn free_port() -> nix::Result<u16> {
    let chooser = socket(AddressFamily::Inet, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
    bind(chooser.as_raw_fd(), &SockaddrIn::new(0, 0, 0, 0, 0))?;
    Ok(getsockname::<SockaddrIn>(chooser.as_raw_fd())?.port())
}
