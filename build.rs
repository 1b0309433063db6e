//! Spares the loader work, as every hook and every sandbox starts this program afresh. It would otherwise read 1.5 MB of
//! relocations each time, and load a library for the unwinder alone.

use std::env;
use std::process::Command;

/// The first glibc that knows `DT_RELR`.
const GLIBC: (u32, u32) = (2, 36);

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Only in a build for this machine is the library at hand the one that will load the program.
    let is_native = env::var("HOST") == env::var("TARGET") && env::var_os("RUSTC_LINKER").is_none();
    let is_gnu = env::var("TARGET").is_ok_and(|target| target.ends_with("linux-gnu"));
    if is_native && is_gnu {
        println!("cargo::rustc-link-arg-bins=-Wl,--push-state,--whole-archive,-lgcc_eh,--pop-state");
    }
    if is_native && is_gnu && glibc_version().is_some_and(|version| version >= GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc_version() -> Option<(u32, u32)> {
    let answer = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let mut numbers = answer.strip_prefix("glibc ")?.trim().split('.').map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}
