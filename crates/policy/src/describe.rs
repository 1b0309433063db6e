//! The resolved policy as a user reads it.

use serde_json::{Value, json};

use super::Policy;
use super::credentials::Credential;
use super::pattern::PathPattern;

impl Policy {
    /// The policy in the shape of its file, with every path resolved. It holds names and never a secret's value.
    pub fn describe(&self) -> Value {
        let paths = |rules: &[PathPattern]| rules.iter().map(PathPattern::to_string).collect::<Vec<_>>();
        let protected: Vec<_> = self.protected_names(&self.root).map(|path| self.shown(&path)).collect();
        let toolchains = self.toolchains();
        let shown = |sets: &[&std::collections::BTreeSet<std::path::PathBuf>]| -> Vec<_> {
            sets.iter().copied().flatten().filter(|path| path.exists()).map(|path| path.display().to_string()).collect()
        };
        json!({
            "extends": self.preset,
            "filesystem": {
                "project": self.project,
                "git": self.git,
                "secrets": self.secret_files,
                "read": paths(&self.read),
                "write": paths(&self.write),
                "deny": paths(&self.deny_read),
            },
            "network": {
                "allow": self.network.entries().collect::<Vec<_>>(),
                "ask": self.ask_for_hosts,
                "host_loopback": self.host_loopback,
                "publish": self.published_ports,
            },
            "fetch": { "allow": self.fetch.entries().collect::<Vec<_>>(), "private": self.fetch_private },
            "env": { "pass": self.passed_variables },
            "credentials": {
                "grant": self.credentials.iter().map(|(name, _)| name).collect::<Vec<_>>(),
                "inject": self.injected.iter().map(|injected| &injected.name).collect::<Vec<_>>(),
                "define": self.definitions(),
            },
            "limits": self.limits,
            "sandbox": { "require": self.required_tier },
            "store": self.store,
            "undo": self.undo,
            "hooks": self.hooks,
            "derived": {
                "project_root": self.root.display().to_string(),
                "public_addresses_only": self.public_only,
                "denied_edits": paths(&self.deny_write),
                "needs_approval": { "read": paths(&self.ask_read), "write": paths(&self.ask_write) },
                "denied_commands": self.deny_commands.iter().map(|rule| &rule.rule).collect::<Vec<_>>(),
                "protected": protected,
                "system": shown(&[&toolchains.system]),
                "toolchains": shown(&[&toolchains.read, &toolchains.caches, &toolchains.scrubbed]),
            },
        })
    }

    /// With only the keys that are set.
    fn definitions(&self) -> Value {
        let (mut definitions, unset) = (json!(self.defined_credentials), json!(Credential::default()));
        for keys in definitions.as_object_mut().into_iter().flatten().filter_map(|(_, keys)| keys.as_object_mut()) {
            keys.retain(|key, value| unset[key] != *value);
        }
        definitions
    }

    /// What the user should know that this policy gives away.
    pub fn warnings(&self) -> Vec<String> {
        let credentials = self.credentials.iter();
        let mut warnings: Vec<_> = credentials
            .filter_map(|(name, credential)| {
                Some(format!("credentials.grant {name:?}: {}", credential.warning.as_ref()?))
            })
            .collect();
        let withheld = self.gather_credentials().withheld;
        warnings.extend(withheld.iter().map(|refusal| format!("{} {}", refusal.subject, refusal.reason)));
        if self.host_loopback && cfg!(target_os = "macos") {
            warnings.push("network.host_loopback lets code reach every service on your machine's loopback".into());
        }
        let opens_home = |grant: &&PathPattern| grant.is_literal() && self.host.home.starts_with(&grant.base);
        let wide = self.read.iter().chain(&self.write).filter(opens_home);
        warnings.extend(wide.map(|grant| format!("{} opens your whole home folder, keys included", grant.rule)));
        warnings.extend(self.deny_read.iter().filter_map(|denial| {
            let folders: Vec<_> =
                self.unsearched_by(denial).iter().map(|folder| folder.display().to_string()).collect();
            (!folders.is_empty()).then(|| {
                let (rule, folders) = (&denial.rule, folders.join(", "));
                format!("{rule} hides nothing from code in {folders}; for that, add a rule that starts in the folder")
            })
        }));
        warnings
    }
}
