//! Fetch, the proxy and credentials. Every host is a mock, on loopback or in a network that the test makes.

mod connections;
mod credentials;
mod fetch;
mod fetch_limits;
pub mod internet;
mod mock;
mod proxy;
