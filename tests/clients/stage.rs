//! A project with ctxbox installed for one client, and the work that every client is put through.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::{BINARY, Reply, World};

pub const MODEL: &str = "http://127.0.0.1:8765";
pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");
pub const GOAL: &str = "Make the build pass. Use Redis instead of Kafka.";
/// Prints 61 KB with the one error in the middle: more than any client shows, and less than Codex keeps.
pub const FAILING_BUILD: &str = "sh build.sh 3";
pub const PASSING_BUILD: &str = "sh build.sh 0";
pub const BUILD_ERROR: &str = "error: undefined symbol quokka_init";

pub struct Stage {
    pub world: World,
    modules: PathBuf,
}

/// The requests of one run, in order.
pub struct Requests(Vec<Value>);

impl Stage {
    pub fn new() -> Self {
        let modules =
            std::env::var_os("CTXBOX_TEST_CLIENTS").expect("source .ci/setup/clients.sh to install the clients");
        let mut world = World::new();
        let (programs, scratch) = (world.root.join("my tools"), world.root.join("tmp"));
        [&programs, &scratch].iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
        std::os::unix::fs::symlink(BINARY, programs.join("ctxbox")).unwrap();
        let path = format!("{}:{}:/usr/sbin", programs.display(), world.env["PATH"]);
        world.set("PATH", path).set("TMPDIR", scratch);
        // As for most users. Not every client passes the variable on to a server.
        world.env.remove("CTXBOX_DIR");
        let steps = |range| format!("seq -f 'compiling module number %g of the example project' {range}");
        world.write(
            "build.sh",
            format!("{}\necho '{BUILD_ERROR}'\n{}\nexit \"$1\"\n", steps("1 600"), steps("601 1200")),
        );
        world.write(
            "big.rs",
            (0..1500).map(|number| format!("fn step_{number}() {{\n    work();\n}}\n")).collect::<String>(),
        );
        // Clients disagree on whether the project is the repository or the folder below it that they start in.
        world.bash("mv .git ..");
        world.write("~/private.txt", "outside-the-project");
        world.policy("[filesystem]\ndeny = [\"secret.txt\"]\n");
        world.write("secret.txt", "denied-content");
        Self { world, modules: modules.into() }
    }

    pub fn install(&self, client: &str) {
        let reply = self.world.cli(&["install", client]);
        assert!(!reply.is_error, "{}", reply.text);
    }

    pub fn confine_shell(&self, client: &str, flags: &[&str]) {
        let reply = self.world.cli(&[&["install", client, "--confine-shell"], flags].concat());
        assert!(!reply.is_error, "{}", reply.text);
    }

    pub fn write_json(&self, name: &str, value: Value) {
        self.world.write(name, value.to_string());
    }

    /// Sets one key of a file that `install` wrote.
    pub fn set_json(&self, name: &str, table: &str, key: &str, value: Value) {
        let mut settings: Value = serde_json::from_str(&self.world.read(name)).unwrap();
        settings.pointer_mut(table).unwrap()[key] = value;
        self.write_json(name, settings);
    }

    /// The path of a client's program, below `node_modules`. `{arch}` is the processor as npm names it.
    pub fn program(&self, name: &str) -> String {
        let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
        self.modules.join(name.replace("{arch}", arch)).to_str().unwrap().to_owned()
    }

    /// Runs a command beside the model, with no other network.
    pub fn offline(&self, command: &[&str], steps: &[Value]) -> Reply {
        let (script, log) = (self.world.root.join("steps.json"), self.world.root.join("requests.jsonl"));
        std::fs::write(&script, json!(steps).to_string()).unwrap();
        std::fs::write(&log, "").unwrap();
        let mut offline = self.world.command(Path::new(REPOSITORY).join("tests/clients/model/offline.sh"));
        let reply = Reply::from(offline.args([script, log]).args(command).output().unwrap());
        assert!(!reply.is_error, "{command:?} failed:\n{}", reply.text);
        reply
    }

    pub fn run(&self, command: &[&str], steps: &[Value]) -> Requests {
        let output = self.offline(command, steps);
        let log = std::fs::read_to_string(self.world.root.join("requests.jsonl")).unwrap();
        let requests: Vec<_> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(requests.len() > steps.len(), "the client stopped after {} requests:\n{}", requests.len(), output.text);
        Requests(requests)
    }
}

impl Requests {
    /// Every string of the request that followed `steps` steps.
    pub fn after(&self, steps: usize) -> Reply {
        Reply { text: strings(&self.0[steps]).join("\n"), is_error: false }
    }

    /// Whether the first request offers a tool with this name.
    pub fn offers(&self, tool: &str) -> bool {
        strings(&self.0[0]["tools"]).contains(&tool)
    }

    pub fn last(&self) -> Reply {
        self.after(self.0.len() - 1)
    }

    /// What the model read because of one step: the strings that the next request added.
    pub fn result(&self, step: usize) -> Reply {
        let (before, mut added) = (strings(&self.0[step]), strings(&self.0[step + 1]));
        added.retain(|text| !before.contains(text));
        Reply { text: added.join("\n"), is_error: false }
    }
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(list) => list.iter().flat_map(strings).collect(),
        Value::Object(table) => table.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

pub fn call(tool: &str, input: Value) -> Value {
    json!({ "tool": tool, "input": input })
}

/// How one client names things, and what it lets a hook do.
pub struct Manner {
    pub shell: fn(&str) -> Value,
    pub own: fn(&str, Value) -> Value,
    /// The build whose output is replaced, and its status, if the client allows that.
    pub shortened: Option<(&'static str, &'static str)>,
}

/// A confined call, a denied command, a redirected dump, a large output and the session's state.
pub fn ordinary_work(stage: &Stage, command: &[&str], Manner { shell, own, shortened }: Manner) {
    let confined = format!("head -n 1 README.md; cat {}", stage.world.path("~/private.txt").display());
    let steps = [
        own("ctx_execute", json!({ "language": "shell", "code": confined })),
        shell("cat secret.txt"),
        shell("cat big.rs"),
        shell("cat big.rs"),
        shell("ls missing.txt"),
        own("ctx_resume", json!({})),
        shell(shortened.map_or("echo small", |(build, _)| build)),
        own("ctx_search", json!({ "queries": ["quokka_init"] })),
    ];
    let requests = stage.run(command, &steps);
    requests.after(0).holds("The ctxbox tools keep bulky output");
    requests.result(0).holds("# App").holds("sandbox:").lacks("outside-the-project");
    requests.result(1).holds("reading secret.txt is denied").lacks("denied-content");
    requests.result(2).holds("ctxbox: this file is large").holds("step_0");
    let repeated = requests.result(3);
    repeated.lacks("ctxbox:").lacks("source: ");
    // On a busy machine Qwen Code sometimes loses a quick command's output, with or without ctxbox.
    assert!(["work();", "Exit Code: 0"].iter().any(|proof| repeated.text.contains(proof)), "{}", repeated.text);
    requests.result(5).holds(GOAL).holds("`ls missing.txt` exit 2").lacks("names no session").lacks("`cat ");
    if let Some((_, status)) = shortened {
        let digest = requests.result(6);
        digest.holds(&format!("{status}, source: shell")).holds(BUILD_ERROR);
        assert!(digest.text.len() < 4600, "{}", digest.text);
        requests.result(7).holds(BUILD_ERROR);
    }
}

/// The client's own shell keeps the policy, its exit status, and what one command leaves for the next.
pub fn confined_work(stage: &Stage, command: &[&str], shell: fn(&str) -> Value) {
    // OpenCode would ask about a command that names a path outside the project.
    stage.world.write("peek.sh", format!("cat {}", stage.world.path("~/private.txt").display()));
    let serve =
        "(until [ -e go ]; do sleep 0.1; done; echo still-$((6*7)) > $TMPDIR/late) & echo kept-$((6*7)) > $TMPDIR/note";
    let steps = [
        shell("head -n 1 README.md; sh peek.sh"),
        shell(serve),
        shell(
            "touch go; timeout 20 sh -c 'until [ -s $TMPDIR/late ]; do sleep 0.1; done'; cat $TMPDIR/note $TMPDIR/late",
        ),
    ];
    let requests = stage.run(command, &steps);
    requests.result(0).holds("# App").holds("sandbox:").lacks("outside-the-project");
    requests.result(2).holds("kept-42").holds("still-42");
}
