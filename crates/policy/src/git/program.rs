//! Runs the host's git, unconfined, for commands that only read and that start no other program.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crate::Policy;
use crate::plan::PlanError;
use crate::system::SYSTEM;
use ctxbox_sandbox::paths::real_path;

/// Git waits for ever on a settings file that is a FIFO, or that lies on a mount which does not answer.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

impl Policy {
    /// A git that code cannot have supplied. PATH alone will not do: a folder on it, such as an activated `.venv/bin`,
    /// may have been writable when some other folder was the project.
    pub fn host_git(&self) -> Option<PathBuf> {
        let installed = SYSTEM.git_folders.iter().map(|folder| folder.join("git"));
        let is_stored =
            |git: &PathBuf| git.ends_with("git") && SYSTEM.stores.iter().any(|store| git.starts_with(store));
        let stored = self.host.search_path().map(|folder| real_path(&folder.join("git"))).filter(is_stored);
        let is_safe = |git: &PathBuf| ![git, &real_path(git)].iter().any(|path| self.is_untrusted_ground(path));
        installed.chain(stored).find(|git| git.is_file() && is_safe(git))
    }
}

/// With no git, or one that refuses the folder, the output is empty.
pub(super) fn run(policy: &Policy, arguments: &[&str], paths: &[&Path]) -> Result<Vec<u8>, PlanError> {
    let Some(git) = policy.host_git() else { return Ok(Vec::new()) };
    let kept = |(name, _): &(&str, &str)| matches!(*name, "HOME" | "XDG_CONFIG_HOME" | "GIT_CONFIG_GLOBAL");
    let mut command = Command::new(git);
    command.args(["-c", "safe.directory=*"]).args(arguments).args(paths).current_dir(&policy.root);
    command.env_clear().envs(policy.host.variables().filter(kept));
    let Ok(mut git) = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn() else {
        return Ok(Vec::new());
    };
    let (mut stdout, (send, receive)) = (git.stdout.take().expect("it was piped"), mpsc::channel());
    std::thread::spawn(move || {
        let mut output = Vec::new();
        stdout.read_to_end(&mut output).map(|_| send.send(output))
    });
    match receive.recv_timeout(PATIENCE) {
        Ok(output) => Ok(if git.wait().is_ok_and(|status| status.success()) { output } else { Vec::new() }),
        Err(_) => {
            // On a dead mount even a killed process lingers, so it is not waited for here.
            git.kill().ok();
            std::thread::spawn(move || git.wait());
            Err(PlanError::GitIsStuck)
        }
    }
}
