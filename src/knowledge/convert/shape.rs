//! Tells navigation by its shape, on pages that do not name it: a column of links beside the content, and a bar of
//! links above or below it. Links within the content, and links that a heading or a sentence introduces, stay.

use ego_tree::{NodeId, NodeRef};
use scraper::{ElementRef, Html, Node};

use super::html::{is_heading, is_in_article, tag};
use super::survey::{PROSE_LETTERS, Survey, Weight};

const FEWEST_IN_COLUMN: usize = 4;
const FEWEST_IN_BAR: usize = 3;
/// A row with more cells than this holds data. A layout has a few columns, with spacers between them.
const MOST_COLUMNS: usize = 7;
/// On a page of links, the content is at least this many times the size of the menu.
const CONTENT_TO_MENU: usize = 3;
const INLINE: [&str; 13] = ["a", "b", "i", "u", "em", "strong", "font", "span", "small", "big", "tt", "img", "nobr"];

/// Whether the element is mostly links, and stands beside the cell or block that holds the page's content.
pub fn is_side_column(element: ElementRef<'_>, survey: &Survey) -> bool {
    let (name, menu) = (element.value().name(), survey.weight(*element));
    if !matches!(name, "td" | "div") || menu.links < FEWEST_IN_COLUMN || !menu.is_linked(60) || is_in_article(element) {
        return false;
    }
    let holds_prose = |other: &Weight| other.prose >= PROSE_LETTERS && other.prose * 2 > survey.page.prose;
    if name == "div" {
        // Only a style sheet knows where a block stands, so the content must follow, under a heading of its own.
        let content = beside(*element, NodeRef::next_sibling).map(|next| survey.weight(next));
        let is_first = menu.last < survey.first_paragraph && menu.is_linked(80);
        return is_first
            && !is_introduced(*element)
            && content.is_some_and(|next| holds_prose(&next) && next.has_heading);
    }
    let Some(row) = element.parent().and_then(ElementRef::wrap) else { return false };
    if row.child_elements().nth(MOST_COLUMNS).is_some() || has_column_names(row) {
        return false;
    }
    let is_content = |other: Weight| {
        let is_larger = other.letters() >= CONTENT_TO_MENU * menu.letters();
        // A column of links that follows a heading may carry on the list under that heading.
        let has_own_title = other.has_heading && !menu.has_heading && menu.last < other.first;
        holds_prose(&other)
            || other.letters() * 2 > survey.page.letters() && is_larger
            || has_own_title && survey.weight(*row).letters() * 2 > survey.page.letters()
    };
    row.child_elements().filter(|cell| *cell != element).any(|cell| is_content(survey.weight(*cell)))
}

fn has_column_names(row: ElementRef<'_>) -> bool {
    let table = row.ancestors().find(|outer| tag(*outer) == "table").and_then(ElementRef::wrap);
    let mut rows = table.iter().flat_map(|table| table.child_elements()).flat_map(|section| section.child_elements());
    rows.find(|row| tag(**row) == "tr")
        .is_some_and(|first| first.child_elements().nth(1).is_some_and(|cell| tag(*cell) == "th"))
}

/// The nodes of each line of bare links, such as `Home | News | FAQ`, that lies before or after the content.
pub fn link_bars(page: &Html, survey: &Survey) -> Vec<NodeId> {
    let Some((_, end)) = survey.content.filter(|_| survey.main.is_none()) else { return Vec::new() };
    let (mut bars, mut pending) = (Vec::new(), vec![*page.root_element()]);
    while let Some(parent) = pending.pop() {
        let children: Vec<_> = parent.children().collect();
        for line in children.chunk_by(|a, b| is_inline(*a) && is_inline(*b)) {
            let (first, last) = (line[0], line[line.len() - 1]);
            let weight = weigh_line(line, survey);
            let is_above = weight.last < survey.first_paragraph;
            let is_bar =
                weight.links >= FEWEST_IN_BAR && weight.lines <= 1 && weight.is_linked(80) && !weight.has_title;
            // A rule between a bar and the content sets the bar apart, even under the site's name.
            let is_ruled_off = is_above && beside(last, NodeRef::next_sibling).is_some_and(|next| tag(next) == "hr");
            if is_bar && (is_above || end < weight.first) {
                if is_ruled_off || !is_introduced(first) {
                    bars.extend(line.iter().map(NodeRef::id));
                }
            } else {
                pending.extend(line.iter().filter(|node| may_hold_bar(**node, survey)));
            }
        }
    }
    bars
}

/// A row of a real table, or an item of a list, is no bar however many links it holds.
fn may_hold_bar(node: NodeRef<'_, Node>, survey: &Survey) -> bool {
    let weight = survey.weight(node);
    match tag(node) {
        "body" | "div" | "center" | "font" | "form" | "tbody" | "tr" | "td" => weight.links >= FEWEST_IN_BAR,
        "table" => weight.lines <= 2 || weight.prose * 2 > survey.page.prose && weight.has_paragraph,
        _ => false,
    }
}

fn weigh_line(line: &[NodeRef<'_, Node>], survey: &Survey) -> Weight {
    let mut whole = Weight { first: usize::MAX, ..Weight::default() };
    for node in line {
        if let Some(text) = node.value().as_text() {
            whole.prose += text.chars().filter(|letter| letter.is_alphanumeric()).count();
        } else if node.value().is_element() {
            let part = survey.weight(*node);
            whole.add(&part);
            whole.first = whole.first.min(part.first);
        }
    }
    whole
}

fn is_inline(node: NodeRef<'_, Node>) -> bool {
    !node.value().is_element() || INLINE.contains(&tag(node))
}

/// Whether a heading or a sentence comes just before the node, or before the wrapper that it opens.
fn is_introduced(node: NodeRef<'_, Node>) -> bool {
    let wrappers = node.ancestors().take_while(|outer| !matches!(tag(*outer), "td" | "body"));
    let before = std::iter::once(node).chain(wrappers).find_map(|node| beside(node, NodeRef::prev_sibling));
    before.is_some_and(|before| {
        is_heading(tag(before)) || matches!(tag(before), "p" | "pre") || is_inline(before) && tag(before) != "img"
    })
}

/// The nearest sibling in one direction that is an element or holds words. A line break does not count.
fn beside<'a>(
    node: NodeRef<'a, Node>,
    step: fn(&NodeRef<'a, Node>) -> Option<NodeRef<'a, Node>>,
) -> Option<NodeRef<'a, Node>> {
    std::iter::successors(step(&node), step).find(|other| match other.value() {
        Node::Text(text) => text.contains(char::is_alphanumeric),
        value => value.is_element() && tag(*other) != "br",
    })
}
