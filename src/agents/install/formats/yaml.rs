//! YAML. New values are written in flow style, which is JSON and so needs no quoting rules of its own.

use serde_json::{Value, json};
use yaml_edit::{Document, YamlFile, YamlNode};

use super::{Change, FormatError, Keys};
use ctxbox_policy::slips::line_at;

fn parse(text: &str) -> Result<YamlFile, FormatError> {
    let parsed = YamlFile::parse(text);
    match parsed.positioned_errors().first() {
        Some(error) => Err(FormatError::syntax("YAML", text, line_at(text, error.range.start as usize))),
        None => Ok(parsed.tree()),
    }
}

fn root(document: &Document) -> Option<YamlNode> {
    let mapping = document.as_mapping().map(YamlNode::Mapping);
    mapping
        .or_else(|| document.as_sequence().map(YamlNode::Sequence))
        .or_else(|| document.as_scalar().map(YamlNode::Scalar))
}

pub fn read(text: &str) -> Result<Value, FormatError> {
    let value = parse(text)?.document().as_ref().and_then(root).map(|node| value(&node));
    Ok(value.filter(|value| !value.is_null()).unwrap_or_else(|| json!({})))
}

pub fn edit(text: &str, at: &Keys, change: &Change) -> Option<String> {
    let file = parse(text).ok()?;
    let Some(top) = file.document().and_then(|document| document.as_mapping()) else {
        // There are at most comments so far.
        let Change::Set(key, value) = change else { return None };
        let separator = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        return Some(format!("{text}{separator}{key}: {value}\n"));
    };
    let node = at.iter().try_fold(YamlNode::Mapping(top), |node, key| match node.as_sequence() {
        Some(list) => list.get(key.parse().ok()?),
        None => node.get(key.as_str()),
    })?;
    let flow = |value: &Value| root(&value.to_string().parse().ok()?);
    match *change {
        Change::Set(key, value) => node.as_mapping()?.set(key, flow(value)?),
        Change::Push(value) => node.as_sequence()?.push(flow(value)?),
        Change::Remove(key) => match node.as_sequence() {
            Some(list) => drop(list.remove(key.parse().ok()?)),
            None => drop(node.as_mapping()?.remove(key)),
        },
    }
    Some(file.to_string())
}

fn value(node: &YamlNode) -> Value {
    match node {
        YamlNode::Mapping(table) => {
            let name = |key: YamlNode| key.as_scalar().map_or_else(|| key.to_string(), |scalar| scalar.as_string());
            Value::Object(table.iter().map(|(key, entry)| (name(key), value(&entry))).collect())
        }
        YamlNode::Sequence(list) => list.values().map(|entry| value(&entry)).collect(),
        YamlNode::Scalar(scalar) if scalar.is_null() => Value::Null,
        YamlNode::Scalar(scalar) => {
            scalar.to_string().parse::<u64>().map_or_else(|_| scalar.as_string().into(), Value::from)
        }
        // Aliases and tagged values are only ever compared, never edited.
        other => other.to_string().into(),
    }
}
