//! The helper that holds a session's network namespace and binds sockets in it.

use std::fs::File;
use std::io;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitCode;

use super::namespaces;
use crate::error::{During, Result, Step};
use crate::network::{Bind, Bound, CONNECT_TIMEOUT};
use crate::{sys, wire};

pub fn hold() -> ExitCode {
    serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn serve() -> io::Result<()> {
    sys::close_inherited_descriptors()?;
    let server = wire::socket_on_stdin()?;
    match create() {
        Ok(files) => wire::send(&server, &Result::Ok(()), &files.each_ref().map(AsFd::as_fd))?,
        Err(error) => return wire::send(&server, &Result::<()>::Err(error), &[]),
    }
    loop {
        let bound = match wire::receive(&server)?.0 {
            Bind::Tcp(address) => TcpListener::bind(address).map(OwnedFd::from),
            Bind::Client(address) => TcpStream::connect_timeout(&address, CONNECT_TIMEOUT).map(OwnedFd::from),
            Bind::Udp(address) => UdpSocket::bind(address).map(OwnedFd::from),
        };
        match bound {
            Ok(socket) => wire::send(&server, &Bound::Ok(()), &[socket.as_fd()])?,
            Err(error) => wire::send(&server, &Bound::Err(error.raw_os_error().unwrap_or(libc::EIO)), &[])?,
        }
    }
}

fn create() -> Result<[File; 2]> {
    namespaces::enter_user_namespace()?;
    namespaces::enter_empty_network()?;
    let open = |path| File::open(path).during_at(Step::Network, path);
    Ok([open("/proc/self/ns/user")?, open("/proc/self/ns/net")?])
}
