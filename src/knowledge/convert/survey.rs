//! Weighs each part of a page by its prose and its links, and finds where the content lies.

use std::collections::HashMap;

use ego_tree::{NodeId, NodeRef};
use scraper::{ElementRef, Html, Node};

use super::html::is_heading;

/// A paragraph with this many letters outside links is content.
pub const PROSE_LETTERS: usize = 60;

/// How much a node holds. Text counts in letters and digits, so that separators between links weigh nothing.
#[derive(Clone, Copy, Default)]
pub struct Weight {
    pub prose: usize,
    pub linked: usize,
    pub links: usize,
    pub links_within_page: usize,
    pub translations: usize,
    pub has_code: bool,
    pub has_title: bool,
    pub has_heading: bool,
    pub has_paragraph: bool,
    /// How many list items, table rows and line breaks it holds.
    pub lines: usize,
    /// The node's place in the page's order, and that of its last descendant.
    pub first: usize,
    pub last: usize,
}

impl Weight {
    /// Adds a part that comes later in the page.
    pub fn add(&mut self, part: &Self) {
        self.prose += part.prose;
        self.linked += part.linked;
        self.links += part.links;
        self.links_within_page += part.links_within_page;
        self.translations += part.translations;
        self.has_code |= part.has_code;
        self.has_title |= part.has_title;
        self.has_heading |= part.has_heading;
        self.has_paragraph |= part.has_paragraph;
        self.lines += part.lines;
        self.last = part.last;
    }

    pub fn letters(&self) -> usize {
        self.prose + self.linked
    }

    pub fn is_linked(&self, percent: usize) -> bool {
        self.links > 0 && !self.has_code && self.linked * 100 >= self.letters() * percent
    }
}

pub struct Survey {
    pub weights: HashMap<NodeId, Weight>,
    pub page: Weight,
    /// The one `<main>`, if it holds most of the prose.
    pub main: Option<Weight>,
    /// The places of the first and last sign of content, if the page has any prose.
    pub content: Option<(usize, usize)>,
    /// The place of the first paragraph or code. A heading before it may be only the site's banner.
    pub first_paragraph: usize,
}

impl Survey {
    pub fn of(page: &Html) -> Self {
        let nodes: Vec<_> = page.root_element().descendants().collect();
        let mut weights: HashMap<NodeId, Weight> = HashMap::new();
        let (mut mains, mut signs, mut first_paragraph) = (Vec::new(), Vec::new(), 0);
        // Backwards, so that children are weighed before their parent.
        for (place, &node) in nodes.iter().enumerate().rev() {
            let Some(element) = ElementRef::wrap(node) else { continue };
            let mut weight = weigh(element, place, &weights);
            let name = element.value().name();
            if name == "main" || element.attr("role") == Some("main") {
                mains.push(weight);
            }
            let is_prose = weight.prose >= PROSE_LETTERS && (name == "p" || own_letters(node) >= PROSE_LETTERS);
            weight.has_paragraph |= is_prose;
            if is_prose || name == "pre" {
                first_paragraph = place;
            }
            if is_prose || name == "pre" || is_heading(name) && weight.prose > 0 {
                signs.push(place);
            }
            weights.insert(node.id(), weight);
        }
        let whole = weights.get(&page.root_element().id()).copied().unwrap_or_default();
        let outermost = mains.last().filter(|outer| mains.iter().all(|inner| inner.last <= outer.last));
        let main = outermost.filter(|main| main.prose * 2 > whole.prose).copied();
        let content = signs.last().copied().zip(signs.first().copied()).filter(|_| whole.has_paragraph);
        Self { weights, page: whole, main, content, first_paragraph }
    }

    /// Nothing for a node that is no element.
    pub fn weight(&self, node: NodeRef<'_, Node>) -> Weight {
        self.weights.get(&node.id()).copied().unwrap_or_default()
    }
}

pub fn own_letters(node: NodeRef<'_, Node>) -> usize {
    let texts = node.children().filter_map(|child| child.value().as_text());
    texts.flat_map(|text| text.chars()).filter(|letter| letter.is_alphanumeric()).count()
}

fn weigh(element: ElementRef<'_>, place: usize, weights: &HashMap<NodeId, Weight>) -> Weight {
    let mut weight = Weight { prose: own_letters(*element), first: place, last: place, ..Weight::default() };
    for child in element.children().filter_map(|child| weights.get(&child.id())) {
        weight.add(child);
    }
    match (element.value().name(), element.attr("href")) {
        ("a", Some(href)) => {
            weight.linked += std::mem::take(&mut weight.prose);
            weight.links += 1;
            weight.links_within_page += usize::from(href.starts_with('#'));
            let is_translation = element.attr("hreflang").is_some() && element.attr("rel") == Some("alternate");
            weight.translations += usize::from(is_translation);
            // A site's name links to its front page; a page's title does not.
            weight.has_title &= href.starts_with('#');
        }
        ("pre", _) => weight.has_code = true,
        ("li" | "dt" | "tr" | "br", _) => weight.lines += 1,
        (name, _) if is_heading(name) => {
            // A heading that links to itself is not a menu item.
            if weight.links == weight.links_within_page {
                weight.prose += std::mem::take(&mut weight.linked);
                (weight.links, weight.links_within_page) = (0, 0);
            }
            weight.has_heading = true;
            weight.has_title |= name == "h1" && weight.prose > 0;
        }
        _ => {}
    }
    weight
}
