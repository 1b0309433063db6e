//! `install --confine-shell`: a wrapper that starts [`crate::agents::shell`], and the client's setting that names it.
//!
//! Only a setting that takes effect after the client's permission check will do. A hook can rewrite a command too, but
//! the user's rules then match the rewritten text, and a hook that fails lets the original run.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::clients::Client;
use super::entries::Entry;
use super::target::{Body, Target, locate, parse};
use super::{InstallError, Scope, files};
use ctxbox_policy::host::Host;

const WRAPPER_NAME: &str = "ctxbox-shell";
const WRAPPER_COMMAND: &str = "exec ctxbox __shell CLIENT ";
const PLAIN_WRAPPER: &str = include_str!("../../../integrations/shims/shell.sh");

struct Way {
    client: &'static str,
    /// The settings files, as [`super::clients::Part`] spells them.
    user: &'static [&'static str],
    project: &'static [&'static str],
    key: &'static str,
    /// Where the wrapper goes in a project. It is a protected name.
    project_folder: &'static str,
    wrapper: &'static str,
}

static WAYS: [Way; 3] = [
    Way {
        client: "claude-code",
        user: &["${CLAUDE_CONFIG_DIR:-~/.claude}/settings.json"],
        project: &[".claude/settings.json"],
        key: "env.CLAUDE_CODE_SHELL_PREFIX",
        project_folder: ".claude",
        wrapper: include_str!("../../../integrations/shims/claude-shell.sh"),
    },
    Way {
        client: "opencode",
        user: &[
            "${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.jsonc",
            "${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.json",
        ],
        project: &["opencode.jsonc", "opencode.json"],
        key: "shell",
        project_folder: ".opencode",
        wrapper: PLAIN_WRAPPER,
    },
    Way {
        client: "pi",
        user: &["${PI_CODING_AGENT_DIR:-~/.pi/agent}/settings.json"],
        project: &[".pi/settings.json"],
        key: "shellPath",
        project_folder: ".pi",
        wrapper: PLAIN_WRAPPER,
    },
];

pub const ADVICE: &str = "From its next start, its shell commands run under your policy, without your shell's aliases and \
                          functions. Its file tools stay unconfined.";

pub fn is_wrapper(path: &str) -> bool {
    Path::new(path).ends_with(WRAPPER_NAME)
}

/// The clients that have a way, for a message.
pub(super) fn clients() -> String {
    WAYS.each_ref().map(|way| way.client).join(", ")
}

/// One client's confinement in one scope.
pub(super) struct Confinement {
    way: &'static Way,
    settings: PathBuf,
    wrapper: PathBuf,
}

impl Confinement {
    pub fn of(host: &Host, client: &Client, scope: Scope) -> Option<Self> {
        let way = WAYS.iter().find(|way| way.client == client.id)?;
        let settings = locate(host, (way.user, way.project), scope)?;
        let wrapper = match scope {
            Scope::User => settings.with_file_name(WRAPPER_NAME),
            Scope::Project(root) => root.join(way.project_folder).join(WRAPPER_NAME),
        };
        Some(Self { way, settings, wrapper })
    }

    fn keys(&self) -> Vec<String> {
        self.way.key.split('.').map(String::from).collect()
    }

    /// What the client's setting says now.
    fn named_shell(&self) -> Option<String> {
        let document = parse(&self.settings, &files::read(&self.settings).ok()??).ok()?;
        document.get(&self.keys())?.as_str().filter(|shell| !shell.is_empty()).map(String::from)
    }

    pub fn is_installed(&self) -> bool {
        self.named_shell().is_some_and(|shell| is_wrapper(&shell))
    }

    pub fn has_left_anything(&self) -> bool {
        self.is_installed() || self.wrapper.exists()
    }

    /// The wrapper that the setting names, if it cannot be started.
    pub fn missing_wrapper(&self) -> Option<String> {
        let can_start =
            |path: &str| Path::new(path).metadata().is_ok_and(|found| found.permissions().mode() & 0o100 != 0);
        self.named_shell().filter(|shell| is_wrapper(shell) && !can_start(shell))
    }

    /// Refuses to take the place of a shell or prefix of the user's.
    pub fn check_free(&self, host: &Host) -> Result<(), InstallError> {
        let variable = self.way.key.strip_prefix("env.");
        let is_users = |shell: &str| !is_wrapper(shell);
        if self.named_shell().is_some_and(|shell| is_users(&shell)) {
            return Err(InstallError::ShellTaken(format!("`{}` in {}", self.way.key, self.settings.display())));
        }
        if let Some(name) = variable.filter(|name| host.variable(name).is_some_and(is_users)) {
            return Err(InstallError::ShellTaken(format!("the variable {name}")));
        }
        // Claude Code takes what follows " -" for flags.
        match self.wrapper.to_str() {
            Some(path) if !path.contains(" -") => Ok(()),
            _ => Err(InstallError::WrapperPath(self.wrapper.clone())),
        }
    }

    /// The wrapper comes first, so that the setting never names a file that is not there yet.
    pub fn add_to(&self, targets: &mut Vec<Target>, program: &str) {
        let target =
            |path: &Path, body| Target { path: path.to_owned(), holds: vec!["shell"], body, program: program.into() };
        let quoted = shlex::try_quote(program).expect("a path holds no NUL byte");
        let command = format!("exec {quoted} {} {} ", crate::agents::shell::MODE, self.way.client);
        targets.insert(0, target(&self.wrapper, Body::Script(self.way.wrapper.replace(WRAPPER_COMMAND, &command))));
        let entry = Entry::Shell { keys: self.keys(), wrapper: self.wrapper.to_string_lossy().into_owned() };
        target(&self.settings, Body::Entries(vec![entry])).join(targets);
    }
}

/// A wrapper that a client's settings name in vain. OpenCode would run the command in an ordinary shell instead.
pub fn missing_wrapper(host: &Host, client: &Client, root: &Path) -> Option<String> {
    [Scope::User, Scope::Project(root)]
        .into_iter()
        .find_map(|scope| Confinement::of(host, client, scope)?.missing_wrapper())
}
