//! Hidden and protected files as the project changes, and git.

use serde_json::json;

use super::{CANARY, deny};
use crate::harness::World;

#[test]
fn a_secret_is_hidden_however_it_arrives_between_calls() {
    let world = World::new();
    world.write("src/a/code", "");
    let mut server = world.server();
    for arrival in [
        "echo $SECRET > src/a/.env",
        "echo $SECRET > new && mv new src/a/.env",
        "ln src/a/.env keep && rm src/a/.env && mv keep src/a/.env",
        "mv src/a src/b && mkdir -p src/a/c/d && echo $SECRET > src/a/c/d/.env.production",
        "mkdir ~/made && echo $SECRET > ~/made/.ENV && mv ~/made src/made",
        "seq 20000 | (cd src && xargs touch) && echo $SECRET > src/b/.env.after-overflow",
    ] {
        server.shell("true");
        let read = "find src -iname '.env*' -exec cat {} +; echo done";
        world.bash(&format!("SECRET={CANARY}; {arrival}; {read}")).holds(CANARY);
        server.shell(read).holds("done").lacks(CANARY);
    }
}

#[test]
fn a_protected_name_that_the_user_makes_between_calls_is_protected_and_left_in_place() {
    let world = World::new();
    let mut server = world.server();
    for (name, arrival) in [
        (".envrc", "echo mine > .envrc"),
        (".mcp.json", "echo mine > ~/made && mv ~/made .mcp.json"),
        ("Jenkinsfile", "echo mine > ~/linked && ln ~/linked Jenkinsfile"),
    ] {
        assert_eq!(server.shell("echo changed > README.md && echo done").text, "done\n");
        server.shell("true");
        world.bash(arrival);
        server.shell(&format!("echo changed > {name}")).holds(&format!("sandbox: {name}"));
        assert_eq!(world.read(name), "mine\n");
    }
}

#[test]
fn examples_virtual_environments_and_named_files_stay_readable() {
    let world = World::new();
    for name in [".env.example", ".env.local.template", "lib/.env/pyvenv.cfg", ".env.test", ".env"] {
        world.write(name, format!("<{name}>"));
    }
    world.policy("[filesystem]\nread = [\".env.test\", \".\"]");
    let reply = world.server().shell("cat .env.example .env.local.template lib/.env/pyvenv.cfg .env.test .env");
    reply.holds("<.env.example><.env.local.template><lib/.env/pyvenv.cfg><.env.test>").lacks("<.env>");
}

#[test]
fn making_a_folder_unlistable_does_not_unmask_it() {
    let mut world = World::new();
    world.write("src/api/.env", CANARY);
    world.switch_user();
    let mut server = world.server();
    for mode in ["000", "100", "400"] {
        assert!(!world.bash(&format!("chmod 755 src; chmod {mode} src")).is_error);
        server.shell("chmod 755 src; cat src/api/.env; echo done").holds("done").lacks(CANARY);
    }
    world.bash("chmod 755 src; cat src/api/.env").holds(CANARY);
}

#[test]
fn files_still_move_between_folders_that_hold_hidden_ones() {
    let world = World::new();
    world.write("api/.env", CANARY);
    let code = "touch a && ln a api/b && python3 -c 'import os; os.rename(\"a\", \"api/a\")' && echo moved";
    assert_eq!(world.server().shell(code).text, "moved\n");
}

#[test]
fn a_repository_that_a_run_creates_is_left_where_it_is() {
    let world = World::new();
    world.server().shell("git init -q made && git -C made commit -q --allow-empty -m one && echo done").holds("done");
    world.bash("git -C made log --format=%s").holds("one");
}

#[test]
fn a_linked_worktree_can_commit_when_git_is_writable() {
    let mut world = World::new();
    world.bash("git worktree add -q -b side ../side");
    world.project = world.path("~/code/side");
    world.set("CTXBOX_PROJECT_DIR", world.project.clone());
    let mut server = world.server();
    let commit = "echo a > a && git add a && git commit -qm second && git log --format=%s";
    server.shell(commit).holds("filesystem.git");
    world.policy("[filesystem]\ngit = \"write\"");
    server.shell(commit).holds("second\nfirst");
    assert_eq!(server.shell("git add -A && git ls-files").text, "README.md\na\n");
    let file = json!({"path": "a", "language": "shell", "code": "echo $FILE_CONTENT; git branch --show-current"});
    assert_eq!(server.call("ctx_execute_file", file).text, "a\nside\n");
    for act in [
        "git config core.pager x",
        "touch ../app/.git/hooks/x",
        "echo > .git",
        "echo > ../app/.git/worktrees/side/commondir",
    ] {
        assert!(server.shell(act).is_error, "{act}");
    }
    server.shell("cat ../app/README.md").lacks("# App");
}

#[test]
fn a_worktree_below_the_agents_settings_is_writable_but_for_its_own() {
    let world = World::new();
    world.bash("git worktree add -q -b side .claude/worktrees/side");
    let code = "touch built .mcp.json ../../settings.json; git branch --show-current";
    let arguments = json!({"language": "shell", "code": code, "cwd": ".claude/worktrees/side"});
    world.server().call("ctx_execute", arguments).holds("side");
    assert_eq!(
        world.bash("ls -A .claude .claude/worktrees/side").text,
        ".claude:\nworktrees\n\n.claude/worktrees/side:\n.git\nREADME.md\nbuilt\n"
    );
}

#[test]
fn a_git_pointer_to_another_repository_exposes_nothing() {
    let world = World::new();
    let arrange = format!(
        "git init -q ../other && echo {CANARY} > ../other/.git/description && rm -rf .git && echo 'gitdir: ../other/.git' > .git"
    );
    world.bash(&format!("{arrange}; cat ../other/.git/description")).holds(CANARY);
    world.server().shell("cat ../other/.git/description").lacks(CANARY);
}

#[test]
fn a_tracked_secret_is_warned_of_and_git_can_be_hidden() {
    let world = World::new();
    world.write("keys.txt", CANARY);
    world.bash("git add . && git commit -qm keys");
    deny(&world, &["Read(keys.txt)"]);
    let mut server = world.server();
    server.shell("git show HEAD:keys.txt").holds(CANARY);
    world.doctor().holds("keys.txt is hidden but tracked").holds("\"none\"");
    world.policy("[filesystem]\ngit = \"write\"");
    assert_eq!(server.shell("git commit -q --allow-empty -am next && git diff --stat HEAD^; echo ran").text, "ran\n");
    world.policy("[filesystem]\ngit = \"none\"");
    server.shell("git show HEAD:keys.txt").lacks(CANARY).holds("filesystem.git");
}

#[test]
fn a_granted_path_that_code_turns_into_a_link_opens_nothing() {
    let world = World::new();
    world.write("~/.ssh/key", CANARY);
    world.policy("[filesystem]\nwrite = [\"build\", \"~/out/deep\", \"~/out\"]");
    let plant = format!(
        "rm -rf build; ln -s {0}/.ssh build; rmdir {0}/out/deep; ln -s {0}/.ssh {0}/out/deep",
        world.home.display()
    );
    let mut server = world.server();
    server.shell(&plant);
    world.bash("cat build/key").holds(CANARY);
    world.bash("cat ~/out/deep/key").holds(CANARY);
    for server in [&mut server, &mut world.server()] {
        server.shell("cat build/key ~/out/deep/key; echo done").holds("done").lacks(CANARY);
    }
}

#[test]
fn a_project_in_tmp_is_visible_and_writes_beside_it_are_refused() {
    if crate::harness::is_missing(&["zsh"]) {
        return;
    }
    let world = World::below("/tmp");
    let mut server = world.server();
    assert_eq!(server.shell("zsh -c 'cat <<E\nhere\nE'; f=$(mktemp) && cat README.md").text, "here\n# App\n");
    assert!(server.shell("echo lost > ../beside").holds("filesystem.write").is_error);
}

#[test]
fn root_cannot_read_the_machines_secrets_or_change_its_settings() {
    let code = "cat /etc/shadow; test -w /proc/sys/kernel/core_pattern && echo writable; grep -E 'Cap(Eff|Prm|Bnd)|NoNew' /proc/self/status";
    let reply = World::new().server().shell(code);
    reply.lacks("root:").lacks("writable").holds("NoNewPrivs:\t1");
    assert_eq!(reply.text.matches("0000000000000000").count(), 3, "{}", reply.text);
}
