//! JSON is cut between values, as near the root as a chunk's size allows. Text that is not JSON is still cut.

use serde::{Deserialize, Serialize};

use super::{Chunk, MAX_BYTES, TARGET_BYTES, TITLE_BYTES, take_lines, title_of};

/// Levels below this are counted but not named.
const NAMED_LEVELS: usize = 16;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Position {
    path: Vec<Step>,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Step {
    Index(u64),
    /// A key that is still to come, or is being read.
    Reading(String),
    Key(String),
}

/// Whether a text opens like one JSON document, indented or on one long line, and not like JSON Lines.
pub fn starts_document(text: &str) -> bool {
    let first = text.lines().next().unwrap_or_default();
    matches!(first, "{" | "[") || (first.len() > MAX_BYTES && (first.starts_with("{\"") || first.starts_with("[{")))
}

impl Position {
    pub fn take(&mut self, text: &str) -> Chunk {
        let bytes = if text.len() <= TARGET_BYTES { text.len() } else { self.clone().best_cut(text) };
        let title = self.title();
        text[..bytes].chars().for_each(|next| self.advance(next));
        Chunk { bytes, title, has_code: true, ..Chunk::default() }
    }

    fn best_cut(mut self, text: &str) -> usize {
        let mut best: Option<(usize, usize)> = None;
        for (at, next) in text[..text.floor_char_boundary(2 * TARGET_BYTES)].char_indices() {
            self.advance(next);
            let between_values = !self.in_string && (next == ',' || (next == '\n' && self.depth == 0));
            let better = |(depth, _)| self.depth < depth || (self.depth == depth && at < TARGET_BYTES);
            if between_values && at >= TARGET_BYTES / 4 && best.is_none_or(better) {
                best = Some((self.depth, at + 1 + usize::from(text[at + 1..].starts_with('\n'))));
            }
        }
        best.map_or_else(|| take_lines(text).bytes, |(_, cut)| cut)
    }

    fn advance(&mut self, next: char) {
        let step = self.path.get_mut(self.depth.wrapping_sub(1));
        if self.in_string {
            self.in_string = self.escaped || next != '"';
            self.escaped = !self.escaped && next == '\\';
            if let Some(Step::Reading(key)) = step
                && self.in_string
                && key.len() < TITLE_BYTES
            {
                key.push(next);
            }
            return;
        }
        match (next, step) {
            ('"', _) => self.in_string = true,
            ('{' | '[', _) => {
                self.depth += 1;
                if self.depth <= NAMED_LEVELS {
                    self.path.push(if next == '[' { Step::Index(0) } else { Step::Reading(String::new()) });
                }
            }
            ('}' | ']', _) => {
                self.depth = self.depth.saturating_sub(1);
                self.path.truncate(self.depth);
            }
            (',', Some(Step::Index(index))) => *index += 1,
            (',', Some(step)) => *step = Step::Reading(String::new()),
            (':', Some(step)) => {
                if let Step::Reading(key) = step {
                    *step = Step::Key(std::mem::take(key));
                }
            }
            _ => {}
        }
    }

    /// In jq's spelling, such as `.items[12].tags`.
    fn title(&self) -> String {
        let steps = self.path.iter().map(|step| match step {
            Step::Index(index) => format!("[{index}]"),
            Step::Key(key) => format!(".{key}"),
            Step::Reading(_) => String::new(),
        });
        title_of(&steps.collect::<String>())
    }
}
