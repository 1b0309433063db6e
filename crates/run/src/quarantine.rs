//! Where protected names that appeared during a run are kept, until the user puts them back.
//!
//! A run's [`Guard`] finds them. The user may have made the file, so nothing is ever deleted.

mod guard;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

pub(super) use self::guard::Guard;
use crate::ProjectState;
use ctxbox_sandbox::nofollow;
use ctxbox_sandbox::paths::create_private_dir;

/// In each quarantined item's folder: the thing itself, and a file with the path that it came from.
const ITEM: &str = "item";
const ORIGIN: &str = "origin";
/// How a name starts once it is renamed in place, before the move.
const DISARMED: &str = ".ctxbox-quarantined-";

pub struct Item {
    /// Its folder, whose name starts with the time.
    slot: PathBuf,
    pub origin: PathBuf,
}

fn slots(state: &ProjectState) -> PathBuf {
    state.project.data_dir.join("quarantine")
}

fn take_away(state: &ProjectState, path: &Path) -> io::Result<()> {
    let (folder, name) = nofollow::place(path)?;
    // A rename in place disarms it at once, whatever a move to another file system then takes or fails at.
    let stamp = format!("{:020}-{}", jiff::Timestamp::now().as_nanosecond(), std::process::id());
    let disarmed = format!("{DISARMED}{stamp}");
    rustix::fs::renameat(&folder, name, &folder, &disarmed)?;
    let slot = slots(state).join(stamp);
    let store = || {
        create_private_dir(&slot)?;
        fs::write(slot.join(ORIGIN), path.as_os_str().as_bytes())?;
        nofollow::move_entry(folder.as_fd(), disarmed.as_ref(), File::open(&slot)?.as_fd(), ITEM.as_ref())
    };
    store().map_err(|error| io::Error::other(format!("{error}; it is now named {disarmed}")))
}

/// The newest first.
pub fn items(state: &ProjectState) -> Vec<Item> {
    let slots = slots(state).read_dir().into_iter().flatten().flatten().map(|slot| slot.path());
    let item =
        |slot: PathBuf| Some(Item { origin: OsStr::from_bytes(&fs::read(slot.join(ORIGIN)).ok()?).into(), slot });
    let mut items: Vec<_> = slots.filter(|slot| slot.join(ITEM).symlink_metadata().is_ok()).filter_map(item).collect();
    items.sort_by(|one, other| other.slot.cmp(&one.slot));
    items
}

pub fn list(state: &ProjectState) -> String {
    let line = |Item { slot, origin }| format!("{} is kept at {}\n", origin.display(), slot.join(ITEM).display());
    let lines: String = items(state).into_iter().map(line).collect();
    if lines.is_empty() { "Nothing is in quarantine.".into() } else { lines }
}

/// Puts back the newest version of each of `paths`. It never overwrites. Code may have planted any of the items, so with
/// no path it only lists them.
pub fn restore(state: &ProjectState, paths: &[PathBuf]) -> anyhow::Result<String> {
    if paths.is_empty() {
        let advice = "Nothing was restored, as code may have planted these. Read one, then run `ctxbox restore PATH`.";
        return Ok(list(state) + if items(state).is_empty() { "" } else { advice });
    }
    let wanted: Vec<_> = paths.iter().map(|path| state.project.root.join(path)).collect();
    let mut items = items(state);
    items.retain(|item| wanted.contains(&item.origin));
    if let Some(unknown) = wanted.iter().find(|path| !items.iter().any(|item| item.origin == **path)) {
        bail!("{} is not in quarantine; `ctxbox restore --list` shows what is", unknown.display());
    }
    if let Some(name) = guard::watched(state).iter().find(|name| wanted.iter().any(|path| name.starts_with(path))) {
        bail!("code is still running, so {} would be moved again; restore it once that has ended", name.display());
    }
    let mut reply = String::new();
    for Item { slot, origin } in items {
        if origin.symlink_metadata().is_ok() {
            reply += &format!("{} exists, so this version stays at {}\n", origin.display(), slot.join(ITEM).display());
            continue;
        }
        let put_back = || {
            let (from, (to, name)) = (File::open(&slot)?, nofollow::make_place(&origin)?);
            nofollow::move_entry(from.as_fd(), ITEM.as_ref(), to.as_fd(), name)?;
            fs::remove_dir_all(&slot)
        };
        put_back().with_context(|| format!("cannot restore {}", origin.display()))?;
        reply += &format!("Restored {}\n", origin.display());
    }
    Ok(reply)
}
