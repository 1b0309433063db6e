//! Opening and creating files.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Component, Path};
use std::time::Instant;

use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;

use super::resolve::{Found, Named, is_in_procfs, is_same_file};
use super::rules::{Change, Sight};
use super::stand_in::stand_in;
use super::{Answer, Broker, Caller, Result, errno};
use crate::{Refused, nofollow};

/// How often a name may appear between looking for it and creating it.
const ATTEMPTS: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Open {
    flags: OFlags,
    mode: Mode,
    /// Whether the kernel would refuse all that the broker does, whatever the path has become by then.
    may_continue: bool,
}

impl Open {
    fn writes(self) -> bool {
        self.flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC)
    }

    /// For a file that is open as a handle already.
    pub fn for_handle(self) -> OFlags {
        self.flags - (OFlags::CREATE | OFlags::EXCL | OFlags::NOFOLLOW)
    }

    pub fn answer(self, file: OwnedFd) -> Answer {
        Answer::Descriptor { file, close_on_exec: self.flags.contains(OFlags::CLOEXEC), must_be_sole: false }
    }
}

/// A set-user-id program would hand the user's rights to whoever runs it on the host.
pub(super) fn new_mode(mode: u64) -> Mode {
    Mode::from_raw_mode(mode as u32) - Mode::SUID
}

impl Broker {
    pub(super) fn open(&self, caller: &Caller, named: &Named, flags: u64, mode: u64) -> Result<Answer> {
        let flags = OFlags::from_bits_retain(flags as u32);
        // Landlock lets the command write only its private folders. It lets it read hidden files if reads are judged.
        let needs_write_right = flags.contains(OFlags::WRONLY) != flags.contains(OFlags::RDWR);
        let only_reads = !flags.intersects(OFlags::RWMODE | OFlags::TRUNC);
        let is_kernel_enough = needs_write_right || (only_reads && !self.setup.judges_reads);
        let may_continue = is_kernel_enough && self.rules.shared_memory_path(&named.path).is_none();
        let open = Open { flags, mode: new_mode(mode), may_continue };
        let creates = flags.contains(OFlags::CREATE);
        if !creates {
            self.record_if_absent(caller, named);
        }
        if may_continue && only_reads && !creates && self.looks_readable(&named.path) {
            return Ok(Answer::Continue);
        }
        let is_exclusive = creates && flags.contains(OFlags::EXCL);
        let follow = !(is_exclusive || flags.contains(OFlags::NOFOLLOW)) || named.path.ends_with(b"/");
        for _ in 0..ATTEMPTS {
            let resolve = if creates || open.writes() { Self::resolve_to_change } else { Self::resolve_existing };
            let now = Instant::now();
            let (found, resolved) = match creates.then(|| self.last_folder.free_name(caller, named, now)).flatten() {
                Some(known) => known,
                None => (resolve(self, caller, named, follow)?, now),
            };
            let answer = match &found.file {
                _ if creates && found.ends_with_slash => Err(Errno::ISDIR),
                _ if creates && flags.contains(OFlags::DIRECTORY) => Err(Errno::INVAL),
                Some(_) if is_exclusive => Err(Errno::EXIST),
                Some((_, metadata)) if creates && metadata.is_dir() => Err(Errno::ISDIR),
                None if creates => match self.create(caller, &found, open) {
                    Err(Errno::EXIST) if !is_exclusive => continue,
                    answer => answer,
                },
                _ => self.open_existing(caller, &found, open),
            };
            if found.file.is_none() && matches!(answer, Ok(Answer::Descriptor { .. })) {
                caller.close_later(self.last_folder.keep(found, resolved));
            } else {
                caller.close_later(found.into_handles());
            }
            return answer;
        }
        Err(Errno::AGAIN)
    }

    /// Spares most reads the resolving. A link may make it wrong, and then the kernel refuses.
    fn looks_readable(&self, typed: &[u8]) -> bool {
        let path = Path::new(OsStr::from_bytes(typed));
        path.is_absolute()
            && !path.components().any(|part| part == Component::ParentDir)
            && self.rules.sight(path, None) == Sight::Whole
            && self.rules.kernel_grants_reading(path)
    }

    fn create(&self, caller: &Caller, found: &Found, open: Open) -> Result<Answer> {
        if open.may_continue && self.rules.kernel_grants_writing(&found.path) {
            return Ok(Answer::Continue);
        }
        self.permit(found, Change::NewFile)?;
        let (folder, name) = found.name_in_folder()?;
        let flags = open.flags | OFlags::EXCL | OFlags::CLOEXEC;
        let file = caller.with_umask(|| fs::openat(folder, name, flags, open.mode))?;
        self.note_created(found, &file);
        Ok(self.answer_for_writing(file, open, open.mode.bits()))
    }

    /// A program cannot be run while anyone has it open for writing, so ours is closed before the caller goes on. For
    /// any other file, the same thread will have closed it by the time it takes a chmod.
    fn answer_for_writing(&self, file: OwnedFd, open: Open, mode: u32) -> Answer {
        let must_be_sole = mode & 0o111 != 0 || !self.threads.is_alone();
        Answer::Descriptor { file, close_on_exec: open.flags.contains(OFlags::CLOEXEC), must_be_sole }
    }

    fn open_existing(&self, caller: &Caller, found: &Found, open: Open) -> Result<Answer> {
        let (handle, metadata) = found.existing()?;
        let reopen = || self.reopen(caller, handle, metadata, open).map(|file| open.answer(file));
        if metadata.is_symlink() {
            return Err(if open.flags.contains(OFlags::DIRECTORY) { Errno::NOTDIR } else { Errno::LOOP });
        }
        if found.is_nameless() {
            return reopen();
        }
        // The supervisor can read all of `/proc`, its own memory included. Nearly every file there has no blocks.
        if metadata.blocks() == 0 && is_in_procfs(handle)? {
            return if !open.writes() && self.may_read_in_proc(caller, &found.path) {
                reopen()
            } else {
                Err(Errno::ACCESS)
            };
        }
        if metadata.file_type().is_char_device()
            && let Some(answer) = self.open_terminal(caller, found, open)
        {
            return answer;
        }
        if open.writes() {
            return self.open_to_write(caller, found, open);
        }
        let is_input = || self.parts.input.iter().flat_map(File::metadata).any(|input| is_same_file(&input, metadata));
        // `cp` skips a file that is not the one that `stat` showed it.
        let in_its_place = |text, length| {
            if self.is_mask(metadata) { reopen() } else { Ok(open.answer(stand_in(text, length)?)) }
        };
        let refuse = || self.refuse(Refused::Read(found.path.clone()), Errno::ACCESS);
        match self.rules.sight(&found.path, Some(metadata)) {
            _ if found.is_on_another_mount() && !is_input() => Err(Errno::ACCESS),
            Sight::Whole if open.may_continue && self.rules.kernel_grants_reading(&found.path) => Ok(Answer::Continue),
            Sight::Whole => reopen(),
            // All that the plan did not put in the run's own root is the sandbox's.
            Sight::Unplanned if self.is_isolated() || is_input() => reopen(),
            Sight::Empty if metadata.is_dir() => reopen(),
            Sight::Empty => {
                refuse();
                in_its_place(b"", 0)
            }
            // libgit2 refuses a file that is shorter than `stat` said.
            Sight::Text(text) => in_its_place(text, metadata.len()),
            Sight::Unplanned | Sight::Refused => Err(refuse()),
        }
    }

    fn open_to_write(&self, caller: &Caller, found: &Found, open: Open) -> Result<Answer> {
        let (handle, metadata) = found.existing()?;
        if metadata.is_dir() {
            return if open.flags.contains(OFlags::TMPFILE) {
                self.create_unnamed(caller, found, open)
            } else {
                Err(Errno::ISDIR)
            };
        }
        // Landlock has rules for `/dev/null` and the like, and for the files that the run's output was sent to.
        let may_be_granted = (metadata.file_type().is_char_device() || found.place.is_none())
            && self.rules.judge_change(&found.path, Some(metadata), Change::Content).is_err();
        if open.may_continue && (may_be_granted || self.rules.kernel_grants_writing(&found.path)) {
            return Ok(Answer::Continue);
        }
        let only_appends = open.flags & (OFlags::APPEND | OFlags::RDWR | OFlags::TRUNC) == OFlags::APPEND;
        self.permit(found, if only_appends { Change::Append } else { Change::Content })?;
        Ok(self.answer_for_writing(self.reopen(caller, handle, metadata, open)?, open, metadata.mode()))
    }

    /// `O_TMPFILE`, for which `found` is the folder.
    fn create_unnamed(&self, caller: &Caller, found: &Found, open: Open) -> Result<Answer> {
        let create_in = |folder: BorrowedFd| {
            let file = caller.with_umask(|| fs::openat(folder, ".", open.flags | OFlags::CLOEXEC, open.mode))?;
            Ok(self.answer_for_writing(file, open, open.mode.bits()))
        };
        // glibc's tmpfile(3) ignores TMPDIR, and a file that can never get a name is the same in any folder.
        if found.path == Path::new("/tmp") && open.flags.contains(OFlags::EXCL) && !self.is_isolated() {
            return create_in(nofollow::open_folder(fs::CWD, &self.setup.private.tmp).map_err(errno)?.as_fd());
        }
        self.permit(found, Change::Attributes)?;
        create_in(found.existing()?.0.as_fd())
    }

    fn reopen(&self, caller: &Caller, handle: &File, metadata: &Metadata, open: Open) -> Result<OwnedFd> {
        let reopen = || self.handles.open(handle, open.for_handle());
        if !metadata.file_type().is_fifo() || open.flags.contains(OFlags::NONBLOCK) {
            return reopen();
        }
        // It waits for its other end, whose open needs a thread too.
        self.add_thread().map_err(errno)?;
        self.patiently(caller, reopen)
    }
}
