//! Learns from the kernel which names have changed, so that a large project need not be walked at each call.

#[cfg(target_os = "linux")]
pub(super) use inotify::{Watcher, is_local};
#[cfg(not(target_os = "linux"))]
pub(super) use none::{Watcher, is_local};

#[cfg(target_os = "linux")]
mod inotify {
    use std::collections::{BTreeSet, HashMap};
    use std::fs::File;
    use std::os::fd::AsFd;
    use std::path::{Path, PathBuf};

    use nix::errno::Errno;
    use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
    use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, WatchDescriptor};

    /// File systems whose every change goes through this kernel, by their magic numbers in statfs(2): ext4, XFS,
    /// Btrfs, tmpfs, overlayfs, ZFS, F2FS and bcachefs. On the others, such as NFS, 9p and FUSE, inotify(7) is blind.
    const LOCAL: [u32; 8] =
        [0xEF53, 0x58465342, 0x9123683E, 0x01021994, 0x794C7630, 0x2FC12FC1, 0xF2F52010, 0xCA451A4E];

    pub fn is_local(folder: &Path) -> bool {
        rustix::fs::statfs(folder).is_ok_and(|found| LOCAL.contains(&(found.f_type as u32)))
    }

    pub struct Watcher {
        inotify: Inotify,
        /// Signals a mount, which inotify does not report (proc_pid_mounts(5)).
        mounts: File,
        folders: HashMap<WatchDescriptor, PathBuf>,
    }

    impl Watcher {
        pub fn new() -> Option<Self> {
            let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
            Some(Self { inotify, mounts: File::open("/proc/self/mountinfo").ok()?, folders: HashMap::new() })
        }

        /// False if changes in the folder could go unseen.
        pub fn add(&mut self, folder: &Path) -> bool {
            let changes = Flags::IN_CREATE | Flags::IN_DELETE | Flags::IN_MOVE | Flags::IN_ATTRIB;
            match self.inotify.add_watch(folder, changes | Flags::IN_ONLYDIR | Flags::IN_DONT_FOLLOW) {
                Ok(watch) => drop(self.folders.insert(watch, folder.to_owned())),
                // Its parent's watch tells when that changes.
                Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES | Errno::ENAMETOOLONG) => return true,
                Err(_) => return false,
            }
            is_local(folder)
        }

        /// The paths that changed since the last call, or `None` if some were missed. The kernel queues an event
        /// before the call that caused it returns, so the answer is complete.
        pub fn changes(&mut self) -> Option<BTreeSet<PathBuf>> {
            let mut changed = BTreeSet::new();
            poll(&mut [PollFd::new(self.mounts.as_fd(), PollFlags::POLLPRI)], PollTimeout::ZERO)
                .ok()
                .filter(|ready| *ready == 0)?;
            loop {
                let events = match self.inotify.read_events() {
                    Err(Errno::EAGAIN) => return Some(changed),
                    events => events.ok()?,
                };
                for event in events {
                    if event.mask.intersects(Flags::IN_Q_OVERFLOW | Flags::IN_UNMOUNT) {
                        return None;
                    } else if event.mask.contains(Flags::IN_IGNORED) {
                        self.folders.remove(&event.wd);
                    } else if let (Some(folder), Some(name)) = (self.folders.get(&event.wd), event.name) {
                        changed.insert(folder.join(name));
                    }
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod none {
    use std::collections::BTreeSet;
    use std::path::{Path, PathBuf};

    /// Which of its file systems keep exact change times has not been established.
    pub fn is_local(_: &Path) -> bool {
        false
    }

    /// macOS reports changes late, so it is never asked.
    pub enum Watcher {}

    impl Watcher {
        pub fn new() -> Option<Self> {
            None
        }

        pub fn add(&mut self, _: &Path) -> bool {
            match *self {}
        }

        pub fn changes(&mut self) -> Option<BTreeSet<PathBuf>> {
            match *self {}
        }
    }
}
