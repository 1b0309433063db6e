//! Changes a policy file's text, and keeps its comments, layout and line ends.

use std::fmt;

use toml_edit::{Array, DocumentMut, Item, RawString, Table, Value};

use super::PolicyError;
use super::file::PolicyFile;

const BOM: &str = "\u{feff}";
const INDENT: &str = "  ";

/// A key is given by its path, such as `["network", "allow"]`, however the file spells its tables.
#[derive(Clone)]
pub struct Editor {
    /// The byte-order mark, and all of a file that has only comments, which new keys should follow.
    head: String,
    document: DocumentMut,
    is_crlf: bool,
    origin: String,
}

impl Editor {
    /// Refuses text that is not a policy.
    pub fn parse(text: &str, origin: &str) -> Result<Self, PolicyError> {
        let (mark, text) = text.strip_prefix(BOM).map_or(("", text), |rest| (BOM, rest));
        PolicyFile::parse(text, origin)?;
        let (is_crlf, text) = (text.contains("\r\n"), text.replace("\r\n", "\n"));
        let mut document: DocumentMut = text.parse().map_err(|error| PolicyError::new(origin, error))?;
        let mut head = mark.to_owned();
        if document.is_empty() {
            head += &ending_a_line(&text);
            document = DocumentMut::new();
        }
        Ok(Self { head, document, is_crlf, origin: origin.to_owned() })
    }

    pub fn get(&self, keys: &[&str]) -> Option<&Value> {
        keys.iter().try_fold(self.document.as_item(), |item, key| item.get(key))?.as_value()
    }

    /// The keys of a table.
    pub fn names(&self, keys: &[&str]) -> Vec<&str> {
        let table = keys.iter().try_fold(self.document.as_item(), |item, key| item.get(key));
        table.and_then(Item::as_table_like).into_iter().flat_map(|table| table.iter()).map(|(name, _)| name).collect()
    }

    /// The strings in a list.
    pub fn list(&self, keys: &[&str]) -> Vec<&str> {
        self.get(keys).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
    }

    pub fn set(&mut self, keys: &[&str], value: impl Into<Value>) -> Result<(), PolicyError> {
        let (old, mut new) = (self.value(keys, false.into())?, value.into());
        *new.decor_mut() = old.decor().clone();
        *old = new;
        Ok(())
    }

    /// Says whether the list lacked the value. With a comment, the value gets a line of its own.
    pub fn add(&mut self, keys: &[&str], value: impl Into<Value>, comment: Option<&str>) -> Result<bool, PolicyError> {
        let (mut value, wrong_kind) = (value.into(), self.wrong_kind(keys));
        let list = self.value(keys, Array::new().into())?.as_array_mut().ok_or(wrong_kind)?;
        if list.iter().any(|present| is_same(present, &value)) {
            return Ok(false);
        }
        let closing = take_closing(list);
        let indent = list.iter().filter_map(|item| Some(prefix(item).rsplit_once('\n')?.1.to_owned())).last();
        if comment.is_none() && indent.is_none() && !closing.contains('\n') {
            list.push(value);
            list.set_trailing(closing);
            return Ok(true);
        }
        if indent.is_none() {
            list.iter_mut().for_each(|item| item.decor_mut().set_prefix(format!("\n{INDENT}")));
        }
        let (comments, before_bracket) = closing.rsplit_once('\n').unwrap_or_default();
        value.decor_mut().set_prefix(format!("{comments}\n{}", indent.as_deref().unwrap_or(INDENT)));
        list.push_formatted(value);
        list.set_trailing_comma(true);
        let comment = comment.map(|comment| format!(" {}", as_comment(comment))).unwrap_or_default();
        list.set_trailing(format!("{comment}\n{before_bracket}"));
        Ok(true)
    }

    /// Says whether the list had the value. Comments around it stay.
    pub fn remove(&mut self, keys: &[&str], value: impl Into<Value>) -> bool {
        let (value, mut had_it) = (value.into(), false);
        // Asked first, as `get_mut` makes the keys that it does not find.
        let item = self.get(keys).is_some().then(|| self.document.as_item_mut());
        let item = keys.iter().fold(item, |item, key| item?.get_mut(key));
        let Some(list) = item.and_then(Item::as_array_mut) else { return false };
        let position = |list: &Array| list.iter().position(|present| is_same(present, &value));
        while let Some(at) = position(list) {
            let closing = take_closing(list);
            list.set_trailing(closing);
            let before = prefix(&list.remove(at)).to_owned();
            match list.get_mut(at) {
                Some(next) => {
                    let gap = closed_up(&before, prefix(next));
                    next.decor_mut().set_prefix(gap);
                }
                None if !before.contains('\n') => {}
                None => list.set_trailing(closed_up(&before, raw(Some(list.trailing())))),
            }
            had_it = true;
        }
        had_it
    }

    /// Removes a key, and the tables that this leaves empty. Their comments move to the end of the file.
    pub fn unset(&mut self, keys: &[&str]) {
        let Some((name, above)) = keys.split_last() else { return };
        let top = self.document.as_item_mut().as_table_like_mut();
        let Some(table) = above.iter().fold(top, |table, key| table?.get_mut(key)?.as_table_like_mut()) else { return };
        let of_key = table.key(name).map(|key| key.leaf_decor().clone());
        let of_item = match table.remove(name) {
            Some(Item::Table(table)) => Some(table.decor().clone()),
            Some(Item::Value(value)) => Some(value.decor().clone()),
            _ => None,
        };
        let is_empty = table.is_empty();
        let texts = of_key.iter().chain(&of_item).flat_map(|decor| [raw(decor.prefix()), raw(decor.suffix())]);
        let comments: String = texts.map(|text| ending_a_line(text.trim())).collect();
        let trailing = comments + raw(Some(self.document.trailing()));
        self.document.set_trailing(trailing);
        if is_empty {
            self.unset(above);
        }
    }

    /// Ends the file with a comment, unless it has that line.
    pub fn note(&mut self, text: &str) {
        let (line, trailing) = (as_comment(text), ending_a_line(raw(Some(self.document.trailing()))));
        if !self.to_string().lines().any(|present| present == line) {
            self.document.set_trailing(format!("{}{line}\n", if trailing.is_empty() { "\n" } else { &trailing }));
        }
    }

    /// Makes the tables on the way, and sets the key to `absent` if it has no value.
    fn value(&mut self, keys: &[&str], absent: Value) -> Result<&mut Value, PolicyError> {
        let (wrong_kind, has_comments) = (self.wrong_kind(keys), self.head.contains('#'));
        let mut table = Table::new();
        table.set_implicit(true);
        if has_comments {
            table.decor_mut().set_prefix("\n");
        }
        let mut item = Some(self.document.as_item_mut());
        for (depth, key) in keys.iter().enumerate() {
            item = item.and_then(|parent| {
                let new = match parent {
                    _ if depth + 1 == keys.len() => Item::Value(absent.clone()),
                    Item::Value(_) => Item::Value(toml_edit::InlineTable::new().into()),
                    _ => Item::Table(table.clone()),
                };
                Some(parent.as_table_like_mut()?.entry(key).or_insert(new))
            });
        }
        item.and_then(Item::as_value_mut).ok_or(wrong_kind)
    }

    fn wrong_kind(&self, keys: &[&str]) -> PolicyError {
        PolicyError::new(&self.origin, format!("{} holds another kind of value", keys.join(".")))
    }
}

impl fmt::Display for Editor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let text = format!("{}{}", self.head, self.document);
        formatter.write_str(&if self.is_crlf { text.replace('\n', "\r\n") } else { text })
    }
}

fn is_same(one: &Value, other: &Value) -> bool {
    (one.as_str(), one.as_integer()) == (other.as_str(), other.as_integer())
}

fn raw(text: Option<&RawString>) -> &str {
    text.and_then(RawString::as_str).unwrap_or_default()
}

/// The space and comments between the comma before an item and the item.
fn prefix(item: &Value) -> &str {
    raw(item.decor().prefix())
}

/// Takes the space and comments before a list's closing bracket, which belong to the last item if it has no comma.
fn take_closing(list: &mut Array) -> String {
    let mut closing = String::new();
    if let Some(last) = list.iter_mut().last() {
        closing += raw(last.decor().suffix());
        last.decor_mut().set_suffix("");
    }
    closing + raw(Some(list.trailing()))
}

/// What is left of the gaps on both sides of a removed item.
fn closed_up(before: &str, after: &str) -> String {
    match before.rsplit_once('\n') {
        Some((lines, _)) if after.trim_start_matches([' ', '\t']).starts_with('\n') => format!("{lines}{after}"),
        Some(_) => format!("{before}{}", after.trim_start()),
        None if after.contains('\n') => after.to_owned(),
        None => before.to_owned(),
    }
}

/// One line, whatever the text holds.
fn as_comment(text: &str) -> String {
    let is_shown = |letter: char| matches!(letter, '"' | '\'' | '\\') || letter.escape_debug().len() == 1;
    format!("# {}", text.replace(|letter| !is_shown(letter), "?"))
}

fn ending_a_line(text: &str) -> String {
    if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASS: [&str; 2] = ["env", "pass"];

    fn edited(text: &str, edit: impl FnOnce(&mut Editor)) -> String {
        let mut editor = Editor::parse(text, "test").unwrap();
        edit(&mut editor);
        Editor::parse(&editor.to_string(), "result").unwrap().to_string()
    }

    #[test]
    fn adding_a_value_follows_the_files_layout() {
        for (before, after) in [
            ("", "[env]\npass = [\"B\"]\n"),
            ("# mine", "# mine\n\n[env]\npass = [\"B\"]\n"),
            ("\u{feff}[env]\r\npass = [ 'A' ] # why\r\n", "\u{feff}[env]\r\npass = [ 'A', \"B\" ] # why\r\n"),
            ("env.pass = [\n    'A' # why\n]\n", "env.pass = [\n    'A', # why\n    \"B\",\n]\n"),
            ("env = { pass = ['A'] }\n", "env = { pass = ['A', \"B\"] }\n"),
            ("env.pass = ['B']\n", "env.pass = ['B']\n"),
        ] {
            assert_eq!(edited(before, |editor| drop(editor.add(&PASS, "B", None))), after);
        }
    }

    #[test]
    fn removing_a_value_keeps_every_comment() {
        for (before, after) in [
            ("['B', 'A', 'B']", "['A']"),
            ("[\n  'A', # a\n  'B',\n]", "[\n  'A', # a\n]"),
            ("[\n  'A', # a\n  'B' # b\n]", "[\n  'A' # a\n  # b\n]"),
            ("[\n  # above\n  'B', # b\n  'A',\n]", "[\n  # above\n  # b\n  'A',\n]"),
        ] {
            let text = edited(&format!("env.pass = {before}\n"), |editor| assert!(editor.remove(&PASS, "B")));
            assert_eq!(text, format!("env.pass = {after}\n"));
        }
        assert_eq!(edited("# none\n", |editor| assert!(!editor.remove(&PASS, "B"))), "# none\n");
    }

    #[test]
    fn unsetting_a_key_takes_its_empty_tables_and_no_comment() {
        let unset = |text| edited(text, |editor| editor.unset(&["projects", "/p", "filesystem", "git"]));
        assert_eq!(unset("extends = 'strict'\n\n[projects.'/p'.filesystem]\ngit = 'none'\n"), "extends = 'strict'\n");
        assert_eq!(unset("# a\n\n[projects.'/p'.filesystem] # b\n# c\ngit = 'none' # d\n"), "# a\n# b\n# c\n# d\n");
    }

    #[test]
    fn a_comment_cannot_become_a_key() {
        let text = edited("[filesystem]\ngit = 'none' # mine\n", |editor| {
            editor.set(&["filesystem", "git"], "read").unwrap();
            editor.add(&["filesystem", "read"], "a", Some("x\n'/',")).unwrap();
            (0..2).for_each(|_| editor.note("y\rwrite = ['/']\u{202e}"));
        });
        let expected = "[filesystem]\ngit = \"read\" # mine\nread = [\n  \"a\", # x?'/',\n]\n\n# y?write = ['/']?\n";
        assert_eq!(text, expected);
    }
}
