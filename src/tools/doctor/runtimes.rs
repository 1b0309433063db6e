//! Finds each language's runtime and starts it in the sandbox, where it may lack a file that it has outside.

use std::ffi::OsString;
use std::path::Path;

use super::trial;
use crate::agents::install::Level;
use crate::languages::{FileVariables, LANGUAGES, Language, Places, Runtime, Script};
use crate::tools::Call;
use crate::tools::script::find_program;
use ctxbox_policy::Policy;
use ctxbox_run::{Options, Prepared, Reach};

/// Compiling even an empty program takes seconds, so these are only asked for their version.
const COMPILERS: [(&str, &str); 4] =
    [("go", "version"), ("rustc", "--version"), ("dotnet", "--list-sdks"), ("dotnet-script", "--version")];
/// The others get an empty script. A here-document needs a temporary file in older shells.
const SCRIPTS: [(&str, &str); 2] = [("shell", "set -e\ncat <<END\nEND\n"), ("csharp", "var nothing = 0;")];

struct Candidate<'a> {
    name: String,
    /// Of a failure.
    level: Level,
    script: Box<dyn Fn(&Prepared) -> Script + Sync + 'a>,
}

/// Without `can_run` they are only looked for.
pub(super) fn check(call: &Call, policy: &Policy, can_run: bool) -> Vec<(Level, String)> {
    let find = |name: &str| find_program(policy, &call.workspace.project.root, name);
    let (mut verdicts, mut candidates) = (Vec::new(), Vec::new());
    for language in &LANGUAGES {
        let level = if language.is_shell() { Level::Fail } else { Level::Warn };
        match language.runtime(None, find) {
            Ok((runtime, program)) => {
                let needs = runtime.needs_version.map(|version| format!(", {version} or later")).unwrap_or_default();
                let name = format!("{} ({}{needs})", language.name, runtime.program);
                let script = Box::new(move |run: &Prepared| script(call, run, language, runtime, &program));
                candidates.push(Candidate { name, level, script });
            }
            Err(missing) => verdicts.push((level, missing.to_string())),
        }
    }
    // On macOS it starts through Xcode's tools.
    if let Some(git) = find("git") {
        let script = Box::new(move |_: &Prepared| command(&git, "--version"));
        candidates.push(Candidate { name: "git".into(), level: Level::Warn, script });
    }
    let mut working = Vec::new();
    std::thread::scope(|scope| {
        let starts: Vec<_> = candidates.iter().map(|it| can_run.then(|| scope.spawn(|| it.start(call)))).collect();
        for (Candidate { name, level, .. }, start) in candidates.iter().zip(starts) {
            match start.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))) {
                Some(Err(error)) => verdicts.push((*level, format!("{name} does not start in the sandbox: {error:#}"))),
                _ => working.push(name.as_str()),
            }
        }
    });
    let state = if can_run { "these start in the sandbox" } else { "found, but not started" };
    verdicts.push((Level::Ok, format!("{state}: {}", working.join(", "))));
    verdicts
}

impl Candidate<'_> {
    fn start(&self, call: &Call) -> anyhow::Result<()> {
        let run = Prepared::new(&call.caller(), Options::for_tool(Reach::ReadOnly))?;
        let script = (self.script)(&run);
        trial::output(run, script).map(drop)
    }
}

fn script(call: &Call, run: &Prepared, language: &Language, runtime: &Runtime, program: &Path) -> Script {
    if let Some((_, argument)) = COMPILERS.iter().find(|(compiler, _)| *compiler == runtime.program) {
        return command(program, argument);
    }
    let project = &call.workspace.project.root;
    let places = Places { script_folder: &run.script_folder(), project, working_folder: project };
    let code = SCRIPTS.iter().find(|(name, _)| *name == language.name).map_or("", |(_, code)| code);
    language.script(runtime, program, code, FileVariables::None, &places)
}

fn command(program: &Path, argument: &str) -> Script {
    Script { arguments: vec![OsString::from(program), argument.into()], ..Script::default() }
}
