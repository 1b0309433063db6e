//! Reads each trapped call's arguments, and hands them to the one function for that kind of act.

use rustix::io::Errno;
use syscalls::Sysno;

use super::absent::{LOOKUPS, LOOKUPS_AT, is_among};
use super::attributes::{TimeUnit, read_times};
use super::resolve::Named;
use super::{Answer, Broker, Caller, Result};
use crate::Refused;

const HERE: u64 = libc::AT_FDCWD as u64;
const NO_FOLLOW: u64 = libc::AT_SYMLINK_NOFOLLOW as u64;
const OF_DESCRIPTOR: u64 = libc::AT_EMPTY_PATH as u64;

impl Broker {
    /// Calls are matched by name, as not every architecture has the older ones.
    pub(super) fn dispatch(&self, caller: &Caller, number: i32) -> Result<Answer> {
        let call = usize::try_from(number).ok().and_then(Sysno::new).ok_or(Errno::NOSYS)?.name();
        let [a, b, c, d, e, _] = caller.arguments;
        let at = |from: u64, path: u64| caller.text(path).map(|path| Named { from: from as i32, path });
        let descriptor =
            |from: u64| (from as i32 >= 0).then(|| Named { from: from as i32, path: Vec::new() }).ok_or(Errno::BADF);
        let set_times = |from, path, times, unit, flags| {
            let times = read_times(caller, times, unit)?;
            let (named, flags) = if path == 0 { (descriptor(from)?, OF_DESCRIPTOR) } else { (at(from, path)?, flags) };
            self.change_times(caller, &named, &times, flags)
        };
        match call {
            "openat" => self.open(caller, &at(a, b)?, c, d),
            "open" => self.open(caller, &at(HERE, a)?, b, c),
            "creat" => self.open(caller, &at(HERE, a)?, (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64, b),

            "mkdirat" => self.make_folder(caller, &at(a, b)?, c),
            "mkdir" => self.make_folder(caller, &at(HERE, a)?, b),
            "mknodat" => self.make_node(caller, &at(a, b)?, c),
            "mknod" => self.make_node(caller, &at(HERE, a)?, b),
            "symlinkat" => self.make_symlink(caller, &caller.text(a)?, &at(b, c)?),
            "symlink" => self.make_symlink(caller, &caller.text(a)?, &at(HERE, b)?),
            "linkat" => self.link(caller, &at(a, b)?, &at(c, d)?, e),
            "link" => self.link(caller, &at(HERE, a)?, &at(HERE, b)?, 0),
            "unlinkat" => self.remove(caller, &at(a, b)?, c),
            "unlink" => self.remove(caller, &at(HERE, a)?, 0),
            "rmdir" => self.remove(caller, &at(HERE, a)?, libc::AT_REMOVEDIR as u64),
            "renameat2" => self.rename(caller, &at(a, b)?, &at(c, d)?, e),
            "renameat" => self.rename(caller, &at(a, b)?, &at(c, d)?, 0),
            "rename" => self.rename(caller, &at(HERE, a)?, &at(HERE, b)?, 0),

            "truncate" => self.truncate(caller, &at(HERE, a)?, b),
            "fchmodat2" => self.change_mode(caller, &at(a, b)?, c, d),
            "fchmodat" => self.change_mode(caller, &at(a, b)?, c, 0),
            "chmod" => self.change_mode(caller, &at(HERE, a)?, b, 0),
            "fchmod" => self.change_mode(caller, &descriptor(a)?, b, OF_DESCRIPTOR),
            "fchownat" => self.change_owner(caller, &at(a, b)?, [c, d], e),
            "chown" => self.change_owner(caller, &at(HERE, a)?, [b, c], 0),
            "lchown" => self.change_owner(caller, &at(HERE, a)?, [b, c], NO_FOLLOW),
            "fchown" => self.change_owner(caller, &descriptor(a)?, [b, c], OF_DESCRIPTOR),
            "utimensat" => set_times(a, b, c, TimeUnit::Nanoseconds, d),
            "futimesat" => set_times(a, b, c, TimeUnit::Microseconds, 0),
            "utimes" => set_times(HERE, a, b, TimeUnit::Microseconds, 0),
            "utime" => set_times(HERE, a, b, TimeUnit::Seconds, 0),
            "setxattr" => self.set_extended(caller, &at(HERE, a)?, 0),
            "lsetxattr" => self.set_extended(caller, &at(HERE, a)?, NO_FOLLOW),
            "fsetxattr" => self.set_extended(caller, &descriptor(a)?, OF_DESCRIPTOR),
            "removexattr" => self.remove_extended(caller, &at(HERE, a)?, 0),
            "lremovexattr" => self.remove_extended(caller, &at(HERE, a)?, NO_FOLLOW),
            "fremovexattr" => self.remove_extended(caller, &descriptor(a)?, OF_DESCRIPTOR),
            "umask" => {
                self.callers.forget_umasks();
                Ok(Answer::Continue)
            }

            "socket" => self.make_socket(caller),
            "bind" => self.bind(caller),
            "listen" => self.listen(caller),
            "connect" => self.connect(caller),

            "setsid" => self.join_group(caller, 0),
            "setpgid" => self.join_group(caller, if b as i32 == 0 { a } else { b } as i32),
            "ptrace" if a == 0 => self.be_traced(caller),
            "ptrace" => self.hold_at_exit(caller, b as i32),
            "setpriority" => self.act_on_process(b as i32),
            "fcntl" => self.act_on_process(c as i32),
            call if super::filter::names_a_process_first(call) => self.act_on_process(a as i32),
            call if is_among(LOOKUPS, call) => self.look_up(caller, at(HERE, a)),
            call if is_among(LOOKUPS_AT, call) => self.look_up(caller, at(a, b)),
            // The filter sends the rest here only to have them recorded.
            call => Err(self.refuse(Refused::Call(call.into()), Errno::PERM)),
        }
    }
}
