//! A file that the user asks ctxbox itself to write, such as a report.
//!
//! ctxbox is not confined, and the file may lie where code can write. So no link in such a place is followed, and the
//! file replaces whatever has its name.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, openat, renameat, unlinkat};

use super::Workspace;
use ctxbox_sandbox::{closed_folders, nofollow};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub enum Destination {
    /// Such as `/dev/stdout`, which code cannot replace.
    Device(PathBuf),
    File {
        /// A real path.
        path: PathBuf,
        /// The folders on the way that code can change, from the top down.
        exposed: Vec<PathBuf>,
    },
}

impl Destination {
    /// Makes the folders on the way. Call it before code runs.
    pub fn prepare(workspace: &Workspace, typed: &Path) -> anyhow::Result<Self> {
        Self::find(workspace, typed).with_context(|| format!("cannot write {}", typed.display()))
    }

    fn find(workspace: &Workspace, typed: &Path) -> anyhow::Result<Self> {
        let path = std::path::absolute(typed)?;
        if (path.starts_with("/dev") || path.starts_with("/proc/self/fd")) && !path.starts_with("/dev/shm") {
            return Ok(Self::Device(path));
        }
        // Another run may have had a wider policy, so all of the project counts.
        let policy = workspace.policy().ok();
        let is_exposed = |path: &Path| {
            path.starts_with(&workspace.project.root)
                || policy.as_ref().is_some_and(|policy| policy.why_writable(path).is_ok())
        };
        let (folder, name) = path.parent().zip(path.file_name()).context("it is a folder")?;
        let mut links_left = MAX_LINKS;
        let folder = resolve(PathBuf::new(), folder, &is_exposed, &mut links_left)?;
        nofollow::create(nofollow::open_folder(CWD, Path::new("/"))?, &folder, true)?;
        nofollow::open_folder(CWD, &folder)?;
        let path = folder.join(name);
        ensure!(!path.symlink_metadata().is_ok_and(|found| found.is_dir()), "it is a folder");
        let mut exposed: Vec<_> = folder.ancestors().filter(|above| is_exposed(above)).map(Path::to_owned).collect();
        exposed.reverse();
        Ok(Self::File { path, exposed })
    }

    /// A new file gets `mode`, less the umask.
    pub fn write(&self, content: &str, mode: u32) -> anyhow::Result<()> {
        let (written, path) = match self {
            Self::Device(path) => {
                (File::options().append(true).open(path).and_then(|mut file| file.write_all(content.as_bytes())), path)
            }
            Self::File { path, .. } => (replace(path, content, mode), path),
        };
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    /// Undoes what code may have done to keep a file of its own at the name: a folder swapped for a link, or closed.
    /// No link was on the way when it was prepared, so none of the user's is lost.
    pub fn clear_the_way(&self) {
        let Self::File { exposed, .. } = self else { return };
        // If a step fails, so does the write, which says why.
        for folder in exposed {
            if let Some((above, name)) = folder.parent().zip(folder.file_name()).filter(|_| folder.is_symlink()) {
                drop(nofollow::open_folder(CWD, above).and_then(|above| Ok(unlinkat(above, name, AtFlags::empty())?)));
            }
            drop(closed_folders::add_permissions(folder, 0o700));
        }
    }
}

/// Walks `rest` from the real path `real`, through those links that code cannot have made.
fn resolve(
    mut real: PathBuf,
    rest: &Path,
    is_exposed: &impl Fn(&Path) -> bool,
    links_left: &mut usize,
) -> anyhow::Result<PathBuf> {
    for part in rest.components() {
        if part == Component::ParentDir {
            real.pop();
            continue;
        }
        let next = real.join(part);
        real = match next.read_link() {
            Err(_) => next,
            Ok(target) if is_exposed(&real) || is_exposed(&next) => bail!(
                "{} is a link where code can write, so it is not followed; if you mean {}, name that",
                next.display(),
                target.to_string_lossy().escape_debug()
            ),
            Ok(target) => {
                *links_left = links_left.checked_sub(1).context("its links form a loop")?;
                resolve(real, &target, is_exposed, links_left)?
            }
        };
    }
    Ok(real.components().collect())
}

fn replace(path: &Path, content: &str, mode: u32) -> io::Result<()> {
    let (folder_path, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
    nofollow::create(nofollow::open_folder(CWD, Path::new("/"))?, folder_path, true)?;
    let folder = nofollow::open_folder(CWD, folder_path)?;
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    // The name is random, so code cannot take it first.
    let draft = tempfile::Builder::new().prefix(".ctxbox-").disable_cleanup(true).make_in(folder_path, |draft| {
        let draft = draft.file_name().unwrap_or_default();
        Ok((File::from(openat(&folder, draft, flags, Mode::from_raw_mode(mode as _))?), draft.to_owned()))
    })?;
    let (mut file, draft) = draft.into_file();
    if let Some(old) = path.symlink_metadata().ok().filter(|old| old.is_file()) {
        // A file that the user has closed to others stays closed.
        let kept = file.metadata()?.permissions().mode() & (old.permissions().mode() | 0o600);
        file.set_permissions(Permissions::from_mode(kept))?;
    }
    let written = file.write_all(content.as_bytes()).and_then(|()| Ok(renameat(&folder, &draft, &folder, name)?));
    written.inspect_err(|_| _ = unlinkat(&folder, &draft, AtFlags::empty()))
}
