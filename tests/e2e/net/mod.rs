//! Fetch, the proxy and credentials. Every host is a mock, on loopback or in a network that the test makes.

mod asking;
mod connections;
mod credentials;
mod fetch;
mod fetch_limits;
mod injected_tools;
mod injection;
pub mod internet;
pub mod mock;
mod own_servers;
mod proxy;

const TIERS: [&str; 2] = ["namespaces", "landlock"];
