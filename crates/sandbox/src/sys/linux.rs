//! The calls that only Linux has.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::Pid;
use rustix::fs::OFlags;

const LANDLOCK_CREATE_RULESET_VERSION: libc::c_uint = 1;
const SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP: libc::c_ulong = 1;
const F_SETSIG: libc::c_int = 10;
/// Interrupts a broker thread's call, and does nothing else.
pub const NUDGE: Signal = Signal::SIGURG;

/// Asks the kernel itself, since the list of security modules is often missing or hidden.
pub fn landlock_abi() -> io::Result<u8> {
    let no_ruleset = std::ptr::null::<u8>();
    // SAFETY: with this flag the kernel requires a null pointer and a size of 0, and reads no memory.
    let version = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, no_ruleset, 0_usize, LANDLOCK_CREATE_RULESET_VERSION)
    };
    Ok(u8::try_from(Errno::result(version)?).unwrap_or(u8::MAX))
}

/// Sets `MOUNT_ATTR_*` flags on a mount, and on those below it if `recursive`.
pub fn restrict_mount(mount: BorrowedFd, attributes: u64, recursive: bool) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: the kernel only reads the empty path and `change`, whose true size it is given; both outlive the call.
    let result = unsafe {
        let size = size_of_val(&change);
        libc::syscall(libc::SYS_mount_setattr, mount.as_raw_fd(), c"".as_ptr(), flags, &raw const change, size)
    };
    Ok(Errno::result(result).map(drop)?)
}

/// `socket` is any socket in the network namespace.
pub fn bring_loopback_up(socket: BorrowedFd) -> io::Result<()> {
    let mut name = [0; libc::IFNAMSIZ];
    name[..2].copy_from_slice(&[b'l' as libc::c_char, b'o' as libc::c_char]);
    let flags = libc::__c_anonymous_ifr_ifru { ifru_flags: (libc::IFF_UP | libc::IFF_RUNNING) as libc::c_short };
    let request = libc::ifreq { ifr_name: name, ifr_ifru: flags };
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`, of which it uses the terminated name and the flags (netdevice(7)).
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) };
    Ok(Errno::result(result).map(drop)?)
}

/// The number of the terminal whose master end this is.
pub fn terminal_number(master: BorrowedFd) -> io::Result<u32> {
    let mut number: libc::c_uint = 0;
    // SAFETY: TIOCGPTN writes one unsigned int (ioctl_tty(2)), and the caller opened `master` as the multiplexer.
    Errno::result(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCGPTN as _, &raw mut number) })?;
    Ok(number)
}

/// Has the kernel kill a process group when `file` becomes ready, or its other end closes.
pub fn kill_group_on_io(file: BorrowedFd, group: i32) -> io::Result<()> {
    for (command, value) in [(libc::F_SETOWN, -group), (F_SETSIG, libc::SIGKILL)] {
        // SAFETY: both commands take an int, and touch no memory.
        Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), command, value) })?;
    }
    Ok(rustix::fs::fcntl_setfl(file, OFlags::ASYNC)?)
}

pub fn catch_nudges() -> io::Result<()> {
    extern "C" fn nothing(_: libc::c_int) {}
    // SAFETY: the handler does nothing, so it may run at any point. Without SA_RESTART it ends a blocked call.
    unsafe { sigaction(NUDGE, &SigAction::new(SigHandler::Handler(nothing), SaFlags::empty(), SigSet::empty())) }?;
    Ok(())
}

pub fn nudge(thread: Pid) {
    // SAFETY: tgkill takes three ints, and reaches only a thread of the process named, which is this one.
    unsafe { libc::syscall(libc::SYS_tgkill, Pid::this().as_raw(), thread.as_raw(), NUDGE as libc::c_int) };
}

/// Installs a filter and returns its listener (seccomp_unotify(2)). Once the broker has taken a call, only a fatal
/// signal interrupts it, so no act is done twice.
pub fn install_listening_filter(program: &[seccompiler::sock_filter]) -> io::Result<OwnedFd> {
    let len = program.len().try_into().map_err(io::Error::other)?;
    let program = libc::sock_fprog { len, filter: program.as_ptr().cast_mut().cast() };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: seccompiler's instruction has the kernel's layout, and the kernel only copies `len` of them.
    let listener =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) };
    let listener = Errno::result(listener)? as RawFd;
    // SAFETY: with NEW_LISTENER the result is a new descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(listener) })
}

/// # Safety
/// `T` is the type that `request` reads and writes, and it holds no pointer.
unsafe fn ask_listener<T>(listener: BorrowedFd, request: libc::Ioctl, argument: &mut T) -> rustix::io::Result<i32> {
    // SAFETY: by this function's contract the kernel touches only `argument`.
    let result = unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(argument)) };
    Errno::result(result).map_err(|error| rustix::io::Errno::from_raw_os_error(error as i32))
}

pub fn wake_synchronously(listener: BorrowedFd) -> io::Result<()> {
    let (request, flags) = (libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
    // SAFETY: this request takes its flags by value, and touches no memory.
    Ok(Errno::result(unsafe { libc::ioctl(listener.as_raw_fd(), request, flags) }).map(drop)?)
}

pub fn receive_notification(listener: BorrowedFd) -> rustix::io::Result<libc::seccomp_notif> {
    let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
    let mut notification = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
    // SAFETY: the request's number holds the size of `seccomp_notif`, so the kernel writes no more than that.
    unsafe { ask_listener(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification) }.map(|_| notification)
}

pub fn confirm_notification(listener: BorrowedFd, mut id: u64) -> rustix::io::Result<()> {
    // SAFETY: this request reads one u64.
    unsafe { ask_listener(listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) }.map(drop)
}

pub fn respond(
    listener: BorrowedFd,
    id: u64,
    result: rustix::io::Result<i32>,
    flags: libc::c_ulong,
) -> rustix::io::Result<()> {
    let (val, error) = result.map_or_else(|error| (0, -error.raw_os_error()), |value| (value.into(), 0));
    let mut response = libc::seccomp_notif_resp { id, val, error, flags: flags as u32 };
    // SAFETY: this request reads one `seccomp_notif_resp`.
    unsafe { ask_listener(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) }.map(drop)
}

/// Where a descriptor goes in the caller's table.
pub enum Slot {
    New,
    /// Its number is also sent as the call's result.
    NewAndAnswer,
    Replacing(RawFd),
}

/// Returns the descriptor's number in the caller.
pub fn add_descriptor(
    listener: BorrowedFd,
    id: u64,
    file: BorrowedFd,
    slot: Slot,
    close_on_exec: bool,
) -> rustix::io::Result<RawFd> {
    let (flags, newfd) = match slot {
        Slot::New => (0, 0),
        Slot::NewAndAnswer => (libc::SECCOMP_ADDFD_FLAG_SEND as u32, 0),
        Slot::Replacing(number) => (libc::SECCOMP_ADDFD_FLAG_SETFD as u32, number.cast_unsigned()),
    };
    let newfd_flags = if close_on_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 };
    let mut request =
        libc::seccomp_notif_addfd { id, flags, srcfd: file.as_raw_fd().cast_unsigned(), newfd, newfd_flags };
    // SAFETY: this request reads one `seccomp_notif_addfd`. It changes the caller's descriptors, never ours.
    unsafe { ask_listener(listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request) }
}

/// Succeeds only if nobody has the file open for writing, and holds writers off until it is closed (fcntl(2)).
pub fn take_read_lease(file: &std::fs::File) -> io::Result<()> {
    // A writer's arrival is announced by a signal, and the usual one would end this process.
    for (command, value) in [(F_SETSIG, libc::SIGWINCH), (libc::F_SETLEASE, libc::F_RDLCK)] {
        // SAFETY: both commands take an int, and touch no memory.
        Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), command, value) })?;
    }
    Ok(())
}
