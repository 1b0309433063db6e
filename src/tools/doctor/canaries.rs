//! Live probes. Each forbidden act is tried on a throwaway home, first unconfined and then under the default policy.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;

use super::trial;
use crate::agents::install::Level;
use crate::languages::Script;
use crate::tools::{Call, Session, Workspace};
use ctxbox_policy::host::Host;
use ctxbox_policy::project::Project;
use ctxbox_run::{Options, Prepared, Reach};
use ctxbox_sandbox::canaries::{SECRET_VARIABLE, Scene, outcomes};

pub(super) fn probe(real: &Host) -> anyhow::Result<Vec<(Level, String)>> {
    let read = |output: Vec<u8>| {
        outcomes(&output).with_context(|| format!("the probe did not run: {}", String::from_utf8_lossy(&output)))
    };
    let control = read(Scene::new(&real.scratch_dir())?.try_unconfined()?)?;
    let confined = read(try_confined(&Scene::new(&real.scratch_dir())?)?)?;
    let (mut verdicts, mut refused) = (Vec::new(), Vec::new());
    for ((what, is_possible), (_, got_through)) in control.into_iter().zip(confined) {
        match (is_possible, got_through) {
            (_, true) => verdicts.push((Level::Fail, format!("the sandbox did not stop {what}"))),
            (true, _) => refused.push(what),
            _ => verdicts.push((Level::Warn, format!("{what} fails here even unconfined, so it proves nothing"))),
        }
    }
    verdicts.push((Level::Ok, format!("refused in the sandbox and possible outside it: {}", refused.join("; "))));
    Ok(verdicts)
}

fn try_confined(scene: &Scene) -> anyhow::Result<Vec<u8>> {
    let folders = &scene.scratch.folders;
    let variables = [
        ("HOME", &folders.home),
        ("TMPDIR", &folders.tmp),
        ("CTXBOX_DIR", &folders.cache),
        (SECRET_VARIABLE, &scene.project),
    ];
    let host = Arc::new(Host::from_variables(variables.map(|(name, path)| (name.into(), path.display().to_string())))?);
    let call = Call::new(Workspace::new(host.clone(), Project::at(&host, &scene.project)?), Session::fresh());
    let readable = vec![PathBuf::from(&scene.command[0])];
    let options = Options { more_to_come: false, readable, ..Options::for_tool(Reach::Policy) };
    let script = Script { arguments: scene.command.clone(), ..Script::default() };
    let output = Prepared::new(&call.caller(), options).and_then(|run| trial::output(run, script));
    call.session.close();
    output.context("the probe did not run")
}
