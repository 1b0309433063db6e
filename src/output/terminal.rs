//! Removes escape sequences, and the states of a progress display that later ones replaced.

use anstyle_parse::state::{State, state_change};

use super::redraw::{LONGEST_STATE, Redraws};

const ESCAPE: u8 = 0x1b;
const BACKSPACE: u8 = 0x08;
/// An escape that has not ended by then is taken for text, so that a stray one hides nothing.
const LONGEST_ESCAPE: usize = 2048;

#[derive(Clone, Default)]
pub(super) struct Screen {
    /// The clean text that has not been taken yet.
    pub text: String,
    /// CR ends a line, as in a saved file, so both it and CRLF become LF.
    return_ends_line: bool,
    /// A CR came, and nothing has been written since.
    returned: bool,
    /// The line holds a CR, and it is not yet settled whether the text after it replaces the text before it.
    may_be_redraw: bool,
    redraws: Redraws,
    /// What backspaces have moved over and nothing has replaced yet, last character first.
    backed_over: String,
    unfinished_escape: String,
}

impl Screen {
    pub fn new(return_ends_line: bool) -> Self {
        Self { return_ends_line, ..Self::default() }
    }

    pub fn write(&mut self, input: &str) {
        if self.unfinished_escape.is_empty() {
            self.interpret(input);
        } else {
            let joined = std::mem::take(&mut self.unfinished_escape) + input;
            self.interpret(&joined);
        }
    }

    /// Ends the input, keeping the text of an escape that never ended.
    pub fn close(&mut self) {
        let rest = std::mem::take(&mut self.unfinished_escape);
        self.print(rest.get(1..).unwrap_or_default());
        self.settle(false);
    }

    fn interpret(&mut self, mut input: &str) {
        while let Some(at) = memchr::memchr3(ESCAPE, b'\r', BACKSPACE, input.as_bytes()) {
            self.print(&input[..at]);
            input = &input[at..];
            let mut length = 1;
            match input.as_bytes()[0] {
                b'\r' => self.carriage_return(),
                BACKSPACE => self.backspace(),
                _ => {
                    let Some(whole) = escape_length(input) else {
                        self.unfinished_escape.push_str(input);
                        return;
                    };
                    length = whole;
                    self.escape(&input[1..length]);
                }
            }
            input = &input[length..];
        }
        self.print(input);
    }

    fn is_at_line_start(&self) -> bool {
        self.text.is_empty() || self.text.ends_with('\n')
    }

    fn carriage_return(&mut self) {
        self.settle(true);
        self.text.extend(self.return_ends_line.then_some('\n'));
        self.returned = true;
    }

    fn backspace(&mut self) {
        let is_at_margin = self.returned || self.is_at_line_start() || self.text.ends_with('\r');
        if !is_at_margin && self.backed_over.len() < LONGEST_STATE {
            self.backed_over.extend(self.text.pop());
        }
    }

    fn escape(&mut self, sequence: &str) {
        let moves_cursor =
            sequence.starts_with('[') && sequence.ends_with(['A', 'B', 'C', 'E', 'F', 'G', 'H', 'd', 'f']);
        match sequence {
            "[G" | "[0G" | "[1G" if !self.return_ends_line => {
                self.carriage_return();
                self.redraws.was_cleared = true;
            }
            "[K" | "[0K" | "[J" | "[0J" if self.returned => self.redraws.was_cleared = true,
            "[2K" if !self.return_ends_line && !self.is_at_line_start() => {
                self.carriage_return();
                self.redraws.was_cleared = true;
            }
            // Words that a move keeps apart on the screen stay apart.
            _ if moves_cursor && !self.returned && self.text.ends_with(|last: char| !last.is_whitespace()) => {
                self.print(" ");
            }
            _ => {}
        }
    }

    fn print(&mut self, mut text: &str) {
        if text.is_empty() {
            return;
        }
        if std::mem::take(&mut self.returned) {
            match (text.starts_with('\n'), self.return_ends_line) {
                (true, true) => text = &text[1..],
                (false, true) => {}
                (true, false) => self.text.push('\r'),
                (false, false) if self.is_at_line_start() => {
                    self.redraws = Redraws::default();
                    self.redraws.opened_with_return = true;
                }
                (false, false) => {
                    self.text.push('\r');
                    self.may_be_redraw = true;
                }
            }
        }
        let line_end = memchr::memchr(b'\n', text.as_bytes());
        let (line, rest) = text.split_at(line_end.unwrap_or(text.len()));
        line.chars().take(self.backed_over.len()).for_each(|_| _ = self.backed_over.pop());
        self.text.push_str(line);
        if line_end.is_some() {
            self.settle(false);
            self.redraws = Redraws::default();
            self.text.push_str(rest);
        }
    }

    /// Ends the text since the last CR, and drops the text before that CR if this replaces it.
    fn settle(&mut self, returns: bool) {
        self.text.extend(self.backed_over.drain(..).rev());
        if !std::mem::take(&mut self.may_be_redraw) {
            return;
        }
        let start_of = |end: usize| {
            let from = end.saturating_sub(LONGEST_STATE);
            let found = memchr::memrchr2(b'\r', b'\n', &self.text.as_bytes()[from..end]);
            found.map(|at| from + at + 1).or((end < LONGEST_STATE).then_some(0))
        };
        let Some(new) = start_of(self.text.len()).filter(|new| self.text[..*new].ends_with('\r')) else { return };
        let Some(old) = start_of(new - 1) else { return };
        if self.redraws.replaces(&self.text[old..new - 1], &self.text[new..], returns) {
            self.text.drain(old..new);
        }
    }
}

/// How much of `input`, which starts with ESC, to drop; `None` if more input is needed to tell.
fn escape_length(input: &str) -> Option<usize> {
    let mut state = State::Escape;
    for (at, letter) in input.char_indices().skip(1) {
        let in_string = matches!(state, State::OscString | State::DcsPassthrough | State::SosPmApcString);
        match u8::try_from(letter).ok().filter(u8::is_ascii) {
            _ if at > LONGEST_ESCAPE => return Some(1),
            Some(b'\n') => return Some(1),
            // The terminator of a string, `ESC \`, is an escape of its own.
            Some(ESCAPE) => return Some(at),
            Some(byte) => match state_change(state, byte).0 {
                State::Ground => return Some(at + 1),
                State::Anywhere => {}
                next => state = next,
            },
            None if in_string => {}
            None => return Some(at),
        }
    }
    None
}
