//! Makes the paths that the policy grants for writing and that do not exist yet.

use std::path::Path;

use anyhow::Context;

use ctxbox_policy::Policy;
use ctxbox_sandbox::plan::Kind;
use ctxbox_sandbox::{Capabilities, nofollow};

pub(crate) fn create(policy: &Policy, can: Capabilities) -> anyhow::Result<()> {
    for (path, kind) in policy.missing_write_paths(can) {
        nofollow::open_folder(rustix::fs::CWD, Path::new("/"))
            .and_then(|top| nofollow::create(top, &path, kind == Kind::Folder))
            .with_context(|| format!("cannot create {}, which filesystem.write covers", path.display()))?;
    }
    Ok(())
}
