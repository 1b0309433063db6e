//! Lays out chosen lines with their numbers and the gaps between them, and never grows past its budget.

use std::collections::{BTreeMap, HashSet};

use super::excerpt::excerpt;
use super::sample::Line;

/// With less room than this left, only the shortest lines are worth trying.
const LEAST_ROOM: usize = 25;

pub struct Page<'a> {
    lines: &'a [&'a Line],
    line_count: u64,
    /// How many lines of the source come before the first of `lines`.
    skipped: u64,
    budget: usize,
    size: usize,
    /// The text of each row, by its index in `lines`.
    rows: BTreeMap<usize, String>,
    counted_templates: HashSet<u64>,
}

impl<'a> Page<'a> {
    pub fn new(lines: &'a [&'a Line], line_count: u64, skipped: u64, budget: usize) -> Self {
        let size = gap(skipped, skipped + line_count + 1).len();
        Self { lines, line_count, skipped, budget, size, rows: BTreeMap::new(), counted_templates: HashSet::new() }
    }

    pub fn shows(&self, index: usize) -> bool {
        self.rows.contains_key(&index)
    }

    /// Adds about `width` bytes of a line, if the page then stays within `percent` of its budget.
    pub fn add(&mut self, index: usize, focus: Option<usize>, width: usize, percent: usize) -> bool {
        let line = self.lines[index];
        let room = (self.budget.saturating_mul(percent) / 100).saturating_sub(self.size);
        if room < line.text.len().min(LEAST_ROOM) {
            return false;
        }
        let previous = self.rows.range(..index).next_back().map_or(0, |(index, _)| self.lines[*index].number);
        let next = self.rows.range(index..).next().map_or(self.line_count + 1, |(index, _)| self.lines[*index].number);
        let text = excerpt(&line.text, focus, width.min(self.budget / 2));
        let text = text.replace(|letter: char| letter.is_control() && letter != '\t', " ");
        let row = format!("{}{} {text}", self.skipped + line.number, if line.is_stderr { '!' } else { ':' });
        let added = row.len() + 1 + self.gap(previous, line.number).len() + self.gap(line.number, next).len();
        let removed = self.gap(previous, next).len();
        if added > room + removed {
            return false;
        }
        self.size = self.size + added - removed;
        self.rows.insert(index, row);
        true
    }

    /// Says on one row of a template how many lines the template has.
    pub fn note_repeats(&mut self, index: usize, repeats: u64) {
        let note = format!(" [×{repeats} alike]");
        if let Some(row) = self.rows.get_mut(&index)
            && self.size + note.len() <= self.budget
            && self.counted_templates.insert(self.lines[index].template)
        {
            self.size += note.len();
            row.push_str(&note);
        }
    }

    pub fn finish(self) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        let (mut out, mut previous) = (String::new(), 0);
        for (&index, row) in &self.rows {
            let number = self.lines[index].number;
            let above = index.checked_sub(1).map(|index| self.lines[index]);
            match above.filter(|above| above.number == previous + 1 && above.number + 1 == number) {
                Some(above) if above.text.is_empty() => out += &format!("{}:\n", self.skipped + above.number),
                _ => out += &self.gap(previous, number),
            }
            out.extend([row, "\n"]);
            previous = number;
        }
        out + &self.gap(previous, self.line_count + 1)
    }

    fn gap(&self, previous: u64, next: u64) -> String {
        gap(self.skipped + previous, self.skipped + next)
    }
}

/// The mark for the lines between two that are shown.
fn gap(previous: u64, next: u64) -> String {
    match next - previous {
        ..=1 => String::new(),
        2 => format!("… line {}\n", previous + 1),
        _ => format!("… lines {}-{}\n", previous + 1, next - 1),
    }
}
