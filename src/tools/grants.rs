//! `ctxbox init` and `ctxbox allow`, which write the user's own policy file. No MCP tool leads here.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use toml_edit::Value;

use super::{Reply, Workspace};
use crate::agents::install::files;
use ctxbox_policy::edit::Editor;
use ctxbox_policy::host::Host;
use ctxbox_policy::{Policy, Sources, escape_path};
use ctxbox_sandbox::paths::real_path;

const FIRST_POLICY: &str = "\
# Your policy for ctxbox. `ctxbox allow` adds to it, and `ctxbox policy show` prints all that applies.
extends = \"recommended\"
";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// A host that code may reach, such as example.com, *.example.com or 127.0.0.1:5432
    Host,
    /// A path that code may read
    Read,
    /// A path that code may change
    Write,
    /// A variable that is passed to code
    Env,
    /// A port of code's that your loopback leads to
    Port,
    /// read or write
    Git,
    /// A credential's name, such as gh
    Credential,
}

pub struct Grant {
    pub kind: Kind,
    pub value: String,
    pub is_global: bool,
}

/// Writes a policy for a user who has none, and says so.
pub fn first_policy(host: &Host, dry_run: bool) -> anyhow::Result<Option<String>> {
    let file = host.policy_file();
    if file.symlink_metadata().is_ok() {
        return Ok(None);
    }
    if !dry_run {
        let _lock = lock(&file)?;
        if file.symlink_metadata().is_ok() {
            return Ok(None);
        }
        write(&file, FIRST_POLICY)?;
    }
    let done = if dry_run { "Would write" } else { "Wrote" };
    Ok(Some(format!(
        "{done} {} with the recommended preset: secret files are hidden, and code can commit.",
        file.display()
    )))
}

/// For a user whose file names no preset, as one that `allow` began does not.
pub fn advice_on_preset(host: &Host) -> Option<String> {
    let file = host.policy_file();
    let editor = Editor::parse(&std::fs::read_to_string(&file).ok()?, "").ok()?;
    editor.get(&["extends"]).is_none().then(|| {
        format!("{} has the default preset. To let code commit and hide more secrets, begin it with extends = \"recommended\".", file.display())
    })
}

pub fn init(host: &Host) -> anyhow::Result<Reply> {
    refuse_if_confined(host)?;
    let file = host.policy_file();
    let left = || {
        let advice = "For the recommended preset, its first key is extends = \"recommended\".";
        format!("You have a policy, and it is left as it is: {}\n{advice}", file.display())
    };
    Ok(Reply::success(first_policy(host, false)?.unwrap_or_else(left)))
}

pub fn allow(workspace: &Workspace, grant: &Grant) -> anyhow::Result<Reply> {
    let edit = Edit::begin(workspace, grant)?;
    let key = match grant.kind {
        Kind::Credential if edit.with(INJECT).and_then(|text| edit.policy_with(&text.0)).is_err() => GRANT,
        kind => kind.keys()[0],
    };
    let (text, is_new) = edit.with(key)?;
    let policy = edit.policy_with(&text).with_context(|| edit.not_changed())?;
    let warnings = edit.check(&policy, key).with_context(|| edit.not_changed())?;
    if is_new {
        write(&edit.file, &text.to_string())?;
    }
    let mut lines = vec![edit.summary(if is_new { "Added to" } else { "Already in" }, key)];
    lines.extend(warnings.iter().map(|warning| format!("warning: {warning}")));
    Ok(Reply::success(lines.join("\n")))
}

pub fn take_back(workspace: &Workspace, grant: &Grant) -> anyhow::Result<Reply> {
    let edit = Edit::begin(workspace, grant)?;
    let (mut text, root) = (edit.parse()?, &workspace.project.root);
    let is_chosen = |written: &str| match grant.kind {
        Kind::Read | Kind::Write => workspace.host.expand(written, root) == workspace.host.expand(&edit.value, root),
        Kind::Host => written.eq_ignore_ascii_case(&edit.value),
        _ => written == edit.value,
    };
    let mut lines = Vec::new();
    for key in grant.kind.keys() {
        let whole = edit.whole_key(*key);
        let Some(present) = text.get(&whole).cloned() else { continue };
        let values = present.as_array().map_or(vec![&present], |list| list.iter().collect());
        let as_text = |value: &Value| value.as_str().map(String::from).or(value.as_integer().map(|it| it.to_string()));
        for value in values.into_iter().filter(|value| as_text(value).is_some_and(|written| is_chosen(&written))) {
            text.remove(&whole, value.clone());
            lines.push(edit.summary("Removed from", *key));
        }
        // A list stays while it holds a value or a comment.
        let list = text.get(&whole).and_then(Value::as_array);
        if !lines.is_empty() && list.is_none_or(|list| list.is_empty() && !list.to_string().contains('#')) {
            text.unset(&whole);
        }
    }
    if lines.is_empty() {
        let hint =
            if grant.is_global { "leave out --global for this project's" } else { "add --global for the others" };
        bail!("{} has no such entry {}; {hint}", edit.file.display(), edit.scope());
    }
    write(&edit.file, &text.to_string())?;
    Ok(Reply::success(lines.join("\n")))
}

type Key = [&'static str; 2];
const INJECT: Key = ["credentials", "inject"];
const GRANT: Key = ["credentials", "grant"];

impl Kind {
    fn keys(self) -> &'static [Key] {
        match self {
            Self::Host => &[["network", "allow"]],
            Self::Read => &[["filesystem", "read"]],
            Self::Write => &[["filesystem", "write"]],
            Self::Env => &[["env", "pass"]],
            Self::Port => &[["network", "publish"]],
            Self::Git => &[["filesystem", "git"]],
            Self::Credential => &[INJECT, GRANT],
        }
    }
}

/// The user's file, locked against another `allow`.
struct Edit<'a> {
    workspace: &'a Workspace,
    sources: Sources,
    file: PathBuf,
    text: String,
    kind: Kind,
    value: String,
    /// The project's key below `projects`.
    project: Option<String>,
    _lock: File,
}

impl<'a> Edit<'a> {
    fn begin(workspace: &'a Workspace, grant: &Grant) -> anyhow::Result<Self> {
        let (host, root) = (&workspace.host, &workspace.project.root);
        refuse_if_confined(host)?;
        let value = grant.value.trim();
        ensure!(!value.is_empty() && !value.contains(char::is_control), "{:?} is not a value to allow", grant.value);
        let is_path = matches!(grant.kind, Kind::Read | Kind::Write);
        let value = if is_path { from_the_top(value)? } else { value.to_owned() };
        ensure!(
            grant.is_global || !host.home.starts_with(root),
            "{} is no project; run this in the project's folder, or add --global",
            root.display()
        );
        let sources = workspace.policy_sources()?;
        let (file, is_in_project) = sources.user_file();
        let file = file.to_owned();
        ensure!(
            !is_in_project || host.home.starts_with(root),
            "your policy, {}, lies in the project; edit it yourself, and run `ctxbox trust`",
            file.display()
        );
        let _lock = lock(&file)?;
        let text = files::read(&file).with_context(|| format!("cannot read {} as UTF-8 text", file.display()))?;
        let text = text.unwrap_or_default();
        let mut edit = Self { workspace, sources, file, text, kind: grant.kind, value, project: None, _lock };
        if !grant.is_global {
            let text = edit.parse()?;
            let written = text.names(&["projects"]).into_iter().find(|key| host.expand(key, root) == *root);
            let key = written.or(root.to_str()).map(String::from);
            edit.project = Some(key.context("the project's path is not UTF-8, so a policy file cannot name it")?);
        }
        Ok(edit)
    }

    fn parse(&self) -> anyhow::Result<Editor> {
        Ok(Editor::parse(&self.text, &self.file.display().to_string())?)
    }

    fn whole_key(&self, key: Key) -> Vec<&str> {
        self.project.iter().flat_map(|project| ["projects", project.as_str()]).chain(key).collect()
    }

    /// The text with the value, and whether that is new.
    fn with(&self, key: Key) -> anyhow::Result<(Editor, bool)> {
        let (mut text, key, value) = (self.parse()?, self.whole_key(key), self.value.as_str());
        let is_new = match self.kind {
            Kind::Git => {
                ensure!(["none", "read", "write"].contains(&value), "git takes none, read or write, not {value:?}");
                let is_new = text.get(&key).and_then(Value::as_str) != Some(value);
                text.set(&key, value)?;
                is_new
            }
            Kind::Port => {
                let port = value.parse::<std::num::NonZeroU16>().ok();
                let port = port.with_context(|| format!("a port is a number from 1 to 65535, not {value:?}"))?;
                text.add(&key, i64::from(port.get()), None)?
            }
            _ => text.add(&key, value, None)?,
        };
        Ok((text, is_new))
    }

    fn policy_with(&self, text: &Editor) -> anyhow::Result<Policy> {
        let sources = self.sources.clone().with_user_text(&text.to_string());
        let merged = Policy::merge(&self.workspace.host, &self.workspace.project.root, &sources);
        merged.map_err(|error| anyhow::anyhow!("{}", error.cause()))
    }

    /// Fails if the grant would open nothing, and gives what the user should know of it.
    fn check(&self, policy: &Policy, key: Key) -> anyhow::Result<Vec<String>> {
        let value = &self.value;
        let before = self.parse().and_then(|text| self.policy_with(&text)).ok();
        let known = before.map(|before| [before.warnings(), before.ignored].concat()).unwrap_or_default();
        let mut warnings = [policy.warnings(), policy.ignored.clone()].concat();
        warnings.retain(|warning| !known.contains(warning));
        match self.kind {
            Kind::Read | Kind::Write => match policy.check_grant(value, self.kind == Kind::Write) {
                Ok(risks) => warnings.extend(risks),
                Err(refusal) if warnings.is_empty() => bail!(refusal.explanation()),
                Err(_) => bail!(warnings.join("; ")),
            },
            Kind::Env if policy.passes_a_secret(value) => {
                warnings.push(format!("code can read and keep the secret in {value}; credentials.inject avoids that"));
            }
            Kind::Host if value.split(':').next() == Some("*") => {
                warnings.push("code can now send whatever it can read to any public host".into());
            }
            Kind::Credential if key == GRANT => warnings.push(format!("code holds the real value of {value}")),
            _ => {}
        }
        Ok(warnings)
    }

    fn scope(&self) -> String {
        self.project.as_ref().map_or("for all projects".into(), |root| format!("for {root}"))
    }

    fn summary(&self, done: &str, key: Key) -> String {
        format!("{done} {} {}: {} {}", self.file.display(), self.scope(), key.join("."), self.value)
    }

    fn not_changed(&self) -> String {
        format!("{} is not changed", self.file.display())
    }
}

/// A relative path is typed from the working folder, where a policy file would take it from the project's root.
fn from_the_top(typed: &str) -> anyhow::Result<String> {
    if typed.starts_with(['/', '~', '$', '%']) {
        return Ok(typed.to_owned());
    }
    let (mut folder, mut parts) = (std::env::current_dir()?, typed.split('/').peekable());
    while let Some(step) = parts.next_if(|part| matches!(*part, "" | "." | "..")) {
        folder = real_path(&folder.join(step));
    }
    let folder = escape_path(folder.to_str().context("the working folder's path is not UTF-8")?);
    Ok(parts.fold(PathBuf::from(folder), |path, part| path.join(part)).display().to_string())
}

/// Confined code has a private home, where the edit would seem to work and change nothing.
fn refuse_if_confined(host: &Host) -> anyhow::Result<()> {
    ensure!(
        host.variable("CTXBOX_CONFINED").is_none(),
        "only the user can change the policy, in a terminal of their own"
    );
    Ok(())
}

/// The folder is locked, as the file itself is replaced.
fn lock(file: &Path) -> anyhow::Result<File> {
    let real = real_path(file);
    let folder = real.parent().unwrap_or(&real);
    let locked =
        std::fs::create_dir_all(folder).and_then(|()| File::open(folder)).and_then(|open| open.lock().map(|()| open));
    locked.with_context(|| {
        format!("cannot write in {} (CTXBOX_POLICY or XDG_CONFIG_HOME can name another place)", folder.display())
    })
}

fn write(file: &Path, text: &str) -> anyhow::Result<()> {
    files::write(file, text, 0o644).with_context(|| format!("cannot write {}", file.display()))
}
