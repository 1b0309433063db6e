//! A settings file that is read as JSON values and edited in place, so that comments and order survive.

mod json;
mod toml;
mod yaml;

use std::path::Path;

use serde_json::{Value, json};

/// Never quotes the file, which may hold tokens.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it is not valid {format} (line {line}{cause})")]
    Syntax { format: &'static str, line: usize, cause: &'static str },
    #[error("{0} does not hold the kind of value that the client documents")]
    Shape(String),
}

impl FormatError {
    fn syntax(format: &'static str, text: &str, line: usize) -> Self {
        Self::Syntax { format, line, cause: ctxbox_policy::slips::unseen_cause(text, line) }
    }
}

/// The keys and list positions that lead to a value.
pub type Keys = [String];

enum Change<'a> {
    /// Adds or replaces a key of the table at the given place.
    Set(&'a str, &'a Value),
    /// Adds to the end of the list at the given place.
    Push(&'a Value),
    /// Removes a key or position from the table or list at the given place.
    Remove(&'a str),
}

#[derive(Clone, Copy)]
enum Format {
    Json { json5: bool },
    Toml,
    Yaml,
}

pub struct Document {
    format: Format,
    text: String,
    value: Value,
}

impl Document {
    pub fn parse(path: &Path, text: &str) -> Result<Self, FormatError> {
        let format = match path.extension().and_then(|extension| extension.to_str()) {
            Some("toml") => Format::Toml,
            Some("yaml") => Format::Yaml,
            _ => Format::Json { json5: path.ends_with("openclaw.json") },
        };
        let value = format.read(text)?;
        if !value.is_object() {
            return Err(FormatError::Shape("the top level".into()));
        }
        Ok(Self { format, text: text.to_owned(), value })
    }

    pub fn into_text(self) -> String {
        self.text
    }

    /// A null counts as missing: that is how YAML reads a key with nothing after it.
    pub fn get(&self, keys: &Keys) -> Option<&Value> {
        self.value.pointer(&pointer(keys)).filter(|value| !value.is_null())
    }

    pub fn has_empty(&self, keys: &Keys) -> bool {
        self.value.pointer(&pointer(keys)).is_some_and(is_empty)
    }

    /// Sets a key, creating the tables above it.
    pub fn set(&mut self, keys: &Keys, value: Value) -> Result<(), FormatError> {
        let (key, parent) = keys.split_last().expect("the root is never replaced");
        match self.get(parent) {
            Some(_) => self.apply(parent, Change::Set(key, &value)),
            None => self.set(parent, json!({ key: value })),
        }
    }

    /// Adds to a list, creating it if need be.
    pub fn push(&mut self, keys: &Keys, value: Value) -> Result<(), FormatError> {
        match self.get(keys) {
            Some(_) => self.apply(keys, Change::Push(&value)),
            None => self.set(keys, json!([value])),
        }
    }

    pub fn remove(&mut self, keys: &Keys) -> Result<(), FormatError> {
        let (key, parent) = keys.split_last().expect("the root is never removed");
        self.apply(parent, Change::Remove(key))
    }

    /// Reads the edited text back and refuses it unless it differs by exactly this change.
    fn apply(&mut self, at: &Keys, change: Change) -> Result<(), FormatError> {
        let shape = || FormatError::Shape(format!("`{}`", at.join(".")));
        let mut expected = self.value.clone();
        match (expected.pointer_mut(&pointer(at)), &change) {
            (Some(Value::Object(table)), Change::Set(key, value)) => {
                drop(table.insert((*key).into(), (*value).clone()))
            }
            (Some(Value::Object(table)), Change::Remove(key)) => drop(table.shift_remove(*key)),
            (Some(Value::Array(list)), Change::Push(value)) => list.push((*value).clone()),
            (Some(Value::Array(list)), Change::Remove(index)) => drop(list.remove(index.parse().map_err(|_| shape())?)),
            _ => return Err(shape()),
        }
        let text = match self.format {
            Format::Json { json5 } => json::edit(&self.text, json5, at, &change),
            Format::Toml => toml::edit(&self.text, at, &change),
            Format::Yaml => yaml::edit(&self.text, at, &change),
        };
        let text = text.ok_or_else(shape)?;
        let value = self.format.read(&text).ok().filter(|value| substance(value) == substance(&expected));
        (self.text, self.value) = (text, value.ok_or_else(shape)?);
        Ok(())
    }
}

impl Format {
    fn read(self, text: &str) -> Result<Value, FormatError> {
        match self {
            Self::Json { json5 } => json::read(text, json5),
            Self::Toml => toml::read(text),
            Self::Yaml => yaml::read(text),
        }
    }
}

pub fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|map| map.is_empty())
}

/// Leaves out empty tables and lists, which TOML and YAML drop or turn into null when their last entry goes.
fn substance(value: &Value) -> Value {
    match value {
        Value::Object(table) => {
            let entries = table.iter().map(|(key, value)| (key.clone(), substance(value)));
            Value::Object(entries.filter(|(_, value)| !is_empty(value)).collect())
        }
        Value::Array(list) => list.iter().map(substance).collect(),
        scalar => scalar.clone(),
    }
}

fn pointer(keys: &Keys) -> String {
    keys.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect()
}
