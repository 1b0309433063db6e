//! The files of a unified diff, each with the line where it starts and its counts of added and removed lines.

use super::{Opening, Summary};
use crate::output::size::counted;

/// `git show` puts the commit's message first.
const PROBED_LINES: usize = 60;

struct File<'a> {
    index: usize,
    name: &'a str,
    note: &'static str,
    added: u64,
    removed: u64,
    has_hunks: bool,
}

pub fn fits(probe: &str) -> bool {
    let starts = ["diff ", "--- ", "commit ", "From ", "Index: ", "Only in "];
    starts.iter().any(|start| probe.trim_start().starts_with(start))
        && probe.lines().take(PROBED_LINES).any(|line| line.starts_with("diff --git ") || hunk_lengths(line).is_some())
}

pub fn summarize(opening: &Opening) -> Summary {
    let mut files: Vec<File<'_>> = Vec::new();
    // The hunk's header says how many lines belong to it, so a removed `-- comment` is not taken for a file's name.
    let (mut old_left, mut new_left) = (0u64, 0u64);
    for (index, line) in opening.text().lines().enumerate() {
        let start = |name| File { index, name, note: "", added: 0, removed: 0, has_hunks: false };
        match files.last_mut() {
            Some(file) if old_left > 0 || new_left > 0 => {
                let (is_added, is_removed) = (line.starts_with('+'), line.starts_with('-'));
                file.added += u64::from(is_added);
                file.removed += u64::from(is_removed);
                if !line.starts_with('\\') {
                    old_left = old_left.saturating_sub(u64::from(!is_added));
                    new_left = new_left.saturating_sub(u64::from(!is_removed));
                }
            }
            _ if line.starts_with("diff --git ") => {
                files.push(start(line.rsplit_once(" b/").map_or(line, |cut| cut.1)))
            }
            None | Some(File { has_hunks: true, .. }) if line.starts_with("--- ") => files.push(start(path(line))),
            Some(file) if line.starts_with("+++ ") && path(line) != "/dev/null" => file.name = path(line),
            Some(file) if line.starts_with("new file") => file.note = " new",
            Some(file) if line.starts_with("deleted file") => file.note = " deleted",
            Some(file) if line.starts_with("rename to") => file.note = " renamed",
            Some(file) if line.starts_with("Binary files") => file.note = " binary",
            Some(file) => {
                (old_left, new_left) = hunk_lengths(line).unwrap_or_default();
                file.has_hunks |= old_left > 0 || new_left > 0;
            }
            None => {}
        }
    }
    let (added, removed) = files.iter().fold((0, 0), |sum, file| (sum.0 + file.added, sum.1 + file.removed));
    let row = |file: &File<'_>| {
        let File { name, added, removed, note, .. } = file;
        let largest_first = usize::MAX - (added + removed) as usize;
        (largest_first, format!("{}: {name} +{added} -{removed}{note}", opening.line_number(file.index)))
    };
    let title = format!("Diff, {}, +{added} -{removed}", counted(files.len() as u64, "file"));
    Summary { title, rows: files.iter().map(row).collect() }
}

fn path(line: &str) -> &str {
    let path = line[4..].split('\t').next().unwrap_or_default();
    path.strip_prefix("a/").or(path.strip_prefix("b/")).unwrap_or(path)
}

fn hunk_lengths(line: &str) -> Option<(u64, u64)> {
    let (old, rest) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let length = |range: &str| range.split_once(',').map_or(Some(1), |(_, length)| length.parse().ok());
    Some((length(old)?, length(rest.split_once(" @@")?.0)?))
}
