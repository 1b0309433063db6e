//! Everything that knows an agent client: its hooks, its settings files and its sessions.

pub mod hooks;
pub mod install;
pub mod session;
pub mod shell;
pub mod state_folders;
