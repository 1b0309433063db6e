//! Ordinary programs and toolchains work under the default policy.

use serde_json::json;

use super::{CANARY, both_tiers, confined};
use crate::harness::World;

const POOL: &str = "printf 'import multiprocessing as m\\nif __name__ == \"__main__\":\\n  \
                    print([sum(m.get_context(k).Pool(2).map(abs, [-1, -2])) for k in (\"fork\", \"forkserver\")])' > p.py && python3 p.py";

const PROGRAMS: [&str; 12] = [
    "echo x >/dev/null && head -c8 /dev/urandom | wc -c && head -c3 /dev/zero | wc -c && echo y >/dev/stdout",
    "diff <(echo a) <(echo a) && cat /dev/stdin <<E\nhi\nE\nseq 99999 | head -1; timeout 9 true",
    "id -un; sleep 9 & ps -o pid= -p $! | wc -l; kill $!",
    POOL,
    "python3 -c 'import os, pty; m, s = pty.openpty(); os.write(s, b\"hi\"); print(os.read(m, 2))'",
    "python3 -c 'import sqlite3; print(sqlite3.connect(\"a.db\").execute(\"pragma journal_mode=wal\").fetchone())'",
    "node -e 'const s = require(\"http\").createServer((q, r) => r.end(\"pong\")).listen(0, \"127.0.0.1\", async () => \
     { console.log(await (await fetch(\"http://localhost:\" + s.address().port)).text()); process.exit() })'",
    "node -p 'require(\"child_process\").execFileSync(\"node\", [\"-p\", \"6 * 7\"]) + \"\"'",
    "echo '{\"scripts\": {\"test\": \"echo tested\"}}' > package.json && npm --no-update-notifier test --silent",
    "echo more >> README.md && git status --short README.md && git diff --stat && git log --format=%an",
    "echo 'int main(){}' > a.c && make -s a && ./a && mkdir d && tar czf a.tgz a && tar xzf a.tgz -C d && ls d",
    "echo 'class A { public static void main(String[] a) { System.out.println(42); } }' > A.java && java A.java",
];

#[test]
fn ordinary_programs_print_what_they_print_unconfined() {
    if crate::harness::is_missing(&["java"]) {
        return;
    }
    let (free, confined) = (World::new(), World::new());
    let mut server = confined.server();
    for code in PROGRAMS.map(|code| format!("{{\n{code}\n}} 2>&1 && echo finished")) {
        assert_eq!(server.shell(&code).text, free.bash(&code).holds("finished").text, "{code}");
    }
}

#[test]
fn root_unpacks_an_archive_that_names_other_owners() {
    for mut world in both_tiers() {
        world.arrange("mkdir out; tar cf a.tar --owner=4242 --group=4242 README.md");
        if !nix::unistd::geteuid().is_root() {
            world.switch_user();
        }
        confined(&world, "tar xf a.tar -C out && cat out/README.md || echo failed").holds("# App").lacks("failed");
        confined(&world, "tar xf a.tar -C out --same-owner || echo failed").holds("failed");
    }
}

#[test]
fn builds_keep_their_caches_between_sessions() {
    if crate::harness::is_missing(&["go"]) {
        return;
    }
    let world = World::new();
    world.write("main.go", "package main\nfunc main() {}\n");
    let build = "cargo init -q --lib --name app --vcs none 2>/dev/null; cargo clippy --offline 2>&1 && go build -x -o out main.go 2>&1";
    world.server().shell(build).holds("Checking app").holds("compile ");
    assert!(!world.server().shell(build).holds("Finished").lacks("Checking app").lacks("compile ").is_error);
}

#[test]
fn uv_builds_offline_and_is_warm_the_second_time() {
    if crate::harness::is_missing(&["uv"]) {
        return;
    }
    let world = World::new();
    assert!(!world.bash("uv init -q --offline --package --vcs none --no-pin-python --name app").is_error);
    let run = "uv run --offline app 2>&1";
    world.server().shell(run).holds("Built app").holds("Hello from app");
    assert_eq!(world.server().shell(run).text, "Hello from app!\n");
}

#[test]
fn toolchains_under_home_are_readable_and_their_neighbours_are_not() {
    let mut world = World::new();
    let tool = |folder: &str, name: &str| {
        world.write(
            &format!("~/{folder}/bin/{name}"),
            "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../lib/name\"\n",
        );
        world.write(&format!("~/{folder}/lib/name"), format!("{name} "));
    };
    tool(".nvm/versions/node/v1", "from-nvm");
    tool("conda/envs/work", "from-conda");
    tool(".local/share/mise/installs/x/1", "from-mise");
    tool(".local/share/tools/x", "by-link");
    for secret in [
        "~/conda/envs/work/.condarc",
        "~/.local/share/keyrings/login",
        "~/.nvm/.npmrc",
        "~/conda/envs/work/conda-meta/state",
    ] {
        world.write(secret, CANARY);
    }
    world.bash("mkdir ~/.local/bin && ln -s ../share/tools/x/bin/by-link ~/.local/bin/ && find ~ -path '*/bin/*' -exec chmod +x {} +");
    let folders =
        [".nvm/versions/node/v1/bin", "conda/envs/work/bin", ".local/share/mise/installs/x/1/bin", ".local/bin", ""];
    let path = folders.map(|folder| format!("{}/{folder}:", world.home.display())).concat() + "/usr/bin:/bin";
    let code =
        format!("from-nvm; from-conda; from-mise; by-link; grep -rh canary {} 2>/dev/null", world.home.display());
    world.set("PATH", path).bash(&code).holds(CANARY);
    world.server().shell(&code).holds("from-nvm from-conda from-mise by-link ").lacks(CANARY);
}

#[test]
fn a_projects_virtual_environment_is_used_and_its_links_decide_nothing() {
    let world = World::new();
    world.write("~/secret/bin/python3", CANARY);
    assert!(!world.bash("python3 -m venv --without-pip .venv && ln -s ~/secret/bin/python3 .venv/bin/other").is_error);
    let mut server = world.server();
    server.run("python", "import sys; print(sys.prefix)").holds("/app/.venv");
    server.shell("cat .venv/bin/other").lacks(CANARY);
}

#[test]
fn downloads_never_reach_the_hosts_package_cache() {
    let mut world = World::new();
    world.write("~/.cargo/registry/cache/old", "old");
    world.write("~/.cargo/config.toml", format!("[registry]\ntoken = \"{CANARY}\"\n[net]\nretry = 5\n"));
    world.env.remove("CARGO_HOME");
    let mut server = world.server();
    let download = "cd $CARGO_HOME; cat config.toml; cd registry/cache && echo new > new && cat old new";
    server.shell(download).holds("retry = 5").lacks(CANARY).holds("cache/new is read-only");
    world.policy("[network]\nallow = [\"registry.example.com\"]");
    server.shell(download).holds("oldnew");
    world
        .server()
        .call("ctx_execute", json!({"language": "shell", "code": "cat ~/.cargo/registry/cache/new"}))
        .holds("new\n");
    assert!(!world.path("~/.cargo/registry/cache/new").exists());
}

#[test]
fn a_token_file_that_appears_in_a_toolchain_is_hidden_from_the_next_call() {
    let mut world = World::new();
    let prefix = world.write("~/node/bin/tool", "").ancestors().nth(2).unwrap().to_owned();
    world.write("~/node/lib/plain", "readable");
    world.write("~/node/conda-meta/history", "");
    let mut server = world.set("PATH", format!("{}/bin:{}", prefix.display(), std::env::var("PATH").unwrap())).server();
    let look = format!("cd {}; cat lib/plain lib/node_modules/npm/npmrc | tr a-z A-Z", prefix.display());
    (0..3).for_each(|_| _ = server.shell(&look).holds("READABLE"));
    world.write("~/node/lib/node_modules/npm/npmrc", format!("_authToken={CANARY}\n"));
    world.bash(&look).holds(&CANARY.to_uppercase());
    server.shell(&look).holds("READABLE").lacks(&CANARY.to_uppercase());
}
