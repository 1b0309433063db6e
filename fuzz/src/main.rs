//! Fuzz targets for everything that ctxbox parses itself. They share one binary, and `CHECK` names the one to run.

#![no_main]

mod credentials;
mod git;
mod hooks;
mod net;
mod policy;
mod search;
mod text;
mod world;

use std::sync::LazyLock;

type Check = fn(&[u8]);

const CHECKS: [(&str, Check); 15] = [
    ("chunks", text::chunks),
    ("credentials", credentials::files),
    ("digest", text::digest),
    ("dns", net::dns),
    ("edits", policy::edits),
    ("hooks", hooks::answer),
    ("hosts", policy::hosts),
    ("index", git::index),
    ("injection", credentials::injection),
    ("paths", policy::paths),
    ("proxy", net::proxy),
    ("queries", search::queries),
    ("requests", credentials::requests),
    ("sanitizer", text::sanitizer),
    ("shell", policy::shell),
];

static CHOSEN: LazyLock<Check> = LazyLock::new(|| {
    let wanted = std::env::var("CHECK").unwrap_or_default();
    let found = CHECKS.iter().find(|(name, _)| *name == wanted);
    found.unwrap_or_else(|| panic!("set CHECK to one of {:?}", CHECKS.map(|(name, _)| name))).1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| CHOSEN(input));

/// The first byte, which picks among settings, and the rest.
fn with_knob(input: &[u8]) -> (usize, &[u8]) {
    input.split_first().map_or((0, input), |(knob, rest)| (usize::from(*knob), rest))
}

/// Repeats every second part between `\x01` bytes, so that a short input reaches the limits of size and nesting.
fn stretched(input: &[u8], times: usize) -> Vec<u8> {
    let parts = input.split(|byte| *byte == 1).enumerate();
    parts.flat_map(|(index, part)| part.repeat(if index % 2 == 1 && part.len() <= 32 { times } else { 1 })).collect()
}
