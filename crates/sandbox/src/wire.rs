//! What the server, the supervisor and its child say to each other, over Unix sockets that code never holds.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Capabilities, Limit, Refused, SetupError, Tier};
use crate::greeting::Proxy;
use crate::plan::{Link, Plan};
use crate::{Limits, PrivateFolders};

const MAX_DESCRIPTORS: usize = 3;

/// All that is fixed before the command is known. Two equal set-ups give the same sandbox.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    pub tier: Tier,
    pub landlock_abi: u8,
    pub broker: bool,
    /// Has the broker judge every read as well, which keeps a file hidden even when the host replaces it.
    pub judges_reads: bool,
    /// Has the broker record the paths that code looks for and that only the sandbox may be keeping from it.
    pub records_absent: bool,
    /// Shared, so that comparing it with itself takes no time.
    pub plan: Arc<Plan>,
    /// As the host sees them.
    pub private: PrivateFolders,
    /// Where changes to the plan's caches are kept.
    pub cache_layers: Option<PathBuf>,
    pub limits: Limits,
    /// The host's ports that code may reach, where it has no network of its own.
    pub loopback_ports: Vec<u16>,
    /// There too: a port that code may ask for, and the one that the broker connects it to instead.
    pub loopback_redirects: Vec<(u16, u16)>,
    /// There too: the proxy, which the broker greets on code's behalf.
    pub proxy: Option<Proxy>,
    /// Whether something answers DNS in the session's own network.
    pub has_resolver: bool,
    pub serving: Serving,
}

/// The host's ports that code may listen on and connect to, where the sandbox cannot tell its servers from the host's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Serving {
    Ports(Vec<u16>),
    AnyPort,
}

impl Setup {
    pub fn capabilities(&self) -> Capabilities {
        Capabilities::of(self.tier, self.broker)
    }

    /// Whether Landlock keeps code from signalling other processes.
    #[cfg(target_os = "linux")]
    pub(crate) fn scopes_signals(&self) -> bool {
        self.landlock_abi >= 6
    }

    /// The set-up as mounts and Landlock carry it out. They can neither let a name be replaced nor take part of a change,
    /// so for outputs, git's settings and its reflogs the broker alone keeps to the plan.
    #[cfg(target_os = "linux")]
    pub(crate) fn for_kernel(&self) -> Self {
        use crate::plan::{Access, Entry};
        let (plan, mut looser) = (&self.plan, self.clone());
        let is_output = |entry: &Entry| plan.outputs.iter().any(|output| output.path == entry.path);
        let holders: Vec<_> = plan.entries.iter().filter(|it| is_output(it)).filter_map(|it| plan.above(it)).collect();
        let is_gits = |entry: &Entry| {
            let mut names = plan.repositories.iter().filter_map(|it| entry.path.strip_prefix(&it.folder).ok());
            let is_scrubbed = self.judges_reads && matches!(entry.access, Access::Replaced(_));
            names.any(|name| {
                (name.starts_with("logs") && is_scrubbed) || (name == "config" && entry.access == Access::Read)
            })
        };
        let entries = &mut Arc::make_mut(&mut looser.plan).entries;
        entries.retain(|entry| !is_output(entry) && !is_gits(entry));
        for entry in entries.iter_mut().filter(|entry| holders.iter().any(|it| it.path == entry.path)) {
            entry.access = Access::Write;
        }
        looser
    }

    /// The private folders as code sees them.
    pub fn seen_inside(&self) -> PrivateFolders {
        let home = PathBuf::from(super::PRIVATE_HOME);
        let own = |name| home.with_file_name(name);
        match self.tier {
            Tier::Namespaces => PrivateFolders { tmp: "/tmp".into(), cache: own("cache"), run: own("run"), home },
            Tier::Landlock | Tier::Seatbelt => self.private.clone(),
        }
    }
}

/// The command. Its files and links are made from inside the sandbox, where a planted link leads nowhere new.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Start {
    pub arguments: Vec<OsString>,
    pub environment: BTreeMap<String, String>,
    pub folder: OsString,
    pub files: Vec<(PathBuf, Vec<u8>)>,
    pub links: Vec<Link>,
    pub timeout: Option<Duration>,
    /// For a command that was started ahead: its standard input, which it waits for.
    pub awaited: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// Starts a command that does nothing until it has read its input. That comes with [`Order::Start`].
    StartAhead(Start),
    /// With the orders for a witness, whose file comes along.
    Start(Start, Option<Vec<u8>>),
    Signal(i32),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// The sandbox stood, but the command could not be started in it.
    NotStarted {
        cause: String,
        not_found: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ended {
    pub exit: Exit,
    /// The limit at which the watchdog ended the run.
    pub limit: Option<Limit>,
    /// In order, each once.
    pub refused: Vec<Refused>,
    /// The names of the processes that outlived the command, and were ended with it.
    pub left_behind: Vec<String>,
    /// Why the witness missed a change, if it did.
    pub unwitnessed: Option<String>,
}

impl Ended {
    pub(super) fn by(exit: Exit) -> Self {
        Self { exit, limit: None, refused: Vec::new(), left_behind: Vec::new(), unwitnessed: None }
    }
}

/// The first report: the id of the confined child, as the supervisor sees it. Where there is a broker, the child sends
/// the supervisor one of these beforehand, with the listener.
pub(super) type Ready = Result<i32, SetupError>;

pub(super) fn send(socket: &UnixStream, message: &impl Serialize, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many descriptors"));
    }
    let sent =
        retry_on_intr(|| rustix::net::sendmsg(socket, &[IoSlice::new(&frame)], &mut control, SendFlags::empty()))?;
    { socket }.write_all(&frame[sent..])
}

pub(super) fn receive<T: DeserializeOwned>(socket: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    let mut length = [0; 4];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let got = retry_on_intr(|| rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut length)], &mut control, flags))?;
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            descriptors.extend(received);
        }
    }
    descriptors.iter().try_for_each(|descriptor| fcntl_setfd(descriptor, FdFlags::CLOEXEC))?;
    { socket }.read_exact(&mut length[got.bytes..])?;
    let mut frame = vec![0; u32::from_le_bytes(length) as usize];
    { socket }.read_exact(&mut frame)?;
    Ok((postcard::from_bytes(&frame).map_err(io::Error::other)?, descriptors))
}

/// Takes over the socket that a helper was given as its standard input, and leaves `/dev/null` there.
pub(super) fn socket_on_stdin() -> io::Result<UnixStream> {
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    Ok(socket.into())
}
