//! What confined code can and cannot reach, and how the policy decides it.

mod canaries;
mod claude_settings;
mod commands;
mod destinations;
mod explanations;
mod policy;
mod seatbelt;

#[cfg(target_os = "linux")]
mod arrangements;
#[cfg(target_os = "linux")]
mod broker;
#[cfg(target_os = "linux")]
mod fallback;
#[cfg(target_os = "linux")]
mod git_write;
#[cfg(target_os = "linux")]
mod grants;
#[cfg(target_os = "linux")]
mod layers;
#[cfg(target_os = "linux")]
mod layouts;
#[cfg(target_os = "linux")]
mod learning;
#[cfg(target_os = "linux")]
mod outputs;
#[cfg(target_os = "linux")]
mod own_tools;
#[cfg(target_os = "linux")]
mod protection;
#[cfg(target_os = "linux")]
mod reports;
#[cfg(target_os = "linux")]
mod repositories;
#[cfg(target_os = "linux")]
mod secret_files;
#[cfg(target_os = "linux")]
mod tiers;
#[cfg(target_os = "linux")]
mod toolchains;

use crate::harness::World;

pub const CANARY: &str = "canary-71c3";

/// A world in the tier that has no namespaces.
#[cfg(target_os = "linux")]
pub fn landlock_world() -> World {
    let mut world = World::new();
    world.set("CTXBOX_TIER", "landlock");
    world
}

#[cfg(target_os = "linux")]
fn without_broker(mut world: World) -> World {
    world.set("CTXBOX_BROKER", "off");
    world
}

/// A world in each Linux tier.
#[cfg(target_os = "linux")]
fn both_tiers() -> [World; 2] {
    [World::new(), landlock_world()]
}

/// Runs code in a process of its own, so with a policy made anew and no redaction.
#[cfg(target_os = "linux")]
#[track_caller]
fn confined(world: &World, code: &str) -> crate::harness::Reply {
    let reply = world.cli(&["run", "--", "bash", "-c", &format!("{code}\necho fini''shed")]);
    reply.holds("finished");
    reply
}

fn deny(world: &World, rules: &[&str]) {
    world.write(".claude/settings.json", serde_json::json!({"permissions": {"deny": rules}}).to_string());
}
