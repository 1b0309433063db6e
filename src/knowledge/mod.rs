//! What is kept for later, and finding it again.
//!
//! Pages are [`convert`]ed to text and files are read by [`index`]. The [`store`] keeps that text, cut into [`chunk`]s.
//! [`search`] and [`read`] give it back, from the sources that the [`catalog`] allows.

pub mod catalog;
pub mod chunk;
pub mod convert;
pub mod index;
pub mod read;
pub mod search;
pub mod store;

mod library;

pub use library::Library;
