//! Lays out chosen lines with their numbers and the gaps between them, and never grows past its budget.

use std::collections::{BTreeMap, HashSet};

use super::excerpt::excerpt;
use super::sample::Line;

/// With less room than this left, only the shortest lines are worth trying.
const LEAST_ROOM: usize = 25;
/// About what a row's number and line break take.
const ROW_MARK: usize = 7;

pub struct Page<'a> {
    lines: &'a [&'a Line],
    line_count: u64,
    /// How many lines of the source come before the first of `lines`.
    skipped: u64,
    budget: usize,
    size: usize,
    /// The text of each row and the note after it, by its index in `lines`.
    rows: BTreeMap<usize, (String, String)>,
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

    pub fn has_room(&self) -> bool {
        self.size + LEAST_ROOM / 2 < self.budget
    }

    /// Adds about `width` bytes of a line, if the page then stays within `percent` of its budget.
    pub fn add(&mut self, index: usize, focus: Option<usize>, width: usize, percent: usize) -> bool {
        let line = self.lines[index];
        let room = self.room(percent);
        if room < line.text.len().min(LEAST_ROOM) {
            return false;
        }
        let previous = self.rows.range(..index).next_back().map_or(0, |(index, _)| self.lines[*index].number);
        let next = self.rows.range(index..).next().map_or(self.line_count + 1, |(index, _)| self.lines[*index].number);
        let row = self.row(line, focus, width);
        let added = row.len() + 1 + self.gap(previous, line.number).len() + self.gap(line.number, next).len();
        let removed = self.gap(previous, next).len();
        if added > room + removed {
            return false;
        }
        self.size = self.size + added - removed;
        self.rows.insert(index, (row, String::new()));
        true
    }

    /// Shows more of a line that was shortened.
    pub fn widen(&mut self, index: usize, focus: Option<usize>, width: usize, percent: usize) {
        let (wider, room) = (self.row(self.lines[index], focus, width), self.room(percent));
        if let Some((row, _)) = self.rows.get_mut(&index)
            && (row.len()..=row.len() + room).contains(&wider.len())
        {
            self.size += wider.len() - row.len();
            *row = wider;
        }
    }

    /// Shows the lines up to the next row, if they have at most `bytes` between their blanks.
    pub fn close_gap_after(&mut self, index: usize, bytes: usize, percent: usize) {
        let Some((&next, _)) = self.rows.range(index + 1..).next() else { return };
        let is_at_hand = self.lines[next].number - self.lines[index].number == (next - index) as u64;
        let size: usize =
            self.lines[index + 1..next].iter().take(bytes).map(|line| line.text.trim().len() + ROW_MARK).sum();
        if is_at_hand && size <= bytes.min(self.room(percent)) {
            (index + 1..next).for_each(|index| _ = self.add(index, None, bytes, percent));
        }
    }

    fn room(&self, percent: usize) -> usize {
        (self.budget.saturating_mul(percent) / 100).saturating_sub(self.size)
    }

    fn row(&self, line: &Line, focus: Option<usize>, width: usize) -> String {
        let text = excerpt(&line.text, focus, width.min(self.budget / 2));
        let text = text.replace(|letter: char| letter.is_control() && letter != '\t', " ");
        let (mark, space) = (if line.is_stderr { '!' } else { ':' }, if text.is_empty() { "" } else { " " });
        format!("{}{mark}{space}{text}", self.skipped + line.number)
    }

    /// Says on one row of a template how many lines the template has.
    pub fn note_repeats(&mut self, index: usize, repeats: u64) {
        let note = format!(" [×{repeats} alike]");
        if let Some((_, row_note)) = self.rows.get_mut(&index)
            && self.size + note.len() <= self.budget
            && self.counted_templates.insert(self.lines[index].template)
        {
            self.size += note.len();
            *row_note = note;
        }
    }

    pub fn finish(self) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        let (mut out, mut previous) = (String::new(), 0);
        for (&index, (row, note)) in &self.rows {
            let number = self.lines[index].number;
            let above = index.checked_sub(1).map(|index| self.lines[index]);
            match above.filter(|above| above.number == previous + 1 && above.number + 1 == number) {
                Some(above) if above.text.is_empty() => out += &format!("{}:\n", self.skipped + above.number),
                _ => out += &self.gap(previous, number),
            }
            out.extend([row, note, "\n"]);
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
