//! Finds and measures a run's processes in `/proc`.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use procfs::process::{Process, Stat};

use crate::usage::{TreeUsage, Unnamed};
use nix::unistd::Pid;

pub struct Tree {
    /// As `/proc` numbers it, which in a container may not be as its own namespace does.
    supervisor: i32,
    members: Vec<i32>,
    /// Processes that were found not to descend from the supervisor, which stays so while they live.
    outsiders: HashSet<i32>,
}

impl Tree {
    /// All that descends from this process, which adopts the run's orphans.
    pub fn around(_command: Pid) -> Self {
        let supervisor = Process::myself().map_or(std::process::id().cast_signed(), |own| own.pid);
        Self { supervisor, members: Vec::new(), outsiders: HashSet::new() }
    }

    /// The name of each process, and its state as ps(1) spells it.
    pub fn states(&mut self) -> Vec<(String, char)> {
        self.find_members().into_iter().map(|member| (member.comm, member.state)).collect()
    }

    pub fn measure(&mut self, memory_limit: u64) -> TreeUsage {
        let members = self.find_members();
        self.members = members.iter().map(|member| member.pid).collect();
        let resident = |member: &Stat| member.rss * procfs::page_size();
        let mut memory_bytes = members.iter().map(resident).sum();
        // Resident sizes count shared pages and mapped files many times over. The exact figure is slower to get.
        if memory_bytes > memory_limit {
            memory_bytes = members.iter().map(|member| own_memory(member.pid).unwrap_or(resident(member))).sum();
        }
        TreeUsage { tasks: members.iter().map(|member| member.num_threads.unsigned_abs()).sum(), memory_bytes }
    }

    fn find_members(&mut self) -> Vec<Stat> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let all: HashSet<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        self.outsiders.retain(|process| all.contains(process));
        let mut children: HashMap<i32, Vec<Stat>> = HashMap::new();
        for stat in all.difference(&self.outsiders).filter_map(|process| Process::new(*process).ok()?.stat().ok()) {
            children.entry(stat.ppid).or_default().push(stat);
        }
        let mut below = |top: Vec<i32>| {
            let mut found: Vec<Stat> = top.iter().filter_map(|parent| children.remove(parent)).flatten().collect();
            let mut next = 0;
            while let Some(parent) = found.get(next).map(|process| process.pid) {
                found.extend(children.remove(&parent).unwrap_or_default());
                next += 1;
            }
            found
        };
        let members = below(vec![self.supervisor]);
        // One whose parent ended during the scan belongs to neither side yet, and is looked at again.
        let outsiders = below(self.outsiders.iter().copied().chain([0]).collect());
        self.outsiders.extend(outsiders.iter().map(|process| process.pid));
        members
    }

    pub fn unnamed_files(&self) -> Unnamed {
        let folders = self.members.iter().filter_map(|member| std::fs::read_dir(format!("/proc/{member}/fd")).ok());
        let (mut unnamed, mut seen) = (Unnamed::default(), HashSet::new());
        for descriptor in folders.flatten().flatten().map(|entry| entry.path()) {
            let Ok(found) = descriptor.metadata() else { continue };
            if found.is_file() && found.nlink() == 0 && seen.insert((found.dev(), found.ino())) {
                let is_memory =
                    descriptor.read_link().is_ok_and(|name| name.as_os_str().as_bytes().starts_with(b"/memfd:"));
                *if is_memory { &mut unnamed.in_memory } else { &mut unnamed.on_disk } += found.blocks() * 512;
            }
        }
        unnamed
    }
}

/// The process's share of memory that no file backs.
fn own_memory(process: i32) -> Option<u64> {
    let rollup = Process::new(process).ok()?.smaps_rollup().ok()?;
    let sizes = &rollup.memory_map_rollup.0.first()?.extension.map;
    Some(sizes.get("Pss_Anon")? + sizes.get("Pss_Shmem")?)
}
