//! Registers ctxbox with agent clients, and takes it out again.
//!
//! [`clients`] describes each client as data. For one scope that becomes a list of [`target`] files, each of which can
//! be rendered with or without our entries. Every file is rendered before any is written, so one that cannot be parsed
//! leaves them all alone.

pub mod clients;
pub mod confine;

mod check;
mod codex_trust;
mod entries;
pub(crate) mod files;
mod formats;
mod program;
mod target;

use std::path::{Path, PathBuf};
use std::{fs, io};

pub use check::{Finding, Level, check, list, repair};

use self::clients::Client;
use self::confine::Confinement;
use self::files::Receipt;
use self::formats::FormatError;
use self::program::Reach;
use self::target::{Body, Target, locate, targets};
use ctxbox_policy::host::Host;
use ctxbox_policy::project::Project;
use ctxbox_sandbox::paths::real_path;

/// What a model is told about the tools: by a hook when a session starts, or in the client's rules file.
pub const GUIDANCE: &str = include_str!("../../../integrations/rules.md");

#[derive(Debug, Clone, Copy)]
pub enum Scope<'a> {
    User,
    Project(&'a Path),
}

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error("cannot edit {}: {cause}. Nothing was changed", path.display())]
    Format { path: PathBuf, cause: FormatError },
    #[error("cannot read {}: {cause}. Nothing was changed", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("{} is a link that leads out of the project. Nothing was changed", .0.display())]
    LeavesProject(PathBuf),
    #[error("{0} has no settings for one project; leave out --project")]
    NoProjectScope(&'static str),
    #[error("cannot tell where the ctxbox program is: {0}")]
    Program(io::Error),
    #[error(
        "{} is where confined code can replace it, and the client would run the replacement unconfined. Copy it out \
         of the project, to ~/.local/bin say, and run that copy. Nothing was changed", .0.display()
    )]
    InReach(PathBuf),
    #[error(
        "ctxbox knows no setting of {0} that confines its shell after its permission check; it does for {clients}. Turn \
         that client's shell tool off, so that code goes through ctx_execute. Nothing was changed", clients = confine::clients()
    )]
    CannotConfine(&'static str),
    #[error(
        "{0} already names a shell of yours, and --confine-shell needs that setting; remove it first. Nothing was changed"
    )]
    ShellTaken(String),
    #[error("a client cannot be given {} as its shell: the path has \" -\" in it or is not UTF-8. Nothing was changed", .0.display())]
    WrapperPath(PathBuf),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Flags {
    pub dry_run: bool,
    pub confine_shell: bool,
}

/// One file before and after; `None` is no file.
struct Edit {
    target: Target,
    before: Option<String>,
    after: Option<String>,
    receipt: Receipt,
    receipt_path: PathBuf,
}

/// Returns what was done, or would be, as lines for the user.
pub fn install(
    host: &Host,
    project: &Project,
    client: &Client,
    scope: Scope,
    Flags { dry_run, confine_shell }: Flags,
) -> Result<Vec<String>, InstallError> {
    let program = Reach::of(host, project).program(host)?;
    let mut targets = targets(host, client, scope, &program);
    if targets.is_empty() {
        return Err(InstallError::NoProjectScope(client.id));
    }
    match Confinement::of(host, client, scope) {
        Some(confinement) if confine_shell || confinement.is_installed() => {
            confinement.check_free(host)?;
            confinement.add_to(&mut targets, &program);
        }
        None if confine_shell => return Err(InstallError::CannotConfine(client.id)),
        _ => {}
    }
    let mut lines = add(host, client, scope, targets.clone(), dry_run)?;
    lines.extend(targets.iter().flat_map(check::other_variables));
    let elsewhere = match scope {
        Scope::User => "in a project: run this there with --project",
        Scope::Project(_) => "for the whole user: run this without --project",
    };
    let unplaced = client.parts.iter().filter(|part| locate(host, (part.user, part.project), scope).is_none());
    lines.extend(unplaced.map(|part| format!("{} reads its {} only {elsewhere}.", client.id, part.content.name())));
    lines.dedup();
    if matches!(scope, Scope::Project(_)) {
        lines.push(format!(
            "The entries name {program}, as code could supply a bare name. Where that path differs, `ctxbox upgrade` mends them."
        ));
    }
    lines.extend(confine_shell.then(|| confine::ADVICE.to_owned()));
    lines.extend(client.advice.map(String::from));
    lines.extend(check::neighbours(host, client, scope).into_iter().map(|finding| finding.text));
    Ok(lines)
}

pub fn uninstall(host: &Host, client: &Client, scope: Scope, dry_run: bool) -> Result<Vec<String>, InstallError> {
    let program = program::own_path()?;
    let mut targets = targets(host, client, scope, &program);
    if let Some(confinement) = Confinement::of(host, client, scope).filter(Confinement::has_left_anything) {
        confinement.add_to(&mut targets, &program);
    }
    let mut edits = read(host, client, scope, targets)?;
    for edit in &mut edits {
        edit.after = edit.without_ours()?;
    }
    if !dry_run {
        // Backwards, so that a wrapper goes after the setting that names it.
        for edit in edits.iter().rev() {
            edit.write(scope)?;
            // It is absent when nothing was installed.
            fs::remove_file(&edit.receipt_path).ok();
        }
        // Only empty folders go: the client may have put files of its own there since.
        let mut folders: Vec<_> = edits.iter().flat_map(|edit| &edit.receipt.folders).collect();
        folders.sort();
        folders.iter().rev().for_each(|folder| drop(fs::remove_dir(folder)));
    }
    Ok(describe(&edits, dry_run).unwrap_or_else(|| vec![format!("ctxbox is not installed for {} here.", client.id)]))
}

fn add(
    host: &Host,
    client: &Client,
    scope: Scope,
    targets: Vec<Target>,
    dry_run: bool,
) -> Result<Vec<String>, InstallError> {
    let mut edits = read(host, client, scope, targets)?;
    for edit in &mut edits {
        let after = edit.target.with_ours(edit.before.as_deref().unwrap_or_default()).map_err(edit.unparsed())?;
        edit.receipt.original = edit.without_ours()?;
        edit.receipt.written = files::hash(after.as_bytes());
        edit.receipt
            .folders
            .extend([&edit.target.path, &edit.receipt_path].map(|path| files::missing_folders(path)).concat());
        edit.after = Some(after);
    }
    for edit in edits.iter().filter(|edit| !dry_run && edit.before != edit.after) {
        let path = edit.receipt_path.clone();
        edit.receipt.save(&path).map_err(|cause| InstallError::Write { path, cause })?;
        edit.write(scope)?;
    }
    Ok(describe(&edits, dry_run).unwrap_or_else(|| vec![format!("ctxbox is already installed for {}.", client.id)]))
}

fn read(host: &Host, client: &Client, scope: Scope, targets: Vec<Target>) -> Result<Vec<Edit>, InstallError> {
    let read = |target: Target| {
        let path = target.path.clone();
        if matches!(scope, Scope::Project(root) if !real_path(&path).starts_with(root)) {
            return Err(InstallError::LeavesProject(path));
        }
        let receipt_path = Receipt::path(host, client.id, &path);
        let before = files::read(&path).map_err(|cause| InstallError::Read { path, cause })?;
        Ok(Edit {
            target,
            before,
            after: None,
            receipt: Receipt::load(&receipt_path).unwrap_or_default(),
            receipt_path,
        })
    };
    targets.into_iter().map(read).collect()
}

impl Edit {
    fn without_ours(&self) -> Result<Option<String>, InstallError> {
        match &self.before {
            Some(text) if self.receipt.describes(text) => Ok(self.receipt.original.clone()),
            Some(text) if self.target.is_in(text).map_err(self.unparsed())? => {
                self.target.without_ours(text, self.receipt.original.as_deref()).map_err(self.unparsed())
            }
            untouched => Ok(untouched.clone()),
        }
    }

    fn unparsed(&self) -> impl FnOnce(FormatError) -> InstallError + use<> {
        let path = self.target.path.clone();
        |cause| InstallError::Format { path, cause }
    }

    fn write(&self, scope: Scope) -> Result<(), InstallError> {
        let path = &self.target.path;
        // Clients keep tokens in the user's files; a project's files are shared.
        let mode = match (&self.target.body, scope) {
            (Body::Script(_), _) => 0o755,
            (_, Scope::User) => 0o600,
            (_, Scope::Project(_)) => 0o644,
        };
        let written = match &self.after {
            _ if self.before == self.after => Ok(()),
            Some(text) => files::write(path, text, mode),
            None => fs::remove_file(path),
        };
        written.map_err(|cause| InstallError::Write { path: path.clone(), cause })
    }
}

fn describe(edits: &[Edit], dry_run: bool) -> Option<Vec<String>> {
    let line = |edit: &Edit| {
        let (planned, done) = match (&edit.before, &edit.after) {
            (None, _) => ("Would create", "Created"),
            (_, None) => ("Would delete", "Deleted"),
            _ => ("Would update", "Updated"),
        };
        let verb = if dry_run { planned } else { done };
        format!("{verb} {} ({})", edit.target.path.display(), edit.target.holds.join(", "))
    };
    let lines: Vec<_> = edits.iter().filter(|edit| edit.before != edit.after).map(line).collect();
    (!lines.is_empty()).then_some(lines)
}
