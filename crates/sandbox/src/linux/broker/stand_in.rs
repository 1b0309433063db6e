//! What code gets when it opens a hidden file, or one that it sees without its credentials.

use std::fs::{File, Metadata};
use std::io::{Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{self, MemfdFlags, SealFlags};

use super::{Broker, Result, errno};

const MAX_PADDED_BYTES: u64 = 1 << 20;

impl Broker {
    /// Masks are kept in the run's own root, and no file of the host's is on that file system.
    pub(super) fn is_mask(&self, file: &Metadata) -> bool {
        self.is_isolated() && Path::new("/").metadata().is_ok_and(|root| root.dev() == file.dev())
    }
}

/// A file in memory that cannot be changed. A blank line brings it up to `length`.
pub(super) fn stand_in(text: &[u8], length: u64) -> Result<OwnedFd> {
    let missing = (length.min(MAX_PADDED_BYTES) as usize).saturating_sub(text.len());
    let blank = (0..missing).map(|at| if at == 0 || at + 1 == missing { b'\n' } else { b' ' });
    let text: Vec<_> = text.iter().copied().chain(blank).collect();
    let mut file = File::from(fs::memfd_create("hidden", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    file.write_all(&text).and_then(|()| file.rewind()).map_err(errno)?;
    fs::fcntl_add_seals(&file, SealFlags::SEAL | SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE)?;
    Ok(file.into())
}
