//! Looks for `until` in the output that a job has not yet returned.

use std::io::BufRead;

use regex::Regex;

use crate::output::one_line;
use crate::tools::Call;

const SHOWN_BYTES: usize = 200;

pub struct Watch<'a> {
    pattern: &'a Regex,
    /// The first stored line that has not been looked at.
    next_line: u64,
}

impl<'a> Watch<'a> {
    pub fn after_line(pattern: &'a Regex, returned: u64) -> Self {
        Self { pattern, next_line: returned + 1 }
    }

    /// Reads what has been stored since the last look. The store holds it all, however much came before the call.
    pub fn in_store(&mut self, call: &Call, label: &str, whole_lines: u64) -> anyhow::Result<Option<String>> {
        if self.next_line > whole_lines {
            return Ok(None);
        }
        let store = call.workspace.store()?;
        let Some(source) = store.source(label)? else { return Ok(None) };
        let lines = store.reader(&source, self.next_line)?.lines();
        for (number, line) in (self.next_line..=whole_lines).zip(lines) {
            self.next_line = number + 1;
            if let Some(found) = self.in_line(&line?) {
                return Ok(Some(format!("{found} (line {number})")));
            }
        }
        Ok(None)
    }

    /// The line from near the match on, if there is one.
    pub fn in_line(&self, line: &str) -> Option<String> {
        let start = self.pattern.find(line)?.start().saturating_sub(SHOWN_BYTES / 2);
        Some(one_line(&line[line.floor_char_boundary(start)..], SHOWN_BYTES))
    }
}
