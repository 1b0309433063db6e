//! The user's tools behave as they do outside: their settings apply, and what they have downloaded is found.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::{CANARY, both_tiers, confined};
use crate::harness::{World, is_missing};

#[test]
fn settings_apply_without_their_credentials() {
    for mut world in both_tiers() {
        world.write("~/dotfiles/npmrc", format!("registry=https://npm.example/\n//npm.example/:_authToken={CANARY}\n"));
        symlink("dotfiles/npmrc", world.path("~/.npmrc")).unwrap();
        world.write("~/moved/pip/pip.conf", format!("[global]\nindex-url = https://me:{CANARY}@pip.example/\n"));
        world.set("XDG_CONFIG_HOME", world.path("~/moved")).set("UV_INDEX_URL", format!("https://{CANARY}@uv.example"));
        let code = "cat ~/.npmrc ${XDG_CONFIG_HOME:-~/.config}/pip/pip.conf; echo $UV_INDEX_URL";
        assert_eq!(world.bash(code).text.matches(CANARY).count(), 3);
        confined(&world, code).holds("//npm.example/\n").holds("//pip.example/").holds("//uv.example").lacks(CANARY);
    }
}

#[test]
fn what_was_left_out_is_said_once_and_only_where_it_can_matter() {
    let world = World::new();
    world.write("~/.npmrc", format!("//npm.example/:_authToken={CANARY}\n"));
    world.write("~/.m2/settings.xml", CANARY);
    let mut server = world.server();
    server.shell(": npm").lacks("note:");
    server.shell("false").lacks("note:");
    server.shell("false npm").holds(".npmrc applies without its credentials");
    server.shell("false npm").lacks("note:");
    server.shell(": mvn; cat ~/.m2/* 2>&-; true").holds("settings.xml does not apply").lacks(CANARY);
}

#[test]
fn a_setting_that_code_changes_lasts_for_the_session_until_the_user_changes_the_file() {
    let world = World::new();
    world.write("~/.npmrc", "fund=false\n");
    let mut server = world.server();
    server.shell("echo audit=false >> ~/.npmrc");
    server.shell("cat ~/.npmrc").holds("fund=false").holds("audit=false");
    assert_eq!(world.read("~/.npmrc"), "fund=false\n");
    world.write("~/.npmrc", "fund=true\n");
    server.shell("cat ~/.npmrc").holds("fund=true").lacks("audit");
}

#[test]
fn settings_are_neither_read_nor_written_through_a_link_that_code_made() {
    let mut world = World::new();
    world.write("~/private/notes", format!("note={CANARY}\n"));
    world.set("PIP_CONFIG_FILE", world.path("pip.conf"));
    let mut server = world.server();
    let private = world.path("~/private");
    server.shell(&format!("ln -s {0}/notes pip.conf; rm -r ~/.config; ln -s {0} ~/.config", private.display()));
    server.shell(": pip; cat ~/.config/pip/pip.conf").holds("does not apply").lacks(CANARY);
    assert_eq!(private.read_dir().unwrap().count(), 1);
}

#[test]
fn a_library_path_is_readable_but_not_its_dot_files_nor_the_home_folder() {
    for mut world in both_tiers() {
        world.write("~/libs/billing.py", "print(6 * 7)");
        world.write("~/libs/.env", CANARY);
        world.write("~/diary", CANARY);
        let home = world.home.display().to_string();
        world.set("PYTHONPATH", format!("{home}/libs:{home}"));
        let code = format!("python3 -m billing; cat {home}/libs/.env {home}/diary");
        world.bash(&code).holds(CANARY);
        confined(&world, &code).holds("42").lacks(CANARY);
    }
}

#[test]
fn the_tokens_of_every_installed_version_stay_out_of_view() {
    for mut world in both_tiers() {
        world.set("PYENV_ROOT", world.path("~/.pyenv")).set("PATH", "/usr/bin:/bin");
        world.write("~/.nvm/versions/node/v1/etc/npmrc", format!("_authToken={CANARY}"));
        world.write("~/.pyenv/versions/3/envs/a/pip.conf", format!("index-url = https://{CANARY}@pip.example"));
        world.write("~/.pyenv/versions/3/lib/os.py", "library");
        let code = "cat ~/.nvm/versions/*/*/etc/* ~/.pyenv/versions/3/{envs/a,lib}/*";
        world.bash(code).holds(CANARY);
        confined(&world, code).holds("library").lacks(CANARY);
    }
}

#[test]
fn the_nearest_virtual_environment_is_wholly_active() {
    let world = World::new();
    for folder in [".venv", "api/.venv"] {
        world.write(&format!("{folder}/pyvenv.cfg"), "");
        world.write(&format!("{folder}/bin/pip"), format!("#!/bin/sh\necho pip of {folder} in $VIRTUAL_ENV"));
    }
    world.arrange("chmod +x {.,api}/.venv/bin/pip");
    let mut server = world.server();
    server.shell("pip").holds("pip of .venv").holds("app/.venv");
    server.call("ctx_execute", json!({"language": "shell", "code": "pip", "cwd": "api"})).holds("app/api/.venv");
}

#[test]
fn downloads_are_found_and_new_ones_stay_private() {
    for world in both_tiers() {
        world.write("~/.cache/ms-playwright/firefox-1/firefox", "old ");
        world.write("~/.cache/ms-playwright/mcp-profile/cookies", CANARY);
        let code = "cd $PLAYWRIGHT_BROWSERS_PATH; mkdir -p webkit-2; echo new > webkit-2/a; echo x > firefox-1/firefox";
        confined(&world, &format!("{code}; cat */* ~/.cache/*/*/cookies")).holds("old new").lacks(CANARY);
        assert!(!world.path("~/.cache/ms-playwright/webkit-2").exists());
        world.arrange("rm -r ~/.cache/ms-playwright/firefox-1");
        confined(&world, "ls $PLAYWRIGHT_BROWSERS_PATH").holds("webkit-2").lacks("firefox");
    }
}

#[test]
fn pnpm_works_on_one_node_modules_from_inside_and_outside() {
    if is_missing(&["pnpm"]) {
        return;
    }
    let world = World::new();
    world.write("package.json", "{}");
    world.write(".npmrc", "offline=true\nupdate-notifier=false\n");
    let pack = "mkdir -p package; echo \"{\\\"name\\\": \\\"$n\\\"}\" > package/package.json; tar czf $n.tgz package";
    world.arrange(&format!("for n in a b c; do {pack}; done"));
    confined(&world, "pnpm add ./a.tgz").holds("+ a");
    world.arrange("pnpm add ./b.tgz");
    confined(&world, "pnpm add ./c.tgz").holds("+ c");
    world.bash("cat node_modules/.modules.yaml pnpm-lock.yaml").holds(".local/share/pnpm/store").lacks("Checksum");
}

#[test]
fn modules_resolve_from_above_the_project_and_in_a_large_folder() {
    let mut world = World::new();
    world.write("package.json", "{}");
    world.write("node_modules/hoisted/index.js", "module.exports = 40");
    world.write("private.txt", CANARY);
    (0..2100).for_each(|number| drop(world.write(&format!("web/m{number}.js"), "module.exports = 1")));
    world.project = world.path("web");
    let mut server = world.server();
    let code =
        "let all = require('hoisted'); for (let i = 0; i < 2100; i += 10) all += require(`./m${i}`); console.log(all)";
    server.run("javascript", code).holds("250");
    server.shell("node -p 'require(\"hoisted\")'; cat ../private.txt").holds("40").lacks(CANARY);
}

#[test]
fn the_project_is_found_under_the_path_that_the_user_typed() {
    let mut world = World::new();
    symlink("code", world.path("~/work")).unwrap();
    let typed = world.path("~/work/app");
    world.set("PWD", &typed);
    confined(&world, &format!("cat {}/README.md", typed.display())).holds("# App");
}

#[test]
fn uv_never_replaces_an_environment_whose_python_is_out_of_reach() {
    if is_missing(&["uv"]) {
        return;
    }
    for world in both_tiers() {
        world.write("api/pyproject.toml", "[project]\nname = \"api\"\nversion = \"1\"\nrequires-python = \">=3\"\n");
        let own = "python3 -m venv --copies --without-pip ~/own; rm ~/own/pyvenv.cfg";
        world.arrange(&format!("{own}; cd api; uv sync -q --offline --python ~/own/bin/python3; touch .venv/mine"));
        world.server().shell("cd api; uv run --offline true").holds("ctxbox allow read").holds("home/own");
        assert!(world.path("api/.venv/mine").exists());
    }
}

#[test]
fn the_jvm_has_a_home_and_a_place_for_temporary_files() {
    if crate::harness::is_missing(&["javac"]) {
        return;
    }
    for world in both_tiers() {
        let body = r#"File.createTempFile("abc", ""); File.createTempFile("abc", "", new File(System.getProperty("user.home")));"#;
        world.write(
            "A.java",
            format!(
                "import java.io.*; class A {{ public static void main(String[] a) throws Exception {{ {body} }} }}"
            ),
        );
        confined(&world, "java A.java && echo made").holds("made").lacks("sandbox:");
    }
}
