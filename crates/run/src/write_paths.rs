//! Makes the paths that the policy grants for writing and that do not exist yet.

use std::path::Path;

use anyhow::Context;

use ctxbox_policy::Policy;
use ctxbox_sandbox::plan::Kind;
use ctxbox_sandbox::{Capabilities, nofollow};

/// Gives a note on each path whose kind had to be guessed.
pub(crate) fn create(policy: &Policy, can: Capabilities) -> anyhow::Result<Vec<String>> {
    let mut notes = Vec::new();
    for (path, kind) in policy.missing_write_paths(can) {
        nofollow::make_place(&path)
            .and_then(|(folder, name)| nofollow::create(folder, Path::new(name), kind == Kind::Folder))
            .with_context(|| format!("cannot create {}, which filesystem.write covers", path.display()))?;
        let (made, other) = match kind {
            Kind::File => ("file", "a folder, end its name with /"),
            _ if policy.is_named_as_folder(&path) => continue,
            _ => ("folder", "a file, create it first"),
        };
        notes.push(format!("note: {} did not exist, and was made as a {made}; for {other}", policy.shown(&path)));
    }
    Ok(notes)
}
