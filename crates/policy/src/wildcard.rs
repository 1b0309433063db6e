//! Patterns in which `*` stands for any text and no other character is special.

pub(super) fn matches(pattern: &str, text: &str) -> bool {
    // Every name in a project is tried against many patterns, and a byte at either end rules out most.
    let (wanted, found) = (pattern.as_bytes(), text.as_bytes());
    let fits = |wanted: Option<&u8>, found| wanted == found || wanted == Some(&b'*');
    fits(wanted.last(), found.last()) && fits(wanted.first(), found.first()) && matches_in_full(pattern, text)
}

fn matches_in_full(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.rsplit_once('*') else {
        return pattern == text;
    };
    let mut parts = head.split('*');
    let rest = text.strip_suffix(tail).and_then(|rest| rest.strip_prefix(parts.next().unwrap_or_default()));
    rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}
