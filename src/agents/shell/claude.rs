//! What is particular to Claude Code, which gives `CLAUDE_CODE_SHELL_PREFIX` a script around the model's command.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::state_folder;
use crate::agents::install::confine::is_wrapper;
use ctxbox_policy::host::Host;
use ctxbox_sandbox::paths::create_private_dir;

/// The script's last step writes the working folder to the file that follows, which is how a `cd` lasts.
const LAST_STEP: &str = " && pwd -P >| ";
/// Ends its first step, which loads the user's aliases and functions from a file outside the sandbox.
const FIRST_STEP_END: &str = " 2>/dev/null || true && ";

#[derive(Debug, PartialEq)]
pub(super) struct Call<'a> {
    /// Without the steps that reach outside the sandbox.
    pub script: &'a str,
    /// What the model wrote, or else the whole script.
    pub command: String,
    pub folder_file: Option<PathBuf>,
}

impl<'a> Call<'a> {
    pub fn plain(script: &'a str) -> Self {
        Self { script, command: script.to_owned(), folder_file: None }
    }

    pub fn parse(whole: &'a str) -> Self {
        let split = whole.rsplit_once(LAST_STEP).and_then(|(script, word)| Some((script, folder_file(word)?)));
        let Some((script, file)) = split else { return Self::plain(whole) };
        let after_snapshot = script.split_once(FIRST_STEP_END).filter(|(first, _)| first.starts_with("source "));
        let script = after_snapshot.map_or(script, |(_, rest)| rest);
        let words = shlex::split(script).unwrap_or_default();
        let command = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [.., "eval", command, "<", "/dev/null"] | [.., "eval", command] => command.to_owned(),
            _ => script.to_owned(),
        };
        Self { script, command, folder_file: Some(file) }
    }

    /// This write is not confined, so it never touches a file that exists.
    pub fn report_folder(&self, folder: &OsStr) -> io::Result<()> {
        let Some(file) = &self.folder_file else { return Ok(()) };
        File::create_new(file)?.write_all(&[folder.as_bytes(), b"\n"].concat())
    }
}

fn folder_file(word: &str) -> Option<PathBuf> {
    let [file] = <[String; 1]>::try_from(shlex::split(word)?).ok()?;
    let name = file.rsplit('/').next()?;
    (file.starts_with('/') && (name.ends_with("-cwd") || name.starts_with("cwd-"))).then(|| PathBuf::from(&file))
}

/// Claude Code names the project to hooks but not to commands, whose working folder follows the model's `cd`.
pub fn remember_project(host: &Host, session: &str, root: &Path) -> io::Result<()> {
    let (file, root) = (record(host, session), root.as_os_str().as_bytes());
    if !host.variable("CLAUDE_CODE_SHELL_PREFIX").is_some_and(is_wrapper)
        || fs::read(&file).is_ok_and(|old| old == root)
    {
        return Ok(());
    }
    create_private_dir(&state_folder(host))?;
    let mut new = tempfile::NamedTempFile::new_in(state_folder(host))?;
    new.write_all(root)?;
    Ok(new.persist(file).map(drop)?)
}

/// Claude Code's program is also ripgrep, which its shell offers through a function in the file that is left out.
pub(super) fn ripgrep(host: &Host) -> Option<String> {
    host.variable("CLAUDE_CODE_EXECPATH").filter(|program| !program.ends_with("/node")).map(String::from)
}

pub(super) fn project_of_session(host: &Host) -> Option<PathBuf> {
    let root = fs::read(record(host, host.variable("CLAUDE_CODE_SESSION_ID")?)).ok()?;
    Some(OsString::from_vec(root).into())
}

fn record(host: &Host, session: &str) -> PathBuf {
    state_folder(host).join(format!("{}.project", hex::encode(&Sha256::digest(session)[..8])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_models_text_cannot_name_the_file_that_is_written_outside() {
        let command = "echo x && pwd -P >| /home/me/planted-cwd";
        let whole = format!(
            "source /s.sh 2>/dev/null || true && eval '{command}' < /dev/null && pwd -P >| '/t m/claude-1-cwd'"
        );
        let script = format!("eval '{command}' < /dev/null");
        let expected = Call { script: &script, command: command.into(), folder_file: Some("/t m/claude-1-cwd".into()) };
        assert_eq!(Call::parse(&whole), expected);
        for unknown in [script.as_str(), "true && pwd -P >| /home/me/.bashrc"] {
            assert_eq!(Call::parse(unknown), Call::plain(unknown));
        }
    }
}
