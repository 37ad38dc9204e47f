//! Passes a test's connections on to a server outside its sandbox.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

/// How often a write that the other end doesn't take looks whether the test has ended.
const PATIENCE: Duration = Duration::from_secs(1);

/// The connections of one test.
#[derive(Default)]
pub struct Relays {
    servers: Mutex<HashMap<RawFd, Arc<TcpStream>>>,
    is_closed: AtomicBool,
}

impl Relays {
    /// Copies both ways until both ends are done. An error closes the connection, as it would one
    /// with no relay.
    pub fn join(&self, test: &TcpStream, server: TcpStream) {
        let server = Arc::new(server);
        self.servers().insert(server.as_raw_fd(), Arc::clone(&server));
        if self.is_closed.load(Ordering::SeqCst) {
            drop(server.shutdown(Shutdown::Read));
        }
        thread::scope(|scope| {
            let answers = thread::Builder::new().spawn_scoped(scope, || self.pass(&server, test));
            if answers.is_ok() {
                self.pass(test, &server);
            }
        });
        self.servers().remove(&server.as_raw_fd());
    }

    /// The test has ended. What it sent still goes through, and no answer is waited for.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
        self.servers().values().for_each(|server| drop(server.shutdown(Shutdown::Read)));
    }

    fn pass(&self, from: &TcpStream, to: &TcpStream) {
        let how = if self.copy(from, to).is_ok() { Shutdown::Write } else { Shutdown::Both };
        drop(to.shutdown(how));
    }

    fn copy(&self, mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
        to.set_nodelay(true)?;
        to.set_write_timeout(Some(PATIENCE))?;
        let mut buffer = vec![0; 64 << 10];
        let mut unsent = 0..0;
        loop {
            let step = if unsent.is_empty() {
                match from.read(&mut buffer) {
                    Ok(0) => return Ok(()),
                    read => read.map(|count| 0..count),
                }
            } else {
                to.write(&buffer[unsent.clone()]).map(|count| unsent.start + count..unsent.end)
            };
            let may_wait = !self.is_closed.load(Ordering::SeqCst);
            match step {
                Ok(rest) => unsent = rest,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock && may_wait => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn servers(&self) -> MutexGuard<'_, HashMap<RawFd, Arc<TcpStream>>> {
        self.servers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
