//! The user and other runs change the project too.

use serde_json::json;

use super::*;
use crate::harness::{Server, eventually};

/// Starts a job that does `first`, and `then` once [`release`] is called. It has done `first` on return.
fn start_job(world: &World, server: &mut Server, first: &str, then: &str) {
    let code = format!("{first}; sleep 0.5; echo waiting; until [ -e {} ]; do sleep 0.02; done; {then}", go(world));
    server.call("ctx_execute", json!({"language": "shell", "code": code, "background": true}));
    server.call("ctx_job", json!({"id": 1, "until": "waiting", "timeout": 60_000})).holds("waiting");
}

fn go(world: &World) -> String {
    world.path("notes/go").display().to_string()
}

fn release(world: &World, server: &mut Server) {
    world.write(&go(world), "");
    server.call("ctx_job", json!({"id": 1, "timeout": 60_000})).holds("exit 0");
}

#[test]
fn a_later_edit_is_overwritten_only_by_force_and_even_then_is_kept() {
    for world in both_ways() {
        run(&world, "echo run | tee src/clean.py src/edited.py src/new; mkdir made; rm README.md");
        world.arrange("echo mine | tee src/clean.py src/new made/file README.md; touch src/edited.py");
        let mut server = world.server();
        let reply = server.call("ctx_changes", json!({"action": "undo", "force": true}));
        assert!(reply.holds("overrides): README.md, made, src/clean.py, src/new\n").is_error);
        assert_eq!([world.read("src/clean.py"), world.read("src/edited.py")], ["mine\n", "committed\nafternoon\n"]);
        undo_in_part(&world, &["--force"]).holds("overrides): made\n");
        assert_eq!([world.read("src/clean.py"), world.read("made/file")], ["committed\n", "mine\n"]);
        undo(&world, &["3"]);
        assert_eq!(["src/clean.py", "src/new", "README.md"].map(|name| world.read(name)), ["mine\n"; 3]);
    }
}

#[test]
fn edits_and_runs_during_a_job_are_not_the_jobs() {
    for world in broker_worlds() {
        let mut server = world.server();
        start_job(
            &world,
            &mut server,
            "echo job | tee src/clean.py src/edited.py >src/my.local",
            "echo job >src/my.local",
        );
        undo_in_part(&world, &[]).holds("still going");
        world.arrange("echo mine | tee src/edited.py src/my.local README.md");
        server.shell("echo other >src/other");
        release(&world, &mut server);
        let reply = undo_in_part(&world, &[]);
        reply
            .holds("run 2")
            .holds("overrides): src/edited.py\n")
            .holds("may hold the run's earlier changes: src/my.local\n");
        assert_eq!(["src/edited.py", "src/my.local", "README.md"].map(|name| world.read(name)), ["mine\n"; 3]);
        assert_eq!([world.read("src/clean.py"), world.read("src/other")], ["committed\n", "other\n"]);
    }
}

#[test]
fn late_writes_to_an_open_file_and_its_times_are_still_the_runs() {
    for world in broker_worlds() {
        let before = tree(&world);
        run(&world, "exec 3>>README.md; echo x >new; sleep 0.1; echo late >&3; touch -c -d 2020-01-01 new; sleep 0.1");
        undo(&world, &[]);
        assert_tree(&world, &before, "the undo");
    }
}

#[test]
fn without_a_broker_a_jobs_undo_overwrites_nothing() {
    let world = without_broker();
    let mut server = world.server();
    start_job(&world, &mut server, "rm src/my.local; echo job >src/clean.py", "true");
    world.write("src/edited.py", "mine\n");
    release(&world, &mut server);
    undo_in_part(&world, &[]).holds("may not be the run's").holds("notes/go, src/clean.py, src/edited.py\n");
    assert_eq!([world.read("src/my.local"), world.read("src/edited.py")], ["only\n", "mine\n"]);
}

#[test]
fn a_run_whose_server_was_killed_can_be_undone() {
    for world in broker_worlds().into_iter().chain([without_broker()]) {
        let (before, mut server) = (tree(&world), world.server());
        server.start("ctx_execute", json!({"language": "shell", "code": "rm -rf notes; sleep 60"}));
        assert!(eventually(|| !world.path("notes").exists()));
        server.process.kill().unwrap();
        assert!(eventually(|| numbers(&world) == [1]));
        undo(&world, &[]).holds("cut off by a crash");
        assert_tree(&world, &before, "the undo");
    }
}

#[test]
fn an_undo_that_was_killed_can_be_run_again() {
    let world = working_world();
    world.arrange("mkdir -p many/z; cd many; seq 1500 | split -l 1 -a 4; chmod 750 z");
    let before = tree(&world);
    run(&world, "rm -r many; echo file >many");
    let mut first = world.ctxbox(&["undo", "1"]).stdout(std::process::Stdio::null()).spawn().unwrap();
    assert!(eventually(|| world.path("many/xaaab").exists()));
    first.kill().and_then(|()| first.wait()).unwrap();
    undo(&world, &["1"]);
    assert_tree(&world, &before, "the second undo");
}

#[test]
fn what_the_user_moved_or_packed_since_is_named_and_does_not_block_the_way_back() {
    for world in broker_worlds() {
        world.policy("extends = 'recommended'");
        for code in ["echo run >README.md", "rm src/clean.py", "git branch junk", "echo run >new; git add new"] {
            run(&world, code);
        }
        world.arrange("git add notes; git pack-refs --all; mv src lib");
        for said in ["still staged", "git has packed it since", "its folder is gone"] {
            undo_in_part(&world, &[]).holds(said);
        }
        undo(&world, &[]).holds("run 1");
        undo(&world, &["2", "--force"]);
        assert_eq!(world.read("src/clean.py"), "committed\n");
    }
}

#[test]
fn another_project_at_the_same_path_is_left_alone() {
    let world = working_world();
    run(&world, "rm README.md");
    world.arrange("mv ../app ../first; mkdir ../app");
    assert!(world.cli(&["undo"]).holds("another folder").is_error && !world.path("README.md").exists());
    world.arrange("rmdir ../app; mv ../first ../app");
    undo(&world, &[]);
}

#[test]
fn the_agent_takes_back_a_branchs_upstream() {
    for world in broker_worlds() {
        world.policy("extends = 'recommended'");
        let before = world.read(".git/config");
        run(&world, "git switch -qc topic --track main");
        assert_ne!(world.read(".git/config"), before);
        succeeds(world.server().call("ctx_changes", serde_json::json!({"action": "undo"})));
        assert_eq!(world.read(".git/config"), before);
    }
}
