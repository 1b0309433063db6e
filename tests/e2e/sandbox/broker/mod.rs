//! The broker: each call that it makes for code, and what changes while it judges one.

mod calls;
mod hosts_edits;
mod processes;
mod races;
mod sockets;

use crate::harness::{Reply, World};

const PRELUDE: &str =
    "from ctypes import *\nimport os, signal, socket, sys, threading\nlibc = CDLL(None, use_errno=True)\n";

/// Saves a Python program, and gives the command that runs it.
fn python(world: &World, code: &str) -> String {
    world.write("lib/act.py", format!("{PRELUDE}{code}"));
    "/usr/bin/python3 -I lib/act.py".into()
}

#[track_caller]
fn confined_python(world: &World, code: &str) -> Reply {
    super::confined(world, &python(world, code))
}
