//! Claude Code's settings, put in this policy's terms.

mod paths;

use std::path::Path;

use serde::Deserialize;

use super::PolicyError;
use super::pattern::PathPattern;
use crate::host::Host;
use crate::slips::unseen_cause;

/// A settings file, and the folders that its paths start from.
pub(super) struct Place<'a> {
    pub host: &'a Host,
    pub root: &'a Path,
    /// The folder that the file stands for: the project, or Claude Code's own folder.
    pub anchor: &'a Path,
    pub origin: &'a str,
}

pub(super) struct ClaudeRules {
    pub read: Vec<PathPattern>,
    pub write: Vec<PathPattern>,
    pub deny_read: Vec<PathPattern>,
    pub deny_write: Vec<PathPattern>,
    pub ask_read: Vec<PathPattern>,
    pub ask_write: Vec<PathPattern>,
    pub deny_commands: Vec<String>,
    pub deny_hosts: Vec<String>,
    pub deny_variables: Vec<String>,
    pub deny_fetch: Vec<(String, String)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    permissions: Permissions,
    sandbox: Sandbox,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Permissions {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
    additional_directories: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sandbox {
    filesystem: Filesystem,
    network: Network,
    credentials: Credentials,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Filesystem {
    deny_read: Vec<String>,
    allow_read: Vec<String>,
    deny_write: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Network {
    denied_domains: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Credentials {
    files: Vec<CredentialFile>,
    env_vars: Vec<CredentialVariable>,
}

#[derive(Deserialize)]
struct CredentialFile {
    path: String,
}

#[derive(Deserialize)]
struct CredentialVariable {
    name: String,
}

impl ClaudeRules {
    pub fn parse(text: &str, place: &Place) -> Result<Self, PolicyError> {
        let origin = place.origin;
        let Settings { permissions, sandbox } = serde_json::from_str(if text.trim().is_empty() { "{}" } else { text })
            .map_err(|error| PolicyError::new(origin, format!("{error}{}", unseen_cause(text, error.line()))))?;
        let Sandbox { filesystem, network, credentials } = sandbox;
        let (denials, asks) = (split_all(&permissions.deny, origin)?, split_all(&permissions.ask, origin)?);
        // A malformed allow rule grants nothing, so it need not stop anything.
        let grants: Vec<_> = permissions.allow.iter().filter_map(|rule| split(rule, origin).ok()?).collect();

        let mut read = place.grants(of(&grants, &[Tool::Read]));
        read.extend(permissions.additional_directories.iter().filter_map(|path| place.directory(path)));
        let mut deny_read = place.denials(of(&denials, &[Tool::Read]))?;
        deny_read.extend(place.sandbox_denials(
            "filesystem.denyRead",
            &filesystem.deny_read,
            &filesystem.allow_read,
        )?);
        let files: Vec<_> = credentials.files.into_iter().map(|file| file.path).collect();
        deny_read.extend(place.sandbox_denials("credentials.files", &files, &[])?);
        // Claude Code matches no path against a `Write` rule. As a denial its meaning is plain, and it grants nothing.
        let mut deny_write = place.denials(of(&denials, &[Tool::Edit, Tool::Write]))?;
        deny_write.extend(place.sandbox_denials("filesystem.denyWrite", &filesystem.deny_write, &[])?);

        // `Bash(*)` removes the client's shell tool, which is how users send all code through ctxbox.
        let commands = of(&denials, &[Tool::Bash]).filter(|rule| rule.specifier != "*");
        let domain = |rule: &Rule| {
            Some((rule.specifier.strip_prefix("domain:")?.trim().to_owned(), format!("{} in {origin}", rule.written)))
        };
        let deny_fetch: Vec<_> = of(&denials, &[Tool::WebFetch]).filter_map(domain).collect();
        // A rule against the whole tool binds ours, and leaves code's hosts alone.
        let no_fetching =
            on_whole_tool(&permissions.deny, "WebFetch").map(|rule| ("*".to_owned(), format!("{rule} in {origin}")));
        let asked = |tool: &str, tools: &'static [Tool]| -> Result<Vec<_>, PolicyError> {
            let everything = on_whole_tool(&permissions.ask, tool).map(|rule| place.everything(rule)).transpose()?;
            Ok(place.denials(of(&asks, tools))?.into_iter().chain(everything).collect())
        };
        Ok(Self {
            read,
            write: place.grants(of(&grants, &[Tool::Edit])),
            deny_read,
            deny_write,
            ask_read: asked("Read", &[Tool::Read])?,
            ask_write: asked("Edit", &[Tool::Edit, Tool::Write])?,
            deny_commands: commands.map(|rule| rule.specifier.to_owned()).collect(),
            // There, a domain that may not be fetched is closed to sandboxed commands too.
            deny_hosts: network
                .denied_domains
                .into_iter()
                .chain(deny_fetch.iter().map(|(host, _)| host.clone()))
                .collect(),
            deny_variables: credentials.env_vars.into_iter().map(|variable| variable.name).collect(),
            deny_fetch: deny_fetch.into_iter().chain(no_fetching).collect(),
        })
    }
}

#[derive(PartialEq)]
enum Tool {
    Read,
    Edit,
    Write,
    Bash,
    WebFetch,
}

struct Rule<'a> {
    written: &'a str,
    tool: Tool,
    specifier: &'a str,
}

fn of<'a>(rules: &'a [Rule<'a>], tools: &'static [Tool]) -> impl DoubleEndedIterator<Item = &'a Rule<'a>> {
    rules.iter().filter(|rule| tools.contains(&rule.tool))
}

/// The rule that speaks of every use of a tool.
fn on_whole_tool<'a>(rules: &'a [String], tool: &str) -> Option<&'a String> {
    rules.iter().find(|rule| {
        let compact: String = rule.split_whitespace().collect();
        ["", "()", "(*)"].iter().any(|ending| format!("{tool}{ending}").eq_ignore_ascii_case(&compact))
    })
}

fn split_all<'a>(rules: &'a [String], origin: &str) -> Result<Vec<Rule<'a>>, PolicyError> {
    rules.iter().filter_map(|rule| split(rule, origin).transpose()).collect()
}

/// Splits `Tool(specifier)`. A bare tool name speaks of the client's own tool, not of a path or a command.
fn split<'a>(rule: &'a str, origin: &str) -> Result<Option<Rule<'a>>, PolicyError> {
    let Some((name, rest)) = rule.split_once('(') else {
        return Ok(None);
    };
    let tool = match name.trim().to_ascii_lowercase().as_str() {
        "read" => Tool::Read,
        "edit" => Tool::Edit,
        "write" => Tool::Write,
        "bash" => Tool::Bash,
        "webfetch" => Tool::WebFetch,
        _ => return Ok(None),
    };
    let unclosed = || PolicyError::new(origin, format!("the rule {rule:?} does not end in a closing parenthesis"));
    let specifier = rest.trim_end().strip_suffix(')').ok_or_else(unclosed)?.trim();
    Ok((!specifier.is_empty()).then_some(Rule { written: rule, tool, specifier }))
}
