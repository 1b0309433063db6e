//! Counts of calls and bytes, by session, hour and tool, and the list of recent runs.

use rusqlite::{Row, params};
use serde::Serialize;

use super::sources::Json;
use super::{HOUR_MS, Result, Store, now, unsigned};

const SUMS: &str =
    "sum(calls), sum(produced), sum(returned), sum(withheld), sum(overhead), sum(cache_hits), sum(refusals)";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub calls: u64,
    /// Output and pages that replies stood for.
    pub bytes_produced: u64,
    pub bytes_returned: u64,
    /// What was produced and left out of its reply.
    pub bytes_withheld: u64,
    /// Our own tool definitions and hook text.
    pub bytes_overhead: u64,
    pub cache_hits: u64,
    pub refusals: u64,
}

impl Counts {
    fn from_sums(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            calls: unsigned(row, 1)?,
            bytes_produced: unsigned(row, 2)?,
            bytes_returned: unsigned(row, 3)?,
            bytes_withheld: unsigned(row, 4)?,
            bytes_overhead: unsigned(row, 5)?,
            cache_hits: unsigned(row, 6)?,
            refusals: unsigned(row, 7)?,
        })
    }
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |sum, next| Self {
            calls: sum.calls + next.calls,
            bytes_produced: sum.bytes_produced + next.bytes_produced,
            bytes_returned: sum.bytes_returned + next.bytes_returned,
            bytes_withheld: sum.bytes_withheld + next.bytes_withheld,
            bytes_overhead: sum.bytes_overhead + next.bytes_overhead,
            cache_hits: sum.cache_hits + next.cache_hits,
            refusals: sum.refusals + next.refusals,
        })
    }
}

#[derive(Debug, Clone, Default)]
pub struct CallRecord<'a> {
    pub session: &'a str,
    pub tool: &'a str,
    pub counts: Counts,
    pub subject: Option<&'a str>,
    pub outcome: Option<&'a str>,
    pub sources: &'a [String],
    pub refusals: &'a [String],
}

/// A call that ran, fetched, stored or was refused something.
#[derive(Debug, Clone)]
pub struct Run {
    pub at: i64,
    pub tool: String,
    pub subject: Option<String>,
    pub outcome: Option<String>,
    pub bytes_produced: u64,
    pub bytes_returned: u64,
    pub sources: Vec<String>,
    pub refusals: Vec<String>,
}

impl Store {
    pub fn record_call(&self, call: &CallRecord) -> Result<()> {
        let (at, counts) = (now(), call.counts);
        let (produced, returned) = (counts.bytes_produced as i64, counts.bytes_returned as i64);
        self.write(|tx| {
            tx.prepare_cached(
                "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT DO UPDATE SET
                 calls = calls + ?4, produced = produced + ?5, returned = returned + ?6, withheld = withheld + ?7,
                 overhead = overhead + ?8, cache_hits = cache_hits + ?9, refusals = refusals + ?10",
            )?
            .execute(params![
                call.session,
                at - at % HOUR_MS,
                call.tool,
                counts.calls as i64,
                produced,
                returned,
                counts.bytes_withheld as i64,
                counts.bytes_overhead as i64,
                counts.cache_hits as i64,
                counts.refusals as i64,
            ])?;
            if call.subject.is_some() || !call.sources.is_empty() || !call.refusals.is_empty() {
                tx.prepare_cached("INSERT INTO runs VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)")?.execute(
                    params![
                        at,
                        call.session,
                        call.tool,
                        call.subject,
                        call.outcome,
                        produced,
                        returned,
                        Json(call.sources),
                        Json(call.refusals),
                    ],
                )?;
            }
            Ok(())
        })
    }

    /// For the given sessions, or for all.
    pub fn counts_by_tool(&self, sessions: Option<&[String]>) -> Result<Vec<(String, Counts)>> {
        let sql = format!(
            "SELECT tool, {SUMS} FROM usage WHERE ?1 IS NULL OR session IN (SELECT value FROM json_each(?1))
             GROUP BY tool ORDER BY sum(withheld) DESC, tool"
        );
        self.read(|db| {
            let by_tool = |row: &Row| Ok((row.get(0)?, Counts::from_sums(row)?));
            db.prepare_cached(&sql)?.query_map([sessions.map(Json)], by_tool)?.collect()
        })
    }

    /// By the start of each hour in which anything was counted, oldest first.
    pub fn counts_by_hour(&self) -> Result<Vec<(i64, Counts)>> {
        let sql = format!("SELECT hour, {SUMS} FROM usage GROUP BY hour ORDER BY hour");
        self.read(|db| db.prepare(&sql)?.query_map([], |row| Ok((row.get(0)?, Counts::from_sums(row)?)))?.collect())
    }

    /// Newest first, of one session or of all.
    pub fn recent_runs(&self, session: Option<&str>, limit: u32) -> Result<Vec<Run>> {
        self.read(|db| {
            db.prepare_cached(
                "SELECT at, tool, subject, outcome, produced, returned, sources, refusals FROM runs
                 WHERE ?1 IS NULL OR session = ?1 ORDER BY id DESC LIMIT ?2",
            )?
            .query_map(params![session, limit], |row| {
                Ok(Run {
                    at: row.get(0)?,
                    tool: row.get(1)?,
                    subject: row.get(2)?,
                    outcome: row.get(3)?,
                    bytes_produced: unsigned(row, 4)?,
                    bytes_returned: unsigned(row, 5)?,
                    sources: row.get::<_, Json<_>>(6)?.0,
                    refusals: row.get::<_, Json<_>>(7)?.0,
                })
            })?
            .collect()
        })
    }
}
