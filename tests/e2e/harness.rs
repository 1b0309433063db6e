//! A scratch user with a git project ([`World`]), and an MCP client on stdio ([`Server`]).

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Output, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_ctxbox");
/// Generous, as it only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct World {
    _folder: tempfile::TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
    pub project: PathBuf,
    pub data: PathBuf,
    /// The whole environment of what the test starts.
    pub env: BTreeMap<String, String>,
    /// The command that starts ctxbox, for tests that wrap it.
    pub launcher: Vec<String>,
    /// The id to run commands under, if not the test's own.
    user: Option<u32>,
}

impl World {
    /// Outside `/tmp`, so that the sandbox's private one hides nothing.
    pub fn new() -> Self {
        Self::below("/var/tmp")
    }

    pub fn below(parent: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("ctxbox-test-").tempdir_in(parent).unwrap();
        let root = folder.path().canonicalize().unwrap();
        let home = root.join("home");
        let (project, data) = (home.join("code/app"), home.join("data"));
        let launcher = vec![BINARY.to_owned()];
        let mut world = Self { _folder: folder, root, home, project, data, env: BTreeMap::new(), launcher, user: None };
        world.set("HOME", world.home.clone());
        world.set("CTXBOX_DIR", world.data.clone()).set("LANG", "C.UTF-8");
        world.set("PATH", std::env::var("PATH").unwrap());
        for (name, usual) in [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo"), ("PYENV_ROOT", ".pyenv")] {
            let folder = std::env::var_os(name).map_or(std::env::home_dir().unwrap().join(usual), PathBuf::from);
            if folder.exists() {
                world.set(name, folder);
            }
        }
        world.write("~/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
        world.write("README.md", "# App\n");
        world.bash("git init -q -b main --template= && mkdir .git/hooks && git add . && git commit -qm first");
        world
    }

    /// Under root, hands the world as it is now to an ordinary user. Otherwise makes ctxbox root of a user namespace.
    pub fn switch_user(&mut self) {
        if !nix::unistd::geteuid().is_root() {
            return drop(self.launcher.splice(..0, ["unshare".into(), "-r".into()]));
        }
        let copy = self.root.join("ctxbox");
        std::fs::hard_link(BINARY, &copy).or_else(|_| std::fs::copy(BINARY, &copy).map(drop)).unwrap();
        self.launcher = vec![copy.to_str().unwrap().to_owned()];
        assert!(!self.bash("chmod 755 ~/.. && chown -hR 4242:4242 ~").is_error);
        self.env.retain(|name, _| !["RUSTUP_HOME", "CARGO_HOME", "PYENV_ROOT"].contains(&name.as_str()));
        self.set("PATH", format!("/usr/bin:/bin:{}/.cargo/bin", self.home.display())).user = Some(4242);
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.env.insert(name.to_owned(), value.as_ref().to_str().unwrap().to_owned());
        self
    }

    /// `~/name` is in the home folder and any other name in the project.
    pub fn path(&self, name: &str) -> PathBuf {
        name.strip_prefix("~/").map_or(self.project.join(name), |rest| self.home.join(rest))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// The file's text, or nothing if it is not there.
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Writes the user's policy.
    pub fn policy(&self, toml: &str) {
        self.write("~/.config/ctxbox/policy.toml", toml);
    }

    /// A program in this world's project and environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.project).env_clear().envs(&self.env).stdin(Stdio::null());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    pub fn ctxbox(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(&self.launcher[0]);
        command.args(&self.launcher[1..]).args(arguments);
        command
    }

    /// Runs code unconfined, and gives its stdout and then its stderr.
    pub fn bash(&self, code: &str) -> Reply {
        self.command("bash").args(["-c", code]).output().unwrap().into()
    }

    /// Prepares the world, unconfined.
    #[track_caller]
    pub fn arrange(&self, code: &str) {
        let reply = self.bash(&format!("set -e; {code}"));
        assert!(!reply.is_error, "{}", reply.text);
    }

    /// Runs a command of ctxbox, and gives its stdout and then its stderr.
    pub fn cli(&self, arguments: &[&str]) -> Reply {
        self.ctxbox(arguments).output().unwrap().into()
    }

    /// `doctor`, with only bash, git and the world's own folders on PATH, as it starts every runtime that it finds.
    pub fn doctor(&self) -> Reply {
        let basics = self.root.join("basics");
        self.bash(&format!("mkdir {0} && ln -s $(command -v bash cat git) {0}", basics.display()));
        let own = std::env::split_paths(&self.env["PATH"]).filter(|folder| folder.starts_with(&self.root));
        self.ctxbox(&["doctor"])
            .env("PATH", std::env::join_paths(own.chain([basics])).unwrap())
            .output()
            .unwrap()
            .into()
    }

    pub fn cli_with_input(&self, arguments: &[&str], input: &str) -> Output {
        let mut command = self.ctxbox(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    }

    /// A server that has finished its handshake.
    pub fn server(&self) -> Server {
        let mut server = Server::spawn(self.ctxbox(&[]));
        server.initialize(json!({}));
        server
    }

    /// Every byte below the data folder.
    pub fn stored_bytes(&self) -> Vec<u8> {
        fn gather(path: &Path) -> Vec<u8> {
            match path.read_dir() {
                Ok(entries) => entries.flat_map(|entry| gather(&entry.unwrap().path())).collect(),
                Err(_) => std::fs::read(path).unwrap_or_default(),
            }
        }
        gather(&self.data)
    }
}

#[derive(Debug)]
pub struct Reply {
    pub text: String,
    pub is_error: bool,
}

impl From<Output> for Reply {
    fn from(output: Output) -> Self {
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        Self { text, is_error: !output.status.success() }
    }
}

impl Reply {
    #[track_caller]
    pub fn holds(&self, wanted: &str) -> &Self {
        assert!(self.text.contains(wanted), "{wanted:?} is not in:\n{}", self.text);
        self
    }

    #[track_caller]
    pub fn lacks(&self, unwanted: &str) -> &Self {
        assert!(!self.text.contains(unwanted), "{unwanted:?} is in:\n{}", self.text);
        self
    }

    /// The label after the first `source: `.
    #[track_caller]
    pub fn source(&self) -> String {
        self.holds("source: ").text.split("source: ").nth(1).unwrap().split_whitespace().next().unwrap().to_owned()
    }
}

pub struct Server {
    pub process: Child,
    input: Option<ChildStdin>,
    messages: Receiver<Value>,
    last_id: u64,
    answers: HashMap<u64, Value>,
    /// What the server sent unasked.
    pub notifications: Vec<Value>,
    /// What this client answers to `roots/list`.
    pub roots: Vec<PathBuf>,
    /// The action with which it answers an elicitation, if it does.
    pub elicitation: Option<&'static str>,
}

impl Server {
    pub fn spawn(mut command: Command) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let (send, messages) = channel();
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| send.send(serde_json::from_str(&line).unwrap()))
        });
        let (answers, notifications, roots, elicitation) = Default::default();
        Self { input: process.stdin.take(), process, messages, last_id: 0, answers, notifications, roots, elicitation }
    }

    pub fn initialize(&mut self, capabilities: Value) -> Value {
        let client = json!({"name": "tests", "version": "1"});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": client});
        let answer = self.request("initialize", hello);
        self.notify("notifications/initialized", json!({}));
        answer["result"].clone()
    }

    pub fn write_line(&mut self, line: impl std::fmt::Display) {
        self.input.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write_line(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write_line(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    #[track_caller]
    pub fn wait(&mut self, id: u64) -> Value {
        loop {
            if let Some(answer) = self.answers.remove(&id) {
                return answer;
            }
            let message = self.messages.recv_timeout(PATIENCE).expect("the server gave no answer");
            match (message["method"].as_str(), message["id"].as_u64()) {
                (Some("roots/list"), _) => {
                    let roots: Vec<_> = self.roots.iter().map(|root| json!({"uri": file_uri(root)})).collect();
                    self.write_line(json!({"jsonrpc": "2.0", "id": message["id"], "result": {"roots": roots}}));
                }
                (Some("elicitation/create"), _) if let Some(action) = self.elicitation => {
                    self.write_line(json!({"jsonrpc": "2.0", "id": message["id"], "result": {"action": action}}));
                    self.notifications.push(message);
                }
                (None, Some(answered)) => drop(self.answers.insert(answered, message)),
                _ => self.notifications.push(message),
            }
        }
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.wait(id)
    }

    pub fn start(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    #[track_caller]
    pub fn finish(&mut self, id: u64) -> Reply {
        let answer = self.wait(id);
        let text = answer["result"]["content"][0]["text"].as_str().or(answer["error"]["message"].as_str());
        Reply { text: text.unwrap().to_owned(), is_error: answer["result"]["isError"] != false }
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        let id = self.start(tool, arguments);
        self.finish(id)
    }

    #[track_caller]
    pub fn run(&mut self, language: &str, code: &str) -> Reply {
        self.call("ctx_execute", json!({"language": language, "code": code}))
    }

    #[track_caller]
    pub fn shell(&mut self, code: &str) -> Reply {
        self.run("shell", code)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.close_input();
        if !eventually(|| matches!(self.process.try_wait(), Ok(Some(_)))) {
            drop(self.process.kill());
            drop(self.process.wait());
        }
    }
}

fn file_uri(path: &Path) -> String {
    url::Url::from_file_path(path).unwrap().into()
}

/// Whether the condition comes to hold within half a minute.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

/// Whether a program that the test needs is missing. In CI that fails the test. Elsewhere it is announced past the test
/// runner's capture, and the test should return.
pub fn is_missing(any_of: &[&str]) -> bool {
    let path = std::env::var_os("PATH").unwrap();
    if std::env::split_paths(&path).any(|folder| any_of.iter().any(|program| folder.join(program).is_file())) {
        return false;
    }
    let wanted = any_of.join(" or ");
    assert!(std::env::var_os("CI").is_none(), "{wanted} is not installed");
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::stderr()
        .write_all(format!("NOT RUN: {test} needs {wanted}, which .ci/run installs\n").as_bytes())
        .unwrap();
    true
}
