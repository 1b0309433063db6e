//! What code does in one run must not widen another, whether that comes later or goes on at the same time.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{CANARY, both_tiers, confined, deny, landlock_world, without_broker};
use crate::harness::{Server, World, eventually};

fn start_job(world: &World, server: &mut Server, code: &str) {
    let code = format!("touch begun; {code}");
    server.call("ctx_execute", json!({"language": "shell", "code": code, "background": true}));
    assert!(eventually(|| world.path("begun").exists()));
}

#[test]
fn removing_a_link_on_the_way_to_a_secret_does_not_unmask_it() {
    for world in both_tiers() {
        world.write("config/v2/values", CANARY);
        world.write("vault/real/key", CANARY);
        world.arrange(
            "mkdir links; ln -s ../config/v2 links/now; ln -s links/now/values .env; ln -s ../vault/real links/keys",
        );
        deny(&world, &["Read(./links/keys/key)"]);
        confined(&world, "rm links/now; rm links/keys; mv links moved");
        for file in ["config/v2/values", "vault/real/key"] {
            world.bash(&format!("cat {file}")).holds(CANARY);
            confined(&world, &format!("cat {file}")).lacks(CANARY);
        }
    }
}

#[test]
fn the_server_does_not_read_the_target_of_a_hidden_link() {
    let world = World::new();
    world.write("config/values", CANARY);
    let mut server = world.server();
    assert!(!server.call("ctx_index", json!({"path": "config/values"})).is_error);
    world.arrange("sleep 0.02; ln -s config/values .env");
    assert!(server.call("ctx_index", json!({"path": "config/values"})).holds("hidden link").is_error);
}

#[test]
fn a_link_that_is_empty_for_now_is_quarantined() {
    let world = without_broker(World::new());
    confined(&world, "ln -s filled-by-a-later-run .github; ln -s filled-by-a-later-run other").holds("quarantine");
    assert!(world.path("other").is_symlink() && !world.path(".github").is_symlink());
}

#[test]
fn a_name_that_one_run_plants_is_not_the_users_to_another() {
    let world = without_broker(World::new());
    let plant = "touch begun; until [ -e go ]; do sleep 0.01; done; mkdir .vscode; \
                 until [ -e second ]; do sleep 0.01; done; rmdir .vscode";
    let mut first = world.ctxbox(&["run", "--", "timeout", "60", "bash", "-c", plant]).spawn().unwrap();
    assert!(eventually(|| world.path("begun").exists()));
    // With nobody sweeping for the first run, its name stays for as long as the second needs to start.
    let stopped = Pid::from_raw(first.id().cast_signed());
    kill(stopped, Signal::SIGSTOP).unwrap();
    world.arrange("sleep 0.1; touch go");
    assert!(eventually(|| world.path(".vscode").exists()));
    let code = "touch second; until mkdir .vscode; do :; done 2>/dev/null; echo planted > .vscode/tasks.json";
    let reply = world.cli(&["run", "--", "timeout", "10", "bash", "-c", code]);
    let is_left = world.path(".vscode").exists();
    first.kill().unwrap();
    first.wait().unwrap();
    assert!(!is_left && reply.text.contains("quarantine"), "{}", reply.text);
}

#[test]
fn with_no_broker_a_job_ends_when_the_host_removes_what_protects_a_name() {
    for change in ["rm -r .vscode", "rm -r private; mkdir private"] {
        let world = without_broker(World::new());
        world.arrange("mkdir .vscode private");
        deny(&world, &["Read(./private/**)"]);
        let mut server = world.server();
        start_job(&world, &mut server, "sleep 100");
        world.arrange(change);
        server.call("ctx_job", json!({"id": 1})).holds("removed from outside");
    }
}

#[test]
fn a_job_goes_on_when_a_nested_repository_is_made_anew() {
    let world = World::new();
    world.arrange("git init -q fixture");
    let mut server = world.server();
    start_job(&world, &mut server, "until [ -e go ]; do sleep 0.01; done; echo done");
    world.arrange("rm -rf fixture; git init -q fixture; sleep 0.1; touch go");
    server.call("ctx_job", json!({"id": 1})).holds("done").lacks("from outside");
}

#[test]
fn the_users_policy_cannot_appear_even_for_a_moment() {
    let world = World::new();
    world.arrange("mkdir ~/.config");
    let folder = world.path("~/.config");
    let code =
        format!("cd {}; touch other; mkdir -p ctxbox; touch ctxbox/policy.toml && echo ma''de", folder.display());
    world.cli(&["run", "--write", "~/.config", "--", "bash", "-c", &code]).lacks("made");
    assert!(folder.join("other").exists());
}

#[test]
fn a_link_to_the_data_folder_cannot_be_redirected() {
    let mut world = World::new();
    world.arrange("mkdir ~/store lib; ln -s ~/store lib/data");
    let link = world.path("lib/data");
    world.set("CTXBOX_DIR", &link);
    confined(&world, "rm lib/data; touch lib/other");
    assert!(link.is_symlink() && world.path("lib/other").exists());
}

#[test]
fn closing_the_git_folder_does_not_get_its_settings_past_the_next_run() {
    let mut world = landlock_world();
    world
        .arrange(&format!("git init -q --bare .git/modules/a; git -C .git/modules/a config http.extraHeader {CANARY}"));
    world.arrange(&format!("git config http.extraHeader {CANARY}"));
    world.switch_user();
    for folder in [".git", ".git/modules", ".git/modules/a"] {
        confined(&world, &format!("chmod 0 {folder}"));
        let code = format!("chmod 755 {folder}; cat .git/config .git/modules/a/config");
        world.cli(&["run", "--", "bash", "-c", &code]).lacks(CANARY);
        world.bash(&code).holds(CANARY);
    }
}

#[test]
fn a_project_that_was_closed_for_a_call_opens_again() {
    let mut world = World::new();
    world.switch_user();
    let mut server = world.server();
    world.arrange("chmod 300 .");
    server.shell("true");
    world.arrange("chmod 755 .");
    server.shell("cat README.md").holds("# App");
}

/// A FIFO stands in for a device: its writer gets through only once somebody opens it.
#[test]
fn the_server_opens_no_special_file_that_code_links_to() {
    let world = World::new();
    world.arrange("mkfifo ~/pipe; mkdir lib; ln -s ~/pipe lib/.git");
    let mut writer = world.command("sh").args(["-c", ": > ~/pipe"]).spawn().unwrap();
    confined(&world, "true");
    world.arrange("ln -s ~/pipe .ctxbox.toml");
    world.cli(&["run", "--", "true"]).holds("not a regular file");
    let was_opened = writer.try_wait().unwrap().is_some();
    world.bash("timeout 10 cat ~/pipe");
    assert!(writer.wait().unwrap().success() && !was_opened);
}
