//! Creating and binding sockets.
//!
//! The broker can act on a socket only if it has a copy, and Docker's profile refuses pidfd_getfd(2). So it creates each
//! socket itself, and keeps its copy until the socket listens or is connected.
//!
//! Without a network namespace an IP socket is tied to the host's loopback device, which takes a capability to undo.

use std::collections::HashMap;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6, UdpSocket};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::sync::{Arc, LazyLock, Mutex};

use nix::sys::socket::{setsockopt, sockopt::BindToDevice};
use rustix::fs::{AtFlags, fstat, statat};
use rustix::io::Errno;
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{self, AddressFamily, SendFlags, Shutdown, SocketAddrUnix, SocketFlags, SocketType};

use super::caller::Thread;
use super::resolve::{Handles, Named};
use super::rules::Change;
use super::{Answer, Broker, Caller, Result, errno};
use crate::linux::landlock;
use crate::linux::listeners::{Port, Token};
use crate::lock::locked;

/// Above this many copies, those that code has closed are looked for.
const FEW: usize = 256;
const MAX_HELD: usize = 8_192;
const MAX_ADDRESS_BYTES: usize = 128;

pub(super) enum Address {
    Ip(SocketAddr),
    Path(Named),
    Abstract(Vec<u8>),
    /// A Unix socket's, for the kernel to choose.
    Unnamed,
    Netlink(SocketAddrNetlink),
    Other,
}

impl Address {
    pub fn read(caller: &Caller) -> Result<Self> {
        let [_, address, length, ..] = caller.arguments;
        let length = Some(length as u32 as usize).filter(|length| (2..=MAX_ADDRESS_BYTES).contains(length));
        let bytes = caller.bytes(address, length.ok_or(Errno::INVAL)?)?;
        let (family, rest) = (i32::from(u16::from_ne_bytes([bytes[0], bytes[1]])), &bytes[2..]);
        let port = || u16::from_be_bytes([rest[0], rest[1]]);
        Ok(match (family, rest) {
            (libc::AF_INET, [_, _, a, b, c, d, ..]) => Self::Ip((Ipv4Addr::new(*a, *b, *c, *d), port()).into()),
            (libc::AF_INET6, _) => {
                let octets = rest.get(6..).and_then(<[u8]>::first_chunk::<16>).ok_or(Errno::INVAL)?;
                Self::Ip(SocketAddrV6::new(Ipv6Addr::from(*octets), port(), 0, 0).into())
            }
            (libc::AF_UNIX, [0, name @ ..]) => Self::Abstract(name.into()),
            (libc::AF_UNIX, [_, ..]) => Self::Path(Named {
                from: libc::AT_FDCWD,
                path: rest.iter().copied().take_while(|byte| *byte != 0).collect(),
            }),
            (libc::AF_UNIX, []) => Self::Unnamed,
            (libc::AF_NETLINK, &[_, _, a, b, c, d, e, f, g, h, ..]) => Self::Netlink(SocketAddrNetlink::new(
                u32::from_ne_bytes([a, b, c, d]),
                u32::from_ne_bytes([e, f, g, h]),
            )),
            _ => Self::Other,
        })
    }
}

pub(super) fn is_loopback(address: SocketAddr) -> bool {
    let ip = address.ip().to_canonical();
    ip.is_loopback() || ip.is_unspecified()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Unix,
    Tcp,
    Udp,
    /// For listing interfaces.
    Netlink,
}

/// The broker's copy of one of code's sockets.
#[derive(Clone)]
pub(super) struct Twin {
    pub socket: Arc<OwnedFd>,
    pub kind: Kind,
    inode: u64,
    /// Where code last had it.
    holder: (Arc<Thread>, RawFd),
    is_bound: bool,
}

impl Twin {
    fn is_still_open(&self) -> bool {
        inode_of(&self.holder.0, self.holder.1) == Some(self.inode)
    }
}

fn inode_of(thread: &Thread, number: RawFd) -> Option<u64> {
    statat(&thread.folder, format!("fd/{number}"), AtFlags::empty()).ok().map(|found| found.st_ino)
}

/// The copies, by inode.
#[derive(Default)]
pub(super) struct Held(Mutex<HashMap<u64, Twin>>);

impl Held {
    /// The copy of the socket in a call's first argument.
    pub fn find(&self, caller: &Caller) -> Result<Option<Twin>> {
        let holder = (caller.thread()?, caller.arguments[0] as RawFd);
        let inode = inode_of(&holder.0, holder.1).ok_or(Errno::BADF)?;
        Ok(locked(&self.0).get(&inode).map(|copy| Twin { holder, ..copy.clone() }))
    }

    pub fn release(&self, copy: &Twin) {
        locked(&self.0).remove(&copy.inode);
    }

    /// A copy keeps its address taken, and programs find a free port by binding one and closing it.
    pub fn release_closed(&self) {
        let mut held = locked(&self.0);
        let are_many = held.len() > FEW;
        held.retain(|_, copy| !(copy.is_bound || are_many) || copy.is_still_open());
    }

    pub fn release_all(&self) {
        locked(&self.0).clear();
    }
}

impl Broker {
    /// The filter sends Unix sockets here, and the others where the run has no network of its own.
    pub(super) fn make_socket(&self, caller: &Caller) -> Result<Answer> {
        let [family, kind_and_flags, protocol, ..] = caller.arguments.map(|argument| argument as i32);
        let is_nonblocking = kind_and_flags & libc::SOCK_NONBLOCK != 0;
        let raw_type = kind_and_flags & !(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC);
        let kind = match (family, raw_type, protocol) {
            (libc::AF_UNIX, ..) => Kind::Unix,
            (libc::AF_NETLINK, _, libc::NETLINK_ROUTE) => Kind::Netlink,
            (_, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => Kind::Tcp,
            (_, libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => Kind::Udp,
            _ => return Err(Errno::PROTONOSUPPORT),
        };
        let flags = SocketFlags::CLOEXEC | if is_nonblocking { SocketFlags::NONBLOCK } else { SocketFlags::empty() };
        let (family, raw_type) =
            (AddressFamily::from_raw(family as u16), SocketType::from_raw(raw_type.cast_unsigned()));
        let socket = net::socket_with(family, raw_type, flags, None)?;
        if matches!(kind, Kind::Tcp | Kind::Udp) {
            setsockopt(&socket, BindToDevice, &"lo".into()).map_err(|error| errno(error.into()))?;
        }
        if kind == Kind::Udp {
            mute(&socket)?;
        }
        if locked(&self.sockets.0).len() >= MAX_HELD {
            self.sockets.release_closed();
        }
        let (thread, inode, mut held) = (caller.thread()?, fstat(&socket)?.st_ino, locked(&self.sockets.0));
        if held.len() >= MAX_HELD {
            return Err(Errno::NOBUFS);
        }
        // The lock is held until the copy is listed, as the caller goes on at once.
        let (listener, close_on_exec) = (self.parts.listener.as_fd(), kind_and_flags & libc::SOCK_CLOEXEC != 0);
        let slot = crate::sys::Slot::NewAndAnswer;
        let number = crate::sys::add_descriptor(listener, caller.id, socket.as_fd(), slot, close_on_exec)?;
        held.insert(inode, Twin { socket: Arc::new(socket), kind, inode, holder: (thread, number), is_bound: false });
        Ok(Answer::Sent)
    }

    /// Only in a network namespace is a bind left to the kernel, which lets it make a name only in a private folder.
    pub(super) fn bind(&self, caller: &Caller) -> Result<Answer> {
        let Some(copy) = self.sockets.find(caller)? else {
            return if self.is_isolated() { Ok(Answer::Continue) } else { Err(Errno::INVAL) };
        };
        self.sockets.release_closed();
        match (Address::read(caller)?, copy.kind) {
            (Address::Path(named), Kind::Unix) => self.bind_path(caller, &copy, &named),
            (Address::Abstract(name), Kind::Unix) => net::bind(&copy.socket, &self.abstract_address(name)?),
            (Address::Unnamed, Kind::Unix) => net::bind(&copy.socket, &SocketAddrUnix::new_unnamed()),
            (Address::Ip(address), Kind::Tcp | Kind::Udp) => self.bind_ip(&copy, address),
            (Address::Netlink(address), Kind::Netlink) => net::bind(&copy.socket, &address),
            _ => Err(Errno::INVAL),
        }?;
        locked(&self.sockets.0).insert(copy.inode, Twin { is_bound: true, ..copy });
        Ok(Answer::Done)
    }

    /// Programs ask a socket for its path, so it is bound by its real one, where that fits. Code could put a link on
    /// the way only if the folder holds no exception, and then Landlock keeps the new name below that folder.
    fn bind_path(&self, caller: &Caller, copy: &Twin, named: &Named) -> Result<()> {
        let taken = |error| if error == Errno::EXIST { Errno::ADDRINUSE } else { error };
        let found = self.new_name(caller, named, Change::NewFile).map_err(taken)?;
        let (folder, name) = found.name_in_folder()?;
        let pinned = Handles::alias(folder).join(name);
        let address = SocketAddrUnix::new(&found.path).or_else(|_| SocketAddrUnix::new(&pinned))?;
        let socket = &copy.socket;
        let bind = || {
            landlock::make_sockets_only_below(folder.as_fd())
                .map_or(Err(Errno::ACCESS), |()| net::bind(socket, &address))
        };
        caller.with_umask(|| {
            std::thread::scope(|scope| {
                std::thread::Builder::new().spawn_scoped(scope, bind).map_err(errno)?.join().unwrap_or(Err(Errno::IO))
            })
        })?;
        self.parts.registry.enter(Token::of_file(&pinned.symlink_metadata().map_err(errno)?)).map_err(errno)
    }

    fn bind_ip(&self, copy: &Twin, address: SocketAddr) -> Result<()> {
        if !is_loopback(address) {
            return Err(Errno::ADDRNOTAVAIL);
        }
        if copy.kind == Kind::Udp && address.port() != 0 {
            // Sharing a port would take a service's datagrams. A socket that offers no sharing finds out.
            UdpSocket::bind(address).map_err(errno)?;
        }
        if copy.kind == Kind::Tcp && address.port() != 0 {
            // Code may not pose as a service that it is allowed to reach, nor share a port with one of the host's.
            let is_reserved = self.listed_port(address.port()).is_some();
            if is_reserved || self.parts.registry.owner_of(address.port()).map_err(errno)? == Port::Host {
                return Err(Errno::ADDRINUSE);
            }
        }
        net::bind(&copy.socket, &address)?;
        self.register(copy)
    }

    fn register(&self, copy: &Twin) -> Result<()> {
        if copy.kind != Kind::Tcp {
            return Ok(());
        }
        self.parts.registry.enter(Token::of_socket(net::sockopt::socket_cookie(&copy.socket)?)).map_err(errno)
    }

    /// Any socket that code has may listen, since none can do so beyond loopback.
    pub(super) fn listen(&self, caller: &Caller) -> Result<Answer> {
        if let Some(copy) = self.sockets.find(caller)? {
            self.register(&copy)?;
            self.sockets.release(&copy);
        }
        Ok(Answer::Continue)
    }

    /// Without a network namespace, a prefix gives the session abstract names of its own.
    pub(super) fn abstract_address(&self, name: Vec<u8>) -> Result<SocketAddrUnix> {
        let prefix = if self.is_isolated() { "" } else { self.parts.registry.prefix() }.as_bytes();
        SocketAddrUnix::new_abstract_name(&[if name.starts_with(prefix) { b"" } else { prefix }, &name].concat())
    }
}

/// A datagram names its destination in memory that code can change, so a UDP socket may send nothing at all. Programs
/// still need one to list interfaces or to hold a port. shutdown(2) reports `ENOTCONN` but takes effect, and a socket
/// of the same kind is tried to make sure.
fn mute(socket: &OwnedFd) -> Result<()> {
    static IS_EFFECTIVE: LazyLock<bool> = LazyLock::new(|| {
        let Ok(trial) = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)) else { return false };
        let _ = net::shutdown(&trial, Shutdown::Write);
        trial.local_addr().is_ok_and(|own| net::sendto(&trial, b"", SendFlags::NOSIGNAL, &own) == Err(Errno::PIPE))
    });
    match net::shutdown(socket, Shutdown::Write) {
        Ok(()) | Err(Errno::NOTCONN) if *IS_EFFECTIVE => Ok(()),
        _ => Err(Errno::NETDOWN),
    }
}
