//! Tells a change to git's settings that only concerns branches or the author from any other.
//!
//! This is no parser. A line is either one of a few harmless forms, exactly as git writes them, or must stay as it is.

pub(super) fn is_harmless_change(old: &[u8], new: &[u8]) -> bool {
    // One character for each byte, so that no two texts become the same.
    let [old, new] = [old, new].map(|text| text.iter().copied().map(char::from).collect::<String>());
    let remotes: Vec<_> = old.lines().filter_map(|line| subsection(line, "remote")).chain(["."]).collect();
    significant(&old, &remotes) == significant(&new, &remotes)
}

/// The lines that are not harmless, each with its section's header.
fn significant<'a>(text: &'a str, remotes: &[&str]) -> Vec<(&'a str, &'a str)> {
    let (mut header, mut is_continued, mut lines) = ("", false, Vec::new());
    for line in text.lines() {
        let is_header = line.trim_start().starts_with('[');
        let is_plain = !is_continued
            && !line.contains(|letter: char| letter == '\\' || (letter.is_ascii_control() && letter != '\t'));
        is_continued = line.ends_with('\\');
        if is_header {
            header = line;
        }
        let is_branch = subsection(header, "branch").is_some();
        let is_harmless = match line.strip_prefix('\t').and_then(|setting| setting.split_once(" = ")) {
            _ if is_header => is_branch || matches!(header, "[user]" | "[lfs]"),
            // Any other value would be taken for a URL or a folder, whose hooks the user's `git push` would run.
            Some(("remote", remote)) => is_branch && remotes.contains(&remote),
            Some(("merge" | "rebase" | "description" | "vscode-merge-base", _)) => is_branch,
            Some(("name" | "email", _)) => header == "[user]",
            Some(("repositoryformatversion", _)) => header == "[lfs]",
            _ => line.is_empty(),
        };
        if !(is_plain && is_harmless) {
            lines.push((header, line));
        }
    }
    lines
}

fn subsection<'a>(header: &'a str, section: &str) -> Option<&'a str> {
    let name = header.strip_prefix('[')?.strip_prefix(section)?.strip_prefix(" \"")?.strip_suffix("\"]")?;
    (!name.contains(['"', '\\'])).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str =
        "[core]\n\tfsmonitor = false\n[remote \"origin\"]\n\turl = a\n[branch \"a\"]\n\tremote = origin\n";

    #[test]
    fn only_branches_and_the_author_may_change() {
        for (from, to, is_harmless) in [
            ("\"a\"]", "\"b/ü\"]", true),
            ("[branch \"a\"]\n\tremote = origin\n", "", true),
            ("= origin\n", "= .\n\tmerge = refs/heads/b\n[user]\n\tname = Me\n", true),
            ("= origin\n", "= planted\n", false),
            ("= origin\n", "= origin\n\tmergeOptions = -s x\n", false),
            ("url = a", "url = b", false),
            ("= origin\n", "= origin\n[branch \"a.pushremote\0\"]\n\tmerge = ./planted\n", false),
            ("\tfsmonitor = false\n", "", false),
            ("[core]\n", "[core]\n[user]\n", false),
            ("\"a\"]", "\"a\"] [core] pager = x #\"]", false),
            ("= origin\n", "= origin\n[core] pager = x\n", false),
            ("= origin\n", "= origin\n\tmerge = x\\\n[user]\n", false),
            ("= origin\n", "= origin\n[include]\n\tpath = x\n", false),
        ] {
            assert_eq!(is_harmless_change(OLD.as_bytes(), OLD.replace(from, to).as_bytes()), is_harmless, "{to}");
        }
    }
}
