//! A loopback TCP proxy that can stall each direction after a chosen byte, as a paused process or a cut cable
//! does.

use super::wait_until;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;
use worldmesh_test_support::postgres::Server;

const PACKET_BYTES: usize = 1400;

#[derive(Clone, Copy, PartialEq)]
pub enum Towards {
    Server,
    Client,
}

#[derive(Default)]
struct Flow {
    /// How many more bytes may pass towards the server, if there is a limit.
    allowed_to_server: Option<usize>,
    allowed_to_client: Option<usize>,
    /// The bytes that have passed, a run for each change of direction.
    runs: Vec<(Towards, usize)>,
    bytes_per_s: Option<usize>,
    connections: usize,
    closed: bool,
}

impl Flow {
    fn allowed(&mut self, towards: Towards) -> &mut Option<usize> {
        match towards {
            Towards::Server => &mut self.allowed_to_server,
            Towards::Client => &mut self.allowed_to_client,
        }
    }
}

#[derive(Default)]
struct Shared {
    flow: Mutex<Flow>,
    changed: Condvar,
}

pub struct Proxy {
    shared: Arc<Shared>,
    pub port: u16,
    /// The database, through the proxy.
    pub url: String,
}

impl Proxy {
    pub fn new(server: &Server, url: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let server_port = server.port();
        let shared = Arc::<Shared>::default();
        let proxy = Self {
            shared: shared.clone(),
            port,
            url: url.replace(&format!(":{server_port}/"), &format!(":{port}/")),
        };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.flow.lock().unwrap().closed) {
                shared.flow.lock().unwrap().connections += 1;
                let server = TcpStream::connect(("127.0.0.1", server_port)).unwrap();
                for (from, to, towards) in
                    [(&client, &server, Towards::Server), (&server, &client, Towards::Client)]
                {
                    let shared = shared.clone();
                    let from = from.try_clone().unwrap();
                    let to = to.try_clone().unwrap();
                    thread::spawn(move || pump(&shared, from, to, towards));
                }
            }
        });
        proxy
    }

    fn flow(&self) -> MutexGuard<'_, Flow> {
        self.shared.flow.lock().unwrap()
    }

    pub fn stall(&self, towards: Towards, after_bytes: usize) {
        *self.flow().allowed(towards) = Some(after_bytes);
    }

    /// Slows each direction of each connection.
    pub fn limit_rate(&self, bytes_per_s: usize) {
        self.flow().bytes_per_s = Some(bytes_per_s);
    }

    /// How many it has accepted.
    pub fn connections(&self) -> usize {
        self.flow().connections
    }

    pub fn wait_for_stall(&self, towards: Towards) {
        wait_until(|| *self.flow().allowed(towards) == Some(0));
    }

    pub fn heal(&self) {
        self.flow().allowed_to_server = None;
        self.flow().allowed_to_client = None;
        self.shared.changed.notify_all();
    }

    /// The size of each run of bytes towards the server since the last call, which is one for each round
    /// trip.
    pub fn take_requests(&self) -> Vec<usize> {
        self.flow()
            .runs
            .drain(..)
            .filter(|(towards, _)| *towards == Towards::Server)
            .map(|(_, bytes)| bytes)
            .collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.flow().closed = true;
        self.heal();
        // Wakes the listener.
        _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn pump(shared: &Shared, mut from: TcpStream, mut to: TcpStream, towards: Towards) {
    _ = to.set_nodelay(true);
    let mut buffer = vec![0; 65_536];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let mut bytes = &buffer[..length];
        while !bytes.is_empty() {
            let mut wanted = bytes.len();
            let rate = shared.flow.lock().unwrap().bytes_per_s;
            if let Some(bytes_per_s) = rate {
                wanted = wanted.min(PACKET_BYTES);
                thread::sleep(Duration::from_secs_f64(wanted as f64 / bytes_per_s as f64));
            }
            let passing = bytes.split_off(..admit(shared, towards, wanted)).unwrap();
            // If the other end has gone, the pump in the other direction closes this one.
            _ = to.write_all(passing);
        }
    }
    _ = to.shutdown(Shutdown::Both);
}

/// Waits until some of `wanted` bytes may pass, and says how many.
fn admit(shared: &Shared, towards: Towards, wanted: usize) -> usize {
    let stalled = |flow: &mut Flow| *flow.allowed(towards) == Some(0);
    let mut flow = shared.changed.wait_while(shared.flow.lock().unwrap(), stalled).unwrap();
    let allowed = flow.allowed(towards);
    let passing = allowed.map_or(wanted, |allowed| allowed.min(wanted));
    *allowed = allowed.map(|allowed| allowed - passing);
    match flow.runs.last_mut() {
        Some((last, bytes)) if *last == towards => *bytes += passing,
        _ => flow.runs.push((towards, passing)),
    }
    passing
}
