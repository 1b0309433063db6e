//! The life of a client's session, as hooks see it: the block it gets back, whose work it continues, when it expires.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::Call;
use crate::agents::session::block;
use crate::knowledge::store::{DAY_MS, HOUR_MS, now};

/// A session that has not ended may be a parallel one that is still at work.
const OPEN_SESSION_GRACE_MS: i64 = HOUR_MS;
const TRANSCRIPT_HEAD_BYTES: u64 = 1 << 20;

/// The resume block, if the session has recorded anything. `cwd` may be in a linked worktree.
pub fn block(call: &Call, cwd: &Path) -> anyhow::Result<Option<String>> {
    let events = call.workspace.store()?.events(&call.session.id)?;
    Ok((!events.is_empty()).then(|| block::render(block::sections(&events, cwd))))
}

/// Some clients resume a conversation under a new id. This gives such a session the events of the one it continues:
/// the one that its transcript names or, with no transcript yet, the last to end, or else the only one there is.
pub fn adopt_earlier(call: &Call, client: &str, transcript: Option<&Path>) -> anyhow::Result<()> {
    let store = call.workspace.store()?;
    let mut sessions = store.agent_sessions()?;
    if sessions.iter().any(|session| session.id == call.session.id) {
        return Ok(());
    }
    sessions.retain(|session| session.client == client);
    let earlier = match transcript.and_then(head) {
        Some(text) => sessions.iter().find(|session| text.contains(&format!("\"{}\"", session.id))),
        None => sessions.iter().find(|session| !session.is_open || sessions.len() == 1),
    };
    Ok(earlier.map_or(Ok(()), |earlier| store.copy_agent_session(&earlier.id, &call.session.id))?)
}

pub fn expire_others(call: &Call, keep_days: u64) -> anyhow::Result<()> {
    let kept = DAY_MS.saturating_mul(keep_days.try_into().unwrap_or(i64::MAX));
    let (closed_before, open_before) = (now() - kept, now() - kept.max(OPEN_SESSION_GRACE_MS));
    Ok(call.workspace.store()?.expire_agent_sessions(&call.session.id, closed_before, open_before)?)
}

fn head(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    path.is_file().then(|| File::open(path))?.ok()?.take(TRANSCRIPT_HEAD_BYTES).read_to_end(&mut bytes).ok()?;
    (!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes).into_owned())
}
