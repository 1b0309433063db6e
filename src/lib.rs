//! ctxbox runs an agent's code in a kernel sandbox, stores the whole output and returns what matters.
//!
//! Three front doors ([`cli`], [`mcp`], [`agents`]) read a request and call one of the [`tools`]. A tool runs code
//! through the crates in `crates/`, which alone decide what code can reach, and passes what it prints through
//! [`output`] into [`knowledge`].
//!
//! The library serves the binary, its tests and its benchmarks. The stable interface is the binary's.

pub mod agents;
pub mod cli;
pub mod knowledge;
pub mod languages;
pub mod mcp;
pub mod output;
pub mod tools;
