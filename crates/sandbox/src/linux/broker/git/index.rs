//! Reads the paths in git's index (gitformat-index(5)). What git could read in another way is rejected.

use std::collections::BTreeMap;

const HEADER_BYTES: usize = 12;
/// The times, device, inode, mode, owner and size that start an entry.
const STAT_BYTES: usize = 40;
const MODE_AT: usize = 24;
const GITLINK: u32 = 0o160_000;
const EXTENDED: u16 = 0x4000;
const NAME_LENGTH: u16 = 0x0fff;
/// Version 4 lets a few bytes stand for a long path, so the paths together need a limit of their own.
const MAX_PATH_BYTES: usize = 1 << 29;

/// Each path, and whether it is staged as a repository. `id_bytes` is the length of an object's id.
pub(super) fn paths(index: &[u8], id_bytes: usize) -> Option<BTreeMap<Vec<u8>, bool>> {
    let word = |at: usize| Some(u32::from_be_bytes(*index.get(at..)?.first_chunk()?));
    let (version, count) = (word(4)?, word(8)?);
    // With this last extension, git can be sent to read entries from anywhere in the file.
    let has_offsets = index.len().checked_sub(2 * id_bytes + 12).is_some_and(|at| index[at..].starts_with(b"EOIE"));
    if !index.starts_with(b"DIRC") || !(2..=4).contains(&version) || has_offsets {
        return None;
    }
    let (mut paths, mut path, mut start, mut total) = (BTreeMap::new(), Vec::new(), HEADER_BYTES, 0);
    for _ in 0..count {
        let mut at = start + STAT_BYTES + id_bytes;
        let flags = u16::from_be_bytes(*index.get(at..)?.first_chunk()?);
        at += if flags & EXTENDED == 0 { 2 } else { 4 };
        let kept = if version == 4 { path.len().checked_sub(number(index, &mut at)?)? } else { 0 };
        let ending = index.get(at..)?.split(|byte| *byte == 0).next()?;
        path.truncate(kept);
        path.extend(ending);
        total += path.len();
        if usize::from(flags & NAME_LENGTH) != path.len().min(NAME_LENGTH.into()) || total > MAX_PATH_BYTES {
            return None;
        }
        *paths.entry(path.clone()).or_default() |= word(start + MODE_AT)? & libc::S_IFMT == GITLINK;
        at += ending.len() + 1;
        start = if version == 4 { at } else { start + (at - start).next_multiple_of(8) };
    }
    Some(paths)
}

/// Git's number of varying width (gitformat-pack(5), "offset encoding").
fn number(index: &[u8], at: &mut usize) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *index.get(*at)?;
        *at += 1;
        value = value.checked_add((byte & 0x7f).into())?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_format_that_git_writes_is_read_and_a_cut_one_is_not() {
        let long = "d".repeat(200);
        for (version, hash, id_bytes) in [(2, "sha1", 20), (3, "sha256", 32), (4, "sha1", 20)] {
            let scratch = tempfile::tempdir().unwrap();
            let script = format!(
                "git init -q --object-format={hash}; touch a {long} z; git add a {long}; git add -N z
                 git update-index --index-version {version} --add --cacheinfo 160000,{},e/f",
                "1".repeat(2 * id_bytes)
            );
            let made = std::process::Command::new("sh").args(["-ec", &script]).current_dir(&scratch).status();
            assert!(made.unwrap().success());
            let index = std::fs::read(scratch.path().join(".git/index")).unwrap();
            let expected = [("a", false), (&long, false), ("e/f", true), ("z", false)];
            assert_eq!(paths(&index, id_bytes), Some(expected.map(|(path, is)| (path.into(), is)).into()));
            assert!((0..400).all(|length| paths(&index[..length], id_bytes).is_none()));
        }
    }
}
