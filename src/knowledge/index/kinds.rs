//! Telling that a file is not text, or not UTF-8, so that the reply can say so.

use std::io::{self, Read};
use std::path::Path;

use crate::output::{describe_binary, is_binary};

/// Enough to tell text from binary data.
pub const START_BYTES: u64 = 64 << 10;

/// Most of these are zip archives, which their first bytes do not tell apart.
const DOCUMENTS: [(&str, &str); 6] = [
    ("doc docx docm", "Word document"),
    ("xls xlsx xlsm xlsb", "Excel workbook"),
    ("ppt pptx pptm", "PowerPoint presentation"),
    ("odt ods odp", "OpenDocument office file"),
    ("pages numbers", "iWork office file"),
    ("epub", "EPUB book"),
];

/// Such as `gzip data, 1.2 KB`. None if the file, of `size` bytes that begin with `start`, is text.
pub fn describe_non_text(path: &Path, start: &[u8], size: u64) -> Option<String> {
    // A PDF may begin with pages of printable bytes.
    if !is_binary(start) && !start.starts_with(b"%PDF-") {
        return None;
    }
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let document = DOCUMENTS.iter().find(|(extensions, _)| extensions.split(' ').any(|known| known == extension));
    Some(document.map_or_else(|| describe_binary(start, size), |(_, name)| (*name).to_owned()))
}

/// Passes bytes on, and notes whether they are valid as UTF-8, or as the UTF-16 that a byte order mark declares.
pub struct Utf8Check<R> {
    reader: R,
    /// None once it has been given the end.
    decoder: Option<encoding_rs::Decoder>,
    pub has_errors: bool,
}

impl<R> Utf8Check<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, decoder: Some(encoding_rs::UTF_8.new_decoder()), has_errors: false }
    }
}

impl<R: Read> Read for Utf8Check<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        if let Some(decoder) = &mut self.decoder {
            let mut text = String::with_capacity(decoder.max_utf8_buffer_length(count).unwrap_or_default());
            self.has_errors |= decoder.decode_to_string(&buffer[..count], &mut text, count == 0).2;
        }
        self.decoder.take_if(|_| count == 0);
        Ok(count)
    }
}
