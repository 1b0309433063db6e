//! JSON, with the comments and trailing commas that editors allow.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstRootNode};
use serde_json::{Value, json};

use super::{Change, FormatError, Keys};

fn parse(text: &str, json5: bool) -> Result<CstRootNode, FormatError> {
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_missing_commas: false,
        allow_loose_object_property_names: json5,
        allow_single_quoted_strings: json5,
        allow_hexadecimal_numbers: json5,
        allow_unary_plus_numbers: json5,
        allow_bare_decimal_point_numbers: json5,
        allow_non_finite_numbers: json5,
        allow_extended_string_escapes: json5,
    };
    CstRootNode::parse(text, &options).map_err(|error| FormatError::syntax("JSON", text, error.line_display()))
}

pub fn read(text: &str, json5: bool) -> Result<Value, FormatError> {
    Ok(parse(text, json5)?.to_serde_value().unwrap_or_else(|| json!({})))
}

pub fn edit(text: &str, json5: bool, at: &Keys, change: &Change) -> Option<String> {
    let root = parse(text, json5).ok()?;
    let node =
        at.iter().try_fold(CstNode::from(root.object_value_or_create()?), |node, key| match node.as_array() {
            Some(list) => list.elements().into_iter().nth(key.parse().ok()?),
            None => node.as_object()?.get(key)?.value(),
        })?;
    match *change {
        Change::Set(key, value) => match node.as_object()?.get(key) {
            Some(property) => property.set_value(input(value)),
            None => drop(node.as_object()?.append(key, input(value))),
        },
        Change::Push(value) => drop(node.as_array()?.append(input(value))),
        Change::Remove(key) => match node.as_array() {
            Some(list) => list.elements().into_iter().nth(key.parse().ok()?)?.remove(),
            None => node.as_object()?.get(key)?.remove(),
        },
    }
    Some(root.to_string())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(list) => CstInputValue::Array(list.iter().map(input).collect()),
        Value::Object(table) => {
            CstInputValue::Object(table.iter().map(|(key, item)| (key.clone(), input(item))).collect())
        }
    }
}
