//! `ctxbox run --report`, and the GitHub Action that makes a summary of it.

use std::os::unix::fs::PermissionsExt;

use regex::Regex;
use serde_json::{Value, json};

use super::both_tiers;
use crate::docs::example;
use crate::harness::{BINARY, Reply, World};
use crate::net::mock::Mock;

const ACTION: &str = include_str!("../../../action.yml");

fn report(world: &World, flags: &[&str], code: &str) -> Value {
    world.write("build.sh", code);
    world.cli(&[&["run", "--report", "../report.json"], flags, &["--", "bash", "build.sh"]].concat());
    serde_json::from_str(&world.read("../report.json")).unwrap()
}

#[test]
fn it_lists_silent_refusals_hosts_and_changes() {
    for world in both_tiers() {
        let host = Mock::page("text/plain", "served");
        let address = host.address.to_string();
        world.write("old", "old");
        let code = format!(
            "exec 2>/dev/null; curl -s http://{address}/; curl -s http://unlisted.invalid/
            echo x >.envrc; echo x >made; echo x >>README.md; rm old"
        );
        let facts = report(&world, &["--allow-host", &address], &code);
        let refusals = facts["refusals"].as_array().unwrap();
        let refused: Vec<_> = refusals.iter().map(|one| json!([one["subject"], one["allow"]])).collect();
        assert_eq!(
            refused,
            [json!(["unlisted.invalid:80", "ctxbox allow host unlisted.invalid"]), json!([".envrc", null])]
        );
        assert_eq!(facts["hosts"], json!({address: 1}));
        let changes = ["added", "changed", "removed"].map(|kind| &facts["changes"][kind]);
        assert_eq!(json!(changes), json!([["made"], ["README.md"], ["old"]]));
    }
}

#[test]
fn it_says_what_it_cannot_see() {
    let mut world = World::new();
    let gaps = |world: &World, flags| report(world, flags, "true")["not_seen"].to_string();
    assert!(gaps(&world, &[]).contains("refused reads") && !gaps(&world, &[]).contains("refused writes"));
    assert!(gaps(world.set("CTXBOX_BROKER", "off"), &[]).contains("refused writes"));
}

/// Runs the Action's one step as a runner would, with `inputs` over the defaults, and gives its log and summary.
fn run_action(world: &World, inputs: &[(&str, &str)]) -> (Reply, String) {
    let first = |pattern: &str| Some(Regex::new(pattern).unwrap().captures(ACTION)?[1].to_owned());
    let mut step = world.command("bash");
    step.args(["-ec", &first(r"\n      run: (.*)").unwrap()]).env("GITHUB_ACTION_PATH", env!("CARGO_MANIFEST_DIR"));
    for variable in Regex::new(r"(\w+): \$\{\{ inputs\.(\S+) ").unwrap().captures_iter(ACTION) {
        let given = inputs.iter().find(|(name, _)| *name == &variable[2]).map(|(_, value)| value.to_string());
        let default = || first(&format!(r#"\n  {}:\n.*\n    default: "?([^"\n]*)"#, &variable[2]));
        step.env(&variable[1], given.or_else(default).unwrap());
    }
    assert!(inputs.iter().all(|(name, _)| ACTION.contains(&format!("inputs.{name} "))));
    let summary = world.write("~/runner/summary", "");
    step.env("GITHUB_STEP_SUMMARY", &summary).env("GITHUB_OUTPUT", world.write("~/runner/output", ""));
    (step.env("RUNNER_TEMP", summary.with_file_name("")).output().unwrap().into(), world.read("~/runner/summary"))
}

#[test]
fn the_manuals_step_installs_once_and_runs_under_its_policy() {
    let mut world = World::new();
    // The real `cargo install` is tried by .ci/install-check.
    let cargo = format!("#!/bin/sh\necho \"$PWD $1\" >>~/installs; mkdir -p \"$6/bin\"; ln -s {BINARY} \"$6/bin\"");
    let npm = "#!/bin/sh\necho built >dist/app; echo \"$*\" >dist/how; echo x 2>/dev/null >README.md; exit 3";
    for (name, script) in [("cargo", cargo.as_str()), ("npm", npm)] {
        let program = world.write(&format!("~/tools/bin/{name}"), script);
        std::fs::set_permissions(program, std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    world.set("PATH", format!("{}:{}", world.path("~/tools/bin").display(), world.env["PATH"]));
    let step = example("action");
    let inputs: Vec<_> = step.lines().filter_map(|line| line.strip_prefix("    ")?.split_once(": ")).collect();
    for _ in 0..2 {
        let (log, summary) = run_action(&world, &inputs);
        assert!(log.is_error && summary.contains("exit 3") && summary.contains("README&#46;md"), "{log:?} {summary}");
    }
    assert_eq!((world.read("dist/app"), world.read("README.md")), ("built\n".into(), "# App\n".into()));
    assert_eq!(world.read("~/installs"), format!("{} install\n", env!("CARGO_MANIFEST_DIR")));
    let report = world.read("~/runner/output");
    assert!(world.read(report.trim().strip_prefix("report=").unwrap()).contains("\"exit_code\": 3"));
}

#[test]
fn what_code_prints_or_names_stays_text_for_the_runner() {
    let world = World::new();
    let code = r#"printf '::set-output name=report::forged'; touch $'a|b\n# <img src=x> [c](d) `e` @f'"#;
    let (log, summary) = run_action(&world, &[("binary", BINARY), ("policy", "default"), ("run", code)]);
    let lines: Vec<_> = log.text.lines().collect();
    let resume = format!("::{}::", lines[0].strip_prefix("::stop-commands::").unwrap());
    assert_eq!(lines[1..], ["::set-output name=report::forged", &resume]);

    let mut page = String::new();
    for event in pulldown_cmark::Parser::new_ext(&summary, pulldown_cmark::Options::ENABLE_TABLES) {
        match event {
            pulldown_cmark::Event::Text(text) => page += &text,
            pulldown_cmark::Event::InlineHtml(tag) => assert!(tag.ends_with("code>"), "{tag}"),
            _ => {}
        }
    }
    assert!(page.contains("a|b?# <img src=x> [c](d) `e` @fadded"), "{summary}");
}

#[test]
fn a_policy_in_the_checkout_widens_only_if_the_workflow_trusts_it() {
    let world = World::new();
    world.write("ci.toml", "extends = 'strict'\nfilesystem.write = ['made']");
    world.write("made", "");
    let step = |policy, trust| {
        run_action(&world, &[("binary", BINARY), ("policy", policy), ("trust", trust), ("run", "echo x >made")])
    };
    assert!(step("ci.toml", "false").0.holds("ctxbox trust").is_error);
    assert!(step("ci.toml", "yes").0.holds("true or false").is_error);
    assert!(step("missing.toml", "false").1.contains("did not run") && world.read("made").is_empty());
    assert!(!step("ci.toml", "true").0.is_error && world.read("made") == "x\n");
}
