//! Reads the entries of git's index, versions 2 to 4 of gitformat-index(5). The supervisor cannot start git to ask.

/// The lengths of a SHA-1 and of a SHA-256 id. The file does not say which it uses.
const ID_BYTES: [usize; 2] = [20, 32];
const NAME_LENGTH: u16 = 0xFFF;
const STAGE: u16 = 0x3000;
const EXTENDED: u16 = 0x4000;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Entry<'a> {
    pub path: Vec<u8>,
    mode: &'a [u8],
    id: &'a [u8],
    stage: u16,
}

/// `None` if it is no index that we can read.
pub(super) fn entries(index: &[u8]) -> Option<Vec<Entry<'_>>> {
    ID_BYTES.into_iter().find_map(|id_bytes| read(index, id_bytes))
}

pub(super) fn stage_the_same(one: &[u8], other: &[u8]) -> bool {
    entries(one).is_some_and(|one| Some(one) == entries(other))
}

fn read(index: &[u8], id_bytes: usize) -> Option<Vec<Entry<'_>>> {
    let (&[version, count], _) = index.strip_prefix(b"DIRC")?.as_chunks().0.split_first_chunk()?;
    let (is_compressed, mut rest) = (u32::from_be_bytes(version) == 4, &index[12..]);
    let mut entries: Vec<Entry> = Vec::new();
    for _ in 0..u32::from_be_bytes(count) {
        let start = rest.len();
        let (status, id) = (rest.split_off(..40)?, rest.split_off(..id_bytes)?);
        let flags = u16::from_be_bytes(rest.split_off(..2)?.try_into().ok()?);
        rest.split_off(..if flags & EXTENDED == 0 { 0 } else { 2 })?;
        let mut path = Vec::new();
        if is_compressed {
            let previous = entries.last().map_or(&[][..], |entry| &entry.path);
            path.extend(&previous[..previous.len().checked_sub(offset_number(&mut rest)?)?]);
        }
        path.extend(rest.split_off(..memchr::memchr(0, rest)?)?);
        rest.split_off(..if is_compressed { 1 } else { 8 - (start - rest.len()) % 8 })?;
        // A wrong length of id shows here. A longer name could not be checked out, and could fill memory.
        if path.len() != usize::from(flags & NAME_LENGTH) {
            return None;
        }
        entries.push(Entry { path, mode: &status[24..28], id, stage: flags & STAGE });
    }
    Some(entries)
}

/// The "offset encoding" of gitformat-pack(5).
fn offset_number(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0_usize;
    loop {
        let byte = *bytes.split_off_first()?;
        number |= usize::from(byte & 0x7F);
        if byte < 0x80 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(0x80)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_version_of_the_index_lists_what_git_lists() {
        for (format, version) in [("sha1", 2), ("sha1", 4), ("sha256", 3), ("sha256", 4)] {
            let (folder, long) = (tempfile::tempdir().unwrap(), "n".repeat(200));
            let script = format!(
                "git init -q --object-format={format} && mkdir src && touch a src/{long} src/é z && git add a src && \
                 git add -N z && git update-index --index-version {version} && git ls-files -z"
            );
            let listed = std::process::Command::new("sh").args(["-c", &script]).current_dir(&folder).output().unwrap();
            let index = std::fs::read(folder.path().join(".git/index")).unwrap();
            let paths: Vec<_> = entries(&index).unwrap().into_iter().map(|entry| entry.path).chain([vec![]]).collect();
            assert_eq!((paths.len(), paths.join(&0)), (5, listed.stdout));
            assert_eq!(entries(&index[..100]), None);
        }
    }
}
