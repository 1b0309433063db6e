//! The commands, the tool, the `changed:` line and the insight page.

use serde_json::json;

use super::*;

#[test]
fn removed_work_is_announced_and_comes_back() {
    for world in both_ways() {
        let (before, mut server) = (tree(&world), world.server());
        let reply = server.shell("rm -rf src notes; echo done");
        reply.holds("done\nchanged: removed notes/plan é.md, src/clean.py, src/edited.py and 2 more.").holds("undo 1");
        succeeds(server.call("ctx_changes", json!({"action": "undo"}))).holds("Took back run 1");
        assert_tree(&world, &before, "the undo");
    }
}

#[test]
fn only_the_users_files_and_steering_files_get_a_line() {
    for world in both_ways() {
        let mut server = world.server();
        for code in
            ["echo 1 >made; sed -i s/c/C/ src/*.py", "echo 2 >>made", "rm made", "mv notes moved", "echo 1 >made"]
        {
            assert_eq!(server.shell(&format!("{code}; echo ok")).text, "ok\n", "{code}");
        }
        world.write("made", "now the user's");
        server.shell("rm -r made moved").holds("changed: removed made, moved/plan é.md.");
        for name in ["src/AGENTS.md", ".cargo/config.toml", "src/.env"] {
            server.shell(&format!("mkdir -p .cargo; echo x >{name}")).holds(&format!("changed: wrote {name},"));
        }
        server.shell("git init -q --template= src/inner").holds("changed: wrote src/inner/.git,");
    }
}

#[test]
fn every_way_of_running_code_is_recorded() {
    let world = working_world();
    let (before, mut server) = (tree(&world), world.server());
    server.run("python", "open('src/clean.py', 'w')");
    server.call("ctx_batch_execute", json!({"commands": [{"label": "a", "command": "rm src/link"}]})).holds("changed:");
    let job = json!({"language": "shell", "code": "rm src/my.local", "background": true, "timeout": 60_000});
    server.call("ctx_execute", job).holds("changed:");
    world.cli(&["run", "--report", "../report.json", "--", "rm", "src/edited.py"]).holds("changed:");
    let report: Value = serde_json::from_str(&world.read("../report.json")).unwrap();
    assert_eq!([&report["changes"]["run"], &report["changes"]["removed"]], [&json!(4), &json!(["src/edited.py"])]);
    world.cli(&["run", "--digest", "--", "rm", "-r", "notes"]).holds("changed:");
    assert_eq!(numbers(&world), [5, 4, 3, 2, 1]);
    (0..5).for_each(|_| drop(undo(&world, &[])));
    assert_tree(&world, &before, "five undos");
    undo_in_part(&world, &[]).holds("no run to take back");
}

#[test]
fn undo_walks_back_and_can_be_undone() {
    let world = working_world();
    for code in ["echo one >README.md", "true", "touch README.md; echo x >t; rm t", "echo two >README.md"] {
        run(&world, code);
    }
    for (arguments, text) in [(&[][..], "one\n"), (&[], "# App\n"), (&["4"], "one\n"), (&[], "# App\n")] {
        undo(&world, arguments);
        assert_eq!(world.read("README.md"), text);
    }
    world.cli(&["changes"]).holds("1 changed (undone by 6)  bash -ec echo one >README.md").holds("undo 4\n");
    undo_in_part(&world, &["99"]).holds("no run 99");
}

#[test]
fn a_runs_paths_and_lines_are_shown_even_after_later_edits() {
    let world = working_world();
    run(&world, "sed -i s/afternoon/'<b>'/ src/edited.py; chmod 600 README.md; rm src/link; printf '\\0' >src/blob");
    world.write("src/edited.py", "later\n");
    let listed = changes(&world, &["1"]);
    let wanted = [json!(["src/blob"]), json!(["README.md", "src/edited.py"]), json!(["src/link"])];
    assert_eq!(["added", "changed", "removed"].map(|how| listed[how].clone()), wanted);
    let diff = world.server().call("ctx_changes", json!({"action": "diff"}));
    diff.holds("+++ b/src/edited.py\n@@ -1,2 +1,2 @@\n committed\n-afternoon\n+<b>\n").lacks("later");
    diff.holds("-link to clean.py").holds("binary").holds(" to 600)");
    assert_eq!(world.cli(&["changes", "1", "--diff"]).text, diff.text);
    succeeds(world.cli(&["insight", "--output", "page.html"]));
    assert!(world.read("page.html").contains("<ins>+&lt;b&gt;</ins>") && !world.read("page.html").contains("<b>'"));
}

#[test]
fn a_long_diff_is_cut_and_can_be_read_back() {
    let world = working_world();
    let mut server = world.server();
    server.shell("seq 100000 120000 >numbers");
    let diff = server.call("ctx_changes", json!({"action": "diff", "run": "1"}));
    assert!(diff.text.len() < 5_000);
    let read = json!({"source": diff.source().trim_end_matches(','), "pattern": "110007"});
    server.call("ctx_read", read.clone()).holds("+110007");
    world.policy("[filesystem]\ndeny = ['numbers']");
    server.call("ctx_read", read).lacks("+110007").lacks("cannot use the policy");
}

#[test]
fn a_policy_key_switches_it_off() {
    let world = without_broker();
    world.policy("[undo]\nenabled = false");
    run(&world, "rm -r src").lacks("changed:");
    world.cli(&["changes"]).holds("undo.enabled = false");
    assert!(!String::from_utf8_lossy(&world.stored_bytes()).contains("afternoon"));
}

#[test]
fn in_a_subfolder_the_commands_name_the_project_and_undo_nothing() {
    let world = working_world();
    run(&world, "rm README.md");
    let advice = format!("add --project {}", world.project.display());
    for command in ["changes", "undo"] {
        let below = world.ctxbox(&[command]).current_dir(world.path("src")).output().unwrap();
        Reply::from(below).holds(&advice);
    }
    assert!(!world.path("README.md").exists());
    undo(&world, &[]).lacks("--project");
}
