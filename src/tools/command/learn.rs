//! `ctxbox run --learn`: adds to a policy file the grants that would have lifted a run's refusals.
//!
//! The command chooses what it is refused, so the file is a proposal for the user to read. It grants nothing until the
//! user names it with `--policy`.

mod folding;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::output::{Redactor, one_line};
use crate::tools::Workspace;
use crate::tools::destination::Destination;
use ctxbox_policy::edit::Editor;
use ctxbox_policy::{Capabilities, Choice, Policy, Refusal, Remedy};
use ctxbox_run::Finished;

const HEADING: &str =
    "# Written by `ctxbox run --learn`. The command chose what to ask for, so read it before you use it.";
const READ: [&str; 2] = ["filesystem", "read"];
const WRITE: [&str; 2] = ["filesystem", "write"];
const HOSTS: [&str; 2] = ["network", "allow"];
/// How many of one run's refusals are listed as left out.
const MAX_LEFT_OUT: usize = 20;
const COMMAND_BYTES: usize = 50;
/// How many names of a folder are searched for secrets. A larger folder is not proposed.
const MAX_SEARCHED: usize = 50_000;

pub struct Learner<'a> {
    workspace: &'a Workspace,
    typed: &'a Path,
    flags: &'a Choice,
    file: Destination,
    /// The text from before code ran.
    before: String,
}

impl<'a> Learner<'a> {
    /// Fails if the file is there and is not a policy.
    pub fn open(workspace: &'a Workspace, typed: &'a Path, flags: &'a Choice) -> anyhow::Result<Self> {
        let file = Destination::prepare(workspace, typed)?;
        let before = file.read().with_context(|| format!("cannot read {}", typed.display()))?;
        Editor::parse(&before, &typed.display().to_string())?;
        Ok(Self { workspace, typed, flags, file, before })
    }

    /// Writes the file, and gives lines for stderr.
    pub fn save(
        self,
        code: &str,
        finished: &Finished,
        policy: &Policy,
        can: Capabilities,
    ) -> anyhow::Result<Vec<String>> {
        let (shown, mut notes) = (self.typed.display().to_string(), Vec::new());
        self.file.clear_the_way();
        let now = self.file.read();
        let is_changed = !now.as_ref().is_ok_and(|now| *now == self.before);
        if is_changed && self.file.is_exposed() {
            notes.push(format!("ctxbox: {shown} changed during the run, perhaps by the command, so that is undone"));
        }
        let text = if self.file.is_exposed() { self.before.clone() } else { now? };
        let fresh = format!("{HEADING}\nextends = {:?}\n", policy.preset);
        let editor = Editor::parse(if text.trim().is_empty() { &fresh } else { &text }, &shown)?;

        let redactor = Redactor::new(finished.secrets.clone());
        let command = one_line(&redactor.redact(code), COMMAND_BYTES);
        let mut draft =
            Draft { workspace: self.workspace, policy, redactor, editor, command, added: 0, left_out: Vec::new() };
        draft.add_flags(self.flags)?;
        draft.add_refusals(finished)?;
        let replaced = self.replaced_file(policy).map(|other| draft.spelled(other));
        let Draft { mut editor, added, left_out, .. } = draft;
        left_out.iter().take(MAX_LEFT_OUT).for_each(|what| editor.note(&format!("Not proposed: {what}")));
        if left_out.len() > MAX_LEFT_OUT {
            editor.note("More was not proposed; `--report` lists every refusal");
        }
        if let Some(other) = replaced {
            editor.note(&format!("The run also had {other}, which `--policy` with this file replaces"));
        }
        self.file.write(&editor.to_string(), 0o666)?;

        notes.push(format!("ctxbox: {shown}: {added} added, {} not proposed", left_out.len()));
        if added > 0 {
            notes.push(self.next_step());
        }
        if !can.broker {
            notes.push("ctxbox: this sandbox has no broker, so refusals that printed no error are missing".into());
        }
        Ok(notes)
    }

    /// The user's own policy file, if the run had one other than this.
    fn replaced_file<'p>(&self, policy: &'p Policy) -> Option<&'p PathBuf> {
        let is_users = |path: &&PathBuf| {
            path.extension().is_none_or(|kind| kind != "json")
                && !path.ends_with(".ctxbox.toml")
                && !self.file.is_at(path)
        };
        policy.files.iter().find(is_users)
    }

    fn next_step(&self) -> String {
        let (root, typed) = (&self.workspace.project.root, self.typed.to_string_lossy());
        let flag = match self.file.is_at(&root.join(".ctxbox.toml")) {
            true => String::new(),
            false => format!(" --policy {}", shlex::try_quote(&typed).unwrap_or_default()),
        };
        let trust =
            if self.file.is_below(root) { format!(", accept it with `ctxbox trust{flag}`") } else { String::new() };
        format!("ctxbox: read it{trust}, then repeat with `ctxbox run{flag}`; keep --learn until nothing is added")
    }
}

struct Draft<'a> {
    workspace: &'a Workspace,
    policy: &'a Policy,
    redactor: Redactor,
    editor: Editor,
    /// The comment on each new entry.
    command: String,
    added: usize,
    left_out: Vec<String>,
}

impl Draft<'_> {
    /// So that the file is enough without them.
    fn add_flags(&mut self, flags: &Choice) -> anyhow::Result<()> {
        flags.write.iter().try_for_each(|path| self.add(WRITE, path, "--write"))?;
        flags.allow_hosts.iter().try_for_each(|host| self.add(HOSTS, host, "--allow-host"))?;
        for port in &flags.publish {
            self.added += usize::from(self.editor.add(&["network", "publish"], i64::from(port.get()), None)?);
        }
        Ok(())
    }

    fn add_refusals(&mut self, finished: &Finished) -> anyhow::Result<()> {
        let (mut reads, mut writes, command) = (BTreeSet::new(), BTreeSet::new(), self.command.clone());
        // A read that nothing mentions may still be the build's input. Tools get by without their other routine tries.
        let may_be_input =
            |refusal: &&Refusal| matches!(&refusal.remedy, Some(Remedy::Read(path)) if !self.policy.host_may_run(path));
        let routine: Vec<_> = finished.routine_refusals.iter().filter(may_be_input).collect();
        for refusal in finished.refusals.iter().chain(routine) {
            match self.grant_for(refusal) {
                Ok(Remedy::Read(path)) => drop(reads.insert(path.clone())),
                Ok(Remedy::Write(path)) => drop(writes.insert(path.clone())),
                Ok(Remedy::Host(host)) => self.add(HOSTS, host, &command)?,
                Ok(Remedy::Env(name)) => self.add(["env", "pass"], name, &command)?,
                Ok(git @ Remedy::Git(_)) => self.set_git(&git.value().unwrap_or_default())?,
                Ok(Remedy::Port(_) | Remedy::Credential(_)) => self.leave_out(&refusal.explanation()),
                Err(why) => self.leave_out(&format!("{} {why}", refusal.subject)),
            }
        }
        let silent = finished.routine_refusals.iter().filter(|refusal| refusal.remedy.is_none());
        silent.for_each(|refusal| self.leave_out(&refusal.explanation()));
        self.add_paths(WRITE, writes)?;
        self.add_paths(READ, reads)
    }

    /// The refusal's remedy, or why it is not to be proposed.
    fn grant_for<'r>(&self, refusal: &'r Refusal) -> Result<&'r Remedy, String> {
        let remedy = refusal.remedy.as_ref().ok_or_else(|| refusal.reason.clone())?;
        let value = remedy.value().ok_or("has a name that is not safe to copy")?;
        let holds_secret = |text: &str| self.redactor.redact(text) != text;
        match remedy {
            _ if holds_secret(&value) => Err("has a secret in its name".into()),
            Remedy::Env(name) if self.workspace.host.variable(name).is_some_and(holds_secret) => {
                Err("holds a secret".into())
            }
            Remedy::Read(path) | Remedy::Write(path) => self.check_contents(path).map(|()| remedy),
            _ => Ok(remedy),
        }
    }

    /// Outside the project, a grant opens all that a folder holds.
    fn check_contents(&self, path: &Path) -> Result<(), String> {
        if path.starts_with(&self.workspace.project.root) {
            return Ok(());
        }
        let names = ignore::WalkBuilder::new(path).standard_filters(false).build().flatten();
        for (count, entry) in names.enumerate() {
            if count == MAX_SEARCHED {
                return Err(format!("needs {}, which is too large to search for secrets", path.display()));
            }
            if self.policy.exposes_secrets(entry.path()) {
                return Err(format!("would also open {}, which may hold secrets", entry.path().display()));
            }
        }
        Ok(())
    }

    fn add_paths(&mut self, keys: [&str; 2], mut paths: BTreeSet<PathBuf>) -> anyhow::Result<()> {
        let (host, root) = (&self.workspace.host, &self.workspace.project.root);
        let listed = self.editor.list(&WRITE).into_iter().chain(self.editor.list(&keys));
        let granted: Vec<_> = listed.map(|entry| host.expand(entry, root)).collect();
        paths.retain(|path| !granted.iter().any(|grant| path.starts_with(grant)));

        let may_grant = |folder: &Path| {
            let refusal =
                if keys == WRITE { self.policy.why_writable(folder) } else { self.policy.why_readable(folder) };
            let remedy = refusal.err().and_then(|refusal| refusal.remedy);
            matches!(remedy, Some(Remedy::Read(path) | Remedy::Write(path)) if path == folder)
                && ![root, &host.home].iter().any(|own| own.starts_with(folder))
                && self.check_contents(folder).is_ok()
        };
        for (path, count) in folding::fold(&paths, may_grant) {
            let comment = if count > 1 { format!("{} ({count} paths)", self.command) } else { self.command.clone() };
            self.add(keys, &self.spelled(&path), &comment)?;
        }
        Ok(())
    }

    /// As it would hold for another user, in another checkout.
    fn spelled(&self, path: &Path) -> String {
        let starts = [(&self.workspace.project.root, "."), (&self.workspace.host.home, "~")];
        let short = starts.iter().find_map(|(start, sign)| Some(Path::new(sign).join(path.strip_prefix(start).ok()?)));
        let value = Remedy::Read(short.unwrap_or(path.to_owned())).value().unwrap_or_default();
        // On a machine that lacks it, the slash says to make a folder and not a file.
        let is_folder = path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
        if is_folder && !value.ends_with('/') { value + "/" } else { value }
    }

    fn set_git(&mut self, access: &str) -> anyhow::Result<()> {
        let keys = ["filesystem", "git"];
        let present = self.editor.get(&keys).and_then(|value| value.as_str());
        if present != Some(access) && present != Some("write") {
            self.editor.set(&keys, access)?;
            self.added += 1;
        }
        Ok(())
    }

    fn add(&mut self, keys: [&str; 2], value: &str, comment: &str) -> anyhow::Result<()> {
        self.added += usize::from(self.editor.add(&keys, value, Some(comment))?);
        Ok(())
    }

    fn leave_out(&mut self, what: &str) {
        self.left_out.push(self.redactor.redact(what).into_owned());
    }
}
