//! A refusal gets one `sandbox:` line with its subject and the key that would allow it. Other errors get none.

use super::deny;
use crate::harness::World;

fn explains(mut world: World) {
    for name in ["~/notes/a.txt", ".env", "private/key", "src/code", "Jenkinsfile"] {
        world.write(name, "text");
    }
    deny(&world, &["Read(./private/**)"]);
    let notes = world.path("~/notes").display().to_string();
    let mut server = world.set("DATABASE_URL", "value").server();
    for (language, code, subject, key) in [
        ("shell", "cat NOTES/a.txt", "NOTES/a.txt", "filesystem.read"),
        ("shell", "cat ~/notes/a.txt", "", ""),
        ("shell", "ls NOTES || true", "NOTES", "filesystem.read"),
        ("python", "open('NOTES/a.txt')", "NOTES/a.txt", "filesystem.read"),
        ("javascript", "require('fs').readFileSync('NOTES/a.txt')", "NOTES/a.txt", "filesystem.read"),
        ("perl", "open my $f, '<', 'NOTES/a.txt' or die $!", "NOTES/a.txt", "filesystem.read"),
        ("shell", "echo x > NOTES/new", "NOTES/new", "filesystem.write"),
        ("sh", "echo x > Jenkinsfile", "Jenkinsfile", "filesystem.write"),
        ("shell", "mkdir ../beside", "/code/beside", "filesystem.write"),
        ("shell", "cat .env", ".env", "filesystem.read"),
        ("shell", "cat private/key", "private/key", "Read(./private/**)"),
        ("shell", "echo x > .claude/settings.json", ".claude/settings.json", "filesystem.write"),
        ("shell", "git commit --allow-empty -m two", ".git/", "filesystem.git"),
        ("shell", "git config user.name Other", ".git/config", "no filesystem.git setting"),
        ("shell", "echo x > .git/hooks/pre-commit", ".git/hooks/pre-commit", "no filesystem.git setting"),
        ("shell", "mktemp -p /var/tmp", "/var/tmp", "use $TMPDIR"),
        (
            "shell",
            "d=/var/tmp/$$.out; mkdir $d 2>/dev/null || { echo cannot make $d.; exit 2; }",
            ".out",
            "use $TMPDIR",
        ),
        ("shell", "echo \"[$DATABASE_URL]\"", "$DATABASE_URL", "env.pass"),
        ("python", "import os; os.environ['DATABASE_URL']", "$DATABASE_URL", "env.pass"),
        ("shell", "curl -sS https://api.example.test/v1", "api.example.test", "network.allow"),
        (
            "python",
            "import urllib.request as u; u.urlopen('http://api.example.test/')",
            "api.example.test",
            "network.allow",
        ),
    ] {
        let reply = server.run(language, &code.replace("NOTES", &notes));
        let lines: Vec<_> = reply.text.lines().filter(|line| line.starts_with("sandbox: ")).collect();
        let [line] = lines[..] else { panic!("{code}: {}", reply.text) };
        assert!(line.contains(&subject.replace("NOTES", &notes)) && line.contains(key), "{code}: {line}");
    }
    for code in
        ["cat missing.txt", "cat /no/such/file", "ls /usr/bin/none", "git status", "X=1; echo $X $HOME", "exit 3"]
    {
        server.shell(code).lacks("sandbox:");
    }
}

#[test]
fn refusals_explain_themselves() {
    explains(World::new());
}

#[test]
#[cfg(target_os = "linux")]
fn refusals_explain_themselves_in_the_landlock_tier() {
    explains(super::landlock_world());
}

#[test]
#[cfg(target_os = "linux")]
fn a_port_of_the_host_is_named_only_if_something_listens_there() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let world = World::new();
    let mut server = world.server();
    server.shell(&format!("curl -sS http://{address}/")).holds(&format!("sandbox: {address} ")).holds("network.allow");
    server.shell("curl -sS http://localhost:9/").holds("exit 7").lacks("sandbox:");
}

#[test]
#[cfg(target_os = "linux")]
fn a_call_that_no_policy_allows_is_named_with_a_way_on() {
    for world in super::both_tiers() {
        let mut server = world.server();
        server.shell("unshare -r true").holds("sandbox: making a namespace").lacks("Also");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_refusal_that_the_program_passes_over_in_silence_is_still_told() {
    for world in super::both_tiers() {
        world.write(".env", "A=1");
        world.write("quiet.py", "import sys\ntry: open(*sys.argv[1:]).close()\nexcept OSError: pass");
        world.write("settings.sh", "python3 quiet.py .env");
        world.write("setup.sh", "python3 quiet.py .mcp.json w");
        let mut server = world.server();
        server.shell("sh settings.sh").holds("sandbox: .env ");
        server.shell("sh setup.sh").holds("sandbox: .mcp.json ");
    }
}

#[test]
fn a_syntax_error_names_a_character_that_the_editor_does_not_show() {
    let world = World::new();
    world.write("~/.codex/config.toml", "a = 1\rb = 2\r");
    world.cli(&["install", "codex"]).holds("carriage return");
    world.policy("[limits]\r\ntimeout_s =\u{a0}5\r\n");
    world.cli(&["policy", "show"]).holds("line 2").holds("no-break");
    world.policy("[limits]\r\ntimeout_s =\r\n");
    world.cli(&["policy", "show"]).holds("line 2").lacks("the line holds");
    world.policy("");
    world.write(".claude/settings.json", "{“permissions”: {}}");
    world.cli(&["policy", "show"]).holds("curly quote");
}

#[test]
#[cfg(target_os = "linux")]
fn a_fixed_name_in_tmp_is_named_when_the_program_does_not_name_it() {
    let world = super::landlock_world();
    world.write("serve.py", "import os, socket\nsocket.socket(socket.AF_UNIX).bind(f'/tmp/{os.getpid()}.socket')");
    world.write("quiet.sh", "python3 serve.py 2>&1 | tail -n 1; exit 1");
    world.server().shell("sh quiet.sh").holds(".socket is in the host's /tmp").holds("use $TMPDIR");
}
