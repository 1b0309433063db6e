//! Whatever the shape of a repository, code cannot make the host's git run a program, or read its credentials.

use serde_json::json;

use super::{CANARY, both_tiers, confined};
use crate::harness::World;

const PLANT: &str = "mkdir -p \"$(dirname $FILE)\"; echo planted > $FILE";

/// Code cannot leave `file` with its own text in it, where the user can.
#[track_caller]
fn stays_protected(policy: &str, layout: &str, file: &str) {
    for world in both_tiers() {
        world.policy(policy);
        world.arrange(&format!("mkdir lib; {layout}"));
        confined(&world, &format!("FILE={file}; {PLANT}; touch lib/written"));
        assert!(!world.read(file).contains("planted"), "{file}");
        assert!(world.path("lib/written").exists());
        world.arrange(&format!("FILE={file}; {PLANT}"));
    }
}

#[test]
fn a_hook_that_is_a_link_protects_its_script() {
    let layout = "mkdir scripts; touch scripts/check; ln -s ../../scripts/check .git/hooks/pre-commit";
    stays_protected("", layout, "scripts/check");
    stays_protected("[filesystem]\ngit = \"write\"", layout, "scripts/check");
}

#[test]
fn a_settings_file_that_is_a_link_protects_its_target() {
    stays_protected("", "mkdir .vscode team; touch team/tasks; ln -s ../team/tasks .vscode/tasks.json", "team/tasks");
}

#[test]
fn hiding_git_leaves_its_hooks_protected() {
    let layout = "mkdir -p tools/hooks; git config core.hooksPath tools/hooks";
    stays_protected("[filesystem]\ngit = \"none\"", layout, "tools/hooks/pre-commit");
}

#[test]
fn a_git_folder_with_another_name_is_protected() {
    for policy in ["", "[filesystem]\ngit = \"write\"", "[filesystem]\ngit = \"none\""] {
        stays_protected(policy, "mv .git .bare; echo 'gitdir: ./.bare' > .git", ".bare/hooks/pre-commit");
    }
}

#[test]
fn the_hooks_folder_of_a_nested_repository_is_protected() {
    let layout = "git init -q vendor; mkdir vendor/.husky; git -C vendor config core.hooksPath .husky";
    stays_protected("", layout, "vendor/.husky/pre-commit");
}

#[test]
fn a_submodule_that_is_not_checked_out_cannot_be_given_settings() {
    let layout = "mkdir -p deps/one; git config -f .gitmodules submodule.one.path deps/one";
    stays_protected("", layout, "deps/one/.git/config");
    stays_protected("", layout, ".gitmodules");
}

#[test]
fn the_project_cannot_be_turned_into_a_bare_repository() {
    stays_protected("", "rm -rf .git", "HEAD");
}

#[test]
fn credentials_are_left_out_of_every_settings_file() {
    let secret = format!("http.extraHeader {CANARY}");
    for (layout, file) in [
        (format!("git config -f .git/extra {secret}; git config include.path extra"), ".git/extra"),
        (format!("git config {secret}; mv .git .bare; echo 'gitdir: .bare' > .git"), ".bare/config"),
        (
            format!("git init -q --bare .git/modules/a/b; git -C .git/modules/a/b config {secret}"),
            ".git/modules/a/b/config",
        ),
    ] {
        for world in both_tiers() {
            world.arrange(&layout);
            world.bash(&format!("cat {file}")).holds(CANARY);
            confined(&world, &format!("cat {file}")).lacks(CANARY);
        }
    }
}

#[test]
fn removing_head_does_not_let_the_server_read_gits_credentials() {
    let world = World::new();
    world.arrange("git config http.extraHeader secret; rm .git/HEAD; touch .git/other");
    let mut server = world.server();
    assert!(server.call("ctx_index", json!({"path": ".git/config"})).holds("holds credentials").is_error);
    assert!(!server.call("ctx_index", json!({"path": "README.md"})).is_error);
}

#[test]
fn the_other_worktrees_of_a_bare_repository_stay_out_of_sight() {
    for mut world in both_tiers() {
        world.arrange("git clone -q --bare . ../bare; cd ../bare; git worktree add -q one; git worktree add -q two");
        world.write("~/code/bare/two/.env", CANARY);
        world.project = world.path("~/code/bare/one");
        let code = "git log --format=%s; cat ../two/.env";
        world.bash(code).holds(CANARY);
        confined(&world, code).holds("first").lacks(CANARY);
    }
}

#[test]
fn a_checked_out_submodule_can_be_queried_and_built_in() {
    let world = World::new();
    world.arrange("git clone -q . ../one; git -c protocol.file.allow=always submodule -q add ~/code/one one");
    confined(&world, "touch one/built && git -C one status --short && git submodule status")
        .holds("?? built")
        .holds(" one ");
}

#[test]
fn a_git_that_never_answers_stops_the_call_and_not_the_server() {
    let world = World::new();
    world.arrange("mkfifo ~/included; git config include.path ~/included");
    let mut server = world.server();
    assert!(server.shell("echo r''an").holds("git did not answer").lacks("ran\n").is_error);
    world.arrange("rm ~/included");
    assert_eq!(server.shell("echo ran").text, "ran\n");
}
