//! What the user makes or saves while a job runs stays where it is, and is protected or hidden from then on.

use serde_json::json;

use crate::harness::{Reply, World, eventually};
use crate::sandbox::{CANARY, both_tiers};

/// Starts a job, does `edit` on the host, and then lets the job run `code`.
fn during_a_job(world: &World, edit: &str, code: &str) -> Reply {
    let mut server = world.server();
    let code = format!("touch begun; until [ -e go ]; do sleep 0.02; done; {code}; echo fini''shed");
    server.call("ctx_execute", json!({"language": "shell", "code": code, "background": true}));
    assert!(eventually(|| world.path("begun").exists()));
    world.arrange(&format!("{edit}; touch go"));
    let reply = server.call("ctx_job", json!({"id": 1}));
    reply.holds("finished");
    reply
}

#[test]
fn settings_that_the_user_makes_stay_and_are_protected() {
    for world in both_tiers() {
        let code = "echo planted >> .vscode/settings.json; chmod 0 .vscode; rm -r .vscode; mv .vscode taken";
        during_a_job(&world, "mkdir .vscode; echo mine > .vscode/settings.json", code).holds("sandbox: .vscode");
        assert_eq!(world.read(".vscode/settings.json"), "mine\n");
        world.bash(code);
        assert!(!world.path(".vscode/settings.json").exists());
    }
}

#[test]
fn a_hidden_file_that_the_user_saves_stays_hidden() {
    for world in both_tiers() {
        world.write(".env", "old");
        let code = "cat .env; ln .env linked; cat linked; mv .env moved; cat moved";
        during_a_job(&world, &format!("echo {CANARY} > saved; mv saved .env"), code).lacks(CANARY);
        world.bash(code).holds(CANARY);
    }
}

#[test]
fn gits_settings_stay_protected_when_the_user_changes_them() {
    for world in both_tiers() {
        world.policy("[filesystem]\ngit = \"write\"");
        let code = "echo '# planted' >> .git/config; git config pull.rebase";
        during_a_job(&world, "git config pull.rebase merges", code).holds("merges");
        assert!(!world.read(".git/config").contains("planted"));
        world.bash(&format!("{code}; cat .git/config")).holds("planted");
    }
}

/// When a run ends its mounts come apart, and a descriptor that it gave away names files by other paths.
#[test]
fn a_descriptor_from_a_run_that_has_ended_opens_no_hidden_file() {
    let receive = "import os, socket, time
server = socket.socket(socket.AF_UNIX); server.bind('/tmp/gift'); server.listen(); open('begun', 'w').close()
folder = socket.recv_fds(server.accept()[0], 1, 1)[1][0]
for _ in range(1000):
    if os.readlink(f'/proc/self/fd/{folder}') == '/': break
    time.sleep(0.01)
try: print(os.read(os.open('secret', 0, dir_fd=folder), 99))
except OSError: print('refused')";
    for place in [".", "../../shared"] {
        let world = World::new();
        world.write(&format!("{place}/secret"), CANARY);
        world.policy("[filesystem]\nread = [\"~/shared\"]\ndeny = [\"./secret\", \"~/shared/secret\"]");
        let mut server = world.server();
        server.call("ctx_execute", json!({"language": "python", "code": receive, "background": true}));
        assert!(eventually(|| world.path("begun").exists()));
        let give = format!(
            "import os, socket; way = socket.socket(socket.AF_UNIX); way.connect('/tmp/gift')\n\
             socket.send_fds(way, [b'x'], [os.open('{place}', os.O_PATH)])"
        );
        assert!(!server.run("python", &give).is_error);
        server.call("ctx_job", json!({"id": 1})).holds("refused").lacks(CANARY);
        world.bash(&format!("cat {place}/secret")).holds(CANARY);
    }
}
