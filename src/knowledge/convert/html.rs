//! HTML to Markdown: parse, drop the [`navigation`], [`simplify`] what is left, and write it as [`markdown`].

use ego_tree::NodeRef;
use html5ever::tendril::TendrilSink;
use scraper::{ElementRef, Html, HtmlTreeSink, Node};
use url::Url;

use super::{markdown, navigation, simplify};

/// Browsers stop nesting at 512 levels. The parser's time grows with the square of the depth.
const MAX_DEPTH: usize = 1000;
/// How much is parsed between two looks at the depth.
const STEP_BYTES: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum HtmlError {
    #[error("its elements nest more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error(transparent)]
    Write(#[from] std::io::Error),
}

pub fn to_markdown(source: &str, url: &Url) -> Result<String, HtmlError> {
    let mut page = parse(source)?;
    let title = find(&page, "title").map(|title| title.text().collect::<String>()).unwrap_or_default();
    let base = find(&page, "base").and_then(|base| url.join(base.attr("href")?).ok()).unwrap_or_else(|| url.clone());
    navigation::remove(&mut page);
    let title = Some(title.trim()).filter(|title| !title.is_empty() && find(&page, "h1").is_none());
    let simple = simplify::simplify(&page, title, &base);
    drop(page);
    Ok(markdown::write(&simple)?)
}

fn parse(mut source: &str) -> Result<Html, HtmlError> {
    let mut parser = html5ever::parse_document(HtmlTreeSink::new(Html::new_document()), Default::default());
    while !source.is_empty() {
        let (step, rest) = source.split_at(source.floor_char_boundary(STEP_BYTES));
        source = rest;
        parser.process(step.into());
        let page = parser.tokenizer.sink.sink.0.borrow();
        if page.tree.nodes().next_back().is_some_and(|newest| newest.ancestors().count() > MAX_DEPTH) {
            return Err(HtmlError::TooDeep);
        }
    }
    Ok(parser.finish())
}

fn find<'a>(page: &'a Html, tag: &str) -> Option<ElementRef<'a>> {
    page.root_element().descendent_elements().find(|element| element.value().name() == tag)
}

/// The node's tag, or nothing for text.
pub fn tag<'a>(node: NodeRef<'a, Node>) -> &'a str {
    node.value().as_element().map_or("", |element| element.name())
}

pub fn is_heading(tag: &str) -> bool {
    matches!(tag, "h1" | "h2" | "h3" | "h4" | "h5" | "h6")
}

/// The words of an element's id and classes, in lower case: `siteNav main-menu` has four.
pub fn name_words(element: ElementRef<'_>) -> Vec<String> {
    let mut spaced = String::new();
    for name in [element.attr("id"), element.attr("class")].into_iter().flatten() {
        let mut after_lower = false;
        for letter in name.chars().chain([' ']) {
            if after_lower && letter.is_ascii_uppercase() {
                spaced.push(' ');
            }
            after_lower = letter.is_ascii_lowercase();
            spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        }
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

pub fn is_in_article(element: ElementRef<'_>) -> bool {
    element.ancestors().any(|outer| matches!(tag(outer), "article" | "main" | "section" | "blockquote" | "figure"))
}
