//! The parts of a git folder (gitrepository-layout(5)), and the changes that each may undergo. Nothing here touches a
//! file.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::linux::broker::rules::Change;

/// Names that start so are the broker's own.
pub(super) const OWN_PREFIX: &str = "ctxbox-";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    /// A loose object, a pack or an object of git-lfs, under its final name.
    Object,
    /// The log of HEAD, which has every commit that was ever checked out.
    HeadLog,
    /// Git rewrites this one log in ordinary use.
    StashLog,
    OtherLog,
    Ref,
    /// Git replaces these, and never removes them.
    Lasting,
    /// A folder that holds objects, logs or refs, or a temporary file in one.
    Store,
    Index,
    Settings,
    Own,
    Lock,
    Other,
}

impl Part {
    /// `name` is relative to the git folder.
    pub fn of(name: &Path) -> Self {
        let name = name.to_string_lossy().to_lowercase();
        let is_id = |name: &str| name.len() >= 38 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_pack = |name: &str| {
            !name.starts_with(".tmp") && [".pack", ".idx", ".promisor"].iter().any(|ending| name.ends_with(ending))
        };
        match name.split('/').collect::<Vec<_>>()[..] {
            [first, ..] if first.starts_with(OWN_PREFIX) => Self::Own,
            [.., last] if last.ends_with(".lock") => Self::Lock,
            ["objects", _, id] | ["lfs", "objects", _, _, id] if is_id(id) => Self::Object,
            ["objects", "pack", pack] if is_pack(pack) => Self::Object,
            ["logs", "head"] => Self::HeadLog,
            ["logs", "refs", "stash"] => Self::StashLog,
            ["logs", "refs", _, ..] => Self::OtherLog,
            ["refs", _, ..] => Self::Ref,
            ["head" | "packed-refs" | "objects" | "refs"] => Self::Lasting,
            ["objects" | "logs", ..] | ["lfs"] | ["lfs", "objects", ..] => Self::Store,
            ["index"] => Self::Index,
            [name] if name.starts_with("sharedindex.") => Self::Index,
            ["config"] => Self::Settings,
            _ => Self::Other,
        }
    }

    pub fn is_log(self) -> bool {
        matches!(self, Self::HeadLog | Self::StashLog | Self::OtherLog)
    }

    /// `file` is what has the name now. `is_locked` says whether the lock file of the ref is there, without which
    /// git removes neither a ref nor its log.
    pub fn allows(self, change: Change, file: Option<&Metadata>, is_locked: impl Fn() -> bool) -> bool {
        use Change::{Append, Attributes, Content, LinkFrom, MoveFrom, MoveTo, Remove};
        let Some(file) = file else { return !matches!(self, Self::Index | Self::Settings | Self::Own) };
        match (self, change) {
            (Self::Own, _) => false,
            // Git links only a temporary file, to give an object its name. The first name must not change it later.
            (_, LinkFrom) => self == Self::Store && file.is_file(),
            (Self::Store, _) if file.is_file() && file.nlink() > 1 => change == Remove,
            (Self::Other, _) | (_, Attributes) => true,
            // Only an empty folder can be removed, and a full one would take its files past these rules.
            _ if file.is_dir() => change == Remove && self != Self::Lasting,
            (Self::Store | Self::Lock, _) => true,
            (Self::Ref, Remove) | (Self::StashLog | Self::OtherLog, Remove) => is_locked(),
            (Self::Ref | Self::Lasting, Content | Append | MoveTo) => true,
            (Self::StashLog, MoveTo) | (Self::OtherLog, MoveFrom) => true,
            (_, Append) => self.is_log(),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn history_can_grow_and_cannot_shrink() {
        use Change::*;
        let scratch = tempfile::NamedTempFile::new().unwrap();
        let (file, folder) = (scratch.path().metadata().ok(), Path::new("/").metadata().ok());
        let object = format!("objects/ab/{}", "c".repeat(38));
        for (name, now, allowed) in [
            (&*object, &file, &[Attributes][..]),
            (&object, &None, &[Attributes, Content, Append, Remove, MoveFrom, MoveTo, LinkFrom]),
            ("objects/pack/pack-1.pack", &file, &[Attributes]),
            ("objects/ab/tmp_obj_1", &file, &[Attributes, Content, Append, Remove, MoveFrom, MoveTo, LinkFrom]),
            ("objects/ab", &folder, &[Attributes, Remove]),
            ("objects", &folder, &[Attributes]),
            ("LOGS/HEAD", &file, &[Attributes, Append]),
            ("logs/refs/heads/main", &file, &[Attributes, Append, MoveFrom]),
            ("logs/refs/stash", &file, &[Attributes, Append, MoveTo]),
            ("refs/heads/main", &file, &[Attributes, Content, Append, MoveTo]),
            ("index", &file, &[Attributes]),
            ("index", &None, &[]),
            ("ctxbox-reflogs", &file, &[]),
        ] {
            for change in [Attributes, Content, Append, Remove, MoveFrom, MoveTo, LinkFrom] {
                let verdict = Part::of(name.as_ref()).allows(change, now.as_ref(), || false);
                assert_eq!(verdict, allowed.contains(&change), "{name} {change:?}");
            }
        }
    }
}
