//! One stream on its way from bytes to clean text, with a copy of that text while it is small.

use super::INLINE_LIMIT;
use crate::output::{BinaryFilter, Redactor, Sanitizer};

pub struct Lane {
    /// Clean text that has yet to be passed on.
    pub ready: String,
    filter: BinaryFilter,
    sanitizer: Sanitizer,
    copy: String,
    size: u64,
    line_breaks: u64,
    is_mid_line: bool,
    returned_line: String,
}

impl Lane {
    pub fn new(redactor: Redactor) -> Self {
        let (ready, copy, filter, sanitizer) =
            (String::new(), String::new(), BinaryFilter::default(), Sanitizer::new(redactor));
        Self {
            ready,
            filter,
            sanitizer,
            copy,
            size: 0,
            line_breaks: 0,
            is_mid_line: false,
            returned_line: String::new(),
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let known = self.ready.len();
        self.filter.push(bytes, &mut |text| self.sanitizer.push(text, &mut self.ready));
        self.note_from(known);
    }

    pub fn finish(&mut self) {
        let known = self.ready.len();
        self.filter.finish(&mut |text| self.sanitizer.push(text, &mut self.ready));
        self.sanitizer.finish(&mut self.ready);
        self.note_from(known);
    }

    fn note_from(&mut self, known: usize) {
        let new = &self.ready[known..];
        if !new.is_empty() {
            self.returned_line.clear();
        }
        self.size += new.len() as u64;
        self.line_breaks += memchr::memchr_iter(b'\n', new.as_bytes()).count() as u64;
        self.is_mid_line = new.bytes().last().map_or(self.is_mid_line, |last| last != b'\n');
        if self.size <= INLINE_LIMIT as u64 {
            self.copy.push_str(new);
        }
    }

    /// All the text so far, if it is at most `limit` bytes.
    pub fn whole(&self, limit: usize) -> Option<String> {
        let text = (self.size == self.copy.len() as u64).then(|| self.copy.clone() + &self.unfinished_line());
        text.filter(|text| text.len() <= limit)
    }

    /// Forgets the text so far. A line that is still being written comes again once it has changed.
    pub fn start_afresh(&mut self) {
        self.copy.clear();
        (self.size, self.line_breaks) = (0, 0);
        self.returned_line = self.sanitizer.unfinished_line();
    }

    /// The line that is still being written, unless it has been returned as it is.
    pub fn unfinished_line(&self) -> String {
        Some(self.sanitizer.unfinished_line()).filter(|line| *line != self.returned_line).unwrap_or_default()
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn line_count(&self) -> u64 {
        self.line_breaks + u64::from(self.is_mid_line)
    }
}
