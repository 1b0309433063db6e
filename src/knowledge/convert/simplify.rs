//! Rewrites a page in the few elements that Markdown can express.
//!
//! The text is for searching and for a model to read, so a sentence stays whole: the target of a link inside one moves
//! to a list at the end, and punctuation is shielded from Markdown's escapes.

use std::collections::HashSet;

use ego_tree::NodeRef;
use ego_tree::iter::Edge;
use scraper::{ElementRef, Html, Node};
use url::Url;

use super::html::{is_heading, name_words, tag};
use super::markdown::push_shielded;
use crate::output::single_spaced;

const KEPT: [&str; 15] =
    ["h1", "h2", "h3", "h4", "h5", "h6", "p", "ul", "li", "blockquote", "code", "strong", "b", "em", "i"];
const BLOCKS: [&str; 21] = [
    "div",
    "section",
    "article",
    "main",
    "header",
    "footer",
    "aside",
    "nav",
    "form",
    "fieldset",
    "figure",
    "figcaption",
    "details",
    "summary",
    "dl",
    "dt",
    "dd",
    "address",
    "center",
    "caption",
    "tr",
];
/// The HTML standard's limit is 1,000, which would let a small page grow a thousandfold.
const MAX_SPAN: usize = 50;

pub fn simplify(page: &Html, title: Option<&str>, base: &Url) -> String {
    let mut writer = Writer { html: String::new(), base, moved_links: String::new(), seen_links: HashSet::new() };
    if let Some(title) = title {
        writer.html.push_str("<h1>");
        push_shielded(&mut writer.html, title);
        writer.html.push_str("</h1>");
    }
    writer.children(*page.root_element());
    if !writer.moved_links.is_empty() {
        writer.html.push_str(&format!("<h2>Links in this page</h2><ul>{}</ul>", writer.moved_links));
    }
    writer.html
}

struct Writer<'a> {
    html: String,
    base: &'a Url,
    moved_links: String,
    seen_links: HashSet<Url>,
}

impl Writer<'_> {
    fn children(&mut self, node: NodeRef<'_, Node>) {
        for child in node.children() {
            if let Some(text) = child.value().as_text() {
                push_shielded(&mut self.html, text);
            } else if let Some(element) = ElementRef::wrap(child) {
                self.element(element);
            }
        }
    }

    fn wrap(&mut self, tag: &str, element: ElementRef<'_>) {
        self.html.extend(["<", tag, ">"]);
        self.children(*element);
        self.html.extend(["</", tag, ">"]);
    }

    fn element(&mut self, element: ElementRef<'_>) {
        match element.value().name() {
            "pre" => self.code_block(element),
            "a" => self.link(element),
            "table" if is_data_table(element) => self.table(element),
            "code" | "kbd" | "samp" | "tt" if !element.child_elements().any(|child| tag(*child) == "pre") => {
                self.html.push_str("<code>");
                element.text().for_each(|text| push_shielded(&mut self.html, text));
                self.html.push_str("</code>");
            }
            "ol" => {
                let start = element.attr("start").and_then(|start| start.parse::<u32>().ok()).unwrap_or(1);
                self.html.push_str(&format!("<ol start={start}>"));
                self.children(*element);
                self.html.push_str("</ol>");
            }
            "img" => {
                if let Some(description) = element.attr("alt").filter(|alt| alt.chars().any(char::is_alphanumeric)) {
                    push_shielded(&mut self.html, &format!("[image: {}]", description.trim()));
                }
            }
            "math" if let Some(source) = element.attr("alttext") => push_shielded(&mut self.html, source),
            "br" => self.html.push_str("<br>"),
            "sup" if element.text().all(|text| text.chars().all(|letter| letter.is_ascii_digit() || letter == '-')) => {
                self.html.push('^');
                self.children(*element);
            }
            "code" => self.children(*element),
            name if KEPT.contains(&name) => self.wrap(name, element),
            "table" | "td" | "th" | "hr" => self.wrap("div", element),
            name if BLOCKS.contains(&name) => self.wrap("div", element),
            _ => self.children(*element),
        }
    }

    fn code_block(&mut self, pre: ElementRef<'_>) {
        if is_line_numbers(pre) {
            return;
        }
        // Some pages put one example in several languages into one block.
        let variants: Vec<_> =
            pre.child_elements().filter(|child| tag(**child) == "code" && language(*child).is_some()).collect();
        for block in if variants.len() > 1 { variants } else { vec![pre] } {
            let around = block.ancestors().take(2).filter_map(ElementRef::wrap);
            let named = block.child_elements().take(1).chain([block]).chain(around).find_map(language);
            self.html.push_str(&format!("<pre><code class=\"language-{}\">", named.unwrap_or_default()));
            push_shielded(&mut self.html, code_text(block).trim_matches('\n'));
            self.html.push_str("</code></pre>");
        }
    }

    fn link(&mut self, link: ElementRef<'_>) {
        let href = link.attr("href").unwrap_or_default().trim();
        let text: String = link.text().collect();
        if href.starts_with('#') && !text.chars().any(char::is_alphanumeric) {
            return; // The "#" or "¶" beside a heading.
        }
        let target = self.base.join(href).ok().filter(|url| matches!(url.scheme(), "http" | "https" | "mailto"));
        let Some(target) = target.filter(|_| !href.is_empty() && !href.starts_with('#') && !text.trim().is_empty())
        else {
            return self.children(*link);
        };
        let mut markdown = String::new();
        let words = single_spaced(&text);
        push_shielded(
            &mut markdown,
            &format!("[{words}]({})", target.as_str().replace('(', "%28").replace(')', "%29")),
        );
        if stands_alone(link) {
            self.html.push_str(&markdown);
        } else {
            self.children(*link);
            if words != target.as_str() && self.seen_links.insert(target) {
                self.moved_links.extend(["<li>", &markdown, "</li>"]);
            }
        }
    }

    /// Repeats a cell that spans rows and pads one that spans columns, so that every value stays under its heading.
    fn table(&mut self, table: ElementRef<'_>) {
        table.child_elements().filter(|child| tag(**child) == "caption").for_each(|caption| self.wrap("p", caption));
        self.html.push_str("<table>");
        let mut spanning: Vec<(usize, Option<ElementRef<'_>>)> = Vec::new();
        for row in rows(table) {
            self.html.push_str("<tr>");
            let (mut cells, mut column) = (row.child_elements(), 0);
            loop {
                if spanning.get(column).is_none_or(|(rows_left, _)| *rows_left == 0) {
                    let Some(cell) = cells.next() else { break };
                    let span = |name| cell.attr(name).and_then(|n| n.parse().ok()).unwrap_or(1usize).clamp(1, MAX_SPAN);
                    let end = column + span("colspan");
                    spanning.resize(spanning.len().max(end), (0, None));
                    spanning[column..end].fill((span("rowspan"), None));
                    spanning[column].1 = Some(cell);
                }
                spanning[column].0 -= 1;
                match spanning[column].1 {
                    Some(cell) => self.wrap(if tag(*cell) == "th" { "th" } else { "td" }, cell),
                    None => self.html.push_str("<th></th>"),
                }
                column += 1;
            }
            self.html.push_str("</tr>");
        }
        self.html.push_str("</table>");
    }
}

fn rows(table: ElementRef<'_>) -> impl Iterator<Item = ElementRef<'_>> {
    table.child_elements().flat_map(|section| section.child_elements()).filter(|row| tag(**row) == "tr")
}

/// A table that only lays out other blocks cannot be a Markdown table.
fn is_data_table(table: ElementRef<'_>) -> bool {
    let is_block = |name: &str| matches!(name, "table" | "pre") || is_heading(name);
    table.attr("role") != Some("presentation")
        && rows(table).any(|row| row.child_elements().nth(1).is_some())
        && !table.descendants().skip(1).any(|inner| is_block(tag(inner)))
}

/// Whether the link is all there is to its paragraph, list item or cell.
fn stands_alone(link: ElementRef<'_>) -> bool {
    let is_text = |node: NodeRef<'_, Node>| match node.value() {
        Node::Text(text) => !text.trim().is_empty(),
        _ => node.value().is_element() && !matches!(tag(node), "ul" | "ol" | "img"),
    };
    link.parent().is_some_and(|parent| matches!(tag(parent), "li" | "td" | "p" | "div" | "dt"))
        && !link.prev_siblings().chain(link.next_siblings()).any(is_text)
        && !link.descendants().any(|inner| is_heading(tag(inner)) || matches!(tag(inner), "p" | "div" | "pre"))
}

fn language(element: ElementRef<'_>) -> Option<&str> {
    let from_class = || {
        let prefixes = ["language-", "lang-", "highlight-source-", "highlight-"];
        element.value().classes().find_map(|class| prefixes.iter().find_map(|prefix| class.strip_prefix(prefix)))
    };
    let name = element.attr("data-language").or(element.attr("data-lang")).or_else(from_class)?;
    name.chars().all(|letter| letter.is_ascii_alphanumeric() || "+#-".contains(letter)).then_some(name)
}

fn is_line_numbers(element: ElementRef<'_>) -> bool {
    let is_named = |element| name_words(element).iter().any(|word| word.starts_with("lineno") || word == "gutter");
    (is_named(element) || element.parent().and_then(ElementRef::wrap).is_some_and(is_named))
        && element.text().all(|text| text.chars().all(|letter| letter.is_ascii_digit() || letter.is_whitespace()))
}

/// Highlighters end a line with `<br>` or wrap it in a `<div>` as often as they use a line break.
fn code_text(block: ElementRef<'_>) -> String {
    let is_numbering = |text: NodeRef<'_, Node>| {
        text.parent().and_then(ElementRef::wrap).is_some_and(|span| tag(*span) == "span" && is_line_numbers(span))
    };
    let mut code = String::new();
    for edge in block.traverse() {
        match edge {
            Edge::Open(node)
                if let Some(text) = node.value().as_text()
                    && !is_numbering(node) =>
            {
                code.push_str(text)
            }
            Edge::Close(node) if tag(node) == "br" || matches!(tag(node), "div" | "p") && !code.ends_with('\n') => {
                code.push('\n');
            }
            _ => {}
        }
    }
    code
}
