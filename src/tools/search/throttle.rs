//! Advice, and on request a refusal, for an agent that searches one question at a time.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::bail;

use crate::tools::{Call, locked};

const ADVISE_AFTER: u64 = 8;
const WINDOW_MS: u64 = 60_000;

/// The searches within the window, oldest first, each with its session.
static RECENT: Mutex<VecDeque<(Instant, String)>> = Mutex::new(VecDeque::new());

/// The advice is given once, as the count passes the mark.
pub fn admit(call: &Call) -> anyhow::Result<Option<String>> {
    let setting = |name: &str| call.workspace.host.variable(name).and_then(|value| value.trim().parse::<u64>().ok());
    let window = Duration::from_millis(setting("CONTEXT_MODE_SEARCH_WINDOW_MS").unwrap_or(WINDOW_MS));
    let mut recent = locked(&RECENT);
    recent.retain(|(time, _)| time.elapsed() < window);
    let earlier = recent.iter().filter(|(_, session)| *session == call.session.id).count() as u64;
    if setting("CONTEXT_MODE_SEARCH_BLOCK_AFTER").is_some_and(|most| earlier >= most) {
        bail!(
            "refused after {earlier} searches in {} s (CONTEXT_MODE_SEARCH_BLOCK_AFTER); wait, then batch them in `queries`",
            window.as_secs()
        );
    }
    recent.push_back((Instant::now(), call.session.id.clone()));
    let mark = setting("CONTEXT_MODE_SEARCH_MAX_RESULTS_AFTER").unwrap_or(ADVISE_AFTER);
    Ok((earlier == mark).then(|| "Tip: batch several questions in one call's `queries` to save turns.".to_owned()))
}
