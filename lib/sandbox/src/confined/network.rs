//! Judges each address that a command connects or sends to.
//!
//! Name servers and the web fakes have ports that no ordinary user can bind. So the worker listens
//! elsewhere, and writes that address over the one in the caller's memory before the call goes on.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::caller::{Caller, Reply, errno};
use super::owners::{Owner, Owners, Place};
use super::sinks::Sinks;
use crate::lower::Reach;
use crate::protocol::Door;
use crate::sys::seccomp;
use crate::{BlockedKind, Traces};

/// The C library tries these by itself, and gets by without them.
const TRIED_UNASKED: [&str; 6] =
    ["/dev/log", "/run/nscd", "/var/run/nscd", "/run/systemd/userdb", "/run/systemd/resolve", "/var/lib/sss"];
const DNS: u16 = 53;

/// How a call gives its addresses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Connect,
    SendTo,
    Message,
    Messages,
}

pub struct Network {
    /// None in a live stage.
    doors: Option<Doors>,
    /// For the running command: where each address that it may dial is served.
    ports: HashMap<SocketAddr, SocketAddr>,
    owners: Owners,
    sinks: Sinks,
}

struct Doors {
    web: Ipv4Addr,
    ports: HashMap<SocketAddr, SocketAddr>,
    dns_streams: SocketAddr,
    dns_datagrams: SocketAddr,
}

enum Way {
    Open,
    Via(SocketAddr),
    /// Nothing listens there.
    Closed,
    Blocked,
}

impl Network {
    pub fn new(network: crate::Network) -> io::Result<(Self, Vec<(Door, OwnedFd)>)> {
        let mut this = Self { doors: None, ports: HashMap::new(), owners: Owners::default(), sinks: Sinks::default() };
        let crate::Network::Private { web } = network else { return Ok((this, Vec::new())) };
        let (streams, datagrams) =
            (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?);
        let (dns_streams, dns_datagrams) = (streams.local_addr()?, datagrams.local_addr()?);
        let mut doors = vec![(Door::DnsStreams, streams.into()), (Door::DnsDatagrams, datagrams.into())];
        for address in [80, 443].map(|port| SocketAddr::from((web, port))) {
            doors.push((Door::WebAs(address), this.open_port(address)?.into()));
        }
        this.doors = Some(Doors { web, ports: std::mem::take(&mut this.ports), dns_streams, dns_datagrams });
        Ok((this, doors))
    }

    pub fn open_port(&mut self, address: SocketAddr) -> io::Result<TcpListener> {
        let listener = TcpListener::bind((address.ip(), 0))?;
        self.ports.insert(address, listener.local_addr()?);
        Ok(listener)
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.sinks.sockets().map(AsFd::as_fd)
    }

    pub fn refuse_datagrams(&mut self, traces: &mut Traces) {
        self.sinks.refuse(traces);
    }

    pub fn finish(&mut self, traces: &mut Traces) {
        self.sinks.refuse(traces);
        (self.ports, self.owners, self.sinks) = Default::default();
    }

    pub fn judge(&mut self, caller: &Caller, form: Form, reach: &Reach, traces: &mut Traces) -> nix::Result<Reply> {
        let judged = addresses(caller, form).and_then(|addresses| {
            addresses
                .into_iter()
                .map(|(at, length)| Ok((at, caller.read(at, length)?)))
                .collect::<nix::Result<Vec<_>>>()
        });
        if judged == Err(Errno::EACCES) && form == Form::Connect && caller.is_waiting() {
            traces.block(BlockedKind::Network, "an address in a process that can't be read".into());
        }
        for (at, bytes) in judged? {
            let Some((family, rest)) = bytes.split_first_chunk() else { continue };
            let address = match i32::from(u16::from_ne_bytes(*family)) {
                libc::AF_UNIX => self.judge_unix(caller, rest, reach, traces).map(|()| None)?,
                libc::AF_INET => decode::<4>(rest, 2),
                // UDP takes it for IPv4.
                libc::AF_UNSPEC if form != Form::Connect => decode::<4>(rest, 2),
                libc::AF_INET6 => decode::<16>(rest, 6),
                _ => None,
            };
            if let Some(address) = address
                && let Reply::Done = self.judge_inet(caller, form, at, address, traces)?
            {
                return Ok(Reply::Done);
            }
        }
        Ok(Reply::GoOn)
    }

    fn judge_inet(
        &mut self,
        caller: &Caller,
        form: Form,
        at: u64,
        written: SocketAddr,
        traces: &mut Traces,
    ) -> nix::Result<Reply> {
        let link = caller.proc(format!("fd/{}", caller.integer(0)));
        let protocol = seccomp::protocol_name(&link).map_err(|_| Errno::EBADF)?;
        let ip = match written.ip().to_canonical() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        let to = SocketAddr::new(ip, written.port());
        match self.way(caller, &protocol, to).map_err(errno)? {
            Way::Open => Ok(Reply::GoOn),
            Way::Via(door) => redirect(caller, at, written, door).map(|()| Reply::GoOn),
            Way::Closed => Err(Errno::ECONNREFUSED),
            Way::Blocked if form == Form::Connect && protocol.starts_with("UDP") && self.sinks.has_room_for(to) => {
                self.sinks.connect(caller, protocol.ends_with('6'), to).map(|()| Reply::Done)
            }
            Way::Blocked => {
                traces.block(BlockedKind::Network, to.to_string());
                Err(Errno::ECONNREFUSED)
            }
        }
    }

    fn way(&mut self, caller: &Caller, protocol: &str, to: SocketAddr) -> io::Result<Way> {
        let Some(doors) = &self.doors else { return Ok(Way::Open) };
        let (is_tcp, ports) = (protocol.starts_with("TCP"), || doors.ports.iter().chain(&self.ports));
        let dns = if is_tcp { doors.dns_streams } else { doors.dns_datagrams };
        if !to.ip().is_loopback() {
            return Ok(Way::Blocked);
        } else if !is_tcp && !protocol.starts_with("UDP") {
            return Ok(Way::Open);
        } else if to.port() == DNS || to == dns {
            return Ok(Way::Via(dns));
        } else if is_tcp && let Some((_, door)) = ports().find(|(dialled, door)| [*dialled, *door].contains(&&to)) {
            return Ok(Way::Via(*door));
        } else if is_tcp && to.ip() == doors.web {
            return Ok(Way::Blocked);
        }
        Ok(match self.owners.of(&if is_tcp { Place::Tcp(to) } else { Place::Udp(to) }, caller)? {
            Owner::Nobody if is_tcp => Way::Closed,
            Owner::Nobody | Owner::Command => Way::Open,
            Owner::Host => Way::Blocked,
        })
    }

    fn judge_unix(&mut self, caller: &Caller, name: &[u8], reach: &Reach, traces: &mut Traces) -> nix::Result<()> {
        if name.first() == Some(&0) {
            let name = String::from_utf8_lossy(name).replace('\0', "@");
            return match self.owners.of(&Place::Abstract(name.clone()), caller).map_err(errno)? {
                Owner::Command => Ok(()),
                Owner::Nobody => Err(Errno::ECONNREFUSED),
                Owner::Host => {
                    traces.block(BlockedKind::Socket, name);
                    Err(Errno::ECONNREFUSED)
                }
            };
        }
        let written = Path::new(OsStr::from_bytes(name.split(|byte| *byte == 0).next().unwrap_or_default()));
        let real = caller.resolve(None, written, true)?;
        if reach.writable.iter().chain(&reach.readable).any(|shown| real.starts_with(shown)) {
            return Ok(());
        }
        if !TRIED_UNASKED.iter().any(|known| written.starts_with(known)) {
            let named: PathBuf = if written.is_absolute() { written.into() } else { real };
            traces.block(BlockedKind::Socket, named.display().to_string());
        }
        Err(Errno::ENOENT)
    }
}

/// Where each address is in the caller's memory, and its length.
fn addresses(caller: &Caller, form: Form) -> nix::Result<Vec<(u64, usize)>> {
    let of_message = |index: u64| {
        let header = caller.argument(1).wrapping_add(index * size_of::<libc::mmsghdr>() as u64);
        Ok((caller.word(header)?, caller.word(header.wrapping_add(8))?))
    };
    let given = match form {
        Form::Connect => vec![(caller.argument(1), caller.argument(2))],
        Form::SendTo => vec![(caller.argument(4), caller.argument(5))],
        Form::Message => vec![of_message(0)?],
        Form::Messages => {
            let count = (caller.integer(2) as u32).min(libc::UIO_MAXIOV as u32);
            (0..count.into()).map(of_message).collect::<nix::Result<_>>()?
        }
    };
    let length = |length: u64| (length as u32 as usize).min(size_of::<libc::sockaddr_storage>());
    Ok(given.into_iter().filter(|(at, _)| *at != 0).map(|(at, given)| (at, length(given))).collect())
}

/// `bytes` start at the port. None if they are too few, which the kernel refuses too.
fn decode<const N: usize>(bytes: &[u8], ip_at: usize) -> Option<SocketAddr>
where
    IpAddr: From<[u8; N]>,
{
    let ip = IpAddr::from(*bytes.get(ip_at..)?.first_chunk::<N>()?);
    Some(SocketAddr::new(ip, u16::from_be_bytes(*bytes.first_chunk()?)))
}

fn redirect(caller: &Caller, at: u64, written: SocketAddr, door: SocketAddr) -> nix::Result<()> {
    caller.write(at + 2, &door.port().to_be_bytes())?;
    match (written, door.ip()) {
        (SocketAddr::V4(_), IpAddr::V4(ip)) => caller.write(at + 4, &ip.octets()),
        (SocketAddr::V6(_), IpAddr::V4(ip)) => caller.write(at + 8, &ip.to_ipv6_mapped().octets()),
        (SocketAddr::V6(_), IpAddr::V6(ip)) => caller.write(at + 8, &ip.octets()),
        (SocketAddr::V4(_), IpAddr::V6(_)) => Err(Errno::EAFNOSUPPORT),
    }
}

/// Answers `uname` with the host name `localhost`. The machine's own may not resolve, and resolvers
/// would add its domain to every name that fails.
pub fn name_the_host(caller: &Caller) -> Reply {
    const FIELD: usize = 65;
    let Ok(real) = nix::sys::utsname::uname() else { return Reply::GoOn };
    let fields =
        [real.sysname(), "localhost".as_ref(), real.release(), real.version(), real.machine(), "(none)".as_ref()];
    let padded = |field: &OsStr| field.as_bytes().iter().copied().chain([0; FIELD]).take(FIELD).collect::<Vec<_>>();
    caller.write(caller.argument(0), &fields.map(padded).concat()).map_or(Reply::GoOn, |()| Reply::Done)
}
