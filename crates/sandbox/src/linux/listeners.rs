//! Tells the session's own servers from the host's, where they share a loopback or a folder.
//!
//! Each run's broker enters the sockets that it binds in a folder that code cannot reach. The kernel says which sockets
//! listen on a port (sock_diag(7)).

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::UNIX_EPOCH;

use rustix::fs::{self, AtFlags, FileType, Mode};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use crate::lock::locked;

/// For one run.
const MAX_ENTERED: usize = 100_000;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u32 = 10;
/// The sizes of `nlmsghdr` and of a whole request, and the places in `inet_diag_msg` of the port and the cookie.
const HEADER: usize = 16;
const REQUEST: usize = 72;
const PORT_AT: usize = HEADER + 4;
const COOKIE_AT: usize = HEADER + 44;

/// Names one socket, and never a later one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Token(String);

impl Token {
    pub fn of_socket(cookie: u64) -> Self {
        Self(format!("tcp-{cookie}"))
    }

    pub fn of_file(file: &Metadata) -> Self {
        let born = file.created().or(file.modified()).ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self(format!("unix-{}-{}-{}", file.dev(), file.ino(), born.unwrap_or_default().as_nanos()))
    }
}

/// Who listens on a TCP port.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Port {
    Free,
    Session,
    /// At least one listener is not the session's.
    Host,
}

pub struct Registry {
    folder: File,
    prefix: String,
    entered: Mutex<HashSet<Token>>,
}

impl Registry {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let session = folder.parent().and_then(Path::file_name).unwrap_or_default();
        Ok(Self {
            folder: File::open(folder)?,
            prefix: format!("ctxbox-{}/", session.display()),
            entered: Mutex::default(),
        })
    }

    pub fn folder(&self) -> BorrowedFd<'_> {
        self.folder.as_fd()
    }

    /// Unique to the session.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn enter(&self, token: Token) -> io::Result<()> {
        let mut entered = locked(&self.entered);
        if entered.len() >= MAX_ENTERED {
            return Err(Errno::NOBUFS.into());
        }
        match fs::mknodat(&self.folder, &token.0, FileType::RegularFile, Mode::empty(), 0) {
            Ok(()) | Err(Errno::EXIST) => drop(entered.insert(token)),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    pub fn has(&self, token: Token) -> bool {
        fs::statat(&self.folder, &token.0, AtFlags::empty()).is_ok()
    }

    pub fn withdraw_all(&self) {
        for token in locked(&self.entered).drain() {
            let _ = fs::unlinkat(&self.folder, &token.0, AtFlags::empty());
        }
    }

    pub fn owner_of(&self, port: u16) -> io::Result<Port> {
        let listeners = on_port(port)?;
        Ok(match listeners.iter().all(|cookie| self.has(Token::of_socket(*cookie))) {
            _ if listeners.is_empty() => Port::Free,
            true => Port::Session,
            false => Port::Host,
        })
    }
}

/// The cookie of each TCP socket that listens on a port, at any address.
pub fn on_port(port: u16) -> io::Result<Vec<u64>> {
    let kernel =
        net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG))?;
    let (mut cookies, mut buffer) = (Vec::new(), vec![0; 32 << 10]);
    for family in [libc::AF_INET, libc::AF_INET6] {
        let mut request = [
            &(REQUEST as u32).to_ne_bytes()[..],
            &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
            &((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes(),
            &[0; 8],
            &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
            &(1_u32 << TCP_LISTEN).to_ne_bytes(),
            &port.to_be_bytes(),
        ]
        .concat();
        request.resize(REQUEST, 0);
        net::send(&kernel, &request, SendFlags::empty())?;
        loop {
            let (count, _) = net::recv(&kernel, &mut buffer[..], RecvFlags::empty())?;
            if read_part(&buffer[..count], port, &mut cookies).ok_or(Errno::NETDOWN)? {
                break;
            }
        }
    }
    Ok(cookies)
}

/// Whether this was the answer's last part, or `None` if it is an error.
fn read_part(mut part: &[u8], port: u16, cookies: &mut Vec<u64>) -> Option<bool> {
    while !part.is_empty() {
        let word = |at: usize| Some(u32::from_ne_bytes(*part.get(at..)?.first_chunk()?));
        match u16::from_ne_bytes(*part.get(4..)?.first_chunk()?) {
            SOCK_DIAG_BY_FAMILY if *part.get(PORT_AT..)?.first_chunk()? != port.to_be_bytes() => {}
            SOCK_DIAG_BY_FAMILY => cookies.push(u64::from(word(COOKIE_AT)?) | u64::from(word(COOKIE_AT + 4)?) << 32),
            kind => return (i32::from(kind) == libc::NLMSG_DONE && word(HEADER)? == 0).then_some(true),
        }
        part = part.get((word(0)? as usize).max(HEADER).next_multiple_of(4)..)?;
    }
    Some(false)
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_port_is_the_sessions_only_while_its_listener_is_entered() {
        let folder = tempfile::tempdir().unwrap();
        let (registry, listener) = (Registry::open(folder.path()).unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let port = listener.local_addr().unwrap().port();
        assert_eq!(registry.owner_of(port).unwrap(), Port::Host);
        registry.enter(Token::of_socket(net::sockopt::socket_cookie(&listener).unwrap())).unwrap();
        assert_eq!(registry.owner_of(port).unwrap(), Port::Session);
        drop(listener);
        assert_eq!(registry.owner_of(port).unwrap(), Port::Free);
    }
}
