//! A run's log: one file that only grows, so that it is sound up to wherever a crash or a full disk cut it off.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::baseline::Comparison;
use super::{Version, version};
use ctxbox_policy::Policy;
use ctxbox_sandbox::nofollow;
use ctxbox_sandbox::paths::create_private_dir;

const BUFFER_BYTES: usize = 64 << 10;
/// Larger files leave a quarter of the budget, so that data cannot crowd out source code.
const SMALL_FILE_BYTES: u64 = 1_000_000;

#[derive(Serialize, Deserialize)]
pub(super) enum Frame {
    /// This many bytes of a file follow.
    Content(u64),
    /// What an undo puts back. It replaces all that the log has said of the path.
    Before(OsString, Option<Version>),
    /// What the run left there.
    Left(OsString, Option<Version>),
    /// The run wrote in this folder, whose contents are not recorded.
    LeftOut(OsString),
    Undoes(u64),
    Compared(Comparison),
}

/// In bytes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Budget {
    pub file: u64,
    pub whole: u64,
}

impl Budget {
    pub fn of(policy: &Policy) -> Self {
        let bytes = |megabytes: u64| megabytes.saturating_mul(1_000_000);
        Self { file: bytes(policy.undo.file_mb), whole: bytes(policy.undo.run_mb).min(super::history::room(policy)) }
    }
}

/// The log of a run that is going. It is locked for as long as the server or the supervisor holds it.
pub(crate) struct OpenLog {
    pub(super) path: PathBuf,
    pub(super) file: File,
}

impl OpenLog {
    pub(super) fn create(folder: &Path) -> io::Result<Self> {
        create_private_dir(folder)?;
        loop {
            let (file, path) = tempfile::Builder::new().append(true).tempfile_in(folder)?.keep()?;
            file.lock()?;
            // Until it was locked, another process could take it for one that a crash had left.
            let log = Self { path, file };
            if log.is_unused() {
                return Ok(log);
            }
        }
    }

    pub(super) fn is_unused(&self) -> bool {
        self.file.metadata().is_ok_and(|found| found.len() == 0 && found.nlink() > 0)
    }
}

impl Drop for OpenLog {
    fn drop(&mut self) {
        if self.is_unused() {
            drop(fs::remove_file(&self.path));
        }
    }
}

pub(super) struct Writer {
    out: BufWriter<File>,
    pub length: u64,
    budget: Budget,
    /// How much of the budget is used.
    pub spent: u64,
}

impl Writer {
    /// `file` is open for appending.
    pub fn new(file: &File, budget: Budget) -> io::Result<Self> {
        let length = file.metadata()?.len();
        Ok(Self { out: BufWriter::with_capacity(BUFFER_BYTES, file.try_clone()?), length, budget, spent: length })
    }

    pub fn write(&mut self, frame: &Frame) -> io::Result<()> {
        write_item(&mut self.out, frame).map(|written| self.length += written)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    /// Copies the file at `path`, which is `version`, unless it is over the budget or cannot be read.
    pub fn keep(&mut self, path: &Path, version: &mut Version) -> io::Result<()> {
        let size = version.size();
        let room = if size > SMALL_FILE_BYTES { self.budget.whole / 4 * 3 } else { self.budget.whole };
        if version.is_file()
            && size <= self.budget.file
            && self.spent + size <= room
            && let Ok(file) = nofollow::open_file(path)
        {
            version.copy = self.copy(file, size)?;
        }
        Ok(())
    }

    /// Returns where the copy starts, or `None` if `source` fell short of `size`.
    pub fn copy(&mut self, mut source: impl Read, size: u64) -> io::Result<Option<u64>> {
        self.write(&Frame::Content(size))?;
        let (start, mut is_whole) = (self.length, true);
        let mut buffer = vec![0; size.min(BUFFER_BYTES as u64) as usize];
        for done in (0..size).step_by(BUFFER_BYTES) {
            let part = &mut buffer[..(size - done).min(BUFFER_BYTES as u64) as usize];
            is_whole = is_whole && source.read_exact(part).is_ok();
            self.out.write_all(part)?;
        }
        (self.length, self.spent) = (start + size, self.spent + size);
        Ok(is_whole.then_some(start))
    }
}

pub(super) struct Entry {
    pub before: Option<Version>,
    /// `None` if the log ends without saying.
    pub left: Option<Option<Version>>,
}

impl Entry {
    fn changed_a_file(&self) -> bool {
        let (before, left) = (self.before.as_ref(), self.left.as_ref().and_then(Option::as_ref));
        !version::look_alike(before, left) && before.into_iter().chain(left).any(|it| !it.is_folder())
    }
}

/// All that a log says. Paths are in the order of their bytes, which puts a folder before what it holds.
#[derive(Default)]
pub(super) struct Contents {
    pub paths: BTreeMap<OsString, Entry>,
    /// Files that the run changed both before and after somebody else did. Only the later change can be taken back.
    pub interleaved: BTreeSet<OsString>,
    pub left_out: Vec<OsString>,
    pub undoes: Option<u64>,
    pub comparison: Option<Comparison>,
    /// Where the last whole frame ends.
    pub length: u64,
}

impl Contents {
    /// Reads no further than `limit`.
    pub fn read(mut file: &File, limit: u64) -> io::Result<Self> {
        let (limit, mut contents) = (limit.min(file.metadata()?.len()), Self::default());
        file.rewind()?;
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, file);
        while let Ok((frame, read)) = read_item(&mut reader) {
            let end = contents.length + read + if let Frame::Content(size) = frame { size } else { 0 };
            match frame {
                _ if end > limit => break,
                Frame::Content(size) => reader.seek_relative(size.cast_signed())?,
                Frame::Before(path, before) => {
                    let earlier = contents.paths.insert(path.clone(), Entry { before, left: None });
                    contents.interleaved.extend(earlier.filter(Entry::changed_a_file).map(|_| path));
                }
                Frame::Left(path, left) => drop(contents.paths.entry(path).and_modify(|entry| entry.left = Some(left))),
                Frame::LeftOut(folder) => contents.left_out.push(folder),
                Frame::Undoes(number) => contents.undoes = Some(number),
                Frame::Compared(comparison) => contents.comparison = Some(comparison),
            }
            contents.length = end;
        }
        Ok(contents)
    }

    /// Reads a whole log, and cuts off a frame that was left unfinished so that more can follow.
    pub fn mend(file: &File) -> io::Result<Self> {
        let contents = Self::read(file, u64::MAX)?;
        if file.metadata()?.len() > contents.length {
            file.set_len(contents.length)?;
        }
        Ok(contents)
    }
}

/// Writes an item after its length, and returns the size of both.
pub(super) fn write_item(out: &mut impl Write, item: &impl Serialize) -> io::Result<u64> {
    let mut bytes = postcard::to_extend(item, vec![0; 4]).map_err(io::Error::other)?;
    let length = u32::try_from(bytes.len() - 4).map_err(io::Error::other)?;
    bytes[..4].copy_from_slice(&length.to_le_bytes());
    out.write_all(&bytes).map(|()| bytes.len() as u64)
}

pub(super) fn read_item<T: DeserializeOwned>(reader: &mut impl Read) -> io::Result<(T, u64)> {
    let (mut length, mut bytes) = ([0; 4], Vec::with_capacity(256));
    reader.read_exact(&mut length)?;
    reader.take(u32::from_le_bytes(length).into()).read_to_end(&mut bytes)?;
    Ok((postcard::from_bytes(&bytes).map_err(io::Error::other)?, 4 + bytes.len() as u64))
}
