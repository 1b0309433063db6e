//! Turns a stream of bytes into clean, redacted text.
//!
//! Text is released in whole lines, because a line can still be written over and a secret can be split between reads.
//! Only a very long line is released in parts, so memory stays bounded.

use std::io::{self, Read};

use encoding_rs::{Decoder, UTF_8};

use super::redact::{Progress, Redactor};
use super::terminal::Screen;

const STEP: usize = 64 * 1024;
const LONGEST_HELD_LINE: usize = 128 * 1024;
/// The end of a long line stays held, as it may be the first part of a secret.
const HELD_END: usize = 16 * 1024;

pub struct Sanitizer {
    decoder: Decoder,
    decoded: String,
    screen: Screen,
    redactor: Redactor,
    progress: Progress,
    is_finished: bool,
}

impl Sanitizer {
    /// For a program's output. Bytes that are not UTF-8 become U+FFFD; line ends stay as they are.
    pub fn new(redactor: Redactor) -> Self {
        Self::with(UTF_8.new_decoder_without_bom_handling(), Screen::new(false), redactor)
    }

    /// For a saved file: a BOM is dropped and may select UTF-16, and CRLF and CR become LF.
    pub fn for_files(redactor: Redactor) -> Self {
        Self::with(UTF_8.new_decoder(), Screen::new(true), redactor)
    }

    /// For a saved file whose line numbers go to other programs, which count only LF.
    pub fn keeping_line_numbers(redactor: Redactor) -> Self {
        Self::with(UTF_8.new_decoder(), Screen::new(false), redactor)
    }

    fn with(decoder: Decoder, screen: Screen, redactor: Redactor) -> Self {
        Self { decoder, decoded: String::new(), screen, redactor, progress: Progress::default(), is_finished: false }
    }

    pub fn push(&mut self, bytes: &[u8], out: &mut String) {
        for step in bytes.chunks(STEP) {
            self.decode(step, false);
            let held = &self.screen.text;
            if let Some(last_break) = memchr::memrchr(b'\n', held.as_bytes()) {
                self.release(last_break + 1, out);
            } else if held.len() > LONGEST_HELD_LINE {
                self.release(self.redactor.safe_cut(held, held.len() - HELD_END, &self.progress), out);
            }
        }
    }

    pub fn finish(&mut self, out: &mut String) {
        self.decode(&[], true);
        self.screen.close();
        self.release(self.screen.text.len(), out);
    }

    /// For a text that is at hand.
    pub fn clean(mut self, text: &str) -> String {
        let mut out = String::new();
        self.push(text.as_bytes(), &mut out);
        self.finish(&mut out);
        out
    }

    /// Hands `sink` the clean text of all that `input` gives, a piece at a time.
    pub fn stream<E: From<io::Error>>(
        mut self,
        mut input: impl Read,
        mut sink: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut bytes, mut text) = (vec![0; STEP], String::new());
        while let count @ 1.. = input.read(&mut bytes)? {
            self.push(&bytes[..count], &mut text);
            sink(&text)?;
            text.clear();
        }
        self.finish(&mut text);
        sink(&text)
    }

    /// The line that is still being written. A long last word is left out, as it may be half a secret.
    pub fn unfinished_line(&self) -> String {
        const LONGEST_SAFE_WORD: usize = 12;
        let line = self.screen.text.as_str();
        let before_last_word = line.trim_end_matches(|letter: char| letter.is_ascii_graphic());
        let safe = if line.len() - before_last_word.len() > LONGEST_SAFE_WORD { before_last_word } else { line };
        let mut out = String::new();
        self.redactor.redact_piece(safe, &mut self.progress.clone(), &mut out);
        out
    }

    fn decode(&mut self, bytes: &[u8], is_last: bool) {
        // A decoder panics if it is used after its last input.
        if self.is_finished {
            return;
        }
        self.is_finished = is_last;
        self.decoded.clear();
        self.decoded.reserve(self.decoder.max_utf8_buffer_length(bytes.len()).expect("a step is far below usize::MAX"));
        let _all_read = self.decoder.decode_to_string(bytes, &mut self.decoded, is_last);
        self.screen.write(&self.decoded);
    }

    fn release(&mut self, length: usize, out: &mut String) {
        self.redactor.redact_piece(&self.screen.text[..length], &mut self.progress, out);
        self.screen.text.drain(..length);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn feed(mut sanitizer: Sanitizer, bytes: &[u8], step: usize) -> String {
        let mut out = String::new();
        bytes.chunks(step).for_each(|piece| sanitizer.push(piece, &mut out));
        sanitizer.finish(&mut out);
        out
    }

    fn clean(bytes: impl AsRef<[u8]>, step: usize) -> String {
        feed(Sanitizer::new(Redactor::default()), bytes.as_ref(), step)
    }

    #[test]
    fn plain_output_is_unchanged() {
        let text = "\u{feff}a  b\r\n\n\tc é 世界\0";
        assert_eq!(clean(text, 1), text);
    }

    #[test]
    fn escapes_and_overwritten_text_go() {
        for step in [1, 100] {
            assert_eq!(clean("\x1b[1;31mred\x1b(B\x1b[m \x1b]8;;http://é\x1b\\link\x1b]8;;\x07\n", step), "red link\n");
            assert_eq!(clean("a\n10%\r50%\r\x1b[Kdone\r\nb|\x08/\x08.\nx\x1b[2K\x1b[1Gy\r", step), "a\ndone\r\nb.\ny");
        }
    }

    #[test]
    fn a_progress_display_shrinks_to_its_last_state() {
        for (states, last) in [
            ("10%\r90%\rdone\n", "done\n"),
            ("\rread 1 files\rread 2 files\rread 3 files\n", "read 3 files\n"),
            (
                "Receiving: 5% (1/20), 2 KiB\rReceiving: 100% (20/20), 1 MiB, done.\n",
                "Receiving: 100% (20/20), 1 MiB, done.\n",
            ),
            ("\r[1/2] cc a.c\r[2/2] link app\n", "[2/2] link app\n"),
            ("wait |\rwait /\rwait -\r      \rready\n", "ready\n"),
            ("  5%\x08\x08\x08\x08100%\n", "100%\n"),
        ] {
            assert_eq!((clean(states, 1), clean(states, 100)), (last.into(), last.into()));
        }
    }

    #[test]
    fn data_that_holds_a_carriage_return_is_unchanged() {
        for text in [
            "Paris\r is home to alice\n",
            "50%\r of the vote\n",
            "Paris\r               \n",
            "sh: 1: make\r: not found\n",
            "name\ralice\rbob",
            "row 1\rrow 2\rrow 3",
            "1,20%\r2,30%\r2,30%",
            "host1 30%\rhost2 41%\rhost3 7%",
            "01/02/2024 17\r02/02/2024 18",
        ] {
            assert_eq!((clean(text, 1), clean(text, 100)), (text.into(), text.into()));
        }
        assert_eq!(clean("\r10%\r20% error: no disk\rbye\n", 1), "20% error: no disk\rbye\n");
    }

    #[test]
    fn moving_the_cursor_erases_nothing_and_joins_no_words() {
        assert_eq!(clean("abc\x08\x08\x08X\nretries\x1b[4C3\x1b[20G12\x08", 1), "Xbc\nretries 3 12");
    }

    #[test]
    fn a_key_whose_lines_end_in_a_carriage_return_is_redacted() {
        let text =
            format!("-----BEGIN {0}-----\r{1}\r{1}x\rQUJD\r-----END {0}-----\rafter", "PRIVATE KEY", "aB3".repeat(22));
        let out = clean(text, 7);
        assert!(!out.contains("aB3") && !out.contains("QUJD") && out.ends_with("after"), "{out}");
    }

    #[test]
    fn an_escape_that_never_ends_hides_nothing() {
        assert_eq!(clean("\x1b]error one\nerror two\n\x1b]three", 3), "]error one\nerror two\n]three");
    }

    #[test]
    fn a_saved_file_reads_the_same_in_each_encoding() {
        let utf16: Vec<u8> = "\u{feff}é\r\nb\rc\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [&utf16, "\u{feff}é\r\nb\rc\r\n".as_bytes(), "é\rb\rc\r".as_bytes()] {
            assert_eq!(feed(Sanitizer::for_files(Redactor::default()), bytes, 1), "é\nb\nc\n");
        }
        assert_eq!(feed(Sanitizer::for_files(Redactor::default()), b"a\r\rb\r\n\nc", 1), "a\n\nb\n\nc");
    }

    #[test]
    fn secrets_are_found_across_reads_and_colours() {
        let body = "aB3".repeat(22);
        let text = format!("\x1b[31mghp_\x1b[0m{body}\n-----BEGIN {0}-----\n{body}\n-----END {0}-----", "PRIVATE KEY");
        for step in 1..text.len() {
            let out = clean(&text, step);
            assert!(!out.contains("aB3") && out.lines().count() == 4, "{out}");
        }
    }

    #[test]
    fn an_endless_line_is_released_in_parts_without_cutting_a_secret() {
        let line = format!("ghp_{} http://me:hunter2@host ", "aB3".repeat(12)).repeat(20_000);
        let (mut sanitizer, mut out) = (Sanitizer::new(Redactor::default()), String::new());
        for piece in line.as_bytes().chunks(9973) {
            sanitizer.push(piece, &mut out);
            assert!(sanitizer.screen.text.len() <= LONGEST_HELD_LINE);
        }
        sanitizer.finish(&mut out);
        assert!(out == "[redacted:github-token] http://me:[redacted:password]@host ".repeat(20_000));
    }

    #[test]
    fn an_unfinished_line_never_shows_half_a_secret() {
        let mut sanitizer = Sanitizer::new(Redactor::default());
        sanitizer.push(b"token is ghp_aB3aB3aB3aB3aB3", &mut String::new());
        assert_eq!(sanitizer.unfinished_line(), "token is ");
    }

    proptest! {
        #![proptest_config(crate::output::seeded(256))]

        #[test]
        fn the_result_does_not_depend_on_how_reads_fall(
            text in "(\x1b|\\[|\\]|\r|\n|\x08|\x07|m|1|é|://a:|@|-|-----BEGIN PRIVATE KEY-----|QUJD|\\\\n){0,40}",
            step in 1..9usize,
        ) {
            let whole = clean(&text, usize::MAX);
            prop_assert_eq!(whole.matches('\n').count(), text.matches('\n').count());
            prop_assert_eq!(clean(&text, step), whole);
        }
    }
}
