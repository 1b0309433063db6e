//! Everything that opens a connection.
//!
//! A [`rule::Rule`] turns a host and port into a [`rule::Route`] or a refusal, and both users of the network need a
//! route to connect: [`download`] for the fetch tool, and the [`proxy`] that serves confined code. What is downloaded
//! is untrusted, so [`convert`] parses it in a confined child.

pub mod certificates;
pub mod convert;
pub mod download;
pub mod proxy;
pub mod rule;
pub mod runtime;
pub mod upstream;

mod address;
mod dial;

pub use address::listening;
pub use rule::reserve;

/// The innermost cause, which is the one that says what happened.
fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
