//! Which client session an MCP call belongs to.
//!
//! Hooks know the session and the server usually does not. So the hook that fires before one of our tools leaves a
//! mark, and the hook that fires after it takes the mark away.

use super::Call;
use crate::knowledge::store::events::Event;
use crate::knowledge::store::now;

/// The start of a mark's name. The rest is the client's id for the call, if it has one.
pub const CALLING: &str = "calling:";
/// Long enough for the user to approve the call.
const CALL_WAIT_MS: i64 = 10 * 60_000;
/// Claude Code's comes last, as it goes stale after `/clear`.
const VARIABLES: [&str; 4] =
    ["QWEN_CODE_SESSION_ID", "COPILOT_AGENT_SESSION_ID", "CLAUDE_SESSION_ID", "CLAUDE_CODE_SESSION_ID"];

pub(super) fn client_session(call: &Call) -> anyhow::Result<Option<String>> {
    let meta = |key: &str| call.client_meta.get(key).and_then(|value| value.as_str());
    if let Some(session) = meta("sessionId") {
        return Ok(Some(session.to_owned()));
    }
    let mut waiting = call.workspace.store()?.marks(CALLING)?;
    match meta("claudecode/toolUseId") {
        Some(id) => waiting.retain(|mark| mark.name.strip_prefix(CALLING) == Some(id)),
        None => waiting.retain(|mark| now() - mark.at < CALL_WAIT_MS),
    }
    waiting.dedup_by(|a, b| a.session == b.session);
    Ok(match waiting.as_slice() {
        [only] => Some(only.session.clone()),
        _ => VARIABLES.iter().find_map(|name| call.workspace.host.variable(name)).map(String::from),
    })
}

/// The events of the caller's session, oldest first.
pub(super) fn own_events(call: &Call, may_guess: bool) -> anyhow::Result<Vec<Event>> {
    let store = call.workspace.store()?;
    let session = match client_session(call)? {
        None if may_guess => only_open_session(call)?,
        linked => linked,
    };
    Ok(session.map(|session| store.events(&session)).transpose()?.unwrap_or_default())
}

/// For a caller that left no trace, such as `ctxbox search`. With two sessions open, a guess could mix them.
fn only_open_session(call: &Call) -> anyhow::Result<Option<String>> {
    let mut open = call.workspace.store()?.agent_sessions()?.into_iter().filter(|session| session.is_open);
    Ok(open.next().filter(|_| open.next().is_none()).map(|session| session.id))
}
