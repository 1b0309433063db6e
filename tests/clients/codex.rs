use serde_json::{Value, json};

use crate::stage::{FAILING_BUILD, GOAL, MODEL, Manner, REPOSITORY, Stage, call, ordinary_work};

const CONFIG: &str = "~/.codex/config.toml";
/// Every other model that Codex bundles calls its tools from a script.
const DIRECT_MODEL: &str = "gpt-5.5";

fn stage() -> (Stage, String) {
    let mut stage = Stage::new();
    stage.world.set("MODEL_KEY", "made-up");
    let provider = format!("name = 'scripted'\nbase_url = '{MODEL}/v1'\nwire_api = 'responses'\nenv_key = 'MODEL_KEY'");
    let settings =
        "model_provider = 'scripted'\nmodel_auto_compact_token_limit = 150000\nsandbox_mode = 'workspace-write'";
    stage.world.write(CONFIG, format!("{settings}\n[model_providers.scripted]\n{provider}\n"));
    let program = stage.program(".bin/codex");
    (stage, program)
}

fn install(stage: &Stage, codex: &str) {
    stage.install("codex");
    let headless = "[mcp_servers.ctxbox]\nrequired = true\ndefault_tools_approval_mode = 'approve'";
    stage.world.write(CONFIG, stage.world.read(CONFIG).replace("[mcp_servers.ctxbox]", headless));
    approve_hooks(stage, codex);
}

/// Does what `/hooks` does: stores the hash that Codex itself gives each hook.
fn approve_hooks(stage: &Stage, codex: &str) {
    let hello =
        json!({ "id": 1, "method": "initialize", "params": { "clientInfo": { "name": "tests", "version": "1" } } });
    let list = json!({ "id": 2, "method": "hooks/list", "params": { "cwds": [stage.world.project] } });
    let script = r#"coproc "$0" app-server 2>/dev/null; printf '%s\n' "$@" >&"${COPROC[1]}"; grep -m 1 '"id":2' <&"${COPROC[0]}""#;
    let answer = stage.offline(&["bash", "-c", script, codex, &hello.to_string(), &list.to_string()], &[]);
    let answer: Value = serde_json::from_str(&answer.text).unwrap();
    let hooks = answer["result"]["data"][0]["hooks"].as_array().unwrap();
    let trust =
        hooks.iter().map(|hook| format!("[hooks.state.{}]\ntrusted_hash = {}\n", hook["key"], hook["currentHash"]));
    stage.world.write(CONFIG, stage.world.read(CONFIG) + &trust.collect::<String>());
}

fn shell(command: &str) -> Value {
    call("exec_command", json!({ "cmd": command }))
}

fn own(tool: &str, input: Value) -> Value {
    json!({ "tool": tool, "namespace": "mcp__ctxbox", "input": input })
}

#[test]
#[ignore = "needs the real client"]
fn ordinary_work_goes_through_ctxbox() {
    let (stage, codex) = stage();
    install(&stage, &codex);
    let manner = Manner { shell, own, shortened: Some((FAILING_BUILD, "exit 3")) };
    ordinary_work(&stage, &[&codex, "exec", "-m", DIRECT_MODEL, GOAL], manner);
}

#[test]
#[ignore = "needs the real client"]
fn in_code_mode_everything_but_shortening_works() {
    fn script(tool: &str, input: Value) -> Value {
        json!({ "tool": "exec", "script": format!("text(await tools.{tool}({input}))") })
    }
    let (stage, codex) = stage();
    install(&stage, &codex);
    let shell = |command: &str| script("exec_command", json!({ "cmd": command }));
    let own = |tool: &str, input| script(&format!("mcp__ctxbox__{tool}"), input);
    ordinary_work(&stage, &[&codex, "exec", GOAL], Manner { shell, own, shortened: None });
}

#[test]
#[ignore = "needs the real client"]
fn the_resume_block_follows_a_compaction() {
    let (stage, codex) = stage();
    install(&stage, &codex);
    let patch = json!({ "tool": "apply_patch", "script": "*** Begin Patch\n*** Add File: api/mod.rs\n+// queue\n*** End Patch" });
    let mut overflowing = shell("ls missing.txt");
    overflowing["tokens"] = 200_000.into();
    let requests = stage.run(&[&codex, "exec", "-m", DIRECT_MODEL, GOAL], &[patch, overflowing]);
    requests.after(1).holds("// queue").lacks("Changed files");
    requests.last().lacks("// queue").holds(&format!("Goal: {GOAL}")).holds("Changed files: api/mod.rs");
    requests.last().holds("`ls missing.txt` exit 2");
}

#[test]
#[ignore = "needs the real client"]
fn doctor_agrees_with_codex_about_trust() {
    let (stage, codex) = stage();
    stage.install("codex");
    stage.world.doctor().holds("Codex skips hooks that are not trusted");
    approve_hooks(&stage, &codex);
    stage.world.doctor().holds("codex: server, hooks installed");
}

#[test]
#[ignore = "needs the real client"]
fn the_plugin_installs_from_the_marketplace_with_its_hooks_and_skill() {
    let (stage, codex) = stage();
    stage.offline(&[&codex, "plugin", "marketplace", "add", REPOSITORY], &[]);
    stage.offline(&[&codex, "plugin", "add", "ctxbox@ctxbox"], &[]);
    let steps = [shell("cat secret.txt"), own("ctx_resume", json!({}))];
    let requests = stage
        .run(&[&codex, "exec", "--dangerously-bypass-hook-trust", "-m", DIRECT_MODEL, "$ctxbox:ctxbox resume"], &steps);
    requests.after(0).holds("The word after the skill's name");
    requests.result(0).holds("reading secret.txt is denied");
    requests.result(1).holds("Goal: $ctxbox");
}

#[test]
#[ignore = "needs the real client"]
fn the_documented_setting_removes_its_own_shell() {
    let (stage, codex) = stage();
    let offers_shell = || stage.run(&[&codex, "exec", "-m", DIRECT_MODEL, GOAL], &[]).offers("exec_command");
    assert!(offers_shell());
    stage.world.write(CONFIG, stage.world.read(CONFIG) + "[features]\nshell_tool = false\n");
    assert!(!offers_shell());
}
