//! What was refused and why, with the command that would allow it.

use std::fmt;
use std::path::PathBuf;

use super::GitAccess;

/// Displays as the reply's `sandbox:` line, which ends with the remedy's command.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct Refusal {
    /// The path, host, variable or command.
    pub subject: String,
    pub reason: String,
    /// `None` for a secret, a protected name, a denial of the user's, and whatever no grant would open.
    pub remedy: Option<Remedy>,
}

/// The grant that would lift a refusal.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    /// An entry of `network.allow`.
    Host(String),
    /// An absolute path, which is never a glob.
    Read(PathBuf),
    Write(PathBuf),
    Env(String),
    /// An entry of `network.publish`.
    Port(u16),
    Git(GitAccess),
    Credential(String),
}

impl Refusal {
    pub fn new(subject: impl ToString, reason: impl ToString) -> Self {
        Self { subject: subject.to_string(), reason: reason.to_string(), remedy: None }
    }

    pub fn with_remedy(self, remedy: impl Into<Option<Remedy>>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }

    /// The `ctxbox allow` command that lifts this refusal.
    pub fn command(&self) -> Option<String> {
        self.remedy.as_ref()?.command()
    }

    /// The line without its `sandbox:` prefix.
    pub fn explanation(&self) -> String {
        let fix = self.command().map(|command| format!(". The user can run: {command}"));
        format!("{} {}{}", self.subject, self.reason, fix.unwrap_or_default())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "sandbox: {}", self.explanation())
    }
}

impl Remedy {
    /// The first argument of `ctxbox allow`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Host(_) => "host",
            Self::Read(_) => "read",
            Self::Write(_) => "write",
            Self::Env(_) => "env",
            Self::Port(_) => "port",
            Self::Git(_) => "git",
            Self::Credential(_) => "credential",
        }
    }

    /// The value as a policy file and `ctxbox allow` take it, with a path's glob characters escaped.
    ///
    /// Code chooses the names that it is refused. So there is no value for a name that would grant more than itself,
    /// or that would not look in a terminal like what it is.
    pub fn value(&self) -> Option<String> {
        let value = match self {
            Self::Read(path) | Self::Write(path) => crate::pattern::escape(path.to_str()?),
            Self::Host(name) | Self::Env(name) | Self::Credential(name) if name.contains('*') => return None,
            Self::Host(name) | Self::Env(name) | Self::Credential(name) => name.clone(),
            Self::Port(port) => port.to_string(),
            Self::Git(access) => access.name().to_owned(),
        };
        let is_invisible = |letter: char| {
            letter.is_control()
                || matches!(letter, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
        };
        (!value.contains(is_invisible) && !value.starts_with('-') && value.trim() == value).then_some(value)
    }

    pub fn command(&self) -> Option<String> {
        Some(format!("ctxbox allow {} {}", self.kind(), shlex::try_quote(&self.value()?).ok()?))
    }
}

impl GitAccess {
    fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_the_command_back_as_one_literal_value() {
        for (path, value) in [
            ("/data/a.txt", "/data/a.txt"),
            ("/data/it's $(id); `id` !x", "/data/it's $(id); `id` !x"),
            ("/data/*/[a]", r"/data/\*/\[a]"),
        ] {
            let command = Remedy::Read(path.into()).command().unwrap();
            let script = format!("ctxbox() {{ printf '%s|' \"$@\"; }}; {command}");
            let said = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
            assert_eq!(String::from_utf8(said).unwrap(), format!("allow|read|{value}|"));
        }
    }

    #[test]
    fn a_name_that_would_mislead_gets_no_command() {
        for remedy in [
            Remedy::Read("/a\nrm b".into()),
            Remedy::Write("/a\u{202e}b".into()),
            Remedy::Read("/a ".into()),
            Remedy::Host("*".into()),
            Remedy::Env("--global".into()),
        ] {
            assert_eq!(remedy.command(), None, "{remedy:?}");
        }
    }
}
