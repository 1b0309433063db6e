//! What the broker refused during a run.

use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::plan::os_path;

/// Paths are real paths, as code sees them.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Refused {
    Read(#[serde(with = "os_path")] PathBuf),
    /// Not found, outside the grants or in the private home, so the host may have it. Its links are not resolved.
    Absent(#[serde(with = "os_path")] PathBuf),
    /// Creating, changing or removing.
    Write(#[serde(with = "os_path")] PathBuf),
    /// The same, for a name that was to be a folder's.
    NewFolder(#[serde(with = "os_path")] PathBuf),
    /// Moving a folder, or putting something in its place, while the plan singles out a path below it.
    Move(#[serde(with = "os_path")] PathBuf),
    /// A change in a writable git folder that the user's git would suffer from.
    Git(#[serde(with = "os_path")] PathBuf, GitRule),
    /// Connecting to a Unix socket that the session did not make.
    Socket(#[serde(with = "os_path")] PathBuf),
    /// Connecting to an address at which the session has no server.
    Connect(SocketAddr),
    /// Asking DNS for this name.
    Lookup(String),
    /// Tracing, up to its exit, a process that the tracer did not start.
    Tracing,
    /// A system call that no policy allows.
    Call(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum GitRule {
    History,
    /// The index changes only by way of a lock file, and only to what the broker can read.
    Index,
    Settings,
    /// The settings hold a credential, and code has only a copy without it.
    Credentials,
    /// The path would be a symbolic link, a FIFO or a socket.
    Special,
    /// The lock is not the run's. The git that holds it would install whatever it found there.
    Lock,
    /// A hidden file would be staged, and the user's next commit would put its content in history.
    Hidden,
    /// The path would be staged as a repository.
    Nested,
}
