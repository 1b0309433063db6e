//! Making, removing, renaming and linking names. Each act is on a name in a pinned folder, and follows no link.

use rustix::fs::{self, AtFlags, CWD, FileType, RenameFlags};
use rustix::io::Errno;

use super::open::new_mode;
use super::resolve::{Found, Handles, Named};
use super::rules::Change;
use super::{Answer, Broker, Caller, Result};
use crate::witness::Act;

impl Broker {
    /// As in the kernel, a name that is taken says so before any rule does. `mkdir -p` relies on that.
    pub(super) fn new_name(&self, caller: &Caller, named: &Named, change: Change) -> Result<Found> {
        let found = self.resolve_to_change(caller, named, false)?;
        if found.file.is_some() {
            return Err(Errno::EXIST);
        }
        self.permit(&found, change).map(|()| found)
    }

    pub(super) fn make_folder(&self, caller: &Caller, named: &Named, mode: u64) -> Result<Answer> {
        let found = self.new_name(caller, named, Change::NewFolder)?;
        let (folder, name) = found.name_in_folder()?;
        caller.with_umask(|| fs::mkdirat(folder, name, new_mode(mode))).map(|()| Answer::Done)
    }

    pub(super) fn make_node(&self, caller: &Caller, named: &Named, mode: u64) -> Result<Answer> {
        let kind = match mode as u32 & libc::S_IFMT {
            0 | libc::S_IFREG => FileType::RegularFile,
            libc::S_IFIFO => FileType::Fifo,
            libc::S_IFSOCK => FileType::Socket,
            _ => return Err(Errno::PERM),
        };
        let found = self.new_name(caller, named, Change::NewFile)?;
        self.keep_special_files_out_of_git(&found)?;
        let (folder, name) = found.name_in_folder()?;
        caller.with_umask(|| fs::mknodat(folder, name, kind, new_mode(mode), 0)).map(|()| Answer::Done)
    }

    pub(super) fn make_symlink(&self, caller: &Caller, target: &[u8], named: &Named) -> Result<Answer> {
        let found = self.new_name(caller, named, Change::NewFile)?;
        self.keep_special_files_out_of_git(&found)?;
        let (folder, name) = found.name_in_folder()?;
        fs::symlinkat(target, folder, name).map(|()| Answer::Done)
    }

    pub(super) fn link(&self, caller: &Caller, old: &Named, new: &Named, flags: u64) -> Result<Answer> {
        let flags = known_flags(flags, AtFlags::SYMLINK_FOLLOW | AtFlags::EMPTY_PATH)?;
        let source = self.resolve_at(caller, old, flags.contains(AtFlags::SYMLINK_FOLLOW), flags)?;
        let (handle, metadata) = source.existing()?;
        // Package managers link from a read-only store, and copy when told that it is on another file system.
        self.rules.judge_change(&source.path, Some(metadata), Change::LinkFrom).map_err(|_| Errno::XDEV)?;
        if self.is_kept_by_git(&source) {
            return Err(Errno::XDEV);
        }
        self.permit(&source, Change::LinkFrom)?;
        let found = self.new_name(caller, new, Change::NewFile)?;
        self.keep_private_apart(&source, &found)?;
        self.keep_git_apart(&source, &found, Change::LinkFrom)?;
        let (folder, name) = found.name_in_folder()?;
        fs::linkat(CWD, Handles::alias(handle), folder, name, AtFlags::SYMLINK_FOLLOW).map(|()| Answer::Done)
    }

    pub(super) fn remove(&self, caller: &Caller, named: &Named, flags: u64) -> Result<Answer> {
        let (flags, found) = (known_flags(flags, AtFlags::REMOVEDIR)?, self.resolve_to_change(caller, named, false)?);
        found.existing()?;
        self.permit(&found, Change::Remove)?;
        let (folder, name) = found.name_in_folder()?;
        fs::unlinkat(folder, &name, flags)?;
        if flags.contains(AtFlags::REMOVEDIR) && self.rules.output(&found.path).is_some_and(|output| output.is_remade) {
            caller.with_umask(|| fs::mkdirat(folder, name, new_mode(0o777)))?;
        }
        Ok(Answer::Done)
    }

    pub(super) fn rename(&self, caller: &Caller, old: &Named, new: &Named, flags: u64) -> Result<Answer> {
        let flags = RenameFlags::from_bits_retain(flags as u32);
        if !(RenameFlags::NOREPLACE | RenameFlags::EXCHANGE).contains(flags) {
            return Err(Errno::INVAL);
        }
        caller.turn.begin_move();
        let (from, to) = (self.resolve_to_change(caller, old, false)?, self.resolve_to_change(caller, new, false)?);
        from.existing()?;
        self.keep_private_apart(&from, &to)?;
        if flags.contains(RenameFlags::NOREPLACE) && to.file.is_some() {
            return Err(Errno::EXIST);
        }
        self.permit(&from, Change::MoveFrom)?;
        self.keep_git_apart(&from, &to, Change::MoveFrom)?;
        if flags.contains(RenameFlags::EXCHANGE) {
            self.permit_exchange_in_git(&from, &to)?;
        } else if self.replace_in_git(&from, &to)? {
            return Ok(Answer::Done);
        }
        self.permit(&to, Change::MoveTo)?;
        self.announce(Act::Move { from: &from.path, to: &to.path });
        if flags.contains(RenameFlags::EXCHANGE) {
            self.announce(Act::Move { from: &to.path, to: &from.path });
        }
        let ((old_folder, old_name), (new_folder, new_name)) = (from.name_in_folder()?, to.name_in_folder()?);
        fs::renameat_with(old_folder, old_name, new_folder, new_name, flags)?;
        self.last_folder.note_move();
        Ok(Answer::Done)
    }

    /// Code reaches what is in its private folders unjudged, so no file may be both there and elsewhere, and no socket
    /// of the host's be brought in. Programs copy instead, as they do between file systems.
    fn keep_private_apart(&self, one: &Found, other: &Found) -> Result<()> {
        let [one, other] = [one, other].map(|found| self.rules.private_folder(&found.path).is_some());
        if one == other { Ok(()) } else { Err(Errno::XDEV) }
    }

    /// For the changes where `AT_EMPTY_PATH` makes an empty path mean the descriptor itself.
    pub(super) fn resolve_at(&self, caller: &Caller, named: &Named, follow: bool, flags: AtFlags) -> Result<Found> {
        caller.turn.begin_change();
        if named.path.is_empty() && flags.contains(AtFlags::EMPTY_PATH) {
            return self.handles.identify(caller.descriptor(named.from)?);
        }
        self.resolve_existing(caller, named, follow || named.path.ends_with(b"/"))
    }
}

pub(super) fn known_flags(flags: u64, known: AtFlags) -> Result<AtFlags> {
    Some(AtFlags::from_bits_retain(flags as u32)).filter(|flags| known.contains(*flags)).ok_or(Errno::INVAL)
}
