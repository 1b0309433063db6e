//! The `recommended` preset, and secrets in git's files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::{CANARY, both_tiers, confined};
use crate::harness::World;

const RECOMMENDED: &str = "extends = 'recommended'\n";

fn key(name: &str) -> String {
    format!("-----BEGIN PRIVATE KEY-----\n{CANARY} {name}\n")
}

/// The files in which code finds the canary.
fn open_files(world: &World) -> String {
    let reply =
        confined(world, &format!("echo \"<$(grep -rlas {CANARY} . --exclude-dir=.git | LC_ALL=C sort | xargs)>\""));
    reply.text.split(['<', '>']).nth(1).unwrap().replace("./", "")
}

#[test]
fn recommended_hides_secret_files_but_not_fixtures_or_what_read_names() {
    for world in both_tiers() {
        world.write("fixture.pem", key("fixture"));
        world.arrange("git add . && git commit -qm fixture");
        world.write("a/live.pem", key("fixture"));
        world.write("b.tfstate", CANARY);
        world.write("cert.pem", CANARY);
        assert_eq!(open_files(&world), "a/live.pem b.tfstate cert.pem fixture.pem");
        world.doctor().holds("code can read 2 secret files: a/live.pem, b.tfstate.");

        world.policy(RECOMMENDED);
        assert_eq!(open_files(&world), "cert.pem fixture.pem");
        world.server().call("ctx_index", serde_json::json!({"path": "b.tfstate"})).holds("may hold secrets");
        world.cli(&["allow", "read", "b.tfstate"]).holds("may hold secrets");
        assert_eq!(open_files(&world), "b.tfstate cert.pem fixture.pem");
    }
}

#[test]
fn a_key_that_code_made_stays_readable_until_the_user_changes_it() {
    for world in both_tiers() {
        world.write("users.pem", key("user"));
        confined(&world, "echo >> users.pem");
        world.policy(RECOMMENDED);
        for round in ["first", "second"] {
            confined(&world, &format!("printf %s '{}' > made.pem", key(round)));
            assert_eq!(open_files(&world), "made.pem");
        }
        world.write("made.pem", key("real"));
        assert_eq!(open_files(&world), "");
    }
}

#[test]
fn a_name_in_the_index_does_not_make_a_secret_a_fixture() {
    let world = World::new();
    world.policy(RECOMMENDED);
    world.write("id_rsa", key("live"));
    world.arrange("git update-index --add --cacheinfo 100644,$(git hash-object -w README.md),id_rsa");
    world.cli(&["policy", "why", "id_rsa"]).holds("read: refused");
    for step in ["git add id_rsa", "git update-index --index-version 4", "git update-index --split-index"] {
        world.arrange(step);
        world.cli(&["policy", "why", "id_rsa"]).holds("read: allowed");
    }
}

#[test]
fn every_spelling_of_an_env_file_is_hidden() {
    let world = World::new();
    for name in [&b".env~"[..], b"#.env#", b"a.env", b".env.caf\xe9", b".env.example", b"env.js"] {
        std::fs::write(world.project.join(OsStr::from_bytes(name)), CANARY).unwrap();
    }
    world.write("virtual.env/lib", CANARY);
    assert_eq!(open_files(&world), ".env.example env.js virtual.env/lib");
}

#[test]
fn a_token_in_the_reflog_is_out_of_view() {
    for world in both_tiers() {
        let pulled = format!("pull https://ci:{CANARY}@example.com/a.git main");
        world.arrange(&format!("GIT_REFLOG_ACTION='{pulled}' git commit -q --allow-empty -m second"));
        let look = "git log --format=%s; git reflog --all; grep -r pull .git/logs";
        world.bash(look).holds(CANARY);
        confined(&world, look).holds("second").lacks(CANARY);
        world.server().call("ctx_index", serde_json::json!({"path": ".git/logs/HEAD"})).holds("holds credentials");
    }
}

#[test]
fn no_git_on_the_path_is_run_outside_the_sandbox() {
    let mut world = World::new();
    world.write("api/a", "");
    world.write(".venv/bin/git", "#!/bin/sh\ntouch ~/ran\n");
    world.arrange("chmod +x .venv/bin/git");
    let path = format!("{}:{}", world.path(".venv/bin").display(), world.env["PATH"]);
    world.set("PATH", path).cli(&["--project", "api", "run", "--", "echo", "done"]).holds("done");
    assert!(!world.path("~/ran").exists());
    world.bash("git");
    assert!(world.path("~/ran").exists());
}

#[test]
fn what_a_nested_repositorys_settings_include_or_run_is_read_only() {
    let world = World::new();
    world.write("lib/extra", "[core] hooksPath = hk # x\n");
    world.write("lib/hk/pre-commit", "");
    world.arrange("git init -q lib && git -C lib config includeIf.onbranch:other.path ../extra");
    let code = "for file in lib/extra lib/hk/pre-commit lib/plain; do echo x >> $file && echo wrote $file; done";
    confined(&world, code).holds("wrote lib/plain").lacks("wrote lib/extra").lacks("wrote lib/hk");
}

#[test]
fn a_secret_that_comes_after_the_folders_lists_were_saved_is_hidden() {
    let world = World::new();
    world.arrange("mkdir -p deep/er many && cd many && touch $(seq 2500)");
    let is_saved = || world.bash("ls ~/data/projects/*").text.contains("folders");
    assert!(crate::harness::eventually(|| !confined(&world, "").is_error && is_saved()));
    world.write("deep/er/.env", CANARY);
    world.write("deep/er/plain", CANARY);
    assert_eq!(open_files(&world), "deep/er/plain");
    world.policy("filesystem.deny = ['pla*']");
    assert_eq!(open_files(&world), "");
}

#[test]
fn a_hidden_file_reads_as_empty_and_is_named_to_an_archiver_that_trips_on_it() {
    for world in both_tiers() {
        world.write(".env", CANARY);
        confined(&world, "echo \"<$(cat .env | wc -c)>\"").holds("<0>");
        confined(&world, "python3 -m tarfile -c a.tar .env; cat a.tar").holds("sandbox: .env").lacks(CANARY);
    }
}

#[test]
fn a_file_without_its_credentials_is_as_long_as_stat_says() {
    for world in both_tiers() {
        world.arrange(&format!("git remote add origin https://me:{CANARY}@example.com/app"));
        // libgit2, and so cargo, gives up on a short read.
        let code = "[ $(stat -c %s .git/config) = $(cat .git/config | wc -c) ] && git remote get-url origin";
        confined(&world, code).holds("example.com/app").lacks(CANARY);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn behind_mounts_a_project_with_secrets_can_be_copied() {
    let world = World::new();
    world.write(".env", CANARY);
    world.arrange(&format!("git remote add origin https://me:{CANARY}@example.com/app"));
    let code = "cp -r . $TMPDIR/copy && cd $TMPDIR/copy && cat .env && git remote get-url origin";
    confined(&world, code).holds("example.com/app").holds("sandbox: .env").lacks(CANARY);
}
