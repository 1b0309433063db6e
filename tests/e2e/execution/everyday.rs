//! What an agent tries in a day's work: files passed between tools, packages in subfolders, and hints that are true.

use serde_json::json;

use super::worlds;
use crate::harness::World;

#[test]
fn a_file_that_a_run_left_in_tmp_can_be_analysed_and_not_changed() {
    for world in worlds() {
        let secret = world.write("~/secret", "canary");
        let mut server = world.server();
        let make =
            format!("cd $TMPDIR; echo mine > out; ln -s {0} link; ln -s / top; mkfifo pipe; pwd", secret.display());
        let tmp = server.shell(&make).text.trim().to_owned();
        let mut read = |name: &str| {
            let code = "echo \"$FILE_CONTENT\"; cat \"$file_path\"; echo changed > \"$file_path\"";
            server.call("ctx_execute_file", json!({"path": format!("{tmp}/{name}"), "language": "sh", "code": code}))
        };
        for _ in 0..2 {
            assert_eq!(read("out").text, "mine\nmine\n");
        }
        let (through_link, upwards) =
            (format!("top{}", secret.display()), format!("{}{}", "../".repeat(9), secret.display()));
        for name in ["link", "pipe", &through_link, &upwards] {
            assert!(read(name).lacks("canary").is_error, "{name}");
        }
    }
}

#[test]
fn a_file_has_the_same_lines_however_they_end() {
    let world = World::new();
    let mut server = world.server();
    for end in ["\n", "\r\n", "\r"] {
        // Long enough for a line end to fall across two reads.
        world.write("lines", format!("ab{end}{end}").repeat(100_000));
        let code = "print(FILE_CONTENT == 'ab\\n\\n' * 100_000)";
        assert_eq!(
            server.call("ctx_execute_file", json!({"path": "lines", "language": "py", "code": code})).text,
            "True\n"
        );
    }
}

#[test]
fn the_runtime_nearest_to_the_working_folder_is_used() {
    let world = World::new();
    for (program, says) in [(".venv/bin/python3", "top"), (".venv/bin/python", "old"), ("api/.venv/bin/python3", "api")]
    {
        world.write(program, format!("#!/bin/sh\necho {says}\n"));
    }
    world.bash("mkdir api/src web; chmod +x .venv/bin/* api/.venv/bin/*");
    let mut server = world.server();
    for (folder, says) in [("api/src", "api\n"), ("~/code/app/api", "api\n"), ("web", "top\n")] {
        assert_eq!(server.call("ctx_execute", json!({"language": "python", "code": "1", "cwd": folder})).text, says);
    }
}

#[test]
fn a_lost_job_id_is_found_again() {
    let world = World::new();
    let mut server = world.server();
    server.call("ctx_execute", json!({"language": "shell", "code": "sleep 100", "background": true}));
    assert!(!server.call("ctx_job", json!({})).holds("1 is running `sleep 100`").is_error);
    assert!(server.call("ctx_job", json!({"action": "stop"})).holds("1 is running").is_error);
}

#[test]
fn errors_that_a_run_merely_prints_are_not_blamed_on_the_sandbox() {
    let world = World::new();
    let outside = world.write("~/notes", "").display().to_string();
    world.write("app.log", format!("cat: {outside}: Permission denied\ngetaddrinfo ENOTFOUND db.example.test\n"));
    let mut server = world.server();
    server.shell("cat app.log").holds("ENOTFOUND").lacks("sandbox:");
    server.run("python", "print(open('app.log').read())").holds("ENOTFOUND").lacks("sandbox:");
    server.shell(&format!("cat {outside} 2>&1 | tail")).holds("sandbox: ");
    server.run("python", &format!("try: open('{outside}')\nexcept OSError as e: print(e)")).holds("sandbox: ");
}

#[test]
fn git_and_package_managers_that_give_no_cause_get_one() {
    let world = World::new();
    world.write("README.md", "edited");
    let mut server = world.server();
    server.shell("git stash").holds("filesystem.git");
    server.shell("npm view a --registry https://registry.example.test").holds("sandbox: registry.example.test is");
    assert_eq!(server.shell("echo $npm_config_fetch_retries").text, "0\n");
    world.policy("[network]\nallow = [\"registry.example.test\"]");
    assert_eq!(server.shell("echo $npm_config_fetch_retries").text, "\n");
}

#[test]
#[cfg(target_os = "linux")]
fn landlock_alone_names_the_real_obstacle() {
    let mut world = crate::sandbox::landlock_world();
    world.set("CTXBOX_BROKER", "off");
    world.write(".env", "A=1");
    let outside = world.write("~/settings.cnf", "").display().to_string();
    world.write("fail.sh", format!("echo 'system library:Permission denied:calling fopen({outside}, rb)' >&2; exit 1"));
    let mut server = world.server();
    server.shell("sh fail.sh").holds(&format!("sandbox: {outside} is outside"));
    server.shell("echo > /tmp/ctxbox-test-new").holds("use $TMPDIR");
    server.run("js", "require('fs').readFileSync('.env')").holds("sandbox: .env").lacks("Also");
    for code in
        ["import multiprocessing as m; m.Lock()", "import os; os.posix_spawn('/bin/true', ['true'], {}, setpgroup=0)"]
    {
        server.run("python", code).holds("sandbox: this sandbox has no broker");
    }
    server.shell("tar cf /tmp/ctxbox-test-new.tar README.md").holds("use $TMPDIR");
}

#[test]
fn npm_installs_offline_and_keeps_its_cache_between_sessions() {
    let world = World::new();
    world.write("dep/package.json", r#"{"name": "dep", "version": "1.0.0"}"#);
    world.write("package.json", "{}");
    assert!(!world.server().shell("npm pack ./dep && npm install --offline ./dep-1.0.0.tgz").is_error);
    // The lock file's hash now leads to the cache.
    world.server().shell("rm dep-1.0.0.tgz && npm ci --offline && ls node_modules/dep").holds("package.json");
}

#[test]
fn a_command_that_cannot_start_says_why() {
    let world = World::new();
    let tool = world.write("~/tools/lint", "").display().to_string();
    world.cli(&["run", "--", &tool]).holds(&format!("sandbox: {tool} is outside"));
    world.cli(&["run", "--", "ls | head"]).holds("sh -c");
    world.cli(&["run", "--", "no-such-program"]).holds("cannot start").lacks("sh -c").lacks("sandbox:");
}

#[test]
fn a_project_inside_a_repository_is_told_how_to_reach_the_rest() {
    let world = World::new();
    world.write("src/a", "");
    let advice = format!("--project {}", world.project.display());
    world.bash(&format!("cd src && {} run -- git log", world.launcher[0])).holds(&advice);
    world.bash(&format!("cd src && {} run {advice} -- git log", world.launcher[0])).holds("first");
}

#[test]
fn policy_why_answers_for_variables_and_the_private_tmp() {
    let mut world = World::new();
    world.set("DATABASE_URL", "canary");
    world.cli(&["policy", "why", "$DATABASE_URL"]).holds("refused").holds("env.pass").lacks("canary");
    world.policy("[env]\npass = [\"DATABASE_*\"]");
    world.cli(&["policy", "why", "$DATABASE_URL"]).holds("allowed").lacks("canary");
    world.cli(&["policy", "why", "/tmp/out"]).holds("of its own");
}

#[test]
fn links_that_lead_out_of_the_sandbox_are_named() {
    let world = World::new();
    world.write("../shared/index.js", "");
    world.bash("mkdir node_modules; ln -s ../../shared node_modules/");
    let mut server = world.server();
    server.run("js", "require('shared')").holds("/code/shared is outside");
    server.shell("test -d ../shared").holds("/code/shared is outside");
    server.run("js", "require('absent')").lacks("sandbox:");
    server.run("python", "assert '/var' == 'a/b'.split('/')").lacks("sandbox:");
}

#[test]
fn a_session_goes_on_after_the_hosts_temporary_folder_is_emptied() {
    for mut world in worlds() {
        world.bash("mkdir ~/tmp");
        let mut server = world.set("TMPDIR", world.path("~/tmp")).server();
        for cleaner in ["true", "rm -rf ~/tmp/*", "rm -rf ~/tmp/*/*/tmp"] {
            world.bash(cleaner);
            let code = "require('fs').writeFileSync(require('os').tmpdir() + '/a', 'kept'); console.log(42)";
            assert_eq!(server.run("js", code).text, "42\n", "{cleaner}");
            assert_eq!(server.shell("cat $TMPDIR/a").text, "kept");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_shell_that_was_started_ahead_behaves_like_any_other() {
    let code =
        "echo \"$SECONDS ${BASH_ENV-unset} $(cat) $LINENO\" 'it'\\''s $(id) %s\\n é'; rm README.md; ls ${0%/*} -A";
    for tier in ["namespaces", "landlock"] {
        let mut world = World::new();
        let mut server = world.set("CTXBOX_TIER", tier).server();
        assert!(crate::harness::eventually(|| {
            world.write("README.md", "mine");
            std::thread::sleep(std::time::Duration::from_millis(1100));
            let reply = server.shell(code);
            reply.holds(" unset  1 it's $(id) %s\\n é\n").holds("changed: removed README.md");
            reply.text.starts_with("0 ") && reply.text.contains(".made")
        }));
        let timed = serde_json::json!({"language": "shell", "code": "sleep 60", "timeout": 100});
        server.call("ctx_execute", timed).holds("timed out");
        world.write(".env", "late-secret");
        server.shell("cat .env").lacks("late-secret");
    }
}
