//! The text of a PDF, under a heading for each page.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pdf_extract::{Document, PlainTextOutput};
use unicode_normalization::char::decompose_compatible;

#[derive(Debug, thiserror::Error)]
pub enum PdfError {
    #[error("{0}")]
    Malformed(#[from] pdf_extract::Error),
    #[error("it needs a password")]
    Encrypted,
    #[error("no text could be taken from it; it may be a scan")]
    NoText,
}

pub fn to_markdown(bytes: &[u8]) -> Result<String, PdfError> {
    let mut document = Document::load_mem(bytes)?;
    // A file that only restricts printing or copying has an empty password.
    if document.is_encrypted() && document.decrypt("").is_err() {
        return Err(PdfError::Encrypted);
    }
    let (mut markdown, mut has_text) = (String::new(), false);
    for number in document.get_pages().into_keys() {
        let mut text = String::new();
        let read = || pdf_extract::output_doc_page(&document, &mut PlainTextOutput::new(&mut text), number);
        let is_whole = matches!(catch_unwind(AssertUnwindSafe(read)), Ok(Ok(())));
        has_text |= !text.trim().is_empty();
        let gap = if is_whole { "" } else { "\n\n[the rest of this page could not be read]" };
        markdown.push_str(&format!("## Page {number}\n\n{}{gap}\n\n", without_ligatures(text.trim())));
    }
    if has_text { Ok(markdown) } else { Err(PdfError::NoText) }
}

/// Typesetters write the "fi" of "first" as one character, which a search for the word would miss.
fn without_ligatures(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '\u{fb00}'..='\u{fb06}' => decompose_compatible(letter, |part| plain.push(part)),
            _ => plain.push(letter),
        }
    }
    plain
}
