//! The parts of the root that every run gets, whatever the plan: its private folders, `/dev` and `/proc`.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::OFlags;

use super::masks;
use super::mounts::{self, DEVICE, READ_ONLY, WRITABLE};
use super::root::Root;
use crate::nofollow;
use crate::plan::{Access, Kind};
use crate::{Setup, sys, usage};

pub(super) const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
pub(super) const SHARED_MEMORY: &str = "/dev/shm";
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];
/// These list the whole machine's keys, timers and memory, and root can read them without a capability.
const PROC_MASKS: [&str; 6] = ["keys", "kcore", "kmsg", "timer_list", "kpageflags", "slabinfo"];

impl Root {
    pub fn private_folders(&mut self, setup: &Setup) -> io::Result<()> {
        let (host, seen) = (&setup.private, setup.seen_inside());
        for (source, target) in [(&host.tmp, &seen.tmp), (&host.home, &seen.home), (&host.cache, &seen.cache)] {
            self.add(mounts::copy_of_host(source, WRITABLE)?, target, true)?;
        }
        // Scripts and copies of credentials never reach a disk.
        self.add(memory_folder(setup)?, &seen.run, true)
    }

    pub fn devices(&mut self, setup: &Setup) -> io::Result<()> {
        for device in DEVICES.map(Path::new) {
            self.add(mounts::copy_of_host(device, DEVICE)?, device, false)?;
        }
        let terminals = mounts::fresh("devpts", &[("ptmxmode", "0666"), ("mode", "0620")], libc::MOUNT_ATTR_NOSUID)?;
        self.add(terminals, Path::new("/dev/pts"), true)?;
        self.add(memory_folder(setup)?, Path::new(SHARED_MEMORY), true)?;
        DEVICE_LINKS.iter().try_for_each(|(path, target)| self.link(Path::new(path), Path::new(target)))
    }

    /// Read-only throughout, since root could otherwise set the host's sysctls with no capability.
    pub fn proc(&mut self, setup: &Setup) -> io::Result<bool> {
        let path = Path::new("/proc");
        // A container that masks parts of its /proc forbids a new one. Landlock then narrows the container's.
        let Ok(own) = mounts::fresh("proc", &[], WRITABLE | libc::MOUNT_ATTR_NOEXEC) else {
            return self.add(mounts::copy_of_host(path, READ_ONLY)?, path, true).map(|()| false);
        };
        self.add(&own, path, true)?;
        limit_process_ids(&own, setup);
        sys::restrict_mount(own.as_fd(), READ_ONLY, false)?;
        for (name, target) in
            PROC_MASKS.iter().filter_map(|name| Some((name, mounts::locate(&own, name.as_ref()).ok()?)))
        {
            mounts::attach(masks::make(&self.top, name, &Access::Sealed, Kind::File)?, target)?;
        }
        Ok(true)
    }
}

fn memory_folder(setup: &Setup) -> io::Result<OwnedFd> {
    let size = format!("{}m", setup.limits.memory_mb.div_ceil(2));
    mounts::fresh("tmpfs", &[("size", &size), ("nr_inodes", "128k"), ("mode", "1777")], WRITABLE)
}

/// The one hard process limit that binds root without a cgroup. Before Linux 6.14, pid_max is the whole machine's.
fn limit_process_ids(proc: &OwnedFd, setup: &Setup) {
    /// After the ids wrap around, the kernel skips this many.
    const RESERVED_IDS: u64 = 300;
    let is_per_namespace = procfs::KernelVersion::current().is_ok_and(|kernel| (kernel.major, kernel.minor) >= (6, 14));
    if is_per_namespace && let Ok(setting) = nofollow::open(proc, Path::new("sys/kernel/pid_max"), OFlags::WRONLY) {
        let most = RESERVED_IDS + usage::hard_process_limit(&setup.limits);
        drop(File::from(setting).write_all(most.to_string().as_bytes()));
    }
}
