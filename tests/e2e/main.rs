//! End-to-end tests on the real binary. They are one program, so that it is linked once.

#![allow(clippy::unwrap_used, reason = "a failed step should fail the test")]

mod digest;
mod docs;
mod execution;
mod harness;
mod hooks;
mod knowledge;
mod net;
mod sandbox;
mod undo;
