//! An undo gives code nothing that it did not have.

use serde_json::json;

use super::*;

#[test]
fn a_link_that_code_left_is_never_followed() {
    for world in both_ways() {
        let (before, outside) = (tree(&world), world.write("~/outside/clean.py", "outside"));
        let outside = outside.parent().unwrap().display();
        run(&world, &format!("rm -r src; ln -s {outside} src; ln -sf {outside}/clean.py README.md"));
        world.cli(&["changes", "--diff"]).holds("+link to").lacks("+outside");
        undo(&world, &[]);
        assert_tree(&world, &before, "the undo");

        run(&world, "echo run >src/clean.py; echo run >src/new");
        run(&world, &format!("rm -r src; ln -s {outside} src"));
        undo_in_part(&world, &["3", "--force"]).holds("src/clean.py");
        assert_eq!(world.bash("cd ~/outside; ls; cat *").text, "clean.py\noutside");
    }
}

#[test]
fn hidden_files_are_not_copied_or_shown_and_secrets_are_redacted() {
    for world in both_ways() {
        world.write(".env", "KEY=users-own-value");
        let token = format!("ghp_{}", "a1B2".repeat(9));
        run(&world, &format!("printf 'KEY=made-%s' by-code >src/.env; echo {token} >token; echo x >>src/edited.py"));
        let stored = String::from_utf8_lossy(&world.stored_bytes()).into_owned();
        assert!(
            stored.contains("afternoon") && !stored.contains("users-own-value") && !stored.contains("made-by-code")
        );
        world.cli(&["changes", "--diff"]).holds("src/.env (hidden)").holds("afternoon").lacks(&token);
        world.policy("[filesystem]\ndeny = ['src/edited.py']");
        world.cli(&["changes", "--diff"]).holds("src/edited.py (hidden)").lacks("afternoon");
    }
}

#[test]
fn the_agent_cannot_undo_into_a_path_that_code_may_not_write() {
    let world = working_world();
    run(&world, "echo run >src/clean.py");
    world.policy("[filesystem]\nproject = 'read'");
    assert!(world.server().call("ctx_changes", json!({"action": "undo"})).holds("code may not write there").is_error);
    assert_eq!(world.read("src/clean.py"), "run\n");
    undo(&world, &[]);
    assert_eq!(world.read("src/clean.py"), "committed\n");
}

#[test]
fn code_cannot_reach_the_copies() {
    for world in broker_worlds().into_iter().chain([without_broker()]) {
        run(&world, "rm src/edited.py");
        let look = format!("grep -rah afternoon {}; ls -l /proc/self/fd/", world.data.display());
        world.bash(&look).holds("afternoon");
        run(&world, &format!("echo x >src/new; ({look}) 2>/dev/null || true")).lacks("afternoon").lacks("changes");
    }
}

#[test]
fn a_move_that_fails_or_cannot_be_followed_hides_no_loss() {
    for mut world in broker_worlds() {
        world.switch_user();
        let before = tree(&world);
        run(&world, "mkdir node_modules; ! mv -T node_modules src; rmdir node_modules; rm -r src/*").holds("changed:");
        undo(&world, &[]);
        assert_tree(&world, &before, "the undo");
        run(&world, "chmod 300 notes; mv notes other; chmod 700 other; rm -r other").holds("cannot be undone");
    }
}

#[test]
fn a_repository_that_the_user_went_on_with_is_left_whole() {
    for world in both_ways() {
        run(&world, "git init -q n; cd n; git commit -q --allow-empty -m codes");
        world.arrange("git -C n commit -q --allow-empty -m users");
        undo_in_part(&world, &[]).holds("n/.git");
        assert_eq!(world.bash("git -C n log --format=%s").text, "users\ncodes\n");
    }
}

#[test]
fn an_earlier_index_does_not_stage_a_later_repository() {
    for world in broker_worlds() {
        world.policy("extends = 'recommended'");
        run(&world, "git rm -q --cached README.md");
        run(&world, "rm README.md; git init -q README.md");
        undo_in_part(&world, &["1"]).holds("would stage a repository");
        world.bash("git ls-files").lacks("README.md");
        undo(&world, &["2"]);
        undo(&world, &["1"]);
        world.bash("git ls-files").holds("README.md");
    }
}
