//! Faked HTTP endpoints: the life of one connection, through any proxy tunnel and TLS.
//!
//! A connection that says anything ends in an answer or a leak. Only one that stays silent, as a
//! port probe does, leaves no trace.

pub mod authority;
mod aws;
pub mod handshakes;
pub mod host;
pub mod parse;
mod reply;
pub mod request;
pub mod rule;
mod tls;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use gate_report::LeakKind;

use self::host::Host;
use self::parse::Fault;
use self::reply::WebReply;
use self::request::Request;
use crate::Session;
use crate::connection::Connection;
use crate::question::Question;

/// The first byte of a TLS handshake.
const TLS_RECORD: u8 = 0x16;

pub trait Duplex: Read + Write {}
impl<Stream: Read + Write> Duplex for Stream {}

/// A buffered reader that can also be written to.
pub struct Peer<'a>(pub BufReader<&'a mut dyn Duplex>);

impl Read for Peer<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Peer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.get_mut().flush()
    }
}

impl Peer<'_> {
    /// None once the client has hung up, cleanly or not.
    fn next_byte(&mut self) -> Option<u8> {
        self.0.fill_buf().ok()?.first().copied()
    }
}

/// What the layers below a request say of where it is going.
#[derive(Clone, Default)]
pub struct Route {
    /// For a request that names no host.
    pub host: Host,
    /// The port that the client connected or tunnelled to.
    pub port: Option<u16>,
    pub tls: bool,
    tunnelled: bool,
}

pub fn serve(session: &Session, stream: TcpStream, dialled: Option<SocketAddr>) {
    let host = dialled.map(|address| Host::parse(&address.to_string())).unwrap_or_default();
    let route = Route { port: host.port, host, ..Route::default() };
    let mut connection = Connection::tcp(stream, session);
    if let Err(error) = serve_layer(session, &mut Peer(BufReader::new(&mut connection)), &route) {
        session.ledger().fail(format!("a request to {} could not be answered: {error}", route.host));
    }
}

fn serve_layer(session: &Session, peer: &mut Peer, route: &Route) -> io::Result<()> {
    if peer.next_byte() == Some(TLS_RECORD) {
        tls::serve(session, peer, route)
    } else {
        serve_requests(session, peer, route)
    }
}

fn serve_requests(session: &Session, peer: &mut Peer, route: &Route) -> io::Result<()> {
    while let Some(byte) = peer.next_byte() {
        // Some clients end a body with a spare line break.
        if matches!(byte, b'\r' | b'\n') {
            peer.0.consume(1);
            continue;
        }
        let request = match parse::read_request(peer, route) {
            (request, None) => request,
            (request, Some(fault)) => return reject(session, peer, &request, fault),
        };
        if request.method == "CONNECT" && !route.tunnelled {
            return tunnel(session, peer, &request);
        }
        let reply = session.ledger().answer(&request).unwrap_or_else(|| WebReply::refusal(reply::REFUSED).into());
        if !reply.send(session, peer, &request)? {
            break;
        }
    }
    Ok(())
}

/// Opens the tunnel even to an unfaked host, so that the leak can name the request inside.
fn tunnel(session: &Session, peer: &mut Peer, request: &Request) -> io::Result<()> {
    let faked = is_faked(session, &request.host);
    let leak = || {
        session.ledger().leaks.add(LeakKind::Http, &format!("CONNECT {}", request.host), 0, |leak| {
            leak.rule = Some(request.host.suggestion());
        });
    };
    // On other ports the server may be due to speak first, and the client would wait for ever.
    if !faked && request.host.unusual_port().is_some() {
        leak();
        return WebReply::refusal(reply::REFUSED).send(session, peer, request).map(drop);
    }
    peer.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    peer.flush()?;
    if peer.next_byte().is_none() && !faked {
        leak();
    }
    serve_layer(
        session,
        peer,
        &Route { host: request.host.clone(), port: request.host.port, tls: false, tunnelled: true },
    )
}

fn is_faked(session: &Session, host: &Host) -> bool {
    let ledger = session.ledger();
    let mut patterns = ledger.rules().filter_map(|rule| Some(&rule.web()?.host));
    patterns.any(|pattern| pattern.name.matches(&host.name) && pattern.takes_port(host.port.unwrap_or(443)))
}

/// No rule sees a request that can't be read whole, so it is a leak.
fn reject(session: &Session, peer: &mut Peer, request: &Request, fault: Fault) -> io::Result<()> {
    let target = format!("{} ({})", request.target(), fault.label());
    let mut ledger = session.ledger();
    ledger.record(gate_report::Call { status: Some(fault.status()), ..request.record(None) }, &target);
    ledger.leaks.add(LeakKind::Http, &target, 0, |leak| leak.nearest = Some(fault.explanation()));
    drop(ledger);
    WebReply::refusal(fault.status()).send(session, peer, request).map(drop)
}
