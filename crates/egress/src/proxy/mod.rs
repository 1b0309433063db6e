//! The only way out for confined code.
//!
//! The sandbox has no route. Instead the server accepts connections on sockets that were bound inside it, asks the
//! session's [`Gate`] about each, and dials from outside. There are three ways in:
//!
//! - an [`Entrance`] for each run, which speaks HTTP, CONNECT and SOCKS5 and is named by the proxy variables;
//! - a listener at each listed loopback port;
//! - for programs that ignore those variables, a DNS responder that gives each allowed name a loopback address.
//!
//! The last two have fixed addresses, so the runs of a session share them as one [`Bridge`].

mod bridge;
mod gate;
mod http;
mod names;
mod ports;
mod socks;
mod tasks;

#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use subtle::ConstantTimeEq;
use tokio::net::TcpStream;

pub use bridge::Bridge;
pub use gate::{Gate, Refusals};
pub use names::RESOLVER;
use tasks::Tasks;

/// How long a client may take to say where it wants to go.
const GREETING_TIMEOUT: Duration = Duration::from_secs(30);
const ANY_LOOPBACK_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// Binds sockets where confined code can reach them.
pub trait Inside: Send + Sync {
    fn listen_tcp(&self, address: SocketAddr) -> io::Result<TcpListener>;

    fn bind_udp(&self, address: SocketAddr) -> io::Result<UdpSocket>;
}

/// One run's proxy. Dropping it closes the listener and its connections.
pub struct Entrance {
    pub address: SocketAddr,
    visit: Arc<Visit>,
    _tasks: Tasks,
}

/// What the connections of one run share.
struct Visit {
    gate: Arc<Gate>,
    refusals: Arc<Refusals>,
    password: Option<String>,
}

impl Entrance {
    pub fn inside(inside: &dyn Inside, gate: Arc<Gate>, refusals: Arc<Refusals>) -> io::Result<Self> {
        Self::serve(inside.listen_tcp(ANY_LOOPBACK_PORT)?, Visit { gate, refusals, password: None })
    }

    /// For a sandbox that shares the host's loopback, where any local process could connect.
    pub fn on_host(gate: Arc<Gate>, refusals: Arc<Refusals>) -> io::Result<Self> {
        let mut secret = [0; 16];
        File::open("/dev/urandom")?.read_exact(&mut secret)?;
        Self::serve(
            TcpListener::bind(ANY_LOOPBACK_PORT)?,
            Visit { gate, refusals, password: Some(hex::encode(secret)) },
        )
    }

    fn serve(listener: TcpListener, visit: Visit) -> io::Result<Self> {
        let (address, visit, tasks) = (listener.local_addr()?, Arc::new(visit), Tasks::default());
        let shared = visit.clone();
        tasks.accept(listener, visit.gate.clone(), move |client| shared.clone().greet(client))?;
        Ok(Self { address, visit, _tasks: tasks })
    }

    pub fn password(&self) -> Option<&str> {
        self.visit.password.as_deref()
    }

    pub fn url(&self) -> String {
        let login = self.password().map(|password| format!("ctxbox:{password}@")).unwrap_or_default();
        format!("http://{login}{}", self.address)
    }
}

impl Visit {
    async fn greet(self: Arc<Self>, client: TcpStream) {
        let mut first = [0];
        match tokio::time::timeout(GREETING_TIMEOUT, client.peek(&mut first)).await {
            Ok(Ok(1)) if first == [socks::VERSION] => drop(socks::serve(&self, client).await),
            Ok(Ok(1)) => http::serve(self, client).await,
            _ => {}
        }
    }

    fn accepts(&self, given: Option<&[u8]>) -> bool {
        self.password.as_ref().is_none_or(|password| given.is_some_and(|given| given.ct_eq(password.as_bytes()).into()))
    }
}
