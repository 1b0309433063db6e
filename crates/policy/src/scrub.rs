//! Takes credentials out of the settings files that tools need: git's, cargo's, pip's and the like.

use std::path::Path;

use super::sources::text_of;
use ctxbox_sandbox::nofollow;

const SECRET_KEYS: [&str; 8] = ["token", "secret", "pass", "auth", "extraheader", "helper", "cookie", "key"];
/// Keys that contain one of those words and hold no secret.
const HARMLESS_KEYS: [&str; 3] = ["signingkey", "authordate", "bypass"];

/// The file without its credentials, or `None` if it has none. One that cannot be checked comes back empty.
pub(super) fn clean_copy(path: &Path) -> Option<String> {
    match nofollow::open_file(path).and_then(text_of) {
        Ok(text) => without_credentials(&text),
        Err(_) => {
            let is_closed = |error: std::io::Error| error.kind() == std::io::ErrorKind::PermissionDenied;
            path.symlink_metadata().map_or_else(is_closed, |found| found.is_file()).then(String::new)
        }
    }
}

fn without_credentials(text: &str) -> Option<String> {
    let mut clean = String::with_capacity(text.len());
    let mut dropping = false;
    for line in text.split_inclusive('\n') {
        dropping = dropping || sets_a_secret(line);
        if !dropping {
            push_without_userinfo(line, &mut clean);
        }
        dropping = dropping && line.trim_end().ends_with('\\');
    }
    (clean != text).then_some(clean)
}

fn sets_a_secret(line: &str) -> bool {
    // Both formats allow a key on the line of a section's header, or inside an inline table.
    line.to_ascii_lowercase().split('=').rev().skip(1).any(|before| {
        let key = before.trim_end().rsplit([' ', '\t', ']', '{', ',']).next().unwrap_or_default();
        SECRET_KEYS.iter().any(|word| key.contains(word)) && !HARMLESS_KEYS.contains(&key)
    })
}

fn push_without_userinfo(line: &str, clean: &mut String) {
    let mut rest = line;
    while let Some(at) = rest.find("://") {
        let (before, after) = rest.split_at(at + 3);
        clean.push_str(before);
        let authority = after.split(['/', ' ', '"', '\n']).next().unwrap_or_default();
        // An SSH user name is no secret, where an HTTP one is often the token itself.
        let is_secret = |userinfo: &&str| userinfo.contains(':') || !before.ends_with("ssh://");
        let userinfo = authority.rsplit_once('@').map(|(userinfo, _)| userinfo).filter(is_secret);
        rest = &after[userinfo.map_or(0, |userinfo| userinfo.len() + 1)..];
    }
    clean.push_str(rest);
}

#[cfg(test)]
mod tests {
    use super::without_credentials;

    #[test]
    fn credentials_go_and_the_rest_stays() {
        let config = "[remote \"origin\"]\n\turl = https://me:s3cret@example.com/a.git\n\
                      [url \"https://s3cret@example.com/\"]\n\tinsteadOf = ssh://git@example.com/\n\
                      [http]\n\tExtraHeader = AUTHORIZATION: basic \\\n s3cret\n[core]\n\tbare = false\n";
        let clean = without_credentials(config).unwrap();
        assert!(!clean.contains("s3cret"), "{clean}");
        for kept in ["url = https://example.com/a.git", "ssh://git@example.com/", "bare = false"] {
            assert!(clean.contains(kept), "{clean}");
        }
    }

    #[test]
    fn an_ordinary_file_needs_no_copy() {
        let config = "[branch \"fix-auth-token\"]\n\tmerge = refs/heads/fix-auth-token\n[user]\n\tsigningkey = A1\n";
        assert_eq!(without_credentials(config), None);
    }
}
