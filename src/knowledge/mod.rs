//! What is kept for later: the store, and the conversion of pages to text.

pub mod convert;
pub mod store;
