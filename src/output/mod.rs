//! Cleaning, redaction and digests. Pure and streaming.
//!
//! Bytes pass through a [`Sanitizer`] once. What comes out is the text that is stored, and a [`Digester`] reads that
//! same text, so the line numbers of a digest are those of the store.

pub mod terms;

mod binary;
mod digest;
mod redact;
mod redraw;
mod sanitize;
mod size;
mod terminal;

pub use binary::{BinaryFilter, describe_binary, is_binary};
pub use digest::{Digester, SHORT_STDERR, decisive_line};
pub use redact::Redactor;
pub use sanitize::Sanitizer;
pub use size::{byte_size, clip, counted, one_line, single_spaced};

/// Settings for a property test that runs the same cases every time.
#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
