//! One session's network.
//!
//! Where it can, a small helper process makes an empty namespace and stays in it. Runs join it, so that they share a loopback, and the
//! server has the helper bind sockets there, which is the only bridge to the outside. Elsewhere the session's
//! servers are on the host's loopback, and the broker tells them from the host's own.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::error::{During, Result, Step};
use super::{PrivateFolders, helper_command, wire};

pub(super) const HOLD: &str = "__network";
/// Only a server with a full backlog takes any time on loopback.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_millis(900);

#[derive(Serialize, Deserialize)]
pub(super) enum Bind {
    Tcp(SocketAddr),
    Udp(SocketAddr),
    /// A connection to this address, not a socket that listens there.
    Client(SocketAddr),
}

/// The socket comes with it. An error is an errno.
pub(super) type Bound = std::result::Result<(), i32>;

#[derive(Clone)]
pub struct Network(Place);

#[derive(Clone)]
enum Place {
    Namespace(Arc<Holder>),
    /// With the folder that lists the session's sockets.
    Host(PathBuf),
}

struct Holder {
    process: Child,
    socket: Mutex<UnixStream>,
    /// The user namespace that owns the network namespace, and the network namespace.
    namespaces: Vec<OwnedFd>,
}

impl Network {
    pub fn new() -> Result<Self> {
        let (socket, theirs) = UnixStream::pair().during(Step::Launch)?;
        let process =
            helper_command(HOLD).stdin(OwnedFd::from(theirs)).process_group(0).spawn().during(Step::Launch)?;
        let answer = wire::receive::<Result<()>>(&socket);
        let mut holder = Holder { process, socket: Mutex::new(socket), namespaces: Vec::new() };
        let (made, namespaces) = answer.during(Step::Network)?;
        holder.namespaces = namespaces;
        made.map(|()| Self(Place::Namespace(Arc::new(holder))))
    }

    /// For a session whose sandbox has no network of its own.
    pub fn on_host(folders: &PrivateFolders) -> Self {
        Self(Place::Host(folders.sockets()))
    }

    /// Connects to a server that the session's code has at a loopback address, and never to one of the host's.
    pub fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        match &self.0 {
            _ if !address.ip().to_canonical().is_loopback() => Err(io::ErrorKind::NetworkUnreachable.into()),
            Place::Namespace(_) => self.bind(Bind::Client(address)).map(TcpStream::from),
            Place::Host(registry) => {
                let check = || match is_sessions(registry, address.port())? {
                    true => Ok(()),
                    false => Err(io::Error::from(io::ErrorKind::ConnectionRefused)),
                };
                let stream = check().and_then(|()| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT))?;
                check().map(|()| stream)
            }
        }
    }

    fn holder(&self) -> Option<&Holder> {
        if let Place::Namespace(holder) = &self.0 { Some(holder) } else { None }
    }

    pub fn listen_tcp(&self, address: SocketAddr) -> io::Result<TcpListener> {
        self.bind(Bind::Tcp(address)).map(TcpListener::from)
    }

    pub fn bind_udp(&self, address: SocketAddr) -> io::Result<UdpSocket> {
        self.bind(Bind::Udp(address)).map(UdpSocket::from)
    }

    fn bind(&self, request: Bind) -> io::Result<OwnedFd> {
        let holder = self.holder().ok_or(io::ErrorKind::Unsupported)?;
        let socket = holder.socket.lock().map_err(|_| io::Error::other("the network helper is out of step"))?;
        wire::send(&socket, &request, &[])?;
        let (bound, mut sockets) = wire::receive::<Bound>(&socket)?;
        bound.map_err(io::Error::from_raw_os_error)?;
        sockets.pop().ok_or_else(|| io::Error::other("the network helper sent no socket"))
    }

    pub(super) fn namespaces(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.holder().into_iter().flat_map(|holder| &holder.namespaces).map(AsFd::as_fd)
    }
}

#[cfg(target_os = "linux")]
fn is_sessions(registry: &Path, port: u16) -> io::Result<bool> {
    use crate::linux::listeners::{Port, Registry};
    Ok(Registry::open(registry)?.owner_of(port)? == Port::Session)
}

/// With no broker, nothing records which servers code has started.
#[cfg(not(target_os = "linux"))]
fn is_sessions(_: &Path, _: u16) -> io::Result<bool> {
    Ok(false)
}

impl Drop for Holder {
    fn drop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }
}
