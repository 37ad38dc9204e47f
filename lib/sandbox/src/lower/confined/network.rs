//! Judges each address that a command binds, connects or sends to.
//!
//! Name servers and the web fakes have ports that no ordinary user can bind. So the worker listens
//! elsewhere, and writes that address over the one in the caller's memory before the call goes on.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::OsStr;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::addresses::{self, Address, AddressArgument, Form};
use super::own_ports::OwnPorts;
use super::owners::{BindAddress, Claims, Owner, Owners};
use super::silence::Silence;
use crate::layout::Layout;
use crate::lower::guard::AllowedPaths;
use crate::protocol::{Endpoint, Sockets};
use crate::seccomp::caller::{Caller, Reply, errno};
use crate::spec::{BlockedKind, DeadEnd, Interference, Traces};
use crate::sys::seccomp;

/// The C library tries these by itself, and gets by without them.
const TRIED_UNASKED: [&str; 6] = [
    "/dev/log",
    "/run/nscd",
    "/var/run/nscd",
    "/run/systemd/userdb",
    "/run/systemd/resolve",
    "/var/lib/sss",
];
const DNS: u16 = 53;

/// Where a command's addresses lead, and who holds which port.
pub struct Network {
    /// None in a live stage.
    stubs: Option<Stubs>,
    /// For the running command: where each address that it may dial is served.
    ports: HashMap<SocketAddr, SocketAddr>,
    owners: Owners,
    claims: Claims,
    pub sinks: Sinks,
    /// For the running command.
    pub dead_ends: Vec<DeadEnd>,
    /// For the running command.
    pub own_ports: OwnPorts,
    /// By whether it is for IPv6. Each is opened when it is first wanted.
    silences: HashMap<bool, Silence>,
}

/// Where the runner answers, for every command.
struct Stubs {
    web: Ipv4Addr,
    ports: HashMap<SocketAddr, SocketAddr>,
    dns_streams: SocketAddr,
    dns_datagrams: SocketAddr,
    /// Connected to itself, so that to every other sender its port is one where nothing listens.
    closed: UdpSocket,
}

enum Route {
    Open,
    Via(SocketAddr),
    /// Nothing listens there.
    Closed,
    Blocked,
}

impl Network {
    /// Opens the DNS and web listeners, unless the stage is live.
    pub fn new(layout: &Layout, endpoints: &mut Sockets) -> io::Result<Self> {
        let mut this = Self {
            stubs: None,
            ports: HashMap::new(),
            owners: Owners::default(),
            claims: Claims::new(&layout.scratch),
            sinks: Sinks::default(),
            dead_ends: Vec::new(),
            own_ports: OwnPorts::default(),
            silences: HashMap::new(),
        };
        let crate::layout::Network::Private { web } = layout.network else { return Ok(this) };
        let streams = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let datagrams = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        let dns_streams = streams.local_addr()?;
        let dns_datagrams = datagrams.local_addr()?;
        endpoints.extend([
            (Endpoint::DnsStreams, streams.into()),
            (Endpoint::DnsDatagrams, datagrams.into()),
        ]);
        for address in [80, 443].map(|port| SocketAddr::from((web, port))) {
            endpoints.push((Endpoint::Web(address), this.open_port(address)?.into()));
        }
        let closed = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        closed.connect(closed.local_addr()?)?;
        this.stubs = Some(Stubs {
            web,
            ports: std::mem::take(&mut this.ports),
            dns_streams,
            dns_datagrams,
            closed,
        });
        Ok(this)
    }

    /// Listens on a free port, to which the command's connections to `address` are led.
    pub fn open_port(&mut self, address: SocketAddr) -> io::Result<TcpListener> {
        let listener = TcpListener::bind((address.ip(), 0))?;
        self.ports.insert(address, listener.local_addr()?);
        Ok(listener)
    }

    /// Records the last datagrams, and forgets the command's ports.
    pub fn finish(&mut self, traces: &mut Traces) {
        self.sinks.refuse(traces);
        self.ports.clear();
        self.dead_ends.clear();
        self.silences.clear();
        self.claims.finish();
        self.owners = Owners::default();
        self.sinks = Sinks::default();
    }

    /// Lets a connect or send continue, redirects it, or refuses and records it.
    pub fn judge(
        &mut self,
        caller: &Caller,
        form: Form,
        allowed: &AllowedPaths,
        traces: &mut Traces,
    ) -> nix::Result<Reply> {
        if caller.is_unreadable() {
            traces.block(BlockedKind::Network, "an address in a process that can't be read".into());
        }
        for given in addresses::read(caller, form)? {
            match &given.address {
                Address::Unix(name) => self.judge_unix(caller, name, allowed, traces)?,
                Address::Inet(written) => {
                    if let Reply::Done = self.judge_inet(caller, form, &given, *written, traces)? {
                        return Ok(Reply::Done);
                    }
                }
                Address::Other => {}
            }
        }
        Ok(Reply::Continue)
    }

    /// Refuses a port that another sandbox of this run holds, as the kernel would, and records why.
    pub fn judge_bind(&mut self, caller: &Caller, traces: &mut Traces) -> nix::Result<Reply> {
        let link = caller.proc(format!("fd/{}", caller.integer(0)));
        let Some(place) = place_to_bind(caller, &link).filter(|_| self.stubs.is_some()) else {
            return Ok(Reply::Continue);
        };
        if matches!(place, BindAddress::Tcp(at) if self.own_ports.has(at.port())) {
            return self.own_ports.move_bind(caller).map(|()| Reply::Continue);
        }
        let socket = link.read_link().map_err(|_| Errno::EBADF)?;
        // A port that the kernel chose has no claim.
        let is_listed = self.owners.of(&place, caller).map_err(errno)? == Owner::Neighbour;
        if !is_listed && self.claims.claim(place, socket).map_err(errno)? {
            return Ok(Reply::Continue);
        }
        traces.interference = Some(Interference::PortTaken);
        Err(Errno::EADDRINUSE)
    }

    fn judge_inet(
        &mut self,
        caller: &Caller,
        form: Form,
        given: &AddressArgument,
        written: SocketAddr,
        traces: &mut Traces,
    ) -> nix::Result<Reply> {
        let link = caller.proc(format!("fd/{}", caller.integer(0)));
        let protocol = seccomp::protocol_name(&link)?;
        let ip = match written.ip().to_canonical() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        let to = SocketAddr::new(ip, written.port());
        let route = match self.route(caller, &protocol, to).map_err(errno)? {
            Route::Blocked => self.route_to_dead_end(&protocol, to).map_err(errno)?,
            route => route,
        };
        match route {
            Route::Open => Ok(Reply::Continue),
            Route::Via(served_at) => given.redirect(caller, served_at).map(|()| Reply::Continue),
            Route::Closed => Err(Errno::ECONNREFUSED),
            Route::Blocked
                if form == Form::Connect
                    && protocol.starts_with("UDP")
                    && self.sinks.can_add(to) =>
            {
                self.sinks.connect(caller, protocol.ends_with('6'), to).map(|()| Reply::Done)
            }
            Route::Blocked => {
                traces.block(BlockedKind::Network, to.to_string());
                Err(Errno::ECONNREFUSED)
            }
        }
    }

    /// For an address that would be blocked. It still is, unless it is a dead end.
    fn route_to_dead_end(&mut self, protocol: &str, to: SocketAddr) -> io::Result<Route> {
        let Some((end, stubs)) = DeadEnd::find(&self.dead_ends, to).zip(self.stubs.as_ref()) else {
            return Ok(Route::Blocked);
        };
        let is_tcp = protocol.starts_with("TCP");
        let is_udp = protocol.starts_with("UDP");
        if end.is_silent && (is_tcp || is_udp) {
            let silence = match self.silences.entry(to.is_ipv6()) {
                Entry::Occupied(open) => open.into_mut(),
                Entry::Vacant(new) => new.insert(Silence::open(to.is_ipv6())?),
            };
            return Ok(Route::Via(if is_tcp { silence.streams } else { silence.datagrams }));
        }
        Ok(if is_udp { Route::Via(stubs.closed.local_addr()?) } else { Route::Closed })
    }

    fn route(&mut self, caller: &Caller, protocol: &str, to: SocketAddr) -> io::Result<Route> {
        let Some(stubs) = &self.stubs else { return Ok(Route::Open) };
        let is_tcp = protocol.starts_with("TCP");
        let dns = if is_tcp { stubs.dns_streams } else { stubs.dns_datagrams };
        let mut ports = stubs.ports.iter().chain(&self.ports);
        // A call that is tried again may have the address that was written over its own.
        let is_silent = |it: &Silence| to == if is_tcp { it.streams } else { it.datagrams };
        if !to.ip().is_loopback() {
            return Ok(Route::Blocked);
        } else if self.silences.values().any(is_silent) || (!is_tcp && !protocol.starts_with("UDP"))
        {
            return Ok(Route::Open);
        } else if to.port() == DNS || to == dns {
            return Ok(Route::Via(dns));
        } else if is_tcp
            && let Some((_, served_at)) =
                ports.find(|(dialled, served_at)| **dialled == to || **served_at == to)
        {
            return Ok(Route::Via(*served_at));
        } else if !is_tcp && to == stubs.closed.local_addr()? {
            return Ok(Route::Open);
        } else if is_tcp && to.ip() == stubs.web {
            return Ok(Route::Blocked);
        } else if is_tcp && self.own_ports.has(to.port()) {
            let Some(moved) = self.own_ports.stand_in(to) else { return Ok(Route::Closed) };
            let owner = self.owners.of(&BindAddress::Tcp(moved), caller)?;
            return Ok(if owner == Owner::Command { Route::Via(moved) } else { Route::Closed });
        }
        Ok(
            match self
                .owners
                .of(&if is_tcp { BindAddress::Tcp(to) } else { BindAddress::Udp(to) }, caller)?
            {
                Owner::Nobody | Owner::Neighbour if is_tcp => Route::Closed,
                Owner::Neighbour => Route::Via(stubs.closed.local_addr()?),
                Owner::Nobody | Owner::Command => Route::Open,
                Owner::Host => Route::Blocked,
            },
        )
    }

    fn judge_unix(
        &mut self,
        caller: &Caller,
        name: &[u8],
        allowed: &AllowedPaths,
        traces: &mut Traces,
    ) -> nix::Result<()> {
        if name.first() == Some(&0) {
            let name = abstract_name(name);
            return match self
                .owners
                .of(&BindAddress::Abstract(name.clone()), caller)
                .map_err(errno)?
            {
                Owner::Command => Ok(()),
                Owner::Nobody | Owner::Neighbour => Err(Errno::ECONNREFUSED),
                Owner::Host => {
                    traces.block(BlockedKind::Socket, name);
                    Err(Errno::ECONNREFUSED)
                }
            };
        }
        let written =
            Path::new(OsStr::from_bytes(name.split(|byte| *byte == 0).next().unwrap_or_default()));
        let real = caller.resolve(None, written, true)?;
        if allowed.shows(&real) {
            return Ok(());
        }
        if !TRIED_UNASKED.iter().any(|known| written.starts_with(known)) {
            let named: PathBuf = if written.is_absolute() { written.into() } else { real };
            traces.block(BlockedKind::Socket, named.display().to_string());
        }
        Err(Errno::ENOENT)
    }
}

/// None if no other sandbox can hold it, as with a path or port 0.
fn place_to_bind(caller: &Caller, socket: &Path) -> Option<BindAddress> {
    // `bind` takes its arguments as `connect` does.
    match addresses::read(caller, Form::Connect).ok()?.pop()?.address {
        Address::Unix(name) if name.first() == Some(&0) => {
            Some(BindAddress::Abstract(abstract_name(&name)))
        }
        Address::Inet(written) if written.port() != 0 => {
            let address = SocketAddr::new(written.ip().to_canonical(), written.port());
            match seccomp::protocol_name(socket).ok()?.trim_end_matches("v6") {
                "TCP" => Some(BindAddress::Tcp(address)),
                "UDP" => Some(BindAddress::Udp(address)),
                _ => None,
            }
        }
        _ => None,
    }
}

fn abstract_name(name: &[u8]) -> String {
    String::from_utf8_lossy(name).replace('\0', "@")
}

/// Past this many addresses, connecting is the leak.
const MOST_SINKS: usize = 256;

/// Where UDP sockets that were connected to somewhere forbidden lead, by that address.
///
/// Connecting one sends nothing, and programs do it just to learn their own address. But a later
/// `write` would go unseen. So the socket is swapped for one that leads to a sink on loopback, and
/// only a datagram that arrives there is a leak.
#[derive(Default)]
pub struct Sinks(HashMap<SocketAddr, Sink>);

struct Sink {
    socket: UdpSocket,
    /// The last socket that was led here.
    sender: Option<UdpSocket>,
}

impl Sinks {
    /// Whether the address has a sink, or the limit allows one more.
    pub fn can_add(&self, address: SocketAddr) -> bool {
        self.0.len() < MOST_SINKS || self.0.contains_key(&address)
    }

    /// Each becomes readable when the command sends to its address.
    pub fn sockets(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.0.values().map(|sink| sink.socket.as_fd())
    }

    /// Replaces the caller's socket with one that is connected to the sink for `address`.
    pub fn connect(
        &mut self,
        caller: &Caller,
        is_ipv6: bool,
        address: SocketAddr,
    ) -> nix::Result<()> {
        let number = caller.integer(0);
        let flags = i32::from_str_radix(&caller.descriptor_detail(number, "flags:")?, 8)
            .map_err(|_| Errno::EBADF)?;
        let stand_in =
            self.lead_to_sink(address, is_ipv6, flags & libc::O_NONBLOCK != 0).map_err(errno)?;
        caller.replace_descriptor(number, stand_in.as_fd(), flags & libc::O_CLOEXEC)
    }

    fn lead_to_sink(
        &mut self,
        address: SocketAddr,
        is_ipv6: bool,
        nonblocking: bool,
    ) -> io::Result<&UdpSocket> {
        let sink = match self.0.entry(address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new
                .insert(Sink { socket: UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?, sender: None }),
        };
        sink.socket.set_nonblocking(true)?;
        let ip: IpAddr = if is_ipv6 {
            Ipv4Addr::LOCALHOST.to_ipv6_mapped().into()
        } else {
            Ipv4Addr::LOCALHOST.into()
        };
        let socket = UdpSocket::bind((ip, 0))?;
        socket.connect((ip, sink.socket.local_addr()?.port()))?;
        socket.set_nonblocking(nonblocking)?;
        Ok(sink.sender.insert(socket))
    }

    /// Records the sinks that got a datagram, and closes them.
    pub fn refuse(&mut self, traces: &mut Traces) {
        let is_quiet = |sink: &UdpSocket| {
            sink.recv(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        };
        for (address, Sink { socket, sender }) in
            self.0.extract_if(|_, sink| !is_quiet(&sink.socket))
        {
            traces.block(BlockedKind::Network, address.to_string());
            drop(socket);
            // This one finds the port closed, so a sender that waits for an answer is refused at
            // once. If it is lost, the sender only waits longer.
            drop(sender.map(|sender| sender.send(&[])));
        }
    }
}
