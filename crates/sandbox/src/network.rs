//! One session's empty network namespace.
//!
//! A small helper process makes the namespace and stays in it. Runs join it, so that they share a loopback, and the
//! server has the helper bind sockets there, which is the only bridge to the outside.

use std::io;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::error::{During, Result, Step};
use super::{helper_command, wire};

pub(super) const HOLD: &str = "__network";

#[derive(Serialize, Deserialize)]
pub(super) enum Bind {
    Tcp(SocketAddr),
    Udp(SocketAddr),
}

/// The socket comes with it. An error is an errno.
pub(super) type Bound = std::result::Result<(), i32>;

#[derive(Clone)]
pub struct Network(Arc<Holder>);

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
        made.map(|()| Self(Arc::new(holder)))
    }

    pub fn listen_tcp(&self, address: SocketAddr) -> io::Result<TcpListener> {
        self.bind(Bind::Tcp(address)).map(TcpListener::from)
    }

    pub fn bind_udp(&self, address: SocketAddr) -> io::Result<UdpSocket> {
        self.bind(Bind::Udp(address)).map(UdpSocket::from)
    }

    fn bind(&self, request: Bind) -> io::Result<OwnedFd> {
        let socket = self.0.socket.lock().map_err(|_| io::Error::other("the network helper is out of step"))?;
        wire::send(&socket, &request, &[])?;
        let (bound, mut sockets) = wire::receive::<Bound>(&socket)?;
        bound.map_err(io::Error::from_raw_os_error)?;
        sockets.pop().ok_or_else(|| io::Error::other("the network helper sent no socket"))
    }

    pub(super) fn namespaces(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.0.namespaces.iter().map(AsFd::as_fd)
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }
}
