//! Hooks, session continuity and `install`, fed with payloads in the shapes that the clients send.

mod agent;
mod confined_shell;
mod continuity;
mod dialects;
mod entries;
mod install;
mod redirects;
mod roots;
mod rules;
mod shortening;
