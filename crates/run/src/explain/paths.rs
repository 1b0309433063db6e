//! Finds the path that a complaint is about, and asks the policy whether the sandbox is the cause.

use std::path::{Path, PathBuf};

use super::FULL_TIER;
use super::words::{looks_like_a_path, quoted, words};
use crate::clues::{Clue, GIT_INDEX, Symptom};
use crate::running::Run;
use ctxbox_policy::Refusal;
use ctxbox_policy::plan::Kind;
use ctxbox_sandbox::Tier;
use ctxbox_sandbox::paths::real_path;

pub(super) fn path_refusal(run: &Run, clue: &Clue) -> Option<Refusal> {
    let is_write = clue.line.contains(GIT_INDEX);
    if is_write || clue.line.contains("not a git repository") {
        let root = &run.caller.state.project.root;
        let repository = root.ancestors().map(|folder| folder.join(".git")).find(|git| git.exists())?;
        let refusal = run.policy.why(run.plan(), &repository, is_write).err()?;
        let top = repository.parent().filter(|top| top != root && **top != run.caller.state.host.home && !is_write);
        let wider = |top: &Path| {
            format!(
                "is above the project; start in {0}, or pass --project {0}, or add it to filesystem.read",
                top.display()
            )
        };
        return Some(Refusal { reason: top.map_or(refusal.reason, wider), ..refusal });
    }
    // `tool: path: Error`, or a quoted path anywhere in the line.
    let before_phrase = clue.line[..clue.at].rsplit_once(": ").map(|(before, _)| before);
    let named = before_phrase.map(|before| before.rsplit(": ").next().unwrap_or(before));
    // An exception's class, as in `sqlite3.OperationalError: unable to open`, has a dot but is no file.
    let is_class = |word: &str| !word.contains('/') && (word.ends_with("Error") || word.ends_with("Exception"));
    let last_word = named.and_then(|named| named.rsplit(' ').next());
    let last_word = last_word.filter(|word| looks_like_a_path(word) && !is_class(word));
    // dash says this of a redirection, whatever the name looks like.
    let last_word = named.and_then(|named| named.strip_prefix("cannot create ")).or(last_word);
    let after_phrase =
        clue.line[clue.at..].split_once(": ").map(|(_, after)| after).filter(|after| looks_like_a_path(after));
    // Some programs quote the error itself.
    let mut candidates: Vec<_> =
        quoted(&clue.line).filter(|inner| !inner.contains(clue.phrase) || inner.contains('/')).collect();
    if candidates.is_empty() {
        let is_subject = |named: &&str| !named.contains(' ') && before_phrase != Some(*named);
        // tar's `tool: path: Cannot open: Error`.
        let earlier = before_phrase.and_then(|before| before.rsplit(": ").nth(1));
        let earlier =
            earlier.filter(|field| field.starts_with('/') && !clue.line.starts_with(field) && !field.contains(' '));
        candidates.extend(named.filter(is_subject).or(last_word).or(after_phrase).or(earlier));
    }
    if candidates.is_empty() {
        // As in cargo's "failed to write `path`", a few lines above the cause.
        let complaints =
            clue.above.lines().rev().take(3).filter(|line| line.contains("failed to") || line.contains("could not"));
        candidates.extend(complaints.flat_map(quoted).filter(|word| looks_like_a_path(word)));
    }
    if !candidates.is_empty() {
        return candidates.into_iter().find_map(|candidate| judge(run, candidate, clue.symptom));
    }
    // No path is in a usual place, so the message's others are tried, then the code's. Most of those are only read.
    let is_write = clue.symptom == Symptom::Unwritable || clue.phrase.ends_with("database");
    let symptom = if is_write { clue.symptom } else { Symptom::Missing };
    // Unquoted, a dot more often picks a method than an extension. In quotes, brackets and semicolons mean more code.
    let literals = quoted(&run.code).flat_map(|inner| std::iter::once(inner).chain(quoted(inner)));
    let literals = literals.filter(|inner| looks_like_a_path(inner) && !inner.contains(['(', ';']));
    let in_message = words(&clue.line[clue.at..]).filter(|word| word.starts_with('/'));
    let mut paths = in_message
        .chain(literals)
        .chain(words(&run.code).filter(|word| looks_like_a_path(word) && word.contains('/')))
        .take(50);
    paths.find_map(|path| judge(run, path, symptom))
}

/// A package or a virtual environment's interpreter may be a link to somewhere outside the sandbox.
pub(super) fn module_refusal(run: &Run, clue: &Clue) -> Option<Refusal> {
    let root = &run.caller.state.project.root;
    let packages = || run.working_folder.ancestors().take_while(|above| above.starts_with(root));
    let outside =
        |link: PathBuf| link.canonicalize().ok().filter(|real| run.policy.why(run.plan(), real, false).is_err());
    if clue.phrase.starts_with("Cannot find") {
        let name = quoted(&clue.line).next()?;
        let real = packages().find_map(|package| outside(package.join("node_modules").join(name)));
        return real
            .map_or_else(|| judge(run, name, Symptom::Missing), |real| run.policy.why(run.plan(), &real, false).err());
    }
    let interpreters =
        packages().flat_map(|package| [".venv", "venv"].map(|name| package.join(name).join("bin/python")));
    let python = interpreters.filter_map(outside).next()?;
    let reason =
        "is the Python of the project's virtual environment, and is outside the sandbox; add it to filesystem.read";
    Some(run.policy.refusal(python.ancestors().nth(2)?, reason))
}

/// The first path in the code that exists and is refused. One as short as `/home` is more often a URL's.
pub(super) fn named_by_code(run: &Run) -> Option<Refusal> {
    let is_path = |word: &&str| word.trim_matches('/').contains('/') && !word.contains("://");
    let paths = words(&run.code).filter(is_path).take(50);
    paths.filter(|word| run.working_folder.join(word).exists()).find_map(|word| judge(run, word, Symptom::Missing))
}

/// The refusal of `word` as a path, if the sandbox and not the file itself explains the symptom.
fn judge(run: &Run, word: &str, symptom: Symptom) -> Option<Refusal> {
    let (policy, plan, setup) = (&run.policy, run.plan(), &run.sandbox.setup);
    let path = real_path(&on_host(run, &run.working_folder.join(word))?);
    let folder = path.parent()?;
    if ["/proc", "/dev", "/sys"].iter().any(|own| path.starts_with(own)) {
        let reason = format!("is shared with the host, so the landlock tier keeps it closed; {FULL_TIER}");
        return (setup.tier == Tier::Landlock && symptom == Symptom::Denied).then(|| Refusal::new(word, reason));
    }
    if setup.tier != Tier::Namespaces
        && path.starts_with("/tmp")
        && !path.exists()
        && policy.why(&plan, &path, true).is_err()
    {
        let reason = "is in the host's /tmp, which this tier keeps closed; use $TMPDIR, or add it to filesystem.write";
        return (symptom != Symptom::Missing).then(|| Refusal::new(word, reason));
    }
    if let Err(refusal) = policy.why(&plan, &path, false) {
        if folder == Path::new("/var/tmp") && !path.exists() {
            return Some(Refusal::new(word, "is in the host's /var/tmp, which is outside the sandbox; use $TMPDIR"));
        }
        // A name that is missing on the host too would be missing anywhere.
        let is_shared = matches!(folder.to_str(), Some("/" | "/tmp")) || policy.check_read(folder).is_ok();
        let is_due_to_us = symptom != Symptom::Missing || path.exists() || (folder.exists() && !is_shared);
        let is_write = symptom == Symptom::Unwritable || !path.exists();
        return is_due_to_us.then(|| policy.why(&plan, &path, is_write).err().unwrap_or(refusal));
    }
    let target = path.ancestors().find(|above| above.exists())?;
    if symptom == Symptom::Missing || rustix::fs::access(target, rustix::fs::Access::WRITE_OK).is_err() {
        return None;
    }
    if let Err(refusal) = policy.why(&plan, &path, true) {
        return Some(refusal);
    }
    let parent = if target == path { folder } else { target };
    if setup.tier == Tier::Landlock && plan.is_mixed(parent) {
        let reason = "is in a folder that holds protected files, where the landlock tier cannot create, rename or remove \
                      names; work in a subfolder or $TMPDIR, or add a fixed name to filesystem.write to have it made";
        return Some(policy.refusal(&path, format!("{reason}. {FULL_TIER}")));
    }
    let held = plan.below(&path).find(|entry| entry.kind != Kind::Absent).filter(|_| symptom == Symptom::Unwritable)?;
    let inner = policy.why(&plan, &held.path, true).err()?;
    Some(policy.refusal(&path, format!("cannot be moved or removed, because {} {}", inner.subject, inner.reason)))
}

/// What a path inside the sandbox was probably meant to be on the host.
fn on_host(run: &Run, path: &Path) -> Option<PathBuf> {
    let (_, seen) = run.private_folders();
    if let Ok(below_home) = path.strip_prefix(&seen.home) {
        return Some(run.caller.state.host.home.join(below_home)).filter(|meant| meant.exists());
    }
    let is_private = seen.all().iter().any(|own| path.starts_with(own) && *own != Path::new("/tmp"));
    (!is_private).then(|| path.to_owned())
}
