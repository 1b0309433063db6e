//! Hook input, through the same standard streams as a client's.

use std::fs::{self, File};
use std::io::Write;
use std::process::ExitCode;
use std::sync::LazyLock;

use ctxbox::agents::install::clients::{CLIENTS, Dialect};
use serde_json::Value;

use crate::stretched;
use crate::with_knob;
use crate::world::World;

static WORLD: LazyLock<World> = LazyLock::new(|| {
    let world = World::create();
    world.deny(&["Bash(uname *)", "Read(secret.txt)"]);
    let folders = [("HOME", &world.home), ("CLAUDE_CONFIG_DIR", &world.home), ("XDG_CONFIG_HOME", &world.home)];
    for (name, folder) in folders.into_iter().chain([("CTXBOX_PROJECT_DIR", &world.root)]) {
        // SAFETY: this runs before the first input, while no other thread reads the environment.
        unsafe { std::env::set_var(name, folder) };
    }
    // SAFETY: as above.
    unsafe { std::env::set_var("CTXBOX_DIR", world.home.join("data")) };
    world
});

/// Whatever a client sends, the answer is nothing or one JSON object, and never approves a call.
pub fn answer(input: &[u8]) {
    let (client, input) = with_knob(input);
    let (event, payload) = with_knob(input);
    let client = &CLIENTS[client % CLIENTS.len()];
    let Some((event, _)) = client.events.iter().cycle().nth(event) else { return };
    let (asked, answered) = (WORLD.home.join("asked"), WORLD.home.join("answered"));
    fs::write(&asked, stretched(payload, 1000)).unwrap();
    rustix::stdio::dup2_stdin(File::open(asked).unwrap()).unwrap();
    rustix::stdio::dup2_stdout(File::create(&answered).unwrap()).unwrap();
    let status = ctxbox::agents::hooks::main(client.id, event);
    std::io::stdout().flush().unwrap();
    let answer = fs::read_to_string(answered).unwrap();
    // Kiro takes plain text and an exit status.
    if client.dialect != Dialect::Kiro {
        assert_eq!(status, ExitCode::SUCCESS);
        assert!(answer.is_empty() || serde_json::from_str::<Value>(&answer).unwrap().is_object());
        assert!(!answer.contains(r#"":"allow""#), "{answer}");
    }
}
