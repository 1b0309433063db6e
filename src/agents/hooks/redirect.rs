//! Turns away a call that would flood the context, and names the call to make instead.
//!
//! Each page or file is turned away once. The caller may lack our tools or need the whole text, so asking again works.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use super::Hook;
use crate::agents::install::clients::Dialect;
use crate::agents::session::Action;
use crate::agents::session::shell::{self, Command};
use crate::knowledge::store::StoreError;
use crate::output::{Digester, Sanitizer, clip, is_binary};
use crate::tools::capture::INLINE_LIMIT;
use crate::tools::stats;

/// The start of a mark's name.
pub const TURNED_AWAY: &str = "turned away:";
pub const REDIRECTED: &str = "ctxbox: ";
const OUTLINE_BYTES: usize = 3000;
const OUTLINED_FILE_BYTES: u64 = 32 << 20;
/// Clients render these themselves, even where the bytes look like text.
const RENDERED: [&str; 8] = ["png", "jpg", "jpeg", "gif", "webp", "svg", "pdf", "ipynb"];
/// Flags that change nothing about what a plain GET prints.
const CURL_FLAGS: (&str, &[&str]) = ("sSLf", &["--silent", "--show-error", "--location", "--fail", "--compressed"]);
const AGAIN: &str = "If you lack that tool or need it all, make this same call again and it will go through.";

pub fn advice(hook: &Hook, action: &Action) -> anyhow::Result<Option<String>> {
    let advice = match action {
        // A subagent often has no MCP tools, and a refusal would cost it a turn for nothing.
        _ if hook.event.is_in_subagent() => None,
        Action::Fetch { url, question } => for_page(hook, url, question.as_deref())?,
        Action::Read { path, is_whole: true } => for_file(hook, &hook.real("", path), false)?,
        Action::Shell(script) => match (dumped_file(hook, script), downloaded_url(script)) {
            (Some(path), _) => for_file(hook, &path, true)?,
            // Data is shortened well enough afterwards, at no extra turn. A page has to be converted first.
            (_, Some(url)) if hook.event.can_replace(action) && hook.policy.hooks.shorten_output && is_data(&url) => {
                None
            }
            (_, Some(url)) => for_page(hook, url.as_str(), None)?,
            _ => None,
        },
        _ => None,
    };
    Ok(advice.inspect(|advice| stats::record_overhead(&hook.call, "redirect", advice.len())))
}

/// The one file that a script prints whole, if that is all it does.
pub fn dumped_file(hook: &Hook, script: &str) -> Option<PathBuf> {
    let commands = shell::commands(script);
    let (folder, [command]) = shell::after_cd(&commands) else { return None };
    let files: Vec<_> = command.operands().chain(command.input_file.as_deref()).collect();
    let is_dump = is_plain(command) && ["cat", "nl", "less", "more"].contains(&command.program());
    (is_dump && files.len() == 1).then(|| hook.real(folder, Path::new(files[0])))
}

/// Notes that the agent asked for this file or page, and returns whether it had not before.
pub fn is_first_request(hook: &Hook, subject: &str) -> Result<bool, StoreError> {
    // Hashed, as an address may hold a token.
    hook.store()?.set_mark(hook.session(), &format!("{TURNED_AWAY}{}", hex::encode(&Sha256::digest(subject)[..16])), "")
}

fn is_plain(command: &Command) -> bool {
    command.prints() && !command.has_expansion
}

/// Only a request that our fetch tool can make just as well: no method, body, headers or credentials.
fn downloaded_url(script: &str) -> Option<Url> {
    let commands = shell::commands(script);
    let (_, [command]) = shell::after_cd(&commands) else { return None };
    let (urls, flags): (Vec<_>, Vec<_>) = command.arguments().partition(|word| !word.starts_with('-'));
    let is_harmless =
        |flag: &&str| CURL_FLAGS.1.contains(flag) || flag[1..].chars().all(|letter| CURL_FLAGS.0.contains(letter));
    let prints_body = match command.program() {
        "curl" => flags.iter().all(is_harmless),
        "wget" => {
            let flags: String = flags.iter().filter(|flag| !["-q", "--quiet", "-nv"].contains(flag)).copied().collect();
            ["-O-", "-qO-", "--output-document=-"].contains(&flags.as_str())
        }
        _ => false,
    };
    let [url] = urls.as_slice() else { return None };
    let url = if url.contains("://") { Url::parse(url) } else { Url::parse(&format!("http://{url}")) };
    url.ok().filter(|_| prints_body && is_plain(command))
}

fn is_data(url: &Url) -> bool {
    let (host, path) = (url.host_str().unwrap_or_default(), url.path());
    host.starts_with("api.")
        || path.contains("/api/")
        || [".json", "/health", "/healthz"].iter().any(|end| path.ends_with(end))
}

fn for_page(hook: &Hook, url: &str, question: Option<&str>) -> anyhow::Result<Option<String>> {
    let is_fetchable = |url: Url| {
        let is_allowed = url.host_str().is_some_and(|host| {
            hook.policy.fetch.rule_for(host, url.port_or_known_default()).is_some()
                && hook.policy.rule_against_fetching(host).is_none()
        });
        is_allowed && ["http", "https"].contains(&url.scheme()) && url.password().is_none()
    };
    if !hook.policy.hooks.redirect_fetch || !Url::parse(url).is_ok_and(is_fetchable) || !is_first_request(hook, url)? {
        return Ok(None);
    }
    let query = clip(question.filter(|question| !question.is_empty()).unwrap_or("WHAT YOU WANT TO KNOW"), 200);
    let arguments = json!({ "url": url, "queries": [query] });
    Ok(Some(format!(
        "{REDIRECTED}to get only what matters from this page, call ctx_fetch_and_index {arguments}. {AGAIN}"
    )))
}

fn for_file(hook: &Hook, path: &Path, is_shell: bool) -> anyhow::Result<Option<String>> {
    let is_rendered =
        path.extension().is_some_and(|extension| RENDERED.iter().any(|known| extension.eq_ignore_ascii_case(known)));
    let is_large = path.metadata().is_ok_and(|file| file.is_file() && file.len() > INLINE_LIMIT as u64);
    if !hook.policy.hooks.redirect_reads || !is_large || (is_rendered && !is_shell) {
        return Ok(None);
    }
    // An outline would show the model a file that the client may be about to withhold.
    let Ok(opened) = hook.policy.open(path) else { return Ok(None) };
    let mut bytes = Vec::new();
    (&opened.file).take(INLINE_LIMIT as u64).read_to_end(&mut bytes)?;
    let name = path.to_string_lossy();
    if is_binary(&bytes) || !is_first_request(hook, &name)? {
        return Ok(None);
    }
    let heading = if opened.file.metadata()?.len() > OUTLINED_FILE_BYTES { "Outline of its start" } else { "Outline" };
    let outline = if bytes.contains(&b'\r') && !bytes.contains(&b'\n') {
        "Its lines end in CR alone, so other tools see one line; FILE_CONTENT and ctx_index see them all.".into()
    } else {
        outline(hook, bytes.as_slice().chain(opened.file).take(OUTLINED_FILE_BYTES), &name, heading)?
    };
    let ranged = match hook.event.client.dialect {
        _ if is_shell => format!("sed -n '1,120p' {}", shlex::try_quote(&name)?),
        Dialect::Gemini => r#"this call with "start_line":1,"end_line":120"#.into(),
        Dialect::Copilot => r#"this call with "view_range":[1,120]"#.into(),
        Dialect::Claude | Dialect::Shim { .. } => r#"this call with "offset":1,"limit":120"#.into(),
        _ => "this call with a line range".into(),
    };
    let arguments = json!({ "path": name, "language": "shell", "code": "grep -n PATTERN \"$FILE_CONTENT_PATH\"" });
    Ok(Some(format!(
        "{REDIRECTED}this file is large. Read the lines you need ({ranged}), or ask about it with ctx_execute_file \
         {arguments}. {AGAIN}\n{outline}"
    )))
}

fn outline(hook: &Hook, text: impl Read, name: &str, heading: &str) -> std::io::Result<String> {
    let mut digester = Digester::new(None, Some(name));
    Sanitizer::keeping_line_numbers(crate::output::Redactor::of(&hook.policy)).stream(text, |text| {
        digester.push(text);
        std::io::Result::Ok(())
    })?;
    Ok(digester.render(heading, false, OUTLINE_BYTES))
}
