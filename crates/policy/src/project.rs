//! Which folder is the project, and where its data is kept.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::host::Host;

const OWN_VARIABLES: [&str; 2] = ["CTXBOX_PROJECT_DIR", "CONTEXT_MODE_PROJECT_DIR"];
const CLIENT_VARIABLES: [&str; 8] = [
    "CLAUDE_PROJECT_DIR",
    "CURSOR_CWD",
    "OPENCODE_PROJECT_DIR",
    "GEMINI_PROJECT_DIR",
    "QWEN_PROJECT_DIR",
    "PI_WORKSPACE_DIR",
    "PI_PROJECT_DIR",
    "IDEA_INITIAL_DIRECTORY",
];

#[derive(Debug, thiserror::Error)]
#[error("cannot use {} as the project: {cause}", path.display())]
pub struct ProjectError {
    path: PathBuf,
    cause: io::Error,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Project {
    /// Absolute, with no links.
    pub root: PathBuf,
    /// This project's folder below the data folder. It may not exist yet.
    pub data_dir: PathBuf,
}

impl Project {
    pub fn at(host: &Host, root: &Path) -> Result<Self, ProjectError> {
        let failed = |cause| ProjectError { path: root.to_owned(), cause };
        let root = root.canonicalize().map_err(failed)?;
        if !root.is_dir() {
            return Err(failed(io::ErrorKind::NotADirectory.into()));
        }
        Ok(Self { data_dir: Self::data_dir_of(host, &root), root })
    }

    pub(crate) fn data_dir_of(host: &Host, root: &Path) -> PathBuf {
        host.data_dir.join("projects").join(hex::encode(&Sha256::digest(root.as_os_str().as_bytes())[..8]))
    }

    /// The first of: the root the user pinned, the client's variable, `reported` by the client, the working folder.
    pub fn find(host: &Host, flag: Option<&Path>, reported: Option<&Path>) -> Result<Self, ProjectError> {
        let from_client = || Self::named_by_client(host).or(reported);
        Self::at(host, Self::pinned(host, flag).or_else(from_client).unwrap_or(Path::new(".")))
    }

    /// The folder in which the client's variable says that the session started.
    pub fn named_by_client(host: &Host) -> Option<&Path> {
        first_set(host, &CLIENT_VARIABLES)
    }

    /// The root that the user chose by flag or variable, which no client may move.
    pub fn pinned<'a>(host: &'a Host, flag: Option<&'a Path>) -> Option<&'a Path> {
        flag.or_else(|| first_set(host, &OWN_VARIABLES))
    }
}

fn first_set<'a>(host: &'a Host, names: &[&str]) -> Option<&'a Path> {
    names.iter().find_map(|name| host.variable(name)).map(Path::new)
}
