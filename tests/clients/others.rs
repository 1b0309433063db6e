use serde_json::{Value, json};

use crate::stage::{FAILING_BUILD, GOAL, MODEL, Manner, Stage, call, confined_work, ordinary_work};

const SHORTENED: Option<(&str, &str)> = Some((FAILING_BUILD, "exit 3"));

fn bash(command: &str) -> Value {
    call("bash", json!({ "command": command, "description": "a step" }))
}

fn run_shell_command(command: &str) -> Value {
    call("run_shell_command", json!({ "command": command }))
}

fn double_underscored(tool: &str, input: Value) -> Value {
    call(&format!("mcp__ctxbox__{tool}"), input)
}

#[test]
#[ignore = "needs the real client"]
fn gemini_cli_works_through_ctxbox_and_can_do_without_its_shell() {
    let mut stage = Stage::new();
    stage.world.set("GOOGLE_GEMINI_BASE_URL", MODEL).set("GEMINI_API_KEY", "made-up");
    stage.world.set("GEMINI_CLI_TRUST_WORKSPACE", "true").set("GEMINI_CLI_NO_RELAUNCH", "true");
    let settings = json!({
        "security": { "auth": { "selectedType": "gemini-api-key" } },
        "privacy": { "usageStatisticsEnabled": false },
        "tools": { "allowed": ["run_shell_command"] },
    });
    stage.write_json("~/.gemini/settings.json", settings);
    stage.install("gemini-cli");
    stage.set_json("~/.gemini/settings.json", "/mcpServers/ctxbox", "trust", true.into());
    let own = |tool: &str, input| call(&format!("mcp_ctxbox_{tool}"), input);
    let command = [&stage.program(".bin/gemini"), "-m", "gemini-2.5-flash", "-p", GOAL];
    ordinary_work(&stage, &command, Manner { shell: run_shell_command, own, shortened: SHORTENED });
    stage
        .world
        .bash("ls -d ~/.gemini/tmp/*/ctxbox ~/.gemini/tmp/*/ctxbox/*.txt 2>/dev/null")
        .holds("ctxbox")
        .lacks(".txt");

    assert!(stage.run(&command, &[]).offers("run_shell_command"));
    stage.set_json("~/.gemini/settings.json", "", "tools", json!({ "exclude": ["run_shell_command"] }));
    assert!(!stage.run(&command, &[]).offers("run_shell_command"));
}

fn opencode() -> (Stage, String) {
    let mut stage = Stage::new();
    for feature in ["MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS"] {
        stage.world.set(&format!("OPENCODE_DISABLE_{feature}"), "1");
    }
    stage.world.set("npm_config_offline", "true");
    let provider = json!({
        "npm": "@ai-sdk/openai-compatible",
        "options": { "baseURL": format!("{MODEL}/v1"), "apiKey": "made-up" },
        "models": { "m": { "limit": { "context": 200_000, "output": 4000 } } },
    });
    stage.write_json(
        "~/.config/opencode/opencode.json",
        json!({ "model": "scripted/m", "provider": { "scripted": provider } }),
    );
    stage.install("opencode");
    let program = stage.program("opencode-linux-{arch}/bin/opencode");
    (stage, program)
}

#[test]
#[ignore = "needs the real client"]
fn opencode_works_through_ctxbox() {
    let (stage, opencode) = opencode();
    let own = |tool: &str, input| call(&format!("ctxbox_{tool}"), input);
    ordinary_work(&stage, &[&opencode, "run", GOAL], Manner { shell: bash, own, shortened: SHORTENED });
}

#[test]
#[ignore = "needs the real client"]
fn opencode_gets_the_resume_block_after_a_compaction_and_can_do_without_its_shell() {
    let (stage, opencode) = opencode();
    let mut tasks =
        call("todowrite", json!({ "todos": [{ "content": "add retries", "status": "pending", "priority": "high" }] }));
    tasks["tokens"] = 199_000.into();
    let requests = stage.run(&[&opencode, "run", GOAL], &[tasks]);
    requests.after(0).lacks("Open tasks");
    requests.last().holds("Open tasks:\n- add retries").holds(GOAL);

    assert!(requests.offers("bash"));
    stage.set_json("~/.config/opencode/opencode.json", "", "permission", json!({ "bash": "deny" }));
    assert!(!stage.run(&[&opencode, "run", GOAL], &[]).offers("bash"));
}

#[test]
#[ignore = "needs the real client"]
fn opencodes_own_shell_can_be_confined_and_does_not_run_without_its_wrapper() {
    let (stage, opencode) = opencode();
    stage.confine_shell("opencode", &[]);
    confined_work(&stage, &[&opencode, "run", GOAL], bash);

    stage.set_json("~/.config/opencode/opencode.json", "", "permission", json!({ "bash": { "uname *": "deny" } }));
    stage.world.write(".vscode/keep", "");
    let in_folder =
        call("bash", json!({ "command": "touch tasks.json", "workdir": ".vscode", "description": "a step" }));
    let requests = stage.run(&[&opencode, "run", GOAL], &[in_folder, bash("uname -s")]);
    requests.result(0).holds("sandbox:");
    requests.result(1).holds("a rule").lacks("Linux");

    std::fs::remove_file(stage.world.path("~/.config/opencode/ctxbox-shell")).unwrap();
    stage.run(&[&opencode, "run", GOAL], &[bash("touch ran")]).result(0).holds("cannot start");
    assert!(!stage.world.path("ran").exists() && !stage.world.path(".vscode/tasks.json").exists());
}

#[test]
#[ignore = "needs the real client"]
fn qwen_code_works_through_ctxbox() {
    let mut stage = Stage::new();
    stage.world.set("OPENAI_BASE_URL", format!("{MODEL}/v1")).set("OPENAI_API_KEY", "made-up").set("OPENAI_MODEL", "m");
    stage.install("qwen-code");
    stage.set_json("~/.qwen/settings.json", "/mcpServers/ctxbox", "trust", true.into());
    let flags = ["--auth-type", "openai", "--approval-mode", "default", "--allowed-tools", "run_shell_command"];
    let qwen = stage.program(".bin/qwen");
    let command = [&[qwen.as_str()][..], &flags, &["-p", GOAL]].concat();
    ordinary_work(&stage, &command, Manner { shell: run_shell_command, own: double_underscored, shortened: None });
}

#[test]
#[ignore = "needs the real client"]
fn copilot_cli_works_through_ctxbox() {
    let mut stage = Stage::new();
    stage.world.set("COPILOT_OFFLINE", "true").set("COPILOT_PROVIDER_BASE_URL", format!("{MODEL}/v1"));
    stage.world.set("COPILOT_PROVIDER_API_KEY", "made-up").set("COPILOT_MODEL", "m");
    stage.install("copilot-cli");
    let own = |tool: &str, input| call(&format!("ctxbox-{tool}"), input);
    let command = [&stage.program(".bin/copilot"), "-p", GOAL, "--allow-tool", "shell", "--allow-tool", "ctxbox"];
    ordinary_work(&stage, &command, Manner { shell: bash, own, shortened: SHORTENED });
}

fn pi() -> Stage {
    let mut stage = Stage::new();
    stage.world.set("PI_OFFLINE", "1");
    let provider = json!({ "baseUrl": format!("{MODEL}/v1"), "api": "openai-completions", "apiKey": "made-up", "models": [{ "id": "m" }] });
    stage.write_json("~/.pi/agent/models.json", json!({ "providers": { "scripted": provider } }));
    stage
}

#[test]
#[ignore = "needs the real client"]
fn pis_own_shell_can_be_confined() {
    let stage = pi();
    stage.confine_shell("pi", &[]);
    confined_work(&stage, &[&stage.program(".bin/pi"), "--provider", "scripted", "--model", "m", "-p", GOAL], bash);
}

#[test]
#[ignore = "needs the real client"]
fn pi_works_through_ctxbox() {
    let stage = pi();
    stage.install("pi");
    let command = [&stage.program(".bin/pi"), "--provider", "scripted", "--model", "m", "-p", GOAL];
    ordinary_work(&stage, &command, Manner { shell: bash, own: double_underscored, shortened: SHORTENED });
}

#[test]
#[ignore = "needs the real client"]
fn kimi_works_through_ctxbox() {
    let stage = Stage::new();
    let provider = format!("[providers.scripted]\ntype = 'openai'\nbase_url = '{MODEL}/v1'\napi_key = 'made-up'");
    let model = "[models.m]\nprovider = 'scripted'\nmodel = 'm'\nmax_context_size = 200000";
    stage.world.write("~/.kimi-code/config.toml", format!("default_model = 'm'\n{provider}\n{model}\n"));
    stage.install("kimi");
    let shell = |command: &str| call("Bash", json!({ "command": command }));
    ordinary_work(
        &stage,
        &[&stage.program(".bin/kimi"), "-p", GOAL],
        Manner { shell, own: double_underscored, shortened: None },
    );
}
