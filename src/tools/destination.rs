//! A file that the user asks ctxbox itself to write, such as a report.
//!
//! ctxbox is not confined, and the file may lie where code can write. So no link in such a place is followed, and the
//! file replaces whatever has its name.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use rustix::fs::{AtFlags, Mode, OFlags, openat, renameat, unlinkat};

use super::Workspace;
use ctxbox_sandbox::paths::real_path;
use ctxbox_sandbox::{closed_folders, nofollow};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;
/// As much as a policy file may hold.
const MAX_READ_BYTES: u64 = 4 << 20;

pub enum Destination {
    /// Such as `/dev/stdout`, which code cannot replace.
    Device(PathBuf),
    File {
        /// A real path.
        path: PathBuf,
        /// The folders on the way that code can change, from the top down, and the file if code can change that.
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
        // A link of the user's own is kept, as from a folder of dotfiles. One that code could have left is replaced.
        let path = match folder.join(name) {
            path if is_exposed(&folder) || is_exposed(&path) => path,
            _ => resolve(folder, name.as_ref(), &is_exposed, &mut links_left)?,
        };
        path.parent().context("it is a folder")?;
        nofollow::make_place(&path)?;
        if path.symlink_metadata().is_ok_and(|found| found.file_type().is_char_device()) && !is_exposed(&path) {
            return Ok(Self::Device(path));
        }
        ensure!(!path.symlink_metadata().is_ok_and(|found| found.is_dir()), "it is a folder");
        let mut exposed: Vec<_> = path.ancestors().filter(|above| is_exposed(above)).map(Path::to_owned).collect();
        exposed.reverse();
        Ok(Self::File { path, exposed })
    }

    /// Whether code may be able to change the file.
    pub fn is_exposed(&self) -> bool {
        matches!(self, Self::File { exposed, .. } if !exposed.is_empty())
    }

    pub fn is_below(&self, folder: &Path) -> bool {
        matches!(self, Self::File { path, .. } if path.starts_with(folder))
    }

    pub fn is_at(&self, other: &Path) -> bool {
        matches!(self, Self::File { path, .. } if *path == real_path(other))
    }

    /// The file's text, which is empty if there is no file.
    pub fn read(&self) -> anyhow::Result<String> {
        let Self::File { path, .. } = self else { return Ok(String::new()) };
        let Ok(found) = path.symlink_metadata() else { return Ok(String::new()) };
        ensure!(!found.is_symlink(), "it is a link where code can write, so it is not followed");
        ensure!(found.is_file(), "it is not a regular file");
        ensure!(found.len() <= MAX_READ_BYTES, "it is larger than {} MiB", MAX_READ_BYTES >> 20);
        io::read_to_string(nofollow::open_file(path)?.take(MAX_READ_BYTES)).context("save it as UTF-8")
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
        let Self::File { exposed, path } = self else { return };
        // If a step fails, so does the write, which says why.
        for folder in exposed.iter().filter(|folder| *folder != path) {
            if folder.is_symlink() {
                drop(nofollow::place(folder).and_then(|(above, name)| Ok(unlinkat(above, name, AtFlags::empty())?)));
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
    let folder_path = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let (folder, name) = nofollow::make_place(path)?;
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
