//! Writes simplified HTML as Markdown.
//!
//! The converter would turn `max_size[0]` into `max\_size\[0\]`, which no search for it finds. Such punctuation passes
//! through as Unicode noncharacters, which are set aside for a program's internal use, and is put back afterwards.

use std::io;

use htmd::element_handler::{Context, HandlerResult, Handlers};
use htmd::options::{BulletListMarker, Options};
use htmd::{Element, HtmlToMarkdown};

use crate::output::single_spaced;

/// The first is written as `FIRST_SHIELD`, the second as the character after it, and so on.
const SHIELDED: &str = "_*[]\\&$<>~.)+-=";
const FIRST_SHIELD: u32 = 0xfdd0;

/// Appends `text` to HTML. With `<` and `&` shielded, it cannot be read as markup.
pub fn push_shielded(html: &mut String, text: &str) {
    // Unescaped, these would open a code fence.
    let has_fence = text.contains("~~~");
    html.extend(text.chars().filter_map(|letter| match letter {
        '~' if has_fence => Some('~'),
        '\u{a0}' => Some(' '),
        // Soft hyphens and zero-width spaces split words invisibly.
        '\u{ad}' | '\u{200b}' | '\u{fdd0}'..='\u{fdef}' => None,
        _ => SHIELDED.find(letter).map_or(Some(letter), |index| char::from_u32(FIRST_SHIELD + index as u32)),
    }));
}

pub fn write(html: &str) -> io::Result<String> {
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let markdown =
        HtmlToMarkdown::builder().options(options).add_handler(vec!["table"], table).build().convert(html)?;
    let unshield = |letter: char| {
        let index = u32::from(letter).wrapping_sub(FIRST_SHIELD);
        SHIELDED.as_bytes().get(index as usize).map_or(letter, |plain| char::from(*plain))
    };
    Ok(markdown.chars().map(unshield).chain(['\n']).collect())
}

/// Unlike the converter's own tables, these are not padded with spaces and need no header row.
fn table(handlers: &dyn Handlers, table: &Element<'_>) -> Option<HandlerResult> {
    let body = table.node.first_child()?;
    let (mut rows, mut has_header) = (Vec::new(), true);
    for row in body.children().iter() {
        let mut cells = Vec::new();
        for cell in row.children().iter() {
            has_header &= !rows.is_empty() || cell.tag_name() == Some("th");
            let content = handlers.walk_children_content(&cell, Context::BLOCK);
            cells.push(single_spaced(&content).replace('|', "\\|"));
        }
        if cells.iter().any(|cell| !cell.is_empty()) {
            rows.push(cells);
        }
    }
    let width = rows.iter().map(Vec::len).max()?;
    if !has_header {
        rows.insert(0, Vec::new());
    }
    rows[0].resize(width, String::new());
    rows.insert(1, vec!["---".to_owned(); width]);
    let lines: String = rows.iter().map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
    Some(format!("\n\n{lines}\n").into())
}
