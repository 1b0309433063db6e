//! One file of a client's, and what it looks like with and without ctxbox.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::clients::{Client, Content, SHARED_VARIABLES, user_path};
use super::entries::Entry;
use super::formats::{Document, FormatError};
use super::{GUIDANCE, Scope};
use ctxbox_policy::host::Host;

const BRIDGE: &str = include_str!("../../../integrations/shims/bridge.js");
const BRIDGE_IMPORT: &str = "import { ask, notes } from \"./bridge.js\";\n";
const BRIDGE_COMMAND: &str = r#"["ctxbox", "hook", "CLIENT"]"#;
const BOM: &str = "\u{feff}";

#[derive(Clone)]
pub struct Target {
    pub path: PathBuf,
    /// Which of "server", "hooks", "rules" and "shell" the file holds.
    pub holds: Vec<&'static str>,
    pub body: Body,
    pub program: String,
}

#[derive(Clone)]
pub enum Body {
    Entries(Vec<Entry>),
    /// The rules text between two marker lines.
    Block {
        start: String,
        end: String,
    },
    /// A file that is all ours.
    Whole(String),
    /// The same, as a program.
    Script(String),
}

/// The files that `install` writes for a client, with `program` as the path of ctxbox.
pub fn targets(host: &Host, client: &Client, scope: Scope, program: &str) -> Vec<Target> {
    let mut targets: Vec<Target> = Vec::new();
    for part in client.parts {
        let Some(path) = locate(host, (part.user, part.project), scope) else { continue };
        let (holds, body) = (vec![part.content.name()], body(host, client, part.content, program));
        Target { path, holds, body, program: program.to_owned() }.join(&mut targets);
    }
    targets
}

/// Chooses among the user's and the project's paths of a [`Part`](super::clients::Part).
pub fn locate(host: &Host, (user, project): (&[&str], &[&str]), scope: Scope) -> Option<PathBuf> {
    let paths: Vec<_> = match scope {
        Scope::User => user.iter().map(|path| user_path(host, path)).collect(),
        Scope::Project(root) => project.iter().map(|path| root.join(path)).collect(),
    };
    paths.iter().find(|path| path.is_file()).or(paths.last()).cloned()
}

fn body(host: &Host, client: &Client, content: Content, program: &str) -> Body {
    let keys = |at: &str| at.split('.').map(String::from).collect::<Vec<_>>();
    match content {
        Content::Server { at, template } => Body::Entries(vec![Entry::Server {
            keys: keys(&format!("{at}.ctxbox")),
            value: fill(template, &[("$PROGRAM", program)]),
        }]),
        Content::ServerKey { at, value } => {
            Body::Entries(vec![Entry::ServerKey { keys: keys(at), value: fill(value, &[]) }])
        }
        Content::Variables { at } => {
            let entry = |name: &str| {
                Some(Entry::ServerKey { keys: keys(&format!("{at}.{name}")), value: host.variable(name)?.into() })
            };
            Body::Entries(SHARED_VARIABLES.into_iter().chain(client.folder_variable()).filter_map(entry).collect())
        }
        Content::Hooks { at, template } => {
            let hook = |&(event, _): &(&str, _)| {
                let command = shlex::try_join([program, "hook", client.id, event]).expect("a path holds no NUL byte");
                let item = fill(template, &[("$EVENT", event), ("$COMMAND", &command)]);
                Entry::Hook { keys: keys(&at.replace("$EVENT", event)), item, command }
            };
            Body::Entries(client.events.iter().map(hook).collect())
        }
        Content::Setting { at, value } => {
            Body::Entries(vec![Entry::Setting { keys: keys(at), value: fill(value, &[]) }])
        }
        // Clients load every file in their plugin folder and call whatever it exports, so the bridge is inlined.
        Content::Shim(source) => {
            let command = Value::from_iter([program, "hook", client.id]).to_string();
            let bridge = BRIDGE.replace("\nexport ", "\n").replace(BRIDGE_COMMAND, &command);
            Body::Whole(source.replace(BRIDGE_IMPORT, &bridge))
        }
        Content::Manifest(text) => Body::Whole(text.to_owned()),
        Content::Rules => Body::Block {
            start: format!("<!-- ctxbox install {} -->\n", client.id),
            end: format!("<!-- end of ctxbox install {} -->", client.id),
        },
    }
}

fn fill(template: &str, values: &[(&str, &str)]) -> Value {
    let filled = values.iter().fold(template.to_owned(), |text, (name, value)| {
        text.replace(&format!("\"{name}\""), &Value::from(*value).to_string())
    });
    serde_json::from_str(&filled).expect("the templates in the client table are JSON")
}

impl Target {
    /// Adds this to the list, or its entries to a target there that is the same file.
    pub fn join(self, targets: &mut Vec<Self>) {
        match (targets.iter_mut().find(|target| target.path == self.path), &self.body) {
            (Some(Self { holds, body: Body::Entries(entries), .. }), Body::Entries(more)) => {
                entries.extend_from_slice(more);
                holds.extend(self.holds);
                holds.dedup();
            }
            _ => targets.push(self),
        }
    }

    pub fn document(&self, text: &str) -> Result<Document, FormatError> {
        parse(&self.path, text)
    }

    /// Whether anything of ours is in the file.
    pub fn is_in(&self, text: &str) -> Result<bool, FormatError> {
        Ok(match &self.body {
            Body::Entries(entries) => {
                let document = self.document(text)?;
                entries.iter().any(|entry| !matches!(entry, Entry::Setting { .. }) && entry.is_in(&document))
            }
            Body::Block { start, .. } => text.contains(start.trim_end()),
            Body::Whole(_) | Body::Script(_) => true,
        })
    }

    pub fn with_ours(&self, text: &str) -> Result<String, FormatError> {
        keeping_style(text, |text| match &self.body {
            Body::Entries(entries) => {
                let mut document = self.document(text)?;
                entries.iter().try_for_each(|entry| entry.add(&mut document, &self.program))?;
                Ok(document.into_text())
            }
            Body::Block { start, end } => Ok(match around_block(text, start, end) {
                Some((before, after)) => format!("{before}{start}{GUIDANCE}{end}{after}"),
                None => {
                    let gap = if text.is_empty() { "" } else { "\n" };
                    format!("{text}{gap}{start}{GUIDANCE}{end}\n")
                }
            }),
            Body::Whole(ours) | Body::Script(ours) => Ok(ours.clone()),
        })
    }

    /// The file without our entries, or `None` if nothing else is in it. `original` is the file before `install`.
    pub fn without_ours(&self, text: &str, original: Option<&str>) -> Result<Option<String>, FormatError> {
        let rest = keeping_style(text, |text| match &self.body {
            Body::Entries(entries) => {
                let original = original.and_then(|text| self.document(text).ok());
                let mut document = self.document(text)?;
                entries.iter().rev().try_for_each(|entry| entry.remove(&mut document, original.as_ref()))?;
                Ok(document.into_text())
            }
            Body::Block { start, end } => Ok(match around_block(text, start, end) {
                Some((before, after)) => {
                    let before = before.strip_suffix('\n').filter(|rest| rest.ends_with('\n')).unwrap_or(before);
                    format!("{before}{}", after.strip_prefix('\n').unwrap_or(after))
                }
                None => text.to_owned(),
            }),
            Body::Whole(_) | Body::Script(_) => Ok(String::new()),
        })?;
        let is_blank = rest.chars().all(|c| c.is_whitespace() || "{}".contains(c));
        Ok((original.is_some() || !is_blank).then_some(rest))
    }
}

pub fn parse(path: &Path, text: &str) -> Result<Document, FormatError> {
    Document::parse(path, text.trim_start_matches(BOM))
}

fn around_block<'a>(text: &'a str, start: &str, end: &str) -> Option<(&'a str, &'a str)> {
    // The last start before the end, so that a stray marker never takes the user's text with it.
    let (inside, after) = text.split_once(end)?;
    Some((inside.rsplit_once(start)?.0, after))
}

/// Edits the text without its byte-order mark and CRLF line ends, and puts both back.
fn keeping_style(text: &str, edit: impl FnOnce(&str) -> Result<String, FormatError>) -> Result<String, FormatError> {
    let (mark, text) = text.strip_prefix(BOM).map_or(("", text), |rest| (BOM, rest));
    let is_crlf = text.contains("\r\n") && text.matches("\r\n").count() == text.matches('\n').count();
    let edited = if is_crlf { edit(&text.replace("\r\n", "\n"))?.replace('\n', "\r\n") } else { edit(text)? };
    Ok(format!("{mark}{edited}"))
}
