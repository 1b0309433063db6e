//! Reads the entries of git's index, versions 2 to 4 of gitformat-index(5). The supervisor cannot start git to ask.

/// An index of two million files.
pub const MAX_BYTES: u64 = 256 << 20;
/// The lengths of a SHA-1 and of a SHA-256 id. The file does not say which it uses.
const ID_BYTES: [usize; 2] = [20, 32];
const NAME_LENGTH: u16 = 0xFFF;
const STAGE: u16 = 0x3000;
const EXTENDED: u16 = 0x4000;
const GITLINK: u32 = 0o160_000;
const FOLDER: u32 = 0o040_000;
const FILE_TYPE: u32 = 0o170_000;
/// Version 4 lets a few bytes stand for a long path, so the paths together need a limit of their own.
const MAX_PATH_BYTES: usize = 1 << 29;

#[derive(Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub path: Vec<u8>,
    mode: u32,
    id: &'a [u8],
    stage: u16,
}

impl Entry<'_> {
    pub fn is_repository(&self) -> bool {
        self.mode & FILE_TYPE == GITLINK
    }

    /// In a sparse index, a folder that is not checked out is one entry. Its path ends with a slash.
    pub fn is_folder(&self) -> bool {
        self.mode & FILE_TYPE == FOLDER
    }
}

/// `None` if it is no index that we can read.
pub fn entries(index: &[u8]) -> Option<Vec<Entry<'_>>> {
    ID_BYTES.into_iter().find_map(|id_bytes| read(index, id_bytes))
}

pub fn stage_the_same(one: &[u8], other: &[u8]) -> bool {
    entries(one).is_some_and(|one| Some(one) == entries(other))
}

/// With the extension that this looks for, git can be sent to read entries from anywhere in the file.
pub fn has_offsets(index: &[u8], id_bytes: usize) -> bool {
    index.len().checked_sub(2 * id_bytes + 12).is_some_and(|at| index[at..].starts_with(b"EOIE"))
}

/// As [`entries`], for a repository whose length of id is known.
pub fn read(index: &[u8], id_bytes: usize) -> Option<Vec<Entry<'_>>> {
    let (&[version, count], _) = index.strip_prefix(b"DIRC")?.as_chunks().0.split_first_chunk()?;
    let version = Some(u32::from_be_bytes(version)).filter(|version| (2..=4).contains(version))?;
    let (is_compressed, mut rest) = (version == 4, &index[12..]);
    let (mut entries, mut total) = (Vec::<Entry>::new(), 0);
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
        path.extend(rest.split_off(..rest.iter().position(|byte| *byte == 0)?)?);
        rest.split_off(..if is_compressed { 1 } else { 8 - (start - rest.len()) % 8 })?;
        total += path.len();
        // A wrong length of id shows here.
        if path.len().min(NAME_LENGTH.into()) != usize::from(flags & NAME_LENGTH) || total > MAX_PATH_BYTES {
            return None;
        }
        let mode = u32::from_be_bytes(*status[24..].first_chunk()?);
        entries.push(Entry { path, mode, id, stage: flags & STAGE });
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
    fn every_version_of_the_index_lists_what_git_lists_and_a_cut_one_nothing() {
        for (format, version, digits) in [("sha1", 2, 40), ("sha1", 4, 40), ("sha256", 3, 64), ("sha256", 4, 64)] {
            let (folder, long, id) = (tempfile::tempdir().unwrap(), "n".repeat(200), "1".repeat(digits));
            let script = format!(
                "git init -q --object-format={format}; mkdir src; touch a src/{long} src/é z; git add a src; git add -N z
                 git update-index --index-version {version} --add --cacheinfo 160000,{id},e/f; git ls-files -z"
            );
            let listed = std::process::Command::new("sh").args(["-ec", &script]).current_dir(&folder).output().unwrap();
            let index = std::fs::read(folder.path().join(".git/index")).unwrap();
            let found = entries(&index).unwrap();
            assert_eq!(Vec::from_iter(found.iter().map(Entry::is_repository)), [false, true, false, false, false]);
            assert_eq!(
                Vec::from_iter(found.into_iter().map(|entry| entry.path).chain([vec![]])).join(&0),
                listed.stdout
            );
            assert!((0..400).all(|length| entries(&index[..length]).is_none()));
        }
    }
}
