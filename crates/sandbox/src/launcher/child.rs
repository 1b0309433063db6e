//! The confined child: it waits for the command, lays out its files and becomes it.

use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::wire::{self, Exit, Ready, Start};

/// Returns only on failure. The socket closes on exec, so code can never pass its own words off as a report.
pub(super) fn become_command(supervisor: &UnixStream) {
    let ready = wire::send(supervisor, &Ready::Ok(std::process::id().cast_signed()), &[]);
    let Ok((start, input)) = ready.and_then(|()| wire::receive::<Start>(supervisor)) else { return };
    let prepared =
        input.first().map_or(Ok(()), |input| Ok(rustix::stdio::dup2_stdin(input)?)).and_then(|()| lay_out(&start));
    let exit = match (prepared, start.arguments.split_first()) {
        (Ok(()), Some((program, arguments))) => {
            let error = Command::new(program).args(arguments).env_clear().envs(&start.environment).exec();
            let cause = format!("cannot start {}: {error}", program.display());
            Exit::NotStarted { cause, not_found: error.kind() == ErrorKind::NotFound }
        }
        (Ok(()), None) => Exit::Code(0),
        (Err(error), _) => Exit::NotStarted { cause: error.to_string(), not_found: false },
    };
    drop(wire::send(supervisor, &exit, &[]));
}

fn lay_out(start: &Start) -> io::Result<()> {
    let naming = |what: &'static str, path: &Path| {
        let path = path.display().to_string();
        move |error| io::Error::other(format!("cannot {what} {path}: {error}"))
    };
    for (path, content) in &start.files {
        let create =
            || std::fs::File::options().write(true).create_new(true).mode(0o600).open(path)?.write_all(content);
        with_parents(path, create).map_err(naming("write", path))?;
    }
    // Links are a convenience: where code has put something of its own, that stays.
    for link in &start.links {
        if link.path.read_link().is_ok_and(|target| target != link.target) {
            drop(std::fs::remove_file(&link.path));
        }
        drop(with_parents(&link.path, || symlink(&link.target, &link.path)));
    }
    std::env::set_current_dir(&start.folder).map_err(naming("enter", start.folder.as_ref()))
}

fn with_parents(path: &Path, create: impl Fn() -> io::Result<()>) -> io::Result<()> {
    match (create(), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == ErrorKind::NotFound => {
            std::fs::create_dir_all(folder).and_then(|()| create())
        }
        (created, _) => created,
    }
}
