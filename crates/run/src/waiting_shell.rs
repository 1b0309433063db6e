//! Starts bash before its script is known, as starting it is half of a short call.
//!
//! Bash runs the file that `BASH_ENV` names before it opens its script. That file is its standard input here, so it waits
//! there, having run nothing. At the call it is sent one line, which writes the script.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use ctxbox_sandbox::plan::{Access, Link, Plan};
use ctxbox_sandbox::{Sandbox, Start};

use crate::runner::RunFolder;

/// Quoting can triple a script, and one of this size then still fits in a pipe.
const MAX_SCRIPT_BYTES: usize = 12 << 10;
/// These change how bash starts, or have it load what code may have written.
const START_UP_VARIABLES: [&str; 5] = ["BASH_ENV", "SHELLOPTS", "POSIXLY_CORRECT", "SECONDS", "LD_"];

/// All of a command that is fixed once bash has started.
#[derive(Clone, PartialEq)]
pub(crate) struct Shell {
    program: OsString,
    script_name: OsString,
    environment: BTreeMap<String, String>,
    folder: OsString,
    links: Vec<Link>,
}

impl Shell {
    /// With the script's text. `None` unless the command is the host's bash on one short script.
    pub fn of<'a>(start: &'a Start, plan: &Plan) -> Option<(Self, &'a str)> {
        let ([program, script], [(file, content)]) = (&start.arguments[..], &start.files[..]) else { return None };
        let is_plain = |text: &&str| !text.contains(|letter: char| letter.is_control() && !"\n\t".contains(letter));
        let text = str::from_utf8(content).ok().filter(|text| text.len() <= MAX_SCRIPT_BYTES).filter(is_plain)?;
        let real = Path::new(program).ends_with("bash").then(|| ctxbox_sandbox::paths::real_path(program.as_ref()))?;
        let is_fixed = |path: &Path| plan.governing(path).is_none_or(|entry| entry.access == Access::Read);
        let changes_start = |name: &String| START_UP_VARIABLES.iter().any(|start| name.starts_with(start));
        if script != file
            || !is_fixed(program.as_ref())
            || !is_fixed(&real)
            || start.environment.keys().any(changes_start)
        {
            return None;
        }
        let (environment, folder, links) = (start.environment.clone(), start.folder.clone(), start.links.clone());
        Some((
            Self { program: program.clone(), script_name: file.file_name()?.into(), environment, folder, links },
            text,
        ))
    }

    pub fn start_in(self, mut sandbox: Sandbox, folder: RunFolder) -> Option<WaitingShell> {
        let script = folder.for_script(&sandbox.setup).join(&self.script_name);
        let Self { program, mut environment, folder: working_folder, links, .. } = self.clone();
        environment.insert("BASH_ENV".into(), "/dev/stdin".into());
        // Only to make the folder. Without its script, a bash that did not wait fails.
        let files = vec![(script.with_file_name(".made"), Vec::new())];
        let arguments = vec![program, script.clone().into()];
        let start = Start { arguments, environment, folder: working_folder, files, links, ..Start::default() };
        sandbox.start_ahead(start).ok().map(|()| WaitingShell { sandbox, folder, shell: self, script })
    }
}

pub(crate) struct WaitingShell {
    pub sandbox: Sandbox,
    pub folder: RunFolder,
    pub shell: Shell,
    /// As code sees it.
    script: PathBuf,
}

impl WaitingShell {
    /// What makes it run `text`, in the state that it would have had if started now.
    pub fn line_for(&self, text: &str) -> Option<Vec<u8>> {
        let (text, script) = (shlex::try_quote(text).ok()?, shlex::try_quote(self.script.to_str()?).ok()?);
        Some(format!("printf %s {text} >{script} || exit 125; exec </dev/null; unset BASH_ENV; SECONDS=0\n").into())
    }
}
