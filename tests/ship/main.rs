//! How ctxbox is deployed: the HTTP server, the packages, the examples and the profiles.

#![allow(clippy::unwrap_used, reason = "a failed step should fail the test")]

#[allow(dead_code, reason = "shared with the other test programs")]
#[path = "../e2e/harness.rs"]
mod harness;

mod compatibility;
mod http;
mod http_client;
mod locked_build;
mod program;
mod seccomp;
mod site;
