//! Tells binary data from text, and describes it in place of showing it.

use super::size::byte_size;

const SAMPLE: usize = 8192;
const UTF16_MARKS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];
/// Binary data ends in a few printable bytes by chance; a message is longer.
const SHORTEST_MESSAGE: usize = 8;

/// A run of this many NULs in text is a hole, such as a crash leaves in a log. Fewer part fields.
const SHORTEST_HOLE: u64 = 8;
const UTF16_NOTE: &[u8] = b"[UTF-16 output: only its ASCII is shown right; pipe it through iconv -f UTF-16]\n";

/// Offset, signature and name.
const SIGNATURES: &[(usize, &[u8], &str)] = &[
    (0, b"\x89PNG", "PNG image"),
    (0, b"\xff\xd8\xff", "JPEG image"),
    (0, b"GIF8", "GIF image"),
    (8, b"WEBP", "WebP image"),
    (0, b"%PDF-", "PDF document"),
    (0, b"PK\x03\x04", "zip archive"),
    (0, b"\x1f\x8b", "gzip data"),
    (0, b"\x28\xb5\x2f\xfd", "zstd data"),
    (0, b"\xfd7zXZ", "xz data"),
    (0, b"BZh", "bzip2 data"),
    (257, b"ustar", "tar archive"),
    (0, b"\x7fELF", "ELF executable"),
    (0, b"\xcf\xfa\xed\xfe", "Mach-O executable"),
    (0, b"MZ", "Windows executable"),
    (0, b"\0asm", "WebAssembly module"),
    (0, b"SQLite format 3", "SQLite database"),
    (0, b"PAR1", "Parquet table"),
    (4, b"ftyp", "MP4 media"),
    (0, UTF16_MARKS[0], "UTF-16 text"),
    (0, UTF16_MARKS[1], "UTF-16 text"),
];

/// Whether a file that starts with these bytes is binary. Like git, it goes by a NUL near the start.
pub fn is_binary(start: &[u8]) -> bool {
    let sample = &start[..start.len().min(SAMPLE)];
    !UTF16_MARKS.iter().any(|mark| sample.starts_with(mark)) && (sample.contains(&0) || is_dense(sample))
}

/// The type and size of binary data, such as `PNG image, 12.3 KB`.
pub fn describe_binary(start: &[u8], size: u64) -> String {
    format!("{}, {}", kind(start), byte_size(size))
}

fn kind(start: &[u8]) -> &'static str {
    known_kind(start).unwrap_or("unknown type")
}

fn known_kind(start: &[u8]) -> Option<&'static str> {
    let is_at = |offset: usize, signature: &[u8]| start.get(offset..).is_some_and(|rest| rest.starts_with(signature));
    SIGNATURES.iter().find(|(offset, signature, _)| is_at(*offset, signature)).map(|entry| entry.2)
}

/// A control byte that neither text nor terminals use.
fn is_odd(byte: &u8) -> bool {
    matches!(byte, 0..=6 | 0x10..=0x1a)
}

/// Random data has 7% of such bytes. Repetitive compressed data has fewer, but much of it is not UTF-8.
fn is_dense(bytes: &[u8]) -> bool {
    let odd = bytes.iter().filter(|byte| is_odd(byte)).count();
    odd >= 3 && (odd * 30 >= bytes.len() || is_mostly_invalid(bytes))
}

fn is_mostly_invalid(bytes: &[u8]) -> bool {
    bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum::<usize>() * 5 > bytes.len()
}

/// Replaces each binary stretch of a program's output with one line that describes it, and passes on the text around it.
#[derive(Default)]
pub struct BinaryFilter {
    stretch: Option<Stretch>,
    /// The length of the run of NULs that the text so far ends in.
    hole: u64,
    is_utf16: bool,
    has_begun: bool,
    is_mid_line: bool,
}

struct Stretch {
    kind: &'static str,
    size: u64,
    /// The printable end so far, which is text if no more binary data follows.
    end: Vec<u8>,
}

impl BinaryFilter {
    pub fn push(&mut self, mut bytes: &[u8], text: &mut impl FnMut(&[u8])) {
        if let Some(rest) = UTF16_MARKS.iter().find_map(|mark| bytes.strip_prefix(*mark)).filter(|_| !self.has_begun) {
            self.pass(UTF16_NOTE, text);
            (bytes, self.is_utf16) = (rest, true);
        }
        if self.is_utf16 {
            // As on a terminal. Decoding would garble the UTF-8 that the next command writes to the same stream.
            self.filter(&bytes.iter().copied().filter(|byte| *byte != 0).collect::<Vec<_>>(), text);
        } else if self.is_text_with_holes(bytes) {
            for run in bytes.chunk_by(|a, b| (*a == 0) == (*b == 0)) {
                if run[0] == 0 {
                    self.hole += run.len() as u64;
                } else {
                    self.end_hole(text);
                    self.pass(run, text);
                }
            }
        } else {
            self.end_hole(text);
            self.filter(bytes, text);
        }
        self.has_begun = true;
    }

    fn is_text_with_holes(&self, bytes: &[u8]) -> bool {
        self.stretch.is_none()
            && memchr::memchr(0, bytes).is_some()
            && bytes.iter().all(|byte| *byte == 0 || !is_odd(byte))
            && known_kind(bytes).is_none()
            && !bytes.split(|byte| *byte == 0).any(is_mostly_invalid)
    }

    fn end_hole(&mut self, text: &mut impl FnMut(&[u8])) {
        match std::mem::take(&mut self.hole) {
            short @ ..SHORTEST_HOLE => self.pass(&vec![0; short as usize], text),
            length => self.describe("NUL bytes", length, text),
        }
    }

    fn describe(&mut self, kind: &str, size: u64, text: &mut impl FnMut(&[u8])) {
        let line_break = if self.is_mid_line { "\n" } else { "" };
        self.pass(format!("{line_break}[binary output left out: {kind}, {}]\n", byte_size(size)).as_bytes(), text);
    }

    fn filter(&mut self, bytes: &[u8], text: &mut impl FnMut(&[u8])) {
        let is_suspect = !self.has_begun || self.stretch.is_some() || memchr::memchr(0, bytes).is_some();
        let Some((first, last)) = is_suspect.then(|| self.binary_part(bytes)).flatten() else {
            match &mut self.stretch {
                Some(stretch) if stretch.end.len() + bytes.len() < SAMPLE => stretch.end.extend(bytes),
                _ => {
                    self.finish(text);
                    self.pass(bytes, text);
                }
            }
            return;
        };
        let mut start = 0;
        if self.stretch.is_none() {
            let lead = bytes[..first].utf8_chunks().next().map_or("", |chunk| chunk.valid());
            start = lead.rfind('\n').filter(|_| !lead.starts_with("%PDF-")).map_or(0, |at| at + 1);
            self.pass(&bytes[..start], text);
        }
        let stretch =
            self.stretch.get_or_insert_with(|| Stretch { kind: kind(&bytes[start..]), size: 0, end: Vec::new() });
        stretch.size += (stretch.end.len() + last + 1 - start) as u64;
        stretch.end = bytes[last + 1..].to_vec();
    }

    /// Ends the current binary stretch, if there is one.
    pub fn finish(&mut self, text: &mut impl FnMut(&[u8])) {
        self.end_hole(text);
        let Some(Stretch { kind, size, end }) = self.stretch.take() else { return };
        // A line break ends the stretch as surely as the last invalid byte does, and keeps legacy encodings as text.
        let first_line = end.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
        let valid = first_line.utf8_chunks().last().filter(|chunk| chunk.invalid().is_empty());
        let message = &end[first_line.len() - valid.map_or(0, |chunk| chunk.valid().len())..];
        let is_message = message.len() >= SAMPLE / 16
            || message.len() >= SHORTEST_MESSAGE
                && str::from_utf8(message).is_ok_and(|text| text.contains(' ') || text.ends_with('\n'));
        let message = if is_message { message } else { &[] };
        self.describe(kind, size + (end.len() - message.len()) as u64, text);
        self.pass(message, text);
    }

    fn pass(&mut self, bytes: &[u8], text: &mut impl FnMut(&[u8])) {
        if let Some(last) = bytes.last() {
            self.is_mid_line = *last != b'\n';
            text(bytes);
        }
    }

    /// The first and last byte that text would not hold, if what lies between them is binary.
    fn binary_part(&self, bytes: &[u8]) -> Option<(usize, usize)> {
        let (first, mut last) = match (bytes.iter().position(is_odd), bytes.iter().rposition(is_odd)) {
            (Some(first), Some(last)) => (first, last),
            _ if self.stretch.is_some() && is_mostly_invalid(bytes) => (0, 0),
            _ => return None,
        };
        if is_mostly_invalid(&bytes[last..]) {
            let valid_end = bytes.utf8_chunks().last().filter(|chunk| chunk.invalid().is_empty());
            last = last.max(bytes.len().saturating_sub(valid_end.map_or(0, |chunk| chunk.valid().len()) + 1));
        }
        let part = &bytes[first..=last];
        // `find -print0`, `git log -z` and Hive's tables part their fields with control bytes.
        let is_separated_text =
            || str::from_utf8(part).is_ok() && !part.windows(3).any(|three| three.iter().all(is_odd));
        let is_binary = match self.stretch {
            Some(_) => part.len() < SAMPLE || is_dense(part) || is_mostly_invalid(part),
            None => is_dense(part) && !is_separated_text(),
        };
        is_binary.then_some((first, last))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(bytes: &[u8], step: usize) -> String {
        let (mut filter, mut out) = (BinaryFilter::default(), Vec::new());
        bytes.chunks(step).for_each(|piece| filter.push(piece, &mut |text| out.extend(text)));
        filter.finish(&mut |text| out.extend(text));
        String::from_utf8_lossy(&out).into_owned()
    }

    fn image() -> Vec<u8> {
        b"\x89PNG\r\n\x1a\n".iter().copied().chain((0..=255).cycle().take(256 * 400)).collect()
    }

    #[test]
    fn text_in_any_encoding_is_not_binary() {
        for text in [&b"caf\xe9 cr\xe8me"[..], b"\xff\xfea\0b\0", b"\x1b[1mbold\x1b[0m\x07", b""] {
            assert!(!is_binary(text));
        }
        assert!(is_binary(&image()) && is_binary(b"a\0b"));
    }

    #[test]
    fn binary_output_is_described_and_the_text_around_it_kept() {
        let bytes = [b"drawing\n", &image()[..], b"error: out of ink\n"].concat();
        for step in [1000, 65536, usize::MAX] {
            assert_eq!(
                filter(&bytes, step),
                "drawing\n[binary output left out: PNG image, 102.4 KB]\nerror: out of ink\n"
            );
        }
    }

    #[test]
    fn text_between_holes_is_kept() {
        let (hole, note) = ("\0".repeat(2000), "[binary output left out: NUL bytes, 2000 B]");
        for step in [1, 700, usize::MAX] {
            let text = filter(format!("a\n{hole}error: full{hole}b\n").as_bytes(), step);
            assert_eq!(text, format!("a\n{note}\nerror: full\n{note}\nb\n"));
        }
    }

    #[test]
    fn utf16_is_named_and_hides_neither_its_own_words_nor_those_after_it() {
        let utf16: Vec<u8> = "\u{feff}Build FAILED\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let text = filter(&[&utf16[..], "café\n".as_bytes()].concat(), 4);
        assert!(text.starts_with("[UTF-16") && text.ends_with("]\nBuild FAILED\ncafé\n"), "{text}");
    }

    #[test]
    fn fields_parted_by_nul_are_text() {
        assert_eq!(filter(b"a.txt\0b.txt\0c.txt\0", 100), "a.txt\0b.txt\0c.txt\0");
    }
}
