//! Finds what tests print as they run. Tests of error handling print errors on purpose.

use super::form::Form;
use super::survey::Entry;

/// For each line, whether a runner shows it as a test's own output, or it came from a test that passed.
pub fn find(entries: &[Entry<'_>]) -> Vec<bool> {
    let mut marks = vec![false; entries.len()];
    mark_captured(entries, &mut marks);
    mark_passed(entries, &mut marks);
    marks
}

/// Jest and Gradle indent such output under a heading. Vitest ends it with a blank line.
fn mark_captured(entries: &[Entry<'_>], marks: &mut [bool]) {
    let (mut heading_indent, mut is_in_paragraph) = (None, false);
    for (entry, mark) in entries.iter().zip(marks) {
        let (text, is_blank) = (entry.body.trim_start(), entry.form == Form::Blank);
        if !is_blank && heading_indent.is_none_or(|depth| entry.indent <= depth) {
            let is_heading = text == "● Console"
                || text.starts_with("console.") && !text.contains('(')
                || text.ends_with(" STANDARD_OUT")
                || text.ends_with(" STANDARD_ERROR");
            heading_indent = is_heading.then_some(entry.indent);
        }
        is_in_paragraph =
            is_in_paragraph && !is_blank || text.starts_with("stdout | ") || text.starts_with("stderr | ");
        *mark = heading_indent.is_some() || is_in_paragraph;
    }
}

/// Go, GoogleTest and JUnit's runners say when a test starts and how it ended.
fn mark_passed(entries: &[Entry<'_>], marks: &mut [bool]) {
    let mut start = None;
    for (index, entry) in entries.iter().enumerate() {
        let (line, text) = (entry.line.text.as_str(), entry.body.trim_start());
        let names_class = |name: &str| name.contains('.') && !name.contains([' ', '/']);
        let has_passed =
            text.starts_with("--- PASS") || line.contains("[       OK ]") || text.contains("Failures: 0, Errors: 0");
        if text.starts_with("=== RUN")
            || line.contains("[ RUN ")
            || text.strip_prefix("Running ").is_some_and(names_class)
        {
            start = Some(index);
        } else if let Some(start) = start.take_if(|_| has_passed) {
            marks[start..index].fill(true);
        } else if line.contains("FAIL") || text.starts_with("=== ") {
            // Tests that run side by side mix their lines.
            start = None;
        }
    }
}
