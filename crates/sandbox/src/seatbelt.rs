//! The macOS profile for a set-up. It is a pure function, so it is tested on every OS.
//!
//! Later rules win, which is the plan's own order. But an allow of `file-write*` does not undo a deny of one named
//! operation, so a path's rules always use the same operations, and those that pin folders come last.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::Setup;
use crate::plan::Access;

pub struct Profile {
    pub text: String,
    /// The value of `P0`, `P1` and so on. No path is ever written into the text.
    pub parameters: Vec<PathBuf>,
}

impl Profile {
    /// `program` is this binary, which starts the command from inside the profile.
    pub fn new(setup: &Setup, program: &Path) -> Self {
        let mut profile = Self { text: include_str!("../../../profiles/base.sb").to_owned(), parameters: Vec::new() };
        let plan = &setup.plan;
        let mut pinned = BTreeSet::new();
        for entry in &plan.entries {
            let verdict = |allowed| if allowed { "allow" } else { "deny" };
            let (read, write) = (verdict(entry.access.can_read()), verdict(entry.access == Access::Write));
            let path = profile.parameter(&entry.path);
            profile.rule(format_args!("({read} file-read* file-map-executable (subpath {path}))"));
            profile.rule(format_args!("({write} file-write* (subpath {path}))"));
            if entry.access == Access::Connect {
                profile.rule(format_args!("(allow network-outbound (remote unix-socket (literal {path})))"));
            }
            // Renaming a folder would carry what it holds out from under its rule.
            let is_writable =
                |folder: &&Path| plan.governing(folder).is_some_and(|above| above.access == Access::Write);
            pinned.extend(entry.path.ancestors().filter(is_writable));
        }
        for folder in setup.private.all() {
            let path = profile.parameter(folder);
            profile.rule(format_args!("(allow file-read* file-map-executable file-write* (subpath {path}))"));
            profile.rule(format_args!("(allow network-bind network-inbound (local unix-socket (subpath {path})))"));
            profile.rule(format_args!("(allow network-outbound (remote unix-socket (subpath {path})))"));
            pinned.insert(folder);
        }
        let program = profile.parameter(program);
        profile.rule(format_args!("(allow file-read* file-map-executable (literal {program}))"));
        for port in &setup.loopback_ports {
            profile.rule(format_args!("(allow network-outbound (remote tcp \"localhost:{port}\"))"));
        }
        for folder in pinned {
            let path = profile.parameter(folder);
            profile.rule(format_args!("(deny file-write-unlink file-write-create (literal {path}))"));
        }
        profile
    }

    fn parameter(&mut self, path: &Path) -> String {
        self.parameters.push(path.to_owned());
        format!("(param \"P{}\")", self.parameters.len() - 1)
    }

    fn rule(&mut self, rule: std::fmt::Arguments) {
        writeln!(self.text, "{rule}").expect("writing to a string cannot fail");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{Entry, Kind, Plan};
    use crate::{PrivateFolders, Tier};

    const PROJECT: &str = "/work/a\") (allow default) (\"";

    /// The run's own rules, with each parameter shown as `<path>`.
    fn rules(loopback_ports: Vec<u16>) -> (String, Vec<String>) {
        let entry = |name: &str, kind, access| {
            let path = Path::new(PROJECT).join(name).components().collect();
            Entry { path, kind, access, identity: Default::default(), reason: None }
        };
        let entries = vec![
            entry("", Kind::Folder, Access::Write),
            entry(".mcp.json", Kind::Absent, Access::Read),
            entry("api/.env", Kind::File, Access::Hidden),
        ];
        let [tmp, home, cache, run] = ["/s/tmp", "/s/home", "/s/cache", "/s/run"].map(PathBuf::from);
        let setup = Setup {
            tier: Tier::Seatbelt,
            landlock_abi: 0,
            broker: false,
            judges_reads: false,
            loopback_redirects: Vec::new(),
            has_resolver: false,
            plan: Plan { entries, ..Plan::default() },
            private: PrivateFolders { tmp, home, cache, run },
            cache_layers: None,
            limits: Default::default(),
            loopback_ports,
        };
        let profile = Profile::new(&setup, Path::new("/bin/ctxbox"));
        let show = |line: &str| {
            profile.parameters.iter().enumerate().fold(line.to_owned(), |line, (at, path)| {
                line.replace(&format!("(param \"P{at}\")"), &format!("<{}>", path.display()).replace(PROJECT, "app"))
            })
        };
        (profile.text.clone(), profile.text.lines().map(show).collect())
    }

    #[test]
    fn a_path_never_becomes_profile_text() {
        let (text, _) = rules(Vec::new());
        assert!(text.contains("(deny default)") && !text.contains("(allow default)") && !text.contains("/work"));
    }

    #[test]
    fn exceptions_follow_the_grant_that_they_narrow() {
        let (_, rules) = rules(Vec::new());
        let at =
            |rule: &str| rules.iter().position(|line| line == rule).unwrap_or_else(|| panic!("{rule}\n{rules:#?}"));
        let grant = at("(allow file-write* (subpath <app>))");
        assert!(grant < at("(deny file-write* (subpath <app/.mcp.json>))"));
        assert!(grant < at("(deny file-read* file-map-executable (subpath <app/api/.env>))"));
        assert!(grant < at("(deny file-write-unlink file-write-create (literal <app/api>))"));
    }

    #[test]
    fn only_the_given_ports_are_reachable() {
        assert!(!rules(Vec::new()).0.contains("localhost"));
        assert!(rules(vec![8080]).0.contains("(remote tcp \"localhost:8080\")"));
    }
}
