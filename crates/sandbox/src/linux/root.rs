//! Builds the sandbox's root from the plan: an empty tmpfs that gets only what is listed.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::CWD;
use rustix::mount::{MountPropagationFlags, UnmountFlags};

use super::masks;
use super::mounts::{self, DEVICE, READ_ONLY, WRITABLE, inside};
use crate::error::{During, Result, Step};
use crate::nofollow;
use crate::plan::{Access, Entry, Kind, Plan};
use crate::{Setup, sys};

/// What the supervisor knows of the root that it built.
#[derive(Default)]
pub struct View {
    /// False where `/proc` is the host's, and so shows other processes.
    pub(super) has_own_proc: bool,
    masks: Option<masks::Watch>,
}

impl View {
    pub(super) fn opened_masks(&self, plan: &Plan) -> impl Iterator<Item = PathBuf> {
        self.masks.iter().flat_map(masks::Watch::opened).map(|index| plan.entries[index].path.clone())
    }
}

pub(super) fn build(setup: &Setup) -> Result<View> {
    let mut root = Root::new().during(Step::Mount)?;
    root.private_folders(setup).during_at(Step::Mount, "the private folders")?;
    root.devices(setup).during_at(Step::Mount, "/dev")?;
    let has_own_proc = root.proc(setup).during_at(Step::Mount, "/proc")?;
    for link in &setup.plan.links {
        root.link(&link.path, &link.target).during_at(Step::Mount, &link.path)?;
    }
    for (index, entry) in setup.plan.entries.iter().enumerate().filter(|(_, entry)| entry.kind != Kind::Absent) {
        root.entry(setup, index, entry).during_at(Step::Mount, &entry.path)?;
    }
    root.enter().during_at(Step::Mount, "/")?;
    Ok(View { has_own_proc, masks: (!setup.judges_reads).then(|| masks::Watch::new(&setup.plan)).flatten() })
}

pub(super) struct Root {
    pub top: OwnedFd,
    /// The file systems that hold only mount points, by their paths. They turn read-only at the end.
    scaffolds: Vec<(PathBuf, OwnedFd)>,
    /// Folders that code cannot enter, so that nothing is mounted below them.
    closed: Vec<PathBuf>,
}

impl Root {
    fn new() -> io::Result<Self> {
        rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        let top = mounts::fresh("tmpfs", &[("mode", "755")], WRITABLE)?;
        // Absolute paths start below a mount on `/`, so they go on naming the host's files until the pivot.
        mounts::attach(&top, mounts::locate(CWD, Path::new("/"))?)?;
        let root = Self { scaffolds: vec![("/".into(), top.try_clone()?)], top, closed: Vec::new() };
        nofollow::create(&root.top, Path::new(masks::FOLDER), true)?;
        Ok(root)
    }

    fn locate(&self, path: &Path) -> io::Result<OwnedFd> {
        mounts::locate(&self.top, inside(path))
    }

    /// Mounts `tree` on a new name.
    pub fn add(&mut self, tree: impl AsFd, path: &Path, is_folder: bool) -> io::Result<()> {
        self.shield_from_tmp(path)?;
        nofollow::create(&self.top, path, is_folder)?;
        mounts::attach(tree, self.locate(path)?)
    }

    pub fn link(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        self.shield_from_tmp(path)?;
        let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
        nofollow::create(&self.top, folder, true)?;
        match rustix::fs::symlinkat(target, self.locate(folder)?, name) {
            Err(rustix::io::Errno::EXIST) => Ok(()),
            linked => Ok(linked?),
        }
    }

    /// The folders above a project in `/tmp` must refuse writes, not take them into the private `/tmp` and lose them.
    fn shield_from_tmp(&mut self, path: &Path) -> io::Result<()> {
        let first: PathBuf = path.iter().take(3).collect();
        if path.starts_with("/tmp") && first != path && !self.scaffolds.iter().any(|(made, _)| *made == first) {
            let scaffold = mounts::fresh("tmpfs", &[("mode", "755")], WRITABLE)?;
            self.add(&scaffold, &first, true)?;
            self.scaffolds.push((first, scaffold));
        }
        Ok(())
    }

    fn entry(&mut self, setup: &Setup, index: usize, entry: &Entry) -> io::Result<()> {
        if self.closed.iter().any(|folder| entry.path.starts_with(folder)) {
            return Ok(());
        }
        let mask = |access, kind| masks::make(&self.top, &index.to_string(), access, kind);
        let is_denied = |error: &io::Error| error.kind() == ErrorKind::PermissionDenied;
        // An exception's target exists. If it has gone since the plan was made, failing leaves no placeholder.
        let target = match setup.plan.above(entry).map(|_| self.locate(&entry.path)).transpose() {
            // Root may have listed a folder that its namespace cannot enter. What it cannot guard there, it seals whole.
            Err(error) if is_denied(&error) => {
                let reachable = entry.path.ancestors().find_map(|above| Some((above, self.locate(above).ok()?)));
                let (path, folder) = reachable.ok_or(error)?;
                mounts::attach(mask(&Access::Sealed, Kind::Folder)?, folder)?;
                self.closed.push(path.to_owned());
                return Ok(());
            }
            target => target?,
        };
        let from_host = |attributes| mounts::copy_of_host(&entry.path, attributes);
        let tree = match &entry.access {
            Access::Write if entry.kind == Kind::File && entry.path.starts_with("/dev") => from_host(DEVICE),
            Access::Write => from_host(WRITABLE),
            Access::Read | Access::Connect => from_host(READ_ONLY),
            // Not every file system can hold an overlay's upper layer, and read-only is the tighter of the two.
            Access::Cache => overlay(setup, entry).or_else(|_| from_host(READ_ONLY)),
            masked => mask(masked, entry.kind),
        };
        match (tree, target) {
            (tree, Some(target)) => mounts::attach(tree?, target)?,
            // Under sudo, PATH names folders in another user's home, which root cannot enter without a capability.
            (Err(error), None) if is_denied(&error) && entry.access != Access::Write => {
                self.closed.push(entry.path.clone());
            }
            (Err(error), None) if is_denied(&error) => {
                let advice = "code gets no capability, so run ctxbox as the folder's owner";
                return Err(io::Error::other(format!("{error}; {advice}")));
            }
            (tree, None) => self.add(tree?, &entry.path, entry.kind == Kind::Folder)?,
        }
        if entry.access == Access::Write && self.pin_ancestors(&setup.plan, entry)? {
            mounts::attach(from_host(WRITABLE)?, self.locate(&entry.path)?)?;
        }
        Ok(())
    }

    /// Makes each folder between a writable entry and its exceptions a mount point, which cannot be renamed or removed.
    /// The kernel refuses that for a mount point anywhere in the namespace (mount_namespaces(7)), so the caller covers
    /// the pins with a second copy, in which renames and links across those folders still work.
    fn pin_ancestors(&self, plan: &Plan, writable: &Entry) -> io::Result<bool> {
        let exceptions = plan.below(&writable.path).filter(|entry| entry.kind != Kind::Absent);
        let between = exceptions.flat_map(|entry| entry.path.ancestors().skip(1).take_while(|up| *up != writable.path));
        let folders = BTreeSet::from_iter(between);
        let cover = self.locate(Path::new(masks::FOLDER))?;
        // Deepest first, as a pin hides what is below it.
        for target in folders.iter().rev().map(|folder| self.locate(folder)) {
            match target {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                target => mounts::attach(mounts::copy(&cover, READ_ONLY)?, target?)?,
            }
        }
        Ok(!folders.is_empty())
    }

    fn enter(self) -> io::Result<()> {
        for (_, scaffold) in &self.scaffolds {
            sys::restrict_mount(scaffold.as_fd(), READ_ONLY, false)?;
        }
        // pivot_root(2): with both arguments the same, the old root lands on top and can be detached.
        rustix::process::fchdir(&self.top)?;
        rustix::process::pivot_root(".", ".")?;
        rustix::mount::unmount(".", UnmountFlags::DETACH)?;
        std::env::set_current_dir("/")
    }
}

/// The host's cache with a private layer on top, so that nothing code downloads is ever run by the host.
fn overlay(setup: &Setup, entry: &Entry) -> io::Result<OwnedFd> {
    let layers = setup.cache_layers.as_ref().ok_or(ErrorKind::NotFound)?.join(inside(&entry.path));
    let (upper, work) = (layers.join("upper"), layers.join("work"));
    [&upper, &work].into_iter().try_for_each(std::fs::create_dir_all)?;
    // Naming each layer by descriptor keeps commas and colons in its path out of the option syntax.
    let folders = [mounts::locate(CWD, &entry.path)?, mounts::locate(CWD, &upper)?, mounts::locate(CWD, &work)?];
    let [lower, upper, work] = folders.each_ref().map(|folder| format!("/proc/self/fd/{}", folder.as_raw_fd()));
    mounts::fresh(
        "overlay",
        &[("lowerdir", &lower), ("upperdir", &upper), ("workdir", &work), ("userxattr", "")],
        WRITABLE,
    )
}
