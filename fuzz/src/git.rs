//! Git's index, which code writes and the broker reads.

use ctxbox_sandbox::git_index;

pub fn index(input: &[u8]) {
    let (knob, rest) = crate::with_knob(input);
    let (version, count) = (2 + knob as u32 % 3, knob as u32 / 3 % 8);
    let index = [b"DIRC", &version.to_be_bytes()[..], &count.to_be_bytes(), rest].concat();
    if let Some(entries) = git_index::entries(&index) {
        assert_eq!(entries.len(), count as usize);
        assert!(entries.iter().all(|entry| !entry.path.contains(&0)));
        assert!(git_index::stage_the_same(&index, &index));
    }
}
