//! Our entries in a settings file: how each is added, recognised and taken out again.

use std::path::Path;

use serde_json::Value;

use super::confine::is_wrapper;
use super::formats::{Document, FormatError, Keys, is_empty};

#[derive(Clone)]
pub enum Entry {
    Server {
        keys: Vec<String>,
        value: Value,
    },
    /// A key inside the server's entry, which is added also to an entry that is there already.
    ServerKey {
        keys: Vec<String>,
        value: Value,
    },
    Hook {
        keys: Vec<String>,
        item: Value,
        command: String,
    },
    Setting {
        keys: Vec<String>,
        value: Value,
    },
    /// The setting that has the client start our wrapper for its shell.
    Shell {
        keys: Vec<String>,
        wrapper: String,
    },
}

impl Entry {
    pub fn is_in(&self, document: &Document) -> bool {
        match self {
            Self::Server { keys, .. } | Self::ServerKey { keys, .. } | Self::Setting { keys, .. } => {
                document.get(keys).is_some()
            }
            Self::Hook { .. } => self.find_hook(document).is_some(),
            Self::Shell { keys, .. } => document.get(keys).and_then(Value::as_str).is_some_and(is_wrapper),
        }
    }

    /// The program that the installed entry starts, unless the user has wrapped it in a command of their own.
    pub fn program(&self, document: &Document) -> Option<String> {
        let program = match self {
            Self::Server { keys, .. } => {
                let command = document.get(keys)?.get("command")?;
                command.get(0).unwrap_or(command).as_str()?.to_owned()
            }
            Self::Hook { .. } => {
                shlex::split(document.get(&self.find_hook(document)?)?.as_str()?)?.into_iter().next()?
            }
            Self::ServerKey { .. } | Self::Setting { .. } | Self::Shell { .. } => return None,
        };
        is_ctxbox(&program).then_some(program)
    }

    /// Adds the entry. One that is there keeps what the user changed, such as a `--policy` flag, and only has the
    /// path of the program brought up to date.
    pub fn add(&self, document: &mut Document, program: &str) -> Result<(), FormatError> {
        let moved = self.program(document).is_some_and(|installed| installed != program);
        match self {
            Self::Server { keys, value } | Self::ServerKey { keys, value } | Self::Setting { keys, value }
                if !self.is_in(document) =>
            {
                document.set(keys, value.clone())
            }
            Self::Server { keys, .. } if moved => {
                let keys = below(keys, "command");
                let mut command = document.get(&keys).cloned().unwrap_or_default();
                match command.get_mut(0) {
                    Some(first) => *first = program.into(),
                    None => command = program.into(),
                }
                document.set(&keys, command)
            }
            Self::Hook { keys, item, command } => match self.find_hook(document) {
                None => document.push(keys, item.clone()),
                Some(found) if moved => {
                    let words = document.get(&found).and_then(Value::as_str).and_then(shlex::split).unwrap_or_default();
                    let moved = shlex::try_join([program].into_iter().chain(words.iter().skip(1).map(String::as_str)));
                    document.set(&found, moved.unwrap_or_else(|_| command.clone()).into())
                }
                Some(_) => Ok(()),
            },
            Self::Shell { keys, wrapper } if document.get(keys).and_then(Value::as_str) != Some(wrapper) => {
                document.set(keys, wrapper.as_str().into())
            }
            _ => Ok(()),
        }
    }

    /// Takes the entry out, with the tables and lists that it leaves empty. What `original` has was the user's.
    pub fn remove(&self, document: &mut Document, original: Option<&Document>) -> Result<(), FormatError> {
        let was_there =
            |keys: &Keys| original.is_some_and(|original| original.get(keys).is_some() || original.has_empty(keys));
        let (Self::Server { keys, .. }
        | Self::ServerKey { keys, .. }
        | Self::Hook { keys, .. }
        | Self::Setting { keys, .. }
        | Self::Shell { keys, .. }) = self;
        if !self.is_in(document) {
            return Ok(());
        }
        match self {
            Self::Server { .. } | Self::Shell { .. } => document.remove(keys)?,
            // It goes with the server.
            Self::ServerKey { .. } => return Ok(()),
            // Hooks that the user added since may need the setting too.
            Self::Setting { .. } if was_there(keys) || has_others(document, keys) => {}
            Self::Setting { .. } => document.remove(keys)?,
            Self::Hook { .. } => {
                while let Some(found) = self.find_hook(document) {
                    let (item, handler) = (&found[..=keys.len()], &found[..found.len() - 1]);
                    // The user may have put a handler of their own into our group.
                    let group = document.get(&below(item, "hooks")).and_then(Value::as_array);
                    let is_shared = group.is_some_and(|handlers| handlers.len() > 1);
                    document.remove(if is_shared { handler } else { item })?;
                }
            }
        }
        for depth in (1..=keys.len()).rev() {
            if document.has_empty(&keys[..depth]) && !was_there(&keys[..depth]) {
                document.remove(&keys[..depth])?;
            }
        }
        Ok(())
    }

    /// The keys that lead to this hook's command, wherever ctxbox lived when it was written.
    pub fn find_hook(&self, document: &Document) -> Option<Vec<String>> {
        let Self::Hook { keys, command, .. } = self else { return None };
        let (_, arguments) = command.rsplit_once(" hook ")?;
        let ending = format!(" hook {arguments}").to_lowercase();
        let is_ours =
            |text: &str| text == command || (text.contains("ctxbox") && text.to_lowercase().ends_with(&ending));
        find_text(document.get(keys).filter(|list| list.is_array())?, keys, &is_ours)
    }
}

fn is_ctxbox(program: &str) -> bool {
    !program.contains('=')
        && Path::new(program).file_name().is_some_and(|name| name.to_string_lossy().starts_with("ctxbox"))
}

fn has_others(document: &Document, keys: &Keys) -> bool {
    let table = document.get(&keys[..keys.len() - 1]).and_then(Value::as_object);
    table.is_some_and(|table| table.values().filter(|value| !is_empty(value)).count() > 1)
}

fn below(keys: &Keys, key: impl ToString) -> Vec<String> {
    [keys, &[key.to_string()]].concat()
}

fn find_text(value: &Value, keys: &Keys, wanted: &impl Fn(&str) -> bool) -> Option<Vec<String>> {
    match value {
        Value::String(text) => wanted(text).then(|| keys.to_vec()),
        Value::Array(list) => {
            list.iter().enumerate().find_map(|(index, item)| find_text(item, &below(keys, index), wanted))
        }
        Value::Object(table) => table.iter().find_map(|(key, item)| find_text(item, &below(keys, key), wanted)),
        _ => None,
    }
}
