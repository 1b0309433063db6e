//! Everything that opens a connection.
//!
//! A [`rule::Rule`] turns a host and port into a [`rule::Route`] or a refusal, and both users of the network need a
//! route to connect: [`download`] for the fetch tool, and the [`proxy`] that serves confined code.

pub mod certificates;
pub mod download;
pub mod proxy;
pub mod rule;
pub mod runtime;
pub mod upstream;

mod address;
mod dial;
mod grant;

pub use address::listening;
pub use grant::{Egress, Grant};
pub use rule::reserve;

/// The innermost cause, which is the one that says what happened.
fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
