//! Codex skips a hook, with no message, until the user has approved exactly that hook.

use serde_json::{Value, json};

use super::clients::user_path;
use super::entries::Entry;
use super::files;
use super::formats::Document;
use super::target::{Target, parse};
use ctxbox_policy::host::Host;

/// The events whose hooks in `target` Codex would skip.
pub fn unapproved(host: &Host, target: &Target, entries: &[Entry], hooks: &Document) -> Vec<String> {
    let path = user_path(host, "${CODEX_HOME:-~/.codex}/config.toml");
    let config = files::read(&path).ok().flatten().and_then(|text| parse(&path, &text).ok());
    let skipped = |entry: &Entry| {
        let keys = entry.find_hook(hooks)?;
        let [_, event, group, _, handler, _] = keys.as_slice() else { return None };
        let label = snake_case(event);
        let name = format!("{}:{label}:{group}:{handler}", target.path.display());
        let state = config.as_ref().and_then(|config| config.get(&["hooks".into(), "state".into(), name]));
        let expected = fingerprint(&label, hooks.get(&keys[..3])?, hooks.get(&keys[..5])?);
        let approved = state.is_some_and(|state| state["trusted_hash"] == expected && state["enabled"] != false);
        (!approved).then(|| event.clone())
    };
    entries.iter().filter_map(skipped).collect()
}

/// Codex hashes the hook as JSON with sorted keys and its defaults filled in (`hook_hash` in its hook discovery).
/// The tests with the real client compare this with what Codex reports.
fn fingerprint(label: &str, group: &Value, handler: &Value) -> String {
    let mut normal = json!({ "async": false, "timeout": if label == "session_end" { 1 } else { 600 } });
    for (key, value) in handler.as_object().into_iter().flatten() {
        normal[key] = value.clone();
    }
    let mut identity = json!({ "event_name": label, "hooks": [normal] });
    if let Some(matcher) = group.get("matcher") {
        identity["matcher"] = matcher.clone();
    }
    identity.sort_all_objects();
    format!("sha256:{}", files::hash(identity.to_string().as_bytes()))
}

fn snake_case(name: &str) -> String {
    let spaced: String = name.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain([c])).collect();
    spaced.trim_start_matches('_').to_lowercase()
}
