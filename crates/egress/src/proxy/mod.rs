//! The only way out for confined code.
//!
//! The sandbox has no route. Instead the server accepts connections on sockets that were bound inside it, asks the
//! session's [`Gate`] about each, and dials from outside. There are three ways in:
//!
//! - an [`Entrance`] for each run, which speaks HTTP, CONNECT and SOCKS5 and is named by the proxy variables;
//! - a listener at each listed loopback port;
//! - for programs that ignore those variables, a DNS responder that gives each allowed name a loopback address.
//!
//! The last two have fixed addresses, so the runs of a session share them as one [`Bridge`]. Where code shares the
//! host's loopback, the entrance is there and has a password. A broker gives that for code, and takes the bridge's place.

mod bridge;
mod forward;
mod gate;
mod http;
mod names;
mod ports;
mod record;
mod socks;
mod tasks;
mod visit;

#[cfg(test)]
mod tests;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ctxbox_sandbox::greeting::{self, Errand, Greeting};
use ctxbox_sandbox::lock::locked;
use futures_util::FutureExt;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

pub use bridge::Bridge;
pub use gate::Gate;
use names::Names;
pub(crate) use names::RESOLVER;
pub(crate) use ports::{Redirect, listed_ports};
pub use record::Record;
pub(crate) use tasks::Tasks;
use visit::Visit;

/// How long a client may take to say where it wants to go.
const GREETING_TIMEOUT: Duration = Duration::from_secs(30);
const ANY_LOOPBACK_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// Binds sockets where confined code can reach them.
pub trait Inside: Send + Sync {
    fn listen_tcp(&self, address: SocketAddr) -> io::Result<TcpListener>;

    fn bind_udp(&self, address: SocketAddr) -> io::Result<UdpSocket>;
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

/// One run's proxy. Dropping it closes the listener and its connections.
pub struct Entrance {
    pub address: SocketAddr,
    password: Password,
    _tasks: Tasks,
}

#[derive(Clone)]
struct Password(Option<String>);

impl Entrance {
    pub fn inside(inside: &dyn Inside, gate: Arc<Gate>, record: Arc<Record>) -> io::Result<Self> {
        Self::serve(inside.listen_tcp(ANY_LOOPBACK_PORT)?, Visit { gate, record: Some(record) }, Password(None))
    }

    /// For a sandbox that shares the host's loopback, where any local process could connect.
    pub(crate) fn on_host(gate: Arc<Gate>, record: Arc<Record>) -> io::Result<Self> {
        let password = Password(Some(hex::encode(crate::random(16)?)));
        Self::serve(TcpListener::bind(ANY_LOOPBACK_PORT)?, Visit { gate, record: Some(record) }, password)
    }

    fn serve(listener: TcpListener, visit: Visit, password: Password) -> io::Result<Self> {
        let (address, wanted, tasks) = (listener.local_addr()?, password.clone(), Tasks::default());
        let (places, names) = (visit.gate.places(), Arc::new(Mutex::new(Names::new(visit.clone()))));
        tasks.accept(listener, places, move |client| {
            receive(visit.clone(), wanted.clone(), names.clone(), client).map(drop)
        })?;
        Ok(Self { address, password, _tasks: tasks })
    }

    pub(crate) fn password(&self) -> Option<&str> {
        self.password.0.as_deref()
    }
}

async fn receive(visit: Visit, mut password: Password, names: Arc<Mutex<Names>>, mut client: TcpStream) -> Option<()> {
    if first_byte(&client).await? == greeting::MARK {
        let greeting = tokio::time::timeout(GREETING_TIMEOUT, read_greeting(&mut client)).await.ok()??;
        match password.accepts(Some(greeting.password.as_bytes())).then_some(greeting.errand)? {
            Errand::Proxy => password = Password(None),
            Errand::Connect(address) => {
                let target = locked(&names).target_at(address)?;
                ports::pass_on(visit, target, client).await;
                return Some(());
            }
            Errand::Lookup(query) => {
                let answer = locked(&names).answer(&query)?;
                return client.write_all(&answer).await.ok();
            }
        }
    }
    if first_byte(&client).await? == socks::VERSION {
        return socks::serve(visit, &password, client).await.ok();
    }
    http::serve(visit, http::Role::Proxy(password), Box::new(client)).await;
    Some(())
}

async fn first_byte(client: &TcpStream) -> Option<u8> {
    let mut first = [0];
    matches!(tokio::time::timeout(GREETING_TIMEOUT, client.peek(&mut first)).await, Ok(Ok(1))).then_some(first[0])
}

async fn read_greeting(client: &mut TcpStream) -> Option<Greeting> {
    client.read_u8().await.ok()?;
    let mut body = vec![0; client.read_u16().await.ok()?.into()];
    client.read_exact(&mut body).await.ok()?;
    Greeting::from_body(&body)
}

impl Password {
    fn accepts(&self, given: Option<&[u8]>) -> bool {
        self.0.as_ref().is_none_or(|password| given.is_some_and(|given| given.ct_eq(password.as_bytes()).into()))
    }
}
