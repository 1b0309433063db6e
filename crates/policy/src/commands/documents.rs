//! Empties the here-documents that stand inside `$(...)`, which is how agents pass a commit message.
//!
//! The parser counts the brackets and quotes in such a text, so it gives up on a list that starts with `1)`, or takes
//! quoted words for a command.

/// Stands for a document's text. Documents are found without a parser, which can confirm each by this.
pub(super) const PLACEHOLDER: &str = "ctxbox-document\n";

/// `script` with a placeholder for each of those documents that can run nothing, or `None` if it has none.
pub(super) fn without_inert_documents(script: &str) -> Option<String> {
    let mut kept = String::new();
    let mut lines = script.split_inclusive('\n');
    while let Some(line) = lines.next() {
        kept.push_str(line);
        let Some(opening) = Opening::on(line) else { continue };
        let mut text = String::new();
        let end = loop {
            match lines.next()? {
                line if opening.is_ended_by(line) => break line,
                line => text.push_str(line),
            }
        };
        if !opening.is_quoted && ["$(", "`", "\\\n"].iter().any(|live| text.contains(live)) {
            kept.push_str(&text);
        } else {
            kept.push_str(PLACEHOLDER);
        }
        kept.push_str(end);
    }
    (kept != script).then_some(kept)
}

struct Opening<'a> {
    tag: &'a str,
    is_quoted: bool,
    strips_tabs: bool,
}

impl<'a> Opening<'a> {
    /// Only the plain form counts: a line that ends in `$(WORDS <<TAG`.
    fn on(line: &'a str) -> Option<Self> {
        let (before, command) = line.rsplit_once("$(")?;
        let (words, after) = command.split_once("<<")?;
        let written = after.strip_prefix('-').unwrap_or(after).trim_matches([' ', '\t', '\n']);
        let unquoted = ['\'', '"'].iter().find_map(|quote| written.strip_prefix(*quote)?.strip_suffix(*quote));
        let tag = unquoted.unwrap_or(written);
        let is_plain = !before.trim_start().starts_with('#')
            && !words.contains(['(', ')', '#', '\'', '"'])
            && !tag.is_empty()
            && tag.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
        is_plain.then_some(Self { tag, is_quoted: unquoted.is_some(), strips_tabs: after.starts_with('-') })
    }

    /// Inside a substitution, bash also takes the tag with the closing bracket on its line.
    fn is_ended_by(&self, line: &str) -> bool {
        let line = if self.strips_tabs { line.trim_start_matches('\t') } else { line };
        line.strip_prefix(self.tag).is_some_and(|rest| matches!(rest, "" | "\n") || rest.contains(')'))
    }
}
