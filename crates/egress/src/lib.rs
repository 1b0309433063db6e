//! Everything that opens a connection.
//!
//! A [`rule::Rule`] turns a host and port into a route or a refusal, and both users of the network need a route to
//! connect: [`download`] for the fetch tool, and the [`proxy`] that serves confined code. [`Egress`] sets the proxy up
//! for each run, with the credentials that the policy grants or injects.

pub mod download;
pub mod proxy;
pub mod questions;
pub mod rule;
pub mod runtime;
pub mod upstream;

mod address;
mod certificates;
mod dial;
mod grant;
mod inbound;
mod inject;
mod session;

use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use ring::rand::{SecureRandom, SystemRandom};

pub use address::listening;
pub use grant::Grant;
pub use rule::reserve;
pub use session::Egress;

type Body = http_body_util::combinators::UnsyncBoxBody<Bytes, hyper::Error>;

fn whole_body(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

/// Bytes that nobody can guess.
pub fn random(count: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    SystemRandom::new().fill(&mut bytes).map_err(|_| std::io::Error::other("the system gives no random numbers"))?;
    Ok(bytes)
}

/// The innermost cause, which is the one that says what happened.
fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
