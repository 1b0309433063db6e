//! Remembers the files that held no credentials, so that each is read again only when it has changed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::listings::settled_identity;
use crate::plan::Identity;

#[derive(Default)]
pub(super) struct CleanFiles(HashMap<PathBuf, Identity>);

impl CleanFiles {
    /// The file without its credentials, as `scrub` gives it, or `None` if it has none.
    pub fn copy_of<T>(&mut self, file: &Path, scrub: impl FnOnce(&Path) -> Option<T>) -> Option<T> {
        let identity = settled_identity(file);
        if identity.is_some() && self.0.get(file) == identity.as_ref() {
            return None;
        }
        let copy = scrub(file);
        self.0.extend(identity.filter(|_| copy.is_none()).map(|identity| (file.into(), identity)));
        copy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clean_file_that_has_settled_and_not_changed_goes_unread() {
        let (file, mut clean) = (tempfile::NamedTempFile::new().unwrap(), CleanFiles::default());
        let mut copy = |found: Option<&'static str>| clean.copy_of(file.path(), |_| found);
        let settle = || {
            while settled_identity(file.path()).is_none() {
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
        };
        settle();
        assert_eq!(
            [Some("copy"), Some("copy"), None, Some("copy")].map(&mut copy),
            [Some("copy"), Some("copy"), None, None]
        );
        std::fs::write(file.path(), "token = 1").unwrap();
        assert_eq!(copy(Some("copy")), Some("copy"));
        settle();
        assert_eq!(copy(Some("copy")), Some("copy"));
    }
}
