//! Puts the broker's records into words, and sets the routine ones apart.

use std::net::SocketAddr;
use std::path::Path;

use ctxbox_policy::{Policy, Refusal, Remedy};
use ctxbox_sandbox::plan::{Access, Kind};
use ctxbox_sandbox::{GitRule, Output, Refused};

use super::words::{quoted, words};
use super::{Evidence, Refusals};

/// Where programs keep state that they can do without.
const SHARED_STATE: [&str; 6] = ["/tmp", "/var", "/run", "/dev", "/proc", "/sys"];

pub(super) fn sort(evidence: &Evidence) -> Refusals {
    let (mut refusals, mut names) = (Refusals::default(), Vec::<&str>::new());
    for refused in evidence.refused {
        let judged = match refused {
            Refused::Read(path) => evidence.read(path),
            Refused::Absent(path) => evidence.absent(path).map(|refusal| (refusal, evidence.is_spoken_of(path))),
            Refused::Write(path) => evidence.write(path),
            Refused::NewFolder(path) => {
                evidence.write(path).map(|(refusal, is_told)| (of_folder(refusal, path), is_told))
            }
            Refused::Move(path) => evidence.moved(path).map(|refusal| (refusal, true)),
            Refused::Git(path, rule) => Some((evidence.run.policy.refusal(path, git_reason(*rule)), true)),
            Refused::Socket(path) => {
                let refusal = evidence.run.policy.refusal(path, "is a socket of the host, which code may not use");
                Some((refusal, !evidence.is_shared_state(path) || evidence.is_spoken_of(path)))
            }
            Refused::Connect(address) => evidence.connection(*address).map(|refusal| (refusal, true)),
            // The resolver goes on to try the name in each search domain.
            Refused::Lookup(name) if names.iter().any(|asked| name.starts_with(&format!("{asked}."))) => None,
            Refused::Lookup(name) => {
                names.push(name);
                // Programs look up the machine's own name, and carry on without it.
                Some((evidence.lookup(name), name.contains('.') || evidence.failed))
            }
            Refused::Tracing => {
                let reason = "could keep it from being ended; start the program under the tracer";
                Some((Refusal::new("attaching to a process that is not the tracer's child", reason), true))
            }
            Refused::Call(call) => {
                let reason = "is refused under every policy; turn off the program's own sandbox";
                Some((Refusal::new(format!("making a namespace or a new root ({call})"), reason), evidence.failed))
            }
        };
        if let Some((refusal, is_told)) = judged {
            if is_told { &mut refusals.told } else { &mut refusals.routine }.push(refusal);
        }
    }
    refusals
}

/// A slash at the end of a grant has the missing path made as a folder, whatever its name suggests.
fn of_folder(mut refusal: Refusal, folder: &Path) -> Refusal {
    if let Some(Remedy::Write(path)) = &mut refusal.remedy
        && path.file_name() == folder.file_name()
    {
        path.push("");
    }
    refusal
}

fn git_reason(rule: GitRule) -> &'static str {
    match rule {
        GitRule::History => "holds git's history, which code can add to but not remove or rewrite",
        GitRule::Index => "can only be replaced whole, as git does it, and by one with no table of offsets",
        GitRule::Special => "would be a link or a pipe in git's folder, through which the user's git would write",
        GitRule::Lock => {
            "is held by a git outside this run; wait for it, or if none is running, ask the user to remove it"
        }
        GitRule::Hidden => "is hidden, so it cannot be staged",
        GitRule::Settings => {
            "can make the user's git run a program, so only what it says of branches and the author may change"
        }
        GitRule::Credentials => {
            "holds a credential, so code cannot change it at all; the user can make the change, or keep the credential \
             elsewhere"
        }
        GitRule::Nested => {
            "is a repository of its own, whose settings the user's git would obey once it is staged; ignore it, or leave \
             it to the user"
        }
    }
}

impl Evidence<'_> {
    /// Whether the code or a complaint names the path. Where a terminal took the output, a failure has to do.
    fn is_spoken_of(&self, path: &Path) -> bool {
        // Tools list each folder above the project in passing.
        if self.run.caller.state.project.root.starts_with(path) && !self.failed || path.parent().is_none() {
            return false;
        }
        let is_it = |word: &str| Path::new(word.trim_end_matches([':', '.'])).file_name() == path.file_name();
        let mut texts = self.complaints.iter().map(|complaint| complaint.line.as_str()).chain([self.code]);
        texts.any(|text| words(text).chain(quoted(text)).any(is_it))
            || (self.failed && self.run.sandbox.output == Output::Inherited && !self.is_shared_state(path))
    }

    fn is_shared_state(&self, path: &Path) -> bool {
        let state = &self.run.caller.state;
        let is_users = path.starts_with(&state.project.root) || path.starts_with(&state.host.home);
        !is_users && SHARED_STATE.iter().any(|folder| path.starts_with(folder))
    }

    /// In or beside what is granted for reading, where tools keep their locks and records of use.
    fn is_with_a_toolchain(&self, path: &Path) -> bool {
        let (plan, state) = (self.run.plan(), &self.run.caller.state);
        let is_users = |folder: &&Path| state.project.root.starts_with(folder) || state.host.home.starts_with(folder);
        let beside = path.parent().filter(|folder| !is_users(folder)).into_iter().flat_map(|folder| plan.below(folder));
        plan.governing(path).into_iter().chain(beside).any(|entry| entry.access.can_read())
    }

    fn read(&self, path: &Path) -> Option<(Refusal, bool)> {
        let (policy, plan) = (&self.run.policy, self.run.plan());
        // Under another name, the broker knows a hidden file by its inode.
        let other_name = || policy.refusal(path, "is another name of a hidden file");
        let refusal = policy.why(plan, &self.on_host(path)?, false).err().unwrap_or_else(other_name);
        // It reads as empty, so nothing else would show that it was wanted.
        let is_silent =
            plan.entry(path).is_some_and(|entry| entry.access == Access::Hidden && entry.kind != Kind::Folder);
        let is_in_project = path.starts_with(&self.run.caller.state.project.root);
        Some((refusal, (is_silent && is_in_project) || self.is_spoken_of(path)))
    }

    /// A refusal only if the host has the path, and code may not read it.
    fn absent(&self, path: &Path) -> Option<Refusal> {
        let meant = self.on_host(path)?.canonicalize().ok()?;
        let is_kernels = ["/proc", "/sys", "/dev"].iter().any(|top| meant.starts_with(top));
        self.run.policy.why(self.run.plan(), &meant, false).err().filter(|_| !is_kernels)
    }

    fn write(&self, path: &Path) -> Option<(Refusal, bool)> {
        // Git changes a file by way of a lock file, and locks its index just in case it has something to save.
        let is_git_lock =
            path.extension().is_some_and(|ending| ending == "lock") && path.iter().any(|part| part == ".git");
        let meant = if is_git_lock { path.with_extension("") } else { self.on_host(path)? };
        let meant = Policy::final_name(&meant).unwrap_or(meant);
        let is_in_project = path.starts_with(&self.run.caller.state.project.root);
        let is_installed = !is_in_project && self.is_with_a_toolchain(path);
        let is_beside = |word: &str| Path::new(word).parent() == path.parent();
        // A temporary name is often given only as its pattern.
        let is_quoted = self.complaints.iter().any(|complaint| quoted(&complaint.line).any(is_beside));
        let is_blamed = self.failed
            && (is_quoted || path.to_str().is_some_and(|path| self.last_words.iter().any(|end| end.contains(path))));
        let is_routine = if is_git_lock {
            !self.failed && meant.ends_with("index")
        } else {
            is_installed || self.is_shared_state(path)
        };
        Some((self.write_refusal(&meant)?, !is_routine || is_blamed || self.is_spoken_of(path)))
    }

    fn moved(&self, path: &Path) -> Option<Refusal> {
        let (policy, plan) = (&self.run.policy, self.run.plan());
        let Some(inner) = plan.below(path).find_map(|entry| policy.why(plan, &entry.path, true).err()) else {
            let outer = policy.why(plan, &self.on_host(path.parent()?)?, true).err()?;
            return Some(
                policy.refusal(path, format!("cannot be moved or removed, because {} {}", outer.subject, outer.reason)),
            );
        };
        Some(policy.refusal(path, format!("cannot be moved or replaced, because {} {}", inner.subject, inner.reason)))
    }

    fn is_listed(&self, host: &str, port: Option<u16>) -> bool {
        self.run.policy.network.rule_for(host, port).is_some()
    }

    fn connection(&self, address: SocketAddr) -> Option<Refusal> {
        let (ip, port) = (address.ip().to_canonical(), address.port());
        if !ip.is_loopback() && !ip.is_unspecified() {
            return Some(
                self.unreachable(&SocketAddr::new(ip, port).to_string(), self.is_listed(&ip.to_string(), Some(port))),
            );
        }
        // The sandbox is the cause only if something listens on the host. On a published port, that is ctxbox.
        let is_published = self.run.policy.published_ports.contains(&port);
        let is_served = !is_published && ctxbox_egress::listening().iter().any(|server| server.port() == port);
        let (subject, reason) = (format!("127.0.0.1:{port}"), "is a service of the host, and not in network.allow");
        let refusal = Refusal::new(&subject, reason).with_remedy(Remedy::Host(subject));
        (is_served && !self.is_listed("127.0.0.1", Some(port))).then_some(refusal)
    }

    fn lookup(&self, name: &str) -> Refusal {
        self.unreachable(name, self.is_listed(name, None))
    }

    fn unreachable(&self, host: &str, is_listed: bool) -> Refusal {
        if is_listed {
            return Refusal::new(host, "is allowed, but only through $HTTPS_PROXY, which this program did not use");
        }
        Refusal::new(host, "is out of reach, as it is not in network.allow").with_remedy(Remedy::Host(host.into()))
    }
}
