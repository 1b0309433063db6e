use serde_json::{Value, json};

use crate::stage::{
    BUILD_ERROR, FAILING_BUILD, GOAL, MODEL, Manner, PASSING_BUILD, REPOSITORY, Stage, call, confined_work,
    ordinary_work,
};

fn stage() -> (Stage, String) {
    let mut stage = Stage::new();
    stage.world.set("ANTHROPIC_BASE_URL", MODEL).set("ANTHROPIC_API_KEY", "made-up");
    stage.world.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    let allow = ["Bash(sh build.sh:*)", "Write", "mcp__ctxbox", "mcp__other", "mcp__plugin_ctxbox_ctxbox"];
    stage.write_json("~/.claude/settings.json", json!({ "permissions": { "defaultMode": "default", "allow": allow } }));
    let program = stage.program("@anthropic-ai/claude-code-linux-{arch}/claude");
    (stage, program)
}

fn bash(command: &str) -> Value {
    call("Bash", json!({ "command": command }))
}

#[test]
#[ignore = "needs the real client"]
fn ordinary_work_goes_through_ctxbox() {
    let (stage, claude) = stage();
    stage.install("claude-code");
    let own = |tool: &str, input| call(&format!("mcp__ctxbox__{tool}"), input);
    ordinary_work(
        &stage,
        &[&claude, "-p", GOAL],
        Manner { shell: bash, own, shortened: Some((PASSING_BUILD, "exit 0")) },
    );
}

#[test]
#[ignore = "needs the real client"]
fn what_cannot_be_replaced_is_redirected_and_nothing_is_approved() {
    let (stage, claude) = stage();
    let server = format!("{REPOSITORY}/tests/clients/model/other-server.mjs");
    stage.write_json("~/.claude.json", json!({ "mcpServers": { "other": { "command": "node", "args": [server] } } }));
    stage.install("claude-code");
    let big = stage.world.path("big.rs");
    let steps = [
        bash(FAILING_BUILD),
        bash(&format!("{FAILING_BUILD} || echo FAILED")),
        call("Read", json!({ "file_path": big })),
        call("Read", json!({ "file_path": big, "offset": 4, "limit": 3 })),
        call("WebFetch", json!({ "url": format!("{MODEL}/guide"), "prompt": "how to install" })),
        call("mcp__other__log", json!({ "lines": 800 })),
        call("mcp__other__log", json!({ "lines": 8000 })),
        bash("touch unapproved.txt"),
    ];
    let requests = stage.run(&[&claude, "-p", GOAL], &steps);
    requests.result(0).holds("Exit code 3").holds("call ctx_execute").lacks(BUILD_ERROR);
    requests.result(1).holds(BUILD_ERROR).holds("FAILED");
    requests.result(2).holds("ctxbox: this file is large");
    requests.result(3).holds("step_1").lacks("ctxbox");
    requests.result(4).holds("ctx_fetch_and_index").holds("how to install");
    requests.result(5).holds("source: mcp").holds("ERROR disk full");
    requests.result(6).holds("source: mcp").holds("ERROR disk full");
    assert!(!stage.world.path("unapproved.txt").exists());
}

#[test]
#[ignore = "needs the real client"]
fn the_resume_block_follows_a_compaction() {
    let (stage, claude) = stage();
    stage.install("claude-code");
    let write = call("Write", json!({ "file_path": stage.world.path("api/mod.rs"), "content": "// queue\n" }));
    stage.run(&[&claude, "-p", GOAL], &[write, bash("ls missing.txt")]).last().lacks("Changed files");
    stage.offline(&[&claude, "-p", "--continue", "/compact"], &[]);
    let request = stage.run(&[&claude, "-p", "--continue", "carry on"], &[]).last();
    request.holds("continued from a previous conversation").holds(&format!("Goal: {GOAL}"));
    request.holds("Changed files: api/mod.rs").holds("`ls missing.txt` exit 2");
    stage.run(&[&claude, "-p", "something new"], &[]).last().lacks(GOAL);
}

#[test]
#[ignore = "needs the real client"]
fn the_plugin_installs_from_the_marketplace_with_its_hooks_and_commands() {
    let (stage, claude) = stage();
    stage.offline(&[&claude, "plugin", "marketplace", "add", REPOSITORY], &[]);
    stage.offline(&[&claude, "plugin", "install", "ctxbox@ctxbox"], &[]);
    let run =
        call("mcp__plugin_ctxbox_ctxbox__ctx_execute", json!({ "language": "shell", "code": "echo $((6 * 7))th" }));
    let requests = stage.run(&[&claude, "-p", "/ctxbox:search quokka"], &[run, bash("cat secret.txt")]);
    requests.after(0).holds("Call `ctx_search` with this query");
    requests.result(0).holds("42th");
    requests.result(1).holds("reading secret.txt is denied");
}

#[test]
#[ignore = "needs the real client"]
fn stored_output_and_the_session_follow_a_move_to_a_worktree() {
    let (stage, claude) = stage();
    stage.install("claude-code");
    stage.world.bash("mv ../.git . && git add . && git commit -qm files");
    let steps = [
        call("EnterWorktree", json!({ "name": "side" })),
        bash(PASSING_BUILD),
        call("mcp__ctxbox__ctx_read", json!({ "source": "shell:1", "lines": "300-300" })),
        call("mcp__ctxbox__ctx_resume", json!({})),
        call("mcp__ctxbox__ctx_execute", json!({ "language": "shell", "code": "pwd" })),
    ];
    let requests = stage.run(&[&claude, "-p", GOAL], &steps);
    requests.result(0).holds("worktrees/side");
    requests.result(1).holds("source: shell:1");
    requests.result(2).holds("module number 300 ");
    requests.result(3).holds(GOAL);
    requests.result(4).holds("/.claude/worktrees/side\n");
}

#[test]
#[ignore = "needs the real client"]
fn with_its_own_shell_denied_code_still_runs_through_ours() {
    let (stage, claude) = stage();
    stage.install("claude-code");
    assert!(stage.run(&[&claude, "-p", GOAL], &[]).offers("Bash"));
    stage.set_json("~/.claude/settings.json", "/permissions", "deny", json!(["Bash"]));
    let run = call("mcp__ctxbox__ctx_execute", json!({ "language": "shell", "code": FAILING_BUILD }));
    let requests = stage.run(&[&claude, "-p", GOAL], &[run]);
    requests.result(0).holds("exit 3").holds(BUILD_ERROR);
    assert!(!requests.offers("Bash"));
}

#[test]
#[ignore = "needs the real client"]
fn its_own_shell_can_be_confined_and_keeps_its_folder_status_and_background_tasks() {
    let (mut stage, claude) = stage();
    // Inherited, it must not make the model's commands pass for hooks.
    stage.world.set("CLAUDE_PROJECT_DIR", stage.world.project.clone());
    stage.world.set("CLAUDE_CONFIG_DIR", stage.world.path("~/my claude"));
    stage.confine_shell("claude-code", &[]);
    let unasked = [&claude, "--permission-mode", "bypassPermissions", "-p"];
    stage.world.set("IS_SANDBOX", "1");
    confined_work(&stage, &[&unasked[..], &[GOAL]].concat(), bash);

    stage.world.write("api/keep", "");
    let task = json!({ "command": "until [ -e ../stop ]; do sleep 0.1; done; echo ended > ../task", "run_in_background": true });
    let steps = [
        bash("rg -c App README.md && cd api"),
        call("Bash", task),
        bash("pwd; echo new > ../top.txt; exit 7"),
        bash("touch ../stop; timeout 20 sh -c 'until [ -s ../task ]; do sleep 0.1; done'; rev ../task; cat ../top.txt"),
    ];
    let requests = stage.run(&[&unasked[..], &["--continue", "carry on"]].concat(), &steps);
    requests.result(2).holds("/code/app/api").holds("Exit code 7").lacks("sandbox:");
    requests.result(3).holds("dedne\nnew");
}

#[test]
#[ignore = "needs the real client"]
fn a_confined_shell_leaves_permissions_hooks_and_servers_as_they_were() {
    let (stage, claude) = stage();
    let server = format!("{REPOSITORY}/tests/clients/model/other-server.mjs");
    stage.write_json("~/.claude.json", json!({ "mcpServers": { "other": { "command": "node", "args": [server] } } }));
    let hook = json!({ "PreToolUse": [{ "hooks": [{ "type": "command", "command": "cat > ~/heard.json" }] }] });
    stage.set_json("~/.claude/settings.json", "", "hooks", hook);
    stage.confine_shell("claude-code", &["--project"]);
    stage.set_json("~/.claude/settings.json", "", "enableAllProjectMcpServers", true.into());
    stage.world.write("build.sh", format!("echo built; cat {}", stage.world.path("~/private.txt").display()));
    let steps = [
        call("mcp__other__log", json!({ "lines": 20 })),
        call("mcp__ctxbox__ctx_execute", json!({ "language": "shell", "code": "echo $((6 * 7))th" })),
        bash("touch unapproved.txt"),
        bash(PASSING_BUILD),
    ];
    let requests = stage.run(&[&claude, "-p", GOAL], &steps);
    requests.result(0).holds("ERROR disk full");
    requests.result(1).holds("42th");
    requests.result(3).holds("built").holds("sandbox:").lacks("outside-the-project");
    assert!(!stage.world.path("unapproved.txt").exists());
    assert!(stage.world.read("~/heard.json").contains(PASSING_BUILD));
}

/// Deny rules as Claude Code's settings have them, and files that they may or may not cover.
const READ_RULES: &[(&[&str], &[&str])] = &[
    (&["./dotted.txt"], &["dotted.txt"]),
    (&["bare/**"], &["bare/a", "deep/bare/a"]),
    (&["/anchored.txt"], &["anchored.txt", "deep/anchored.txt"]),
    (&["two/parts"], &["two/parts/a", "deep/two/parts/a"]),
    (&["slash/"], &["slash/a", "deep/slash/a"]),
    (&["*.conf", "!sample.conf"], &["real.conf", "deep/sample.conf"]),
    (&["!early.ini", "*.ini"], &["early.ini"]),
    (&["./dot*.cfg", "!./dotted.cfg"], &["dots.cfg", "dotted.cfg"]),
    (&["/top*.yml", "!top.yml"], &["top.yml"]),
    (&["whole/**", "!whole/open/**"], &["whole/open/a"]),
    (&["each/*", "!each/open"], &["each/open/a", "each/shut/a"]),
    (&["{{name}}/key"], &["{{name}}/key", "name/key"]),
    (&["*.{one,two}"], &["a.one", "a.{one,two}"]),
    (&["app/[id]/key"], &["app/[id]/key", "app/i/key"]),
    (&[r"\[2024\] notes/**"], &["[2024] notes/a"]),
    (&[r"\\[2025\\] notes/**"], &["[2025] notes/a"]),
    (&["Finance (2024)/**"], &["Finance (2024)/a"]),
    (&[r"Sales \(2024\)/**"], &["Sales (2024)/a"]),
    (&["UPPER.txt", "/top/*.Key"], &["upper.txt", "top/a.key"]),
    (&["*.log", "!/root.log"], &["root.log", "deep/root.log"]),
    (&["made/"], &["made"]),
];

#[test]
#[ignore = "needs the real client"]
fn code_is_denied_the_files_that_claude_code_denies_its_own_tool() {
    let (stage, claude) = stage();
    let rules = READ_RULES.iter().flat_map(|(rules, _)| *rules).map(|rule| format!("Read({rule})"));
    stage.write_json(".claude/settings.json", json!({ "permissions": { "deny": rules.collect::<Vec<_>>() } }));
    let files: Vec<_> = READ_RULES.iter().flat_map(|(_, files)| *files).collect();
    let content = |file: &str| format!("content of {file}.");
    let read = |file: &&&str| call("Read", json!({ "file_path": stage.world.write(file, content(file)) }));
    let requests = stage.run(&[&claude, "-p", GOAL], &files.iter().map(read).collect::<Vec<_>>());
    for (step, file) in files.iter().enumerate() {
        let theirs = requests.result(step).text.contains(&content(file));
        let ours = stage.world.cli(&["run", "--", "cat", file]).text;
        assert_eq!(ours.contains(&content(file)), theirs, "{file}: {ours}");
    }
}
