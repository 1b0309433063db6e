//! In a file of settings with comments, a passage is titled by the settings that it explains.

use std::sync::LazyLock;

use regex::Regex;

use super::{comment_text, title_of};

/// `name = value` or `some-name value`, which may be commented out.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m-u)^[#;]? ?(?:([A-Za-z][\w.-]+) ?=|([a-z]\w*[_.-][\w.-]*\w) [!-~]+\r?$)")
        .expect("the pattern is fixed and tested")
});

/// Empty for any other text.
pub fn title(text: &str) -> String {
    if text.trim_start().lines().next().and_then(comment_text).is_none() {
        return String::new();
    }
    let mut names = Vec::new();
    for name in SETTING.captures_iter(text).filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str())) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    title_of(&names.join(", "))
}
