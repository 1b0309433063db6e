//! `ctx_execute` and `ctx_execute_file`: runs a script, on its own or over a file.

use std::path::Path;

use anyhow::Context;

use super::script::{self, Input, Request};
use super::{Call, Reply, jobs};
use ctxbox_run::Turn;

pub fn run(call: &Call, request: &Request, background: bool) -> anyhow::Result<Reply> {
    let label = format!("execute:{}", request.language.name);
    if background {
        return jobs::start(call, request, label);
    }
    let _turn = Turn::wait(&call.caller())?;
    let run = script::start(call, request, None, false)?;
    let (capture, finished) = script::follow(call, request, run, label, false)?;
    Ok(script::reply(capture, &finished, &script::ending(&finished), &request.code))
}

pub fn run_over_file(call: &Call, request: &Request, path: &Path) -> anyhow::Result<Reply> {
    let policy = call.workspace.policy()?;
    let _turn = Turn::wait(&call.caller())?;
    let mut input = Input::open(call, &policy, path)?;
    let misreading = input.misreading(&request.code).with_context(|| format!("cannot load {}", path.display()))?;
    let label = input.label(request.language, path);
    let run = script::start(call, request, Some(input), false)?;
    let (capture, mut finished) = script::follow(call, request, run, label, false)?;
    finished.notes.extend(misreading);
    Ok(script::reply(capture, &finished, &script::ending(&finished), &request.code))
}
