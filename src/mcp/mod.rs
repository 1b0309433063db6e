//! The MCP front door.
//!
//! A transport gives each session one [`handler::Handler`]. It finds the project, looks the tool up in [`tools`] and
//! runs it on a thread of its own, so that no call holds up another.

pub mod http;
pub mod stdio;

mod arguments;
mod handler;
mod hosts;
mod roots;
mod tools;
mod unanswered;

use std::io;

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
