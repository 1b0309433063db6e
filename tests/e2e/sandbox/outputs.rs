//! What `--write` names in a read-only project: a build may remove it and make it again.

use super::both_tiers;
use crate::harness::{Reply, World};

fn strict(world: &World, output: &str, code: &str) -> Reply {
    world.cli(&["run", "--policy", "strict", "--write", output, "--", "bash", "-c", code])
}

#[test]
fn a_build_may_first_remove_its_output_and_touches_nothing_else() {
    for world in both_tiers() {
        world.arrange("mkdir dist site; touch dist/stale site/page .env");
        let built = strict(&world, "dist", "rm -r dist && cp -r site dist && cp /bin/ls dist && dist/ls dist");
        built.holds("ls\npage\nchanged: removed dist/stale").lacks("sandbox:");
        strict(&world, "dist", "mkdir other; echo > README.md; mv site dist; mv dist moved; chmod +x README.md")
            .holds("sandbox:");
        assert_eq!(world.bash("git status -s; ls site").text.trim(), "?? .env\n?? dist/\n?? site/\npage");
    }
}

#[test]
fn the_kind_of_a_missing_output_is_never_guessed_in_silence() {
    let world = World::new();
    strict(&world, "bin/app", "true").holds("bin/app did not exist, and was made as a folder");
    strict(&world, "out.d", "true").holds("out.d did not exist, and was made as a file");
    assert_eq!(strict(&world, "logs.1/", "echo built | tee logs.1/a").text, "built\n");
}

#[test]
fn cargo_builds_in_target_or_is_refused_it_by_name() {
    for world in both_tiers() {
        world.arrange("cargo init -q --name app --vcs none; cargo generate-lockfile -q --offline");
        strict(&world, "dist", "cargo check -q --offline").holds("sandbox: target");
        assert!(!strict(&world, "target", "cargo clean -q && cargo check -q --offline").is_error);
        assert!(world.path("target/debug").exists());
    }
}
