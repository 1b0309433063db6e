//! The macOS profile for a set-up. It is a pure function, so it is tested on every OS.
//!
//! Later rules win, so exceptions follow the grant that they narrow. But an allow of `file-write*` does not undo a deny
//! of one named operation (srt), so all paths get the same operations, and the rules that pin folders come last.
//! `profiles/base.sb` has the fixed rules, and says where each source that is named here can be found.

mod filters;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use self::filters::{Extent, Spelling};
use crate::plan::{Access, Kind, Plan};
use crate::{Serving, Setup};

/// Chromium grants these three by path.
const READING: &str = "file-read* file-map-executable process-exec";
const WRITING: &str = "file-write* file-link";
/// Up to this many exceptions to one grant are named one by one, which is easier to read.
const FEW: usize = 32;
/// One rule compiles to at most 65,535 bytes, so a long one is split (NixOS/nix#4119, NixOS/nix#12570).
const MAX_RULE_BYTES: usize = 16 << 10;
const MAX_PROFILE_BYTES: usize = 512 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    #[error("the path {0:?} is too long for a profile, whose strings have about 1,000 bytes, or is not UTF-8")]
    Path(PathBuf),
    #[error("the policy singles out more paths than fit in a profile of {} KiB", MAX_PROFILE_BYTES >> 10)]
    TooLarge,
}

/// `program` is this binary, which starts the command from inside the profile.
pub fn profile(setup: &Setup, program: &Path) -> Result<String, ProfileError> {
    let mut profile = Profile(include_str!("../../../../profiles/base.sb").to_owned());
    profile.files(&setup.plan)?;
    profile.private_folders(&setup.private.all())?;
    profile.rule("allow", READING, &[filters::path(program, Extent::Itself)?]);
    profile.network(setup)?;
    profile.pins(setup)?;
    if profile.0.len() > MAX_PROFILE_BYTES { Err(ProfileError::TooLarge) } else { Ok(profile.0) }
}

struct Profile(String);

/// Paths that get the same rules, by the entry that they are exceptions to.
#[derive(Default)]
struct Group<'a>(BTreeMap<(Option<&'a Path>, Spelling), BTreeSet<&'a Path>>);

impl<'a> Group<'a> {
    fn add(&mut self, path: &'a Path, above: Option<&'a Path>, kind: Kind) {
        let spelling = if kind == Kind::Absent { Spelling::Any } else { Spelling::Exact };
        self.0.entry((above.filter(|above| *above != path), spelling)).or_default().insert(path);
    }

    fn filters(&self, extent: Extent) -> Result<Vec<String>, ProfileError> {
        let mut all = Vec::new();
        for ((above, spelling), paths) in &self.0 {
            let paths = Vec::from_iter(paths.iter().copied());
            all.extend(match above.filter(|_| *spelling == Spelling::Any || paths.len() > FEW) {
                Some(folder) => filters::patterns(folder, &paths, *spelling, extent)?,
                None => paths.iter().map(|path| filters::path(path, extent)).collect::<Result<_, _>>()?,
            });
        }
        Ok(all)
    }
}

impl Profile {
    /// Entries at one depth of exceptions never overlap, so they can share their rules.
    fn files(&mut self, plan: &Plan) -> Result<(), ProfileError> {
        let mut groups: BTreeMap<_, Group> = BTreeMap::new();
        for entry in &plan.entries {
            let depth = std::iter::successors(plan.above(entry), |above| plan.above(above)).count();
            let group = groups.entry((depth, entry.access.can_read(), entry.access == Access::Write)).or_default();
            group.add(&entry.path, plan.above(entry).map(|above| above.path.as_path()), entry.kind);
        }
        let verdict = |is_allowed| if is_allowed { "allow" } else { "deny" };
        for ((_, can_read, can_write), group) in groups {
            let filters = group.filters(Extent::AndBelow)?;
            self.rule(verdict(can_read), READING, &filters);
            self.rule(verdict(can_write), WRITING, &filters);
        }
        Ok(())
    }

    /// Code has Unix sockets only here, as a rule cannot tell its own in the project from the host's.
    fn private_folders(&mut self, folders: &[&Path]) -> Result<(), ProfileError> {
        for folder in folders {
            let below = filters::path(folder, Extent::AndBelow)?;
            // The forms are srt's.
            self.rule("allow", "network-bind network-inbound", &[format!("(local unix-socket {below})")]);
            self.rule("allow", "network-outbound", &[format!("(remote unix-socket {below})")]);
            self.rule("allow", &format!("{READING} {WRITING}"), &[below]);
        }
        Ok(())
    }

    fn network(&mut self, setup: &Setup) -> Result<(), ProfileError> {
        for socket in setup.plan.entries.iter().filter(|entry| entry.access == Access::Connect) {
            let socket = filters::path(&socket.path, Extent::Itself)?;
            self.rule("allow", "network-outbound", &[format!("(remote unix-socket {socket})")]);
        }
        let served = match &setup.serving {
            Serving::AnyPort => vec!["*".to_owned()],
            Serving::Ports(ports) => ports.iter().map(u16::to_string).collect(),
        };
        // The only hosts that a filter takes are `localhost` and `*`, and a dual-stack socket matches only `*` (srt).
        let local: Vec<_> = served.iter().map(|port| format!("(local ip \"*:{port}\")")).collect();
        self.rule("allow", "network-bind network-inbound", &local);
        let reached = setup.loopback_ports.iter().map(u16::to_string).chain(served);
        let remote: Vec<_> = reached.map(|port| format!("(remote ip \"localhost:{port}\")")).collect();
        self.rule("allow", "network-outbound", &remote);
        // Go programs check certificates through this service (golang/go#77865). It can fetch addresses that a
        // certificate names, past the proxy (srt), so code has it only while it has a proxy anyway.
        if !setup.loopback_ports.is_empty() {
            self.rule("allow", "mach-lookup", &["(global-name \"com.apple.trustd.agent\")".to_owned()]);
        }
        Ok(())
    }

    /// Renaming a folder would carry what it holds out from under its rule, or bring a protected name in
    /// (anthropic-experimental/sandbox-runtime#8).
    fn pins(&mut self, setup: &Setup) -> Result<(), ProfileError> {
        let (plan, mut pinned) = (&setup.plan, Group::default());
        for entry in &plan.entries {
            for folder in entry.path.ancestors() {
                if let Some(grant) = plan.governing(folder).filter(|grant| grant.access == Access::Write) {
                    pinned.add(folder, Some(&grant.path), entry.kind);
                }
            }
        }
        setup.private.all().into_iter().for_each(|folder| pinned.add(folder, None, Kind::Folder));
        self.rule("deny", "file-write-unlink file-write-create", &pinned.filters(Extent::Itself)?);
        Ok(())
    }

    /// Writes nothing without filters, as such a rule would match everything.
    fn rule(&mut self, verdict: &str, operations: &str, mut filters: &[String]) {
        while !filters.is_empty() {
            let mut bytes = 0;
            let fits = |filter: &&String| {
                bytes += filter.len();
                bytes <= MAX_RULE_BYTES
            };
            let (these, rest) = filters.split_at(filters.iter().take_while(fits).count());
            self.0 += &format!("({verdict} {operations}\n  {})\n", these.join("\n  "));
            filters = rest;
        }
    }
}
