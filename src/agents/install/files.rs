//! Atomic writes, and the receipts that let `uninstall` put a file back byte for byte.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use ctxbox_policy::host::Host;
use ctxbox_sandbox::paths::create_private_dir;
use ctxbox_sandbox::paths::real_path;

#[derive(Default, Serialize, Deserialize)]
pub struct Receipt {
    /// The file without our entries; `None` if `install` created it.
    pub original: Option<String>,
    /// The hash of what `install` wrote, to tell whether the file has been edited since.
    pub written: String,
    /// The folders that `install` created.
    pub folders: Vec<PathBuf>,
}

impl Receipt {
    pub fn path(host: &Host, client: &str, file: &Path) -> PathBuf {
        host.data_dir.join("installs").join(format!("{client}-{}.json", &hash(file.as_os_str().as_bytes())[..16]))
    }

    /// Without a receipt our entries are still taken out, only not byte for byte.
    pub fn load(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        path.parent().map_or(Ok(()), create_private_dir)?;
        write(path, &serde_json::to_string(self)?, 0o600)
    }

    pub fn describes(&self, text: &str) -> bool {
        self.written == hash(text.as_bytes())
    }
}

pub fn hash(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn read(path: &Path) -> io::Result<Option<String>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(metadata) if !metadata.is_file() => Err(io::Error::other("it is not a regular file")),
        _ => fs::read_to_string(path).map(Some),
    }
}

pub fn missing_folders(file: &Path) -> Vec<PathBuf> {
    file.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Path::to_owned).collect()
}

/// Replaces a file in one step. It keeps its mode, and a link (to a dotfiles repository, say) stays a link.
pub fn write(path: &Path, text: &str, mode_if_new: u32) -> io::Result<()> {
    let path = real_path(path);
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    let permissions = fs::metadata(&path).map_or(Permissions::from_mode(mode_if_new), |old| old.permissions());
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(permissions)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
