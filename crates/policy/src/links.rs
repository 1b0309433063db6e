//! Follows links only where confined code cannot have made them.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use ctxbox_sandbox::nofollow;

/// The kernel's own limit, from path_resolution(7).
const MAX_HOPS: usize = 40;

/// The links passed on the way to granted paths, so that the sandbox can offer the same spellings.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Links(pub BTreeMap<PathBuf, PathBuf>);

impl Links {
    /// The real path, which need not exist, or `None` if the way there loops or uses a link that is `untrusted`.
    pub fn follow(&mut self, path: &Path, untrusted: impl Fn(&Path) -> bool) -> Option<PathBuf> {
        if nofollow::exists_directly(path).is_some() {
            return Some(path.components().collect());
        }
        let mut pending = path.to_owned();
        'hop: for _ in 0..MAX_HOPS {
            let mut real = PathBuf::new();
            let mut parts = pending.components();
            while let Some(part) = parts.next() {
                match part {
                    Component::ParentDir => drop(real.pop()),
                    _ => real.push(part),
                }
                let Ok(target) = real.read_link() else { continue };
                let folder = real.parent()?;
                if untrusted(folder) {
                    return None;
                }
                pending = folder.join(&target).join(parts.as_path());
                self.0.insert(real, target);
                continue 'hop;
            }
            return Some(real);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_chain_through_an_untrusted_folder_is_not_followed() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        std::fs::create_dir(top.join("project")).unwrap();
        symlink("project/inner", top.join("outer")).unwrap();
        symlink("../secret", top.join("project/inner")).unwrap();
        let mut links = Links::default();
        assert_eq!(links.follow(&top.join("outer/key"), |_| false), Some(top.join("secret/key")));
        assert_eq!(links.0.len(), 2);
        assert_eq!(links.follow(&top.join("outer"), |_| false), Some(top.join("secret")));
        assert_eq!(links.follow(&top.join("absent/key"), |_| false), Some(top.join("absent/key")));
        assert_eq!(links.follow(&top.join("outer/key"), |folder| folder.ends_with("project")), None);
    }
}
