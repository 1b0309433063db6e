//! TOML. New tables are written as `[sections]`, unless their parent is written inline.

use serde_json::Value;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table};

use super::{Change, FormatError, Keys};
use ctxbox_policy::slips::line_at;

pub fn read(text: &str) -> Result<Value, FormatError> {
    toml::from_str(text).map_err(|error: toml::de::Error| {
        FormatError::syntax("TOML", text, line_at(text, error.span().map_or(0, |span| span.start)))
    })
}

pub fn edit(text: &str, at: &Keys, change: &Change) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    let node = at.iter().try_fold(document.as_item_mut(), |node, key| match key.parse::<usize>() {
        Ok(index) => node.get_mut(index),
        Err(_) => node.get_mut(key),
    })?;
    match (change, node) {
        (Change::Set(key, value), Item::Table(table)) => table[key] = item(value)?,
        (Change::Set(key, value), node) => {
            drop(node.as_inline_table_mut()?.insert(*key, item(value)?.into_value().ok()?))
        }
        (Change::Push(value), Item::ArrayOfTables(list)) => list.push(item(value)?.into_table().ok()?),
        (Change::Push(value), node) => node.as_array_mut()?.push(item(value)?.into_value().ok()?),
        (Change::Remove(index), Item::ArrayOfTables(list)) => drop(list.remove(index.parse().ok()?)),
        (Change::Remove(index), Item::Value(toml_edit::Value::Array(list))) => drop(list.remove(index.parse().ok()?)),
        (Change::Remove(key), node) => drop(node.as_table_like_mut()?.remove(key)),
    }
    Some(document.to_string())
}

fn item(value: &Value) -> Option<Item> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => toml_edit::value(*flag),
        Value::Number(number) => toml_edit::value(number.as_i64()?),
        Value::String(text) => toml_edit::value(text),
        Value::Array(list) if list.iter().any(Value::is_object) => Item::ArrayOfTables(
            list.iter().map(|entry| item(entry)?.into_table().ok()).collect::<Option<ArrayOfTables>>()?,
        ),
        Value::Array(list) => toml_edit::value(
            list.iter().map(|entry| item(entry)?.into_value().ok()).collect::<Option<toml_edit::Array>>()?,
        ),
        Value::Object(entries) => {
            let mut table = entries.iter().map(|(key, entry)| Some((key, item(entry)?))).collect::<Option<Table>>()?;
            table.set_implicit(true);
            Item::Table(table)
        }
    })
}
