//! Keeps the lists of folders from one process to the next, so that a large project is not read again for each command.
//!
//! A list holds while its folder's change time stays the same. The kernel sets that time whenever a name in the folder
//! comes or goes, and no program can set it back.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{FileType, Metadata};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::watch::is_local;
use crate::plan::Identity;
use ctxbox_sandbox::paths::create_private_dir;

/// Reading fewer names than this takes less time than saving the lists.
const WORTH_SAVING: usize = 2000;
/// Two changes within one tick of the kernel's clock get the same time, so a list of a folder that has just changed is
/// not kept. A tick is at most 10 ms, unless the file system keeps only whole seconds.
const TICK: Duration = Duration::from_millis(50);
const WHOLE_SECONDS_TICK: Duration = Duration::from_secs(2);

fn change_time(found: &Metadata) -> Duration {
    Duration::new(found.ctime() as u64, found.ctime_nsec() as u32)
}

/// Whether any further change would get another change time.
fn is_settled(found: &Metadata) -> bool {
    let tick = if found.ctime_nsec() == 0 { WHOLE_SECONDS_TICK } else { TICK };
    SystemTime::now().duration_since(UNIX_EPOCH).is_ok_and(|now| now.saturating_sub(change_time(found)) > tick)
}

/// `None` while the file is missing, or so new that an edit might not show in its identity.
pub(super) fn settled_identity(file: &Path) -> Option<Identity> {
    file.symlink_metadata().ok().filter(is_settled).as_ref().map(Identity::of)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Sort {
    Folder,
    Link,
    Socket,
    File,
}

impl From<FileType> for Sort {
    fn from(kind: FileType) -> Self {
        let special =
            [(kind.is_dir(), Self::Folder), (kind.is_symlink(), Self::Link), (kind.is_socket(), Self::Socket)];
        special.into_iter().find_map(|(is, sort)| is.then_some(sort)).unwrap_or(Self::File)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Stamp {
    device: u64,
    inode: u64,
    changed: Duration,
}

/// Each name comes after a byte for its [`Sort`], and before a `/`.
#[derive(Default)]
pub(super) struct Names(Vec<u8>);

impl Names {
    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, Sort)> {
        let sorts = [Sort::Folder, Sort::Link, Sort::Socket, Sort::File];
        let records = self.0.split(|byte| *byte == b'/').filter_map(<[u8]>::split_first);
        records.filter_map(move |(sort, name)| Some((OsStr::from_bytes(name), *sorts.get(usize::from(*sort))?)))
    }

    /// The names that are `wanted`, and how many the folder has in all.
    pub fn read(folder: &Path, wanted: impl Fn(&OsStr, Sort) -> bool) -> io::Result<(Self, usize)> {
        let (mut names, mut count) = (Vec::new(), 0);
        for entry in folder.read_dir()? {
            let entry = entry?;
            let (name, sort) = match entry.file_type() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                kind => (entry.file_name(), Sort::from(kind?)),
            };
            if wanted(&name, sort) {
                names.extend([&[sort as u8], name.as_bytes(), b"/"].concat());
            }
            count += 1;
        }
        Ok((Self(names), count))
    }
}

/// The file, after a checksum of it: what chose the names, and each folder's path, stamp and names.
type Saved<'a> = (&'a str, Vec<(&'a [u8], Stamp, &'a [u8])>);

/// After a crash, a file with holes could pass for lists with no names. Syncing it instead would make a call wait for
/// all that an install has just written.
fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32fast::hash(bytes).to_le_bytes()
}

pub(super) struct Listings {
    file: PathBuf,
    /// Stands for the choice of wanted names. Lists made by another choice are of no use.
    choice: String,
    /// Each with whether this process has used it. The others are of folders that are gone.
    lists: HashMap<OsString, (Stamp, Names, bool)>,
    local_devices: HashMap<u64, bool>,
    /// How many names the file does not spare the next process.
    unsaved: usize,
}

impl Listings {
    /// A file that is missing or damaged costs only time.
    pub fn load(file: PathBuf, choice: String) -> Self {
        let bytes = std::fs::read(&file).unwrap_or_default();
        let whole = bytes.split_first_chunk().filter(|(sum, rest)| **sum == checksum(rest));
        let saved = whole.and_then(|(_, rest)| postcard::from_bytes::<Saved>(rest).ok());
        let saved = saved.filter(|(made_by, _)| *made_by == choice);
        let lists = saved.unwrap_or_default().1.into_iter();
        let lists =
            lists.map(|(path, stamp, names)| (OsStr::from_bytes(path).into(), (stamp, Names(names.into()), false)));
        Self { file, choice, lists: lists.collect(), local_devices: HashMap::new(), unsaved: 0 }
    }

    /// The `wanted` names in a folder. The choice must go by path and sort alone.
    pub fn names(&mut self, folder: &Path, wanted: impl Fn(&OsStr, Sort) -> bool) -> io::Result<Names> {
        let found = folder.symlink_metadata()?;
        let stamp = Stamp { device: found.dev(), inode: found.ino(), changed: change_time(&found) };
        if let Some((_, names, is_used)) = self.lists.get_mut(folder.as_os_str()).filter(|(then, ..)| *then == stamp) {
            *is_used = true;
            return Ok(Names(names.0.clone()));
        }
        let is_settled = is_settled(&found);
        let (names, count) = Names::read(folder, wanted)?;
        if is_settled && *self.local_devices.entry(stamp.device).or_insert_with(|| is_local(folder)) {
            self.lists.insert(folder.into(), (stamp, Names(names.0.clone()), true));
            self.unsaved += count + 1;
        } else {
            self.lists.remove(folder.as_os_str());
        }
        Ok(names)
    }

    /// Does nothing until enough has changed.
    pub fn save(&mut self) -> io::Result<()> {
        let Some(folder) = self.file.parent().filter(|_| self.unsaved >= WORTH_SAVING) else { return Ok(()) };
        self.unsaved = 0;
        let used = self.lists.iter().filter(|(_, (.., is_used))| *is_used);
        let lists = used.map(|(path, (stamp, names, _))| (path.as_bytes(), *stamp, names.0.as_slice())).collect();
        let bytes = postcard::to_stdvec::<Saved>(&(&self.choice, lists)).map_err(io::Error::other)?;
        create_private_dir(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&checksum(&bytes))?;
        file.write_all(&bytes)?;
        file.persist(&self.file)?;
        Ok(())
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_saved_list_serves_until_its_folder_the_choice_or_a_byte_of_the_file_changes() {
        let top = tempfile::tempdir().unwrap();
        let (folder, file) = (top.path().join("project"), top.path().join("data/lists"));
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("a"), "").unwrap();
        // No name is wanted from here on, so one that is given can only come from the file.
        let saved = |choice: &str| {
            Listings::load(file.clone(), choice.into()).names(&folder, |_, _| false).unwrap().iter().count()
        };
        let mut first = Listings::load(file.clone(), "all".into());
        for _ in 0..100 {
            first.names(&folder, |_, _| true).unwrap();
            if first.unsaved > 0 {
                break;
            }
            std::thread::sleep(TICK);
        }
        first.unsaved = WORTH_SAVING;
        first.save().unwrap();
        assert_eq!((saved("all"), saved("other")), (1, 0));

        let whole = std::fs::read(&file).unwrap();
        let mut damaged = whole.clone();
        damaged[whole.len() - 2] = 0;
        std::fs::write(&file, damaged).unwrap();
        assert_eq!(saved("all"), 0);
        std::fs::write(&file, whole).unwrap();

        let modified = folder.metadata().unwrap().modified().unwrap();
        std::fs::write(folder.join(".env"), "").unwrap();
        std::fs::File::open(&folder).unwrap().set_modified(modified).unwrap();
        assert_eq!(saved("all"), 0);
    }
}
