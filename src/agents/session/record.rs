//! Turns prompts and finished tool calls into changes to a session's events. All text is redacted here.

use std::path::Path;

use sha2::{Digest, Sha256};

use super::shell::{self, Command};
use super::{Action, Outcome, Status, decisions, kind};
use crate::knowledge::store::events::{Change, Kind};
use crate::output::{Redactor, Sanitizer, clip, decisive_line, single_spaced};
use ctxbox_sandbox::paths::real_path;

const LONGEST_EVENT: usize = 4000;
const LONGEST_KEY: usize = 300;
/// Short enough to leave room for the error beside it.
const SHOWN_COMMAND: usize = 70;
/// A greeting or a "go on" is no goal.
const SHORTEST_GOAL: usize = 12;
/// What clients send as a prompt although the user did not write it.
const SYNTHETIC_PROMPTS: [&str; 4] = ["<task-notification", "<system-reminder", "<local-command", "<command-"];
/// Programs whose exit status 1 is an answer.
const PREDICATES: [&str; 10] = ["grep", "egrep", "rg", "diff", "cmp", "test", "[", "which", "pgrep", "command"];
const GIT_OPERATIONS: [&str; 15] = [
    "commit",
    "checkout",
    "switch",
    "merge",
    "rebase",
    "cherry-pick",
    "revert",
    "reset",
    "restore",
    "stash",
    "push",
    "pull",
    "tag",
    "worktree",
    "am",
];
const PACKAGE_MANAGERS: [&str; 15] = [
    "npm", "pnpm", "yarn", "bun", "pip", "pip3", "uv", "poetry", "conda", "cargo", "go", "gem", "apt", "apt-get",
    "brew",
];

pub struct Recorder<'a> {
    root: &'a Path,
    cwd: &'a Path,
    redactor: Redactor,
    changes: Vec<Change>,
}

impl<'a> Recorder<'a> {
    pub fn new(root: &'a Path, cwd: &'a Path, redactor: Redactor) -> Self {
        Self { root, cwd, redactor, changes: Vec::new() }
    }

    pub fn prompt(mut self, prompt: &str) -> Vec<Change> {
        let prompt = self.redactor.redact(prompt.trim());
        let is_bare_command = prompt.starts_with('/') && !prompt.contains(char::is_whitespace);
        if prompt.is_empty() || is_bare_command || SYNTHETIC_PROMPTS.iter().any(|tag| prompt.starts_with(tag)) {
            return self.changes;
        }
        if let Some(goal) = prompt.strip_prefix("/goal ") {
            self.put(kind::GOAL, "", goal);
        } else if prompt.len() >= SHORTEST_GOAL {
            self.changes.push(Change::PutFirst {
                kind: kind::GOAL,
                key: String::new(),
                text: self.line(&prompt, LONGEST_EVENT),
            });
        }
        self.put(kind::PROMPT, &prompt, &prompt);
        self.put(kind::LAST_REQUEST, "", &prompt);
        decisions::find(&prompt).into_iter().for_each(|sentence| self.put(kind::DECISION, sentence, sentence));
        self.changes
    }

    pub fn tool(mut self, action: &Action, outcome: &Outcome) -> Vec<Change> {
        match action {
            Action::Shell(script) => self.script(script, outcome, false),
            Action::Own { script: Some(script), .. } if outcome.status != Status::Unknown => {
                self.script(script, outcome, true)
            }
            _ if matches!(outcome.status, Status::Failed(_)) => {}
            Action::Read { path, .. } => self.file(kind::READ, path),
            Action::Edit(paths) => paths.iter().for_each(|path| self.file(kind::CHANGED, path)),
            Action::SetTasks(tasks) => {
                self.changes.push(Change::Clear(kind::TASK));
                for task in tasks {
                    self.put(if task.is_open { kind::TASK } else { kind::CLOSED_TASK }, &task.text, &task.text);
                }
            }
            Action::AddTask(text) => self.put(kind::TASK, outcome.task_id.as_ref().unwrap_or(text), text),
            Action::UpdateTask { id, is_open } => {
                let (from, to) =
                    if *is_open { (kind::CLOSED_TASK, kind::TASK) } else { (kind::TASK, kind::CLOSED_TASK) };
                self.changes.push(Change::Move { from, to, key: self.key(id), longer: false });
            }
            Action::Plan(plan) => self.put(kind::PLAN, "", if plan.is_empty() { &outcome.text } else { plan }),
            Action::AskUser => outcome.text.lines().for_each(|answer| self.put(kind::DECISION, answer, answer)),
            Action::Subagent { description } if !outcome.text.is_empty() => {
                self.put(kind::FINDING, outcome.text.trim(), &format!("{description}: {}", outcome.text));
            }
            _ => {}
        }
        self.changes
    }

    fn script(&mut self, script: &str, outcome: &Outcome, is_confined: bool) {
        let commands = shell::commands(script);
        let (folder, commands) = shell::after_cd(&commands);
        // Two runs are the same command if they differ only in quoting, variables and redirections.
        let words: Vec<_> = commands.iter().map(|command| command.words.join(" ")).collect();
        let place = self.shown(Path::new(folder));
        let identity = format!("{place}: {}", if words.is_empty() { script.to_owned() } else { words.join(" ; ") });
        let is_answer =
            |how: &str| how == "exit 1" && commands.last().is_some_and(|last| PREDICATES.contains(&last.program()));
        match &outcome.status {
            Status::Failed(how) if !is_answer(how) => {
                let output = self.clean(&format!("{}\n{}", outcome.text, outcome.stderr));
                let line = decisive_line(&output).or_else(|| output.lines().rfind(|line| !line.trim().is_empty()));
                let line = line.map(|line| format!(": {}", clip(line.trim(), 500))).unwrap_or_default();
                let error = format!("`{}` {how}{line}", self.line(script, SHOWN_COMMAND));
                return self.put(kind::ERROR, &identity, &error);
            }
            Status::Success => {
                // `cargo test` passing settles `cargo test db`, but `make` says nothing about `make test`.
                let longer = matches!(commands, [only] if only.words.len() > 1 || only.program() == "pytest");
                self.changes.push(Change::Move {
                    from: kind::ERROR,
                    to: kind::RESOLVED,
                    key: self.key(&identity),
                    longer,
                });
            }
            _ => {}
        }
        self.put(kind::COMMAND, &identity, &self.line(script, LONGEST_KEY));
        commands.iter().for_each(|command| self.effects(command, Path::new(folder)));
        // A confined run's variables and working folder end with it.
        self.changes.retain(|change| !(is_confined && matches!(change, Change::Put { kind: kind::ENVIRONMENT, .. })));
    }

    fn effects(&mut self, command: &Command, folder: &Path) {
        let (program, operands): (_, Vec<_>) = (command.program(), command.operands().collect());
        let line = command.words.join(" ");
        let first_is = |verbs: &[&str]| operands.iter().take(2).any(|operand| verbs.contains(operand));
        match program {
            "git" if first_is(&GIT_OPERATIONS) => self.put(kind::GIT, &line, &line),
            // Only the names: a value may be a secret in no known format.
            "export" | "unset" => {
                let names: Vec<_> = operands.iter().filter_map(|operand| operand.split('=').next()).collect();
                let line = format!("{program} {}", names.join(" "));
                self.put(kind::ENVIRONMENT, &line, &line);
            }
            "cd" => self.put(kind::ENVIRONMENT, "cd", &line),
            "source" | "." | "nvm" | "pyenv" | "rustup" => self.put(kind::ENVIRONMENT, &line, &line),
            _ if PACKAGE_MANAGERS.contains(&program)
                && first_is(&["install", "add", "remove", "uninstall", "activate", "get"]) =>
            {
                self.put(kind::ENVIRONMENT, &line, &line);
            }
            _ => {}
        }
        let written = match program {
            _ if command.has_expansion => &[],
            "tee" | "touch" | "rm" | "mv" => &operands[..],
            "cp" => &operands[operands.len().saturating_sub(1)..],
            "sed" if command.arguments().any(|flag| flag.starts_with("-i")) => operands.get(1..).unwrap_or_default(),
            _ => &[],
        };
        for name in
            written.iter().copied().chain(command.output_file.as_deref()).filter(|name| !name.contains(['$', '~']))
        {
            if real_path(&self.cwd.join(folder).join(name)).starts_with(self.root) {
                self.file(kind::CHANGED, &folder.join(name));
            }
        }
    }

    fn file(&mut self, kind: Kind, path: &Path) {
        let shown = self.shown(path);
        self.put(kind, &shown, &shown);
    }

    fn shown(&self, path: &Path) -> String {
        let path = real_path(&self.cwd.join(path));
        path.strip_prefix(self.root).unwrap_or(&path).display().to_string()
    }

    fn put(&mut self, kind: Kind, identity: &str, text: &str) {
        let text = self.line(text, LONGEST_EVENT);
        if !text.is_empty() {
            self.changes.push(Change::Put { kind, key: self.key(identity), text });
        }
    }

    fn key(&self, identity: &str) -> String {
        let identity = self.redactor.redact(identity);
        if identity.len() <= LONGEST_KEY {
            identity.into_owned()
        } else {
            hex::encode(&Sha256::digest(&*identity)[..16])
        }
    }

    fn clean(&self, text: &str) -> String {
        Sanitizer::new(self.redactor.clone()).clean(text)
    }

    /// One redacted line. It is cut last, as half a secret would no longer be recognised.
    fn line(&self, text: &str, limit: usize) -> String {
        clip(&single_spaced(&self.clean(text)), limit).into_owned()
    }
}
