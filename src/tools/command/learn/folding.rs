//! Replaces many paths with the folder that they share.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// A folder stands for its paths once this many of its own entries were wanted.
const ENTRIES_TO_FOLD: usize = 3;

/// Gives each path to grant, with the number of wanted paths that it covers.
pub fn fold(wanted: &BTreeSet<PathBuf>, may_grant: impl Fn(&Path) -> bool) -> BTreeMap<PathBuf, usize> {
    let mut entries = BTreeMap::<&Path, BTreeSet<&Path>>::new();
    for entry in wanted.iter().flat_map(|path| path.ancestors()) {
        entry.parent().into_iter().for_each(|folder| _ = entries.entry(folder).or_default().insert(entry));
    }
    // What lies in a top folder, such as /opt or /etc, has little in common.
    let is_deep = |folder: &Path| folder.ancestors().count() > 2;
    entries.retain(|folder, entries| entries.len() >= ENTRIES_TO_FOLD && is_deep(folder) && may_grant(folder));

    let mut grants = BTreeMap::new();
    for path in wanted {
        let widest = path.ancestors().filter(|above| wanted.contains(*above) || entries.contains_key(above)).last();
        *grants.entry(widest.unwrap_or(path).to_owned()).or_default() += 1;
    }
    grants
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_deep_folder_that_may_be_granted_stands_for_three_of_its_entries() {
        for (wanted, granted) in [
            ("/d/e/a /d/e/b", "/d/e/a:1 /d/e/b:1"),
            ("/d/e/a /d/e/b /d/e/c /d/f", "/d/e:3 /d/f:1"),
            ("/d/e/bin/a /d/e/lib/b /d/e/lib/c /d/e/etc/d", "/d/e:4"),
            ("/d/e /d/e/a /d/ee", "/d/e:2 /d/ee:1"),
            ("/etc/a /etc/b /etc/c", "/etc/a:1 /etc/b:1 /etc/c:1"),
            ("/d/keys/a /d/keys/b /d/keys/c", "/d/keys/a:1 /d/keys/b:1 /d/keys/c:1"),
        ] {
            let folded = fold(&wanted.split(' ').map(PathBuf::from).collect(), |folder| !folder.ends_with("keys"));
            let shown: Vec<_> = folded.iter().map(|(path, count)| format!("{}:{count}", path.display())).collect();
            assert_eq!(shown.join(" "), granted);
        }
    }
}
