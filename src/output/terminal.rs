//! Removes what a terminal would not leave on the screen: escape sequences and text that was written over.

use anstyle_parse::state::{State, state_change};

const ESCAPE: u8 = 0x1b;
const BACKSPACE: u8 = 0x08;
/// An escape that has not ended by then is taken for text, so that a stray one hides nothing.
const LONGEST_ESCAPE: usize = 2048;

#[derive(Clone)]
pub(super) struct Screen {
    /// The clean text that has not been taken yet.
    pub text: String,
    /// CR ends a line, as in a saved file, so both it and CRLF become LF.
    return_ends_line: bool,
    /// The cursor is back at the margin. Unless that ended the line, the line goes if more is written on it.
    returned: bool,
    unfinished_escape: String,
}

impl Screen {
    pub fn new(return_ends_line: bool) -> Self {
        Self { text: String::new(), return_ends_line, returned: false, unfinished_escape: String::new() }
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
    }

    fn interpret(&mut self, mut input: &str) {
        while let Some(at) = memchr::memchr3(ESCAPE, b'\r', BACKSPACE, input.as_bytes()) {
            self.print(&input[..at]);
            input = &input[at..];
            let mut length = 1;
            match input.as_bytes()[0] {
                b'\r' => {
                    self.text.extend(self.return_ends_line.then_some('\n'));
                    self.returned = true;
                }
                BACKSPACE if self.text.ends_with('\n') => {}
                BACKSPACE => _ = self.text.pop(),
                _ => {
                    let Some(whole) = escape_length(input) else {
                        self.unfinished_escape.push_str(input);
                        return;
                    };
                    length = whole;
                    self.returned |= !self.return_ends_line && matches!(&input[1..length], "[G" | "[0G" | "[1G");
                }
            }
            input = &input[length..];
        }
        self.print(input);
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
                (false, false) => self.text.truncate(self.text.rfind('\n').map_or(0, |at| at + 1)),
            }
        }
        self.text.push_str(text);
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
