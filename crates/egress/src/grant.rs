//! What to add to one run's sandbox, so that it has the hosts and credentials that the policy gives it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::certificates;
use crate::inject::Handout;
use crate::proxy::{Entrance, Record, Redirect};
use crate::session::Share;
use ctxbox_policy::host::Host;
use ctxbox_policy::{Policy, Refusal};
use ctxbox_sandbox::greeting::Proxy;

/// `ALL_PROXY` is an `http://` URL too, since Python's clients fail on a SOCKS one without an extra package.
const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
/// The sandbox's own servers, and the forwarded ports.
const LOOPBACK: &str = "localhost,.localhost,127.0.0.1,127.0.0.0/8,0.0.0.0,::1";

/// Keeps the run's proxy open. Dropping it closes the run's connections.
#[derive(Default)]
pub struct Grant {
    pub env: Vec<(String, String)>,
    /// Paths below `$HOME`, with their content.
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
    pub replaced_files: Vec<(PathBuf, Vec<u8>)>,
    /// Real paths.
    pub readable: Vec<PathBuf>,
    /// As the tool spells them, which may be through a link.
    pub sockets: Vec<PathBuf>,
    /// For a sandbox that shares the host's loopback.
    pub loopback_ports: Vec<u16>,
    /// There too: a port that code may ask for, and the one that it reaches instead.
    pub loopback_redirects: Vec<(u16, u16)>,
    /// There too, with a broker.
    pub proxy: Option<Proxy>,
    /// The values that must not appear in the output.
    pub secrets: Vec<String>,
    /// The authorities that code must trust while a credential is injected, in PEM.
    pub(crate) certificates: Option<String>,
    /// What the policy gives, but had to be left out.
    pub(crate) withheld: Vec<Refusal>,
    pub(crate) record: Arc<Record>,
    pub(crate) entrance: Option<Entrance>,
    pub(crate) redirects: Vec<Redirect>,
    pub(crate) share: Option<Share>,
}

impl Grant {
    /// Each file, variable, host or request that this run was refused so far.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.record.refusals().into_iter().map(Refusal::from).chain(self.withheld.iter().cloned()).collect()
    }

    /// How many connections the proxy has made for this run, by `host:port`.
    pub fn hosts_reached(&self) -> BTreeMap<String, u64> {
        self.record.connections()
    }

    /// A file to put where code can read it, and the variables that are to hold its path.
    pub fn certificate_file(&self) -> Option<(&[u8], &'static [&'static str])> {
        Some((self.certificates.as_ref()?.as_bytes(), &certificates::FILE_VARIABLES))
    }

    /// `carries_loopback` sends requests for this machine through the proxy too.
    pub(crate) fn name_proxy(&mut self, entrance: Entrance, carries_loopback: bool) {
        let password = entrance.password().filter(|_| self.proxy.is_none());
        let login = password.map(|password| format!("ctxbox:{password}@")).unwrap_or_default();
        let (url, direct) =
            (format!("http://{login}{}", entrance.address), if carries_loopback { "" } else { LOOPBACK });
        for (name, value) in PROXY_VARIABLES.map(|name| (name, url.as_str())).into_iter().chain([("NO_PROXY", direct)])
        {
            self.env.extend([name.to_owned(), name.to_lowercase()].map(|name| (name, value.to_owned())));
        }
        self.secrets.extend(password.map(str::to_owned));
        self.entrance = Some(entrance);
    }

    pub(crate) fn pass_certificate_settings(&mut self, host: &Host, policy: &Policy) {
        for (name, path) in certificates::settings(host) {
            let real = policy.trusted_path(path);
            self.env.push((name.to_owned(), real.as_deref().unwrap_or(path).to_string_lossy().into_owned()));
            self.readable.extend(real.filter(|real| policy.check_read(real).is_err()));
        }
    }

    pub(crate) fn add_stand_ins(&mut self, handout: Handout) {
        self.env.extend(handout.variables);
        self.home_files.retain(|(granted, _)| handout.home_files.iter().all(|(place, _)| place != granted));
        self.home_files.extend(handout.home_files);
        // As `git -c` passes settings to its children.
        let quote = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
        let settings: Vec<_> =
            handout.git_settings.iter().map(|(key, value)| quote(&format!("{key}={value}"))).collect();
        if !settings.is_empty() {
            self.env.push(("GIT_CONFIG_PARAMETERS".into(), settings.join(" ")));
        }
    }
}
