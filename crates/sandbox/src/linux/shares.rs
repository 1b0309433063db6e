//! Finds a file system on which Landlock refuses what it was told to grant.
//!
//! Docker Desktop's host shares are reported to be one. Every read would fail, and no refusal would explain it.

use std::io::ErrorKind;
use std::path::Path;

use landlock::{ABI, AccessFs, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr};

use crate::nofollow;

/// How many names are looked at to find a file.
const MAX_LISTED: usize = 20;

/// Whether a grant of the folder would not let code read it. Any other fault is left for the set-up to report.
pub fn defeats_grants(folder: &Path) -> bool {
    let listed = folder.read_dir().into_iter().flatten().flatten().take(MAX_LISTED);
    let file =
        listed.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file())).map(|entry| entry.path()).next();
    is_refused_under(folder, file.as_deref().unwrap_or(folder))
}

fn is_refused_under(granted: &Path, tried: &Path) -> bool {
    // Landlock binds only the thread that asks for it.
    let confined = || {
        let reading = AccessFs::from_read(ABI::V1);
        let rules = Ruleset::default().handle_access(reading).ok()?.create().ok()?;
        rules.add_rule(PathBeneath::new(PathFd::new(granted).ok()?, reading)).ok()?.restrict_self().ok()?;
        nofollow::open_file(tried).err()
    };
    let error = std::thread::scope(|scope| scope.spawn(confined).join().ok().flatten());
    error.is_some_and(|error| error.kind() == ErrorKind::PermissionDenied) && nofollow::open_file(tried).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_that_only_landlock_refuses_is_found() {
        let (here, file) = (Path::new(env!("CARGO_MANIFEST_DIR")).canonicalize().unwrap(), "Cargo.toml");
        assert!(!defeats_grants(&here));
        // A grant that misses the file stands in for one that has no effect.
        assert!(is_refused_under(&here.join("src"), &here.join(file)));
        assert!(!is_refused_under(&here.join("src"), &here.join("absent")));
    }
}
