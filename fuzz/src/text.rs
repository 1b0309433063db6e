//! The sanitizer and redactor, the digest with its views, and the chunkers.

use ctxbox::knowledge::chunk::{Chunker, Format, LOOKAHEAD, MAX_BYTES};
use ctxbox::output::{Digester, Redactor, Sanitizer, decisive_line};

use crate::stretched;
use crate::with_knob;

const SECRET: &str = "hunter2hunter3";
const FILE_NAMES: [&str; 8] = ["", "a.json", "a.csv", "a.tsv", "a.md", "a.diff", "a.rs", "a.jsonl"];

/// The result does not depend on how reads fall, keeps the line count, and holds no escape and no known secret.
pub fn sanitizer(input: &[u8]) {
    let (knob, bytes) = with_knob(input);
    let is_file = knob % 2 == 1;
    let clean = |step: usize| {
        let redactor = Redactor::new(vec![SECRET.to_owned()]);
        let mut sanitizer = if is_file { Sanitizer::for_files(redactor) } else { Sanitizer::new(redactor) };
        let mut out = String::new();
        bytes.chunks(step).for_each(|piece| sanitizer.push(piece, &mut out));
        assert!(!sanitizer.unfinished_line().contains(SECRET));
        sanitizer.finish(&mut out);
        out
    };
    let whole = clean(usize::MAX);
    assert_eq!(clean(1 + knob / 2), whole);
    assert!(!whole.contains(SECRET) && !whole.contains('\x1b'), "{whole:?}");
    if !is_file {
        assert_eq!(whole.matches('\n').count(), bytes.iter().filter(|byte| **byte == b'\n').count());
    }
}

/// A digest keeps to its budget, starts with its heading, and does not depend on how reads fall.
pub fn digest(input: &[u8]) {
    let (knob, bytes) = with_knob(input);
    let text = String::from_utf8_lossy(&stretched(bytes, 90)).into_owned();
    let (intent, text) = text.split_once('\0').map_or((None, text.as_str()), |(intent, text)| (Some(intent), text));
    let file_name = Some(FILE_NAMES[knob % 8]).filter(|name| !name.is_empty());
    let (failed, budget) = (knob & 8 != 0, [100, 400, 1500, 4096][knob / 16 % 4]);
    let render = |step: usize| {
        let mut digester = Digester::new(intent, file_name);
        let mut rest = text;
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.ceil_char_boundary(step));
            digester.push(piece);
            rest = after;
        }
        digester.render("source: a", failed, budget)
    };
    let whole = render(usize::MAX);
    assert!(whole.len() <= budget && whole.starts_with("source: a ("), "{whole:?}");
    // A longer line is condensed as it arrives.
    if text.len() < 64 << 10 {
        assert_eq!(render(37), whole);
    }
    assert!(decisive_line(text).is_none_or(|line| !line.contains('\n')));
}

/// Chunks are bounded, rebuild the text and know their lines, even if the chunker is saved between any two.
pub fn chunks(input: &[u8]) {
    let (knob, bytes) = with_knob(input);
    let text = String::from_utf8_lossy(&stretched(bytes, 1 + knob * 4)).into_owned();
    let format = [Format::Markdown, Format::Code, Format::Json, Format::Lines][knob % 4];
    let (mut chunker, mut restored) = (Chunker::new(format), Chunker::new(format));
    let (mut rest, mut line) = (text.as_str(), 1);
    while !rest.is_empty() {
        let chunk = chunker.take(rest);
        assert_eq!(restored.take(&rest[..rest.ceil_char_boundary(LOOKAHEAD)]), chunk);
        restored = serde_json::from_str(&serde_json::to_string(&restored).unwrap()).unwrap();
        assert!((1..=MAX_BYTES).contains(&chunk.bytes) && chunk.line == line, "{chunk:?}");
        assert!(chunk.title.len() <= MAX_BYTES, "{chunk:?}");
        let (taken, after) = rest.split_at(chunk.bytes);
        line += taken.matches('\n').count() as u64;
        rest = after;
    }
}
