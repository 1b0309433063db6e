//! Real paths and private folders.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use crate::nofollow;

/// Resolves links and `..` in a path whose last parts need not exist.
pub fn real_path(path: &Path) -> PathBuf {
    if nofollow::exists_directly(path).is_some() {
        return path.components().collect();
    }
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    let (mut real, mut exists) = (PathBuf::new(), true);
    for part in path.components() {
        match part {
            Component::ParentDir if real.has_root() || !exists => drop(real.pop()),
            part => real.push(part),
        }
        if exists {
            exists = real.canonicalize().map(|resolved| real = resolved).is_ok();
        }
    }
    real
}

/// Creates a folder, and any parents, that only the user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parent_steps_are_resolved_below_a_missing_folder() {
        assert_eq!(real_path(Path::new("/nowhere/a/../b")), Path::new("/nowhere/b"));
        let deep = format!("/nowhere/{}{}b", "a/".repeat(100_000), "../".repeat(100_000));
        assert_eq!(real_path(Path::new(&deep)), Path::new("/nowhere/b"));
    }
}
