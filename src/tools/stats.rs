//! `ctx_stats`: what was kept out of the model's context, and what that cost.
//!
//! A byte is *produced* once, when a run prints it or a page is fetched. Every reply, search and read-back is
//! *returned*, and our own definitions and hook text are *overhead*. The net saving is the first less the other two.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::Serialize;

use super::{Call, Reply, Workspace, link};
use crate::knowledge::store::{CallRecord, Counts, Store};
use crate::output::{byte_size, clip, counted};

/// A common rule of thumb for English and code. It differs by model.
const BYTES_A_TOKEN: i64 = 4;
const REFUSALS_SHOWN: usize = 8;
const RUNS_READ: u32 = 1000;

/// Counts a call. A failure here never fails the call.
pub fn record(call: &Call, tool: &str, reply: &Reply) {
    let (usage, returned) = (&reply.usage, reply.text.len() as u64);
    let counts = Counts {
        calls: 1,
        bytes_produced: usage.bytes_produced,
        bytes_returned: returned,
        bytes_withheld: usage.bytes_produced.saturating_sub(returned),
        bytes_overhead: 0,
        cache_hits: usage.cache_hits,
        refusals: usage.refusals.len() as u64,
    };
    let record = CallRecord {
        session: &call.session.id,
        tool,
        counts,
        subject: usage.subject.as_deref(),
        outcome: usage.outcome.as_deref(),
        sources: &usage.sources,
        refusals: &usage.refusals,
    };
    write(call, &record);
}

/// Counts text of our own that reached the model, such as the tool list.
pub fn record_overhead(call: &Call, what: &str, bytes: usize) {
    let counts = Counts { bytes_overhead: bytes as u64, ..Counts::default() };
    write(call, &CallRecord { session: &call.session.id, tool: what, counts, ..CallRecord::default() });
}

fn write(call: &Call, record: &CallRecord) {
    if let Err(error) = call.workspace.store().and_then(|store| store.record_call(record)) {
        tracing::warn!("a call was not counted: {error}");
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Totals {
    #[serde(flatten)]
    pub all: Counts,
    /// Negative when ctxbox has cost more than it saved.
    pub net_bytes_saved: i64,
    pub estimated_tokens_saved: i64,
    pub by_tool: BTreeMap<String, Counts>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub total: Totals,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionTotals>,
}

#[derive(Debug, Serialize)]
pub struct SessionTotals {
    pub ids: Vec<String>,
    /// The latest paths, hosts and commands that the policy refused.
    pub refused: Vec<String>,
    #[serde(flatten)]
    pub totals: Totals,
}

pub fn run(call: &Call) -> anyhow::Result<Reply> {
    call.with_store_notice(|| {
        // Hooks count under the client's own id for the session.
        let ids: Vec<_> = std::iter::once(call.session.id.clone()).chain(link::client_session(call)?).collect();
        Ok(Reply::success(report(call, &ids)?.render()))
    })
}

/// The totals, and those of the session that goes by `ids`, if any are given.
pub fn report(call: &Call, ids: &[String]) -> anyhow::Result<Report> {
    let store = call.workspace.store()?;
    // The session is read first, so that a call counted in between cannot make it exceed the total.
    let of_session = || {
        anyhow::Ok(SessionTotals {
            ids: ids.to_vec(),
            refused: refused(store, ids)?,
            totals: totals(store, Some(ids))?,
        })
    };
    Ok(Report { session: (!ids.is_empty()).then(of_session).transpose()?, total: totals(store, None)? })
}

/// For a status bar. It creates no store.
pub fn summary(workspace: &Workspace) -> anyhow::Result<String> {
    let has_store = Store::exists(&workspace.store_dir);
    let all = if has_store { totals(workspace.store()?, None)?.all } else { Counts::default() };
    if all.calls == 0 {
        return Ok("no calls yet".into());
    }
    let (withheld, added) = (byte_size(all.bytes_withheld), byte_size(all.bytes_overhead));
    Ok(format!("{}, {withheld} withheld, {added} added", counted(all.calls, "call")))
}

fn refused(store: &Store, sessions: &[String]) -> anyhow::Result<Vec<String>> {
    let mut refused = Vec::new();
    for session in sessions {
        for what in store.recent_runs(Some(session), RUNS_READ)?.into_iter().flat_map(|run| run.refusals) {
            if refused.len() < REFUSALS_SHOWN && !refused.contains(&what) {
                refused.push(what);
            }
        }
    }
    Ok(refused)
}

fn totals(store: &Store, sessions: Option<&[String]>) -> anyhow::Result<Totals> {
    let by_tool: BTreeMap<_, _> = store.counts_by_tool(sessions)?.into_iter().collect();
    let all: Counts = by_tool.values().copied().sum();
    let net = all.bytes_produced as i64 - (all.bytes_returned + all.bytes_overhead) as i64;
    Ok(Totals { all, net_bytes_saved: net, estimated_tokens_saved: net / BYTES_A_TOKEN, by_tool })
}

impl Report {
    pub fn render(&self) -> String {
        let mut text = String::new();
        if let Some(session) = &self.session {
            text += &session.totals.render(&format!("Session {}", session.ids.join(" and ")));
            if !session.refused.is_empty() {
                let refused: Vec<_> = session.refused.iter().map(|what| clip(what, 100)).collect();
                _ = writeln!(text, "Refused: {}", refused.join(", "));
            }
            text.push('\n');
        }
        match &self.session {
            Some(session) if session.totals.all == self.total.all => text += "No other session is on record.\n",
            _ => text += &self.total.render("This project, all sessions"),
        }
        format!("{text}Token figures are estimates, at {BYTES_A_TOKEN} bytes a token.")
    }
}

impl Totals {
    fn render(&self, title: &str) -> String {
        let mut text = format!("{title}\n{:<20} calls bytes_returned bytes_withheld cache_hits refusals\n", "tool");
        let tools =
            self.by_tool.iter().filter(|(_, counts)| counts.calls > 0).map(|(tool, counts)| (tool.as_str(), counts));
        for (tool, counts) in tools.chain([("total", &self.all)]) {
            let Counts { calls, bytes_returned, bytes_withheld, cache_hits, refusals, .. } = counts;
            _ = writeln!(
                text,
                "{tool:<20} {calls:>5} {bytes_returned:>14} {bytes_withheld:>14} {cache_hits:>10} {refusals:>8}"
            );
        }
        let Counts { bytes_produced, bytes_returned, bytes_overhead, .. } = self.all;
        let kind = if self.net_bytes_saved < 0 { "cost" } else { "saving" };
        _ = writeln!(
            text,
            "Net {kind}: {} B, about {} tokens ({bytes_produced} B of output, less {bytes_returned} B returned and \
             {bytes_overhead} B of ctxbox's own tool definitions and hook text)",
            self.net_bytes_saved.abs(),
            self.estimated_tokens_saved.abs(),
        );
        text
    }
}
