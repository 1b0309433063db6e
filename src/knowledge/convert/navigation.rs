//! Removes what a page shows around its content.
//!
//! Losing content is worse than keeping a menu, so a part goes only on a clear signal: the page says what it is (a tag
//! or a role), it lies outside `<main>`, or it is mostly links and also named, placed or [`shape`]d like a menu. A
//! part that holds most of the page's prose always stays.

use ego_tree::NodeId;
use scraper::{ElementRef, Html};

use super::html::{is_heading, is_in_article, name_words, tag};
use super::shape;
use super::survey::{PROSE_LETTERS, Survey, Weight, own_letters};

const NEVER_SHOWN: [&str; 12] = [
    "head", "script", "style", "noscript", "template", "svg", "canvas", "iframe", "noembed", "select", "datalist",
    "dialog",
];
const HIDING_CLASSES: [&str; 5] =
    ["sr-only", "visually-hidden", "visuallyhidden", "screen-reader-text", "mw-editsection"];
const NAVIGATION_ROLES: [&str; 7] = ["navigation", "contentinfo", "search", "menu", "menubar", "toolbar", "dialog"];
const MENU_WORDS: [&str; 22] = [
    "nav",
    "navbar",
    "navbox",
    "navigation",
    "navheader",
    "navfooter",
    "menu",
    "menubar",
    "sidebar",
    "sidenav",
    "topnav",
    "topbar",
    "toolbar",
    "breadcrumb",
    "breadcrumbs",
    "toc",
    "pagination",
    "pager",
    "share",
    "social",
    "header",
    "footer",
];
const GROUPS: [&str; 11] = ["div", "ul", "ol", "p", "table", "section", "aside", "header", "footer", "form", "details"];

pub fn remove(page: &mut Html) {
    let unseen = select(page, is_unseen);
    detach(page, unseen);
    let survey = Survey::of(page);
    let navigation = select(page, |element| survey.is_navigation(element));
    let bars = shape::link_bars(page, &survey);
    detach(page, navigation);
    detach(page, bars);
}

/// The outermost elements that pass `test`. Code is taken as it stands.
fn select(page: &Html, test: impl Fn(ElementRef<'_>) -> bool) -> Vec<NodeId> {
    let (mut found, mut pending) = (Vec::new(), vec![page.root_element()]);
    while let Some(element) = pending.pop() {
        if !matches!(element.value().name(), "html" | "body") && test(element) {
            found.push(element.id());
        } else if element.value().name() == "pre" {
            let is_control =
                |inner: &ElementRef<'_>| matches!(inner.value().name(), "button" | "script" | "style" | "svg");
            found.extend(element.descendent_elements().filter(is_control).map(|control| control.id()));
        } else {
            pending.extend(element.child_elements());
        }
    }
    found
}

fn detach(page: &mut Html, nodes: Vec<NodeId>) {
    for id in nodes {
        if let Some(mut node) = page.tree.get_mut(id) {
            node.detach();
        }
    }
}

fn is_unseen(element: ElementRef<'_>) -> bool {
    let name = element.value().name();
    if name == "button" {
        // The button of a folded section holds that section's title.
        let is_title = element.parent().is_some_and(|parent| is_heading(tag(parent)) && own_letters(parent) == 0);
        return element.attr("aria-expanded").is_none() && !is_title;
    }
    NEVER_SHOWN.contains(&name) || element.value().classes().any(|class| HIDING_CLASSES.contains(&class))
}

fn is_hidden(element: ElementRef<'_>) -> bool {
    let style = element.attr("style").unwrap_or_default().replace(' ', "").to_ascii_lowercase();
    let is_folded =
        matches!(element.attr("role"), Some("tabpanel" | "region")) || element.attr("hidden") == Some("until-found");
    !is_folded && (element.attr("hidden").is_some() || style.contains("display:none"))
}

impl Survey {
    fn is_navigation(&self, element: ElementRef<'_>) -> bool {
        let Some(weight) = self.weights.get(&element.id()) else { return false };
        let (name, role) = (element.value().name(), element.attr("role").unwrap_or_default());
        let holds_most_prose = weight.prose * 2 > self.page.prose;
        if name == "nav" || NAVIGATION_ROLES.contains(&role) {
            // A tag that was never closed swallows the page.
            return !holds_most_prose || !weight.has_title && weight.prose < 10 * PROSE_LETTERS;
        }
        if let Some(main) = &self.main {
            if weight.first <= main.first && main.last <= weight.last {
                return false;
            }
            let is_outside = weight.last < main.first || main.last < weight.first;
            if is_outside && (main.has_title || !weight.has_title) && !element.ancestors().any(|up| tag(up) == "h1") {
                let is_title_block = !main.has_title && element.parent().is_some_and(|up| tag(up) == "header");
                if !is_title_block || weight.is_linked(50) {
                    return true;
                }
            }
        }
        if holds_most_prose || weight.has_title {
            return false;
        }
        is_hidden(element) && !weight.has_code
            || self.is_page_frame(element, weight)
            || self.is_menu(element, weight)
            || shape::is_side_column(element, self)
    }

    /// The site's own header or footer, a skip link or a cookie notice.
    fn is_page_frame(&self, element: ElementRef<'_>, weight: &Weight) -> bool {
        let name = element.value().name();
        if !GROUPS.contains(&name) && name != "a" || weight.has_code {
            return false;
        }
        let words = name_words(element);
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
        if name == "a" {
            return weight.links_within_page > 0 && has(&["skip", "skiplink", "nav", "menu"]);
        }
        let is_only =
            |word: &str| has(&[word]) && words.iter().all(|w| [word, "site", "page", "global"].contains(&w.as_str()));
        let is_footer = name == "footer" || name == "div" && is_only("footer");
        let precedes_content = self.content.is_some_and(|(start, _)| weight.last < start);
        let is_header =
            element.attr("role") == Some("banner") || (name == "header" || is_only("header")) && precedes_content;
        let is_notice = has(&["cookie", "cookies", "consent"]) && has(&["banner", "notice", "bar", "popup", "modal"]);
        is_notice || (is_footer || is_header) && !is_in_article(element)
    }

    fn is_menu(&self, element: ElementRef<'_>, weight: &Weight) -> bool {
        let name = element.value().name();
        let lists_translations = weight.translations > 0 && weight.translations * 2 >= weight.links;
        if lists_translations && matches!(name, "p" | "ul") && weight.prose < PROSE_LETTERS / 2 {
            return true;
        }
        // On a page of links, such as an index, the links are the content.
        let is_the_page = weight.linked * 2 > self.page.linked && self.page.prose < PROSE_LETTERS;
        if !GROUPS.contains(&name) || !weight.is_linked(50) || is_the_page {
            return false;
        }
        let is_named = name_words(element).iter().any(|word| MENU_WORDS.contains(&word.as_str()));
        let is_aside = name == "aside" || element.attr("role") == Some("complementary");
        if is_named && name != "section" || is_aside && !is_in_article(element) {
            return true;
        }
        if weight.links < 3 || !weight.is_linked(80) {
            return false;
        }
        let is_table_of_contents = weight.links_within_page == weight.links && name != "table";
        let is_beside_content = self.content.is_some_and(|(start, end)| {
            // Links that follow a heading or a sentence, as siblings, are a reading list.
            let follows_text = element
                .prev_siblings()
                .find(|node| node.value().is_element())
                .is_some_and(|before| is_heading(tag(before)) || matches!(tag(before), "p" | "pre"));
            weight.last < start || end < weight.first && !follows_text && matches!(name, "div" | "p")
        });
        is_table_of_contents || is_beside_content && self.main.is_none() && !is_in_article(element)
    }
}
