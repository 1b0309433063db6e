//! The hidden modes and hooks come first: they run often, and some must run before any thread exists.

use std::process::ExitCode;

use ctxbox::agents::shell::keeper;
use ctxbox::agents::{hooks, shell};
use ctxbox::cli;
use ctxbox::knowledge::convert;
use ctxbox_sandbox::canaries;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).take(4).collect();
    let words: Vec<_> = arguments.iter().map(|argument| argument.to_str().unwrap_or("-")).collect();
    ctxbox_sandbox::reset_child_signal();
    match words.as_slice() {
        ["hook", client, event] if !client.starts_with('-') && !event.starts_with('-') => hooks::main(client, event),
        [shell::MODE, ..] => shell::main(),
        [keeper::DETACH_MODE, ..] => keeper::detach(),
        [keeper::MODE, ..] => keeper::main(),
        [convert::CHILD_MODE, ..] => convert::child_main(),
        [canaries::MODE, ..] => canaries::main(),
        [mode] => ctxbox_sandbox::run_helper(mode, ctxbox_run::changes::witness).unwrap_or_else(cli::main),
        _ => cli::main(),
    }
}
