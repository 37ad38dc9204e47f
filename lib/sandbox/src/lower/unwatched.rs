//! The guard for where nothing watches a command's system calls: `env`, and macOS.
//!
//! Names can't be led to the web fakes here, so clients are told to use them as their proxy.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::{Context, Result};
use gate_config::Level;

use super::guard::{Doors, Guard, Writes};
use super::reach::Reach;
use super::seatbelt;
use crate::protocol::Door;
use crate::{Layout, Network, Programs, Spec, Traces};

const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
const NOT_PROXIED: &str = "localhost,127.0.0.1,::1,.localhost,.invalid";

pub struct Unwatched<'a> {
    layout: &'a Layout,
    level: Level,
    proxy: Option<SocketAddr>,
}

impl<'a> Unwatched<'a> {
    pub fn new(layout: &'a Layout, level: Level, doors: &mut Doors) -> Result<Self> {
        if layout.network == Network::Host {
            return Ok(Self { layout, level, proxy: None });
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("listen on loopback")?;
        let proxy = Some(listener.local_addr()?);
        doors.push((Door::Web, listener.into()));
        Ok(Self { layout, level, proxy })
    }
}

impl Guard for Unwatched<'_> {
    fn begin(&mut self, spec: &mut Spec, reach: Reach, _: &Programs) -> Result<()> {
        if let Some(proxy) = self.proxy {
            for name in PROXY_VARIABLES {
                spec.env.entry(name.into()).or_insert(format!("http://{proxy}").into());
            }
            for name in ["NO_PROXY", "no_proxy"] {
                spec.env.entry(name.into()).or_insert(NOT_PROXIED.into());
            }
        }
        if self.level == Level::Confined {
            seatbelt::wrap(spec, self.layout, &reach)?;
        }
        Ok(())
    }

    fn open_port(&mut self, address: SocketAddr) -> Result<Option<TcpListener>> {
        match self.layout.network {
            Network::Private { web } if address.ip() == web => Ok(None),
            _ => Ok(Some(TcpListener::bind(address)?)),
        }
    }

    fn finish(&mut self, _: &mut Traces) -> Result<Writes> {
        Ok(Writes::Unseen)
    }
}
