//! Lets the supervisor tell of each change that the broker is about to make. A witness decides nothing: it sees only
//! what the rules have allowed, and cannot stop it.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

/// Each path is real, though its last part may be a link.
pub enum Act<'a> {
    /// A name that is free.
    Create(&'a Path),
    /// Anything else that may change or remove what has this name.
    Change(&'a Path),
    /// A folder's mode, owner or times.
    ChangeFolder(&'a Path),
    Move {
        from: &'a Path,
        to: &'a Path,
    },
}

pub trait Witness: Send + Sync {
    /// The call waits until this returns.
    fn before(&self, act: Act);
    /// The acts that this thread told of are done, or have failed. A file that they opened is still open.
    fn after(&self);
    /// The run's last process is gone. Returns why some act went unrecorded, if one did.
    fn finish(&self) -> Option<String>;
}

/// Makes a witness from the orders and the file that came with the command.
pub type NewWitness = fn(&[u8], Option<File>) -> Option<Arc<dyn Witness>>;

/// Calls `look` at a moment when no process has the file open or mapped for writing. `None` if one has.
pub fn while_unwritten<T>(path: &Path, look: impl FnOnce() -> T) -> io::Result<Option<T>> {
    let file = crate::nofollow::open_file(path)?;
    #[cfg(target_os = "linux")]
    let leased = crate::sys::take_read_lease(&file);
    #[cfg(not(target_os = "linux"))]
    let leased: io::Result<()> = file.metadata().and(Err(io::ErrorKind::Unsupported.into()));
    match leased {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        leased => leased.map(|()| Some(look())),
    }
}
