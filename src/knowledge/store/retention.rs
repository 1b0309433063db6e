//! Keeping the store within its deadline and its size cap.

use std::time::Instant;

use rusqlite::{Connection, params};

use super::removal::is_past;
use super::{DAY_MS, HOUR_MS, Result, Source, State, Store, now, unsigned};
use ctxbox_policy::Policy;
use ctxbox_sandbox::lock::locked;

/// A source that has not grown for this long has lost its writer, or can spare its place.
const QUIET_MS: i64 = HOUR_MS;
/// A hook that fires twice does so at once, so the digest kept for that is of no use after this long.
const DIGEST_MARK_MS: i64 = 60_000;
/// How many labels of deleted sources, and how many runs, are remembered.
const REMEMBERED_LABELS: i64 = 2000;
const REMEMBERED_RUNS: i64 = 10_000;

#[derive(Debug, Clone, Copy)]
pub struct Retention {
    pub days: u64,
    pub max_bytes: u64,
}

impl Retention {
    pub fn of(policy: &Policy) -> Self {
        Self { days: policy.store.retention_days, max_bytes: policy.store.max_mb.saturating_mul(1_000_000) }
    }

    /// Whatever was last written before this time has expired.
    pub fn deadline(self) -> i64 {
        // The last minute always stays, or with 0 days a reply would name a source that is already gone.
        let age = i64::try_from(self.days).unwrap_or(i64::MAX).saturating_mul(DAY_MS).max(60_000);
        now().saturating_sub(age)
    }
}

impl Store {
    /// The bytes of the database that are in use.
    pub fn size(&self) -> Result<u64> {
        self.read(used_bytes)
    }

    /// Syncs and empties the database's log, if it has grown long.
    pub fn tidy_log(&self) {
        self.database.tidy_log();
    }

    /// Deletes what has expired or been replaced, then the oldest sources while the store is over its cap.
    ///
    /// It stops soon after `until`, and the next tidy in any process carries on. With nothing to do, it writes nothing.
    pub fn tidy(&self, retention: Retention, until: Option<Instant>) -> Result<()> {
        let _turn = locked(&self.tidying);
        self.expire(retention)?;
        let mut has_freed = false;
        loop {
            has_freed |= self.sweep(until)?;
            let owes_merge =
                self.read(|db| db.prepare_cached("SELECT owes_merge FROM totals")?.query_row([], |row| row.get(0)))?;
            // The size is known only once the terms of deleted text are gone too.
            if owes_merge || (has_freed && self.size()? > retention.max_bytes) {
                let is_merged = !is_past(until) && self.merge_index(until)?;
                self.write(|tx| tx.execute("UPDATE totals SET owes_merge = ?1", [!is_merged]))?;
                has_freed = true;
            }
            if is_past(until) || !self.evict(retention.max_bytes)? {
                break;
            }
        }
        if has_freed {
            self.shrink(until)?;
            self.database.trim_log();
        }
        Ok(())
    }

    fn expire(&self, retention: Retention) -> Result<()> {
        // Each has a table, the test for rows that are due, its argument, and the rows' new state if they are not deleted.
        let deadline = retention.deadline();
        let rules = [
            ("sources", "state IN ('open', 'complete') AND updated_at < ?1", deadline, Some("expired")),
            ("sources", "state = 'staged' AND updated_at < ?1", now() - QUIET_MS, Some("removed")),
            ("marks", "value <> '' AND at < ?1", now() - DIGEST_MARK_MS, None),
            ("runs", "id <= (SELECT max(id) FROM runs) - ?1", REMEMBERED_RUNS, None),
            // Ids follow time, so this reads only as far as the first run that stays.
            (
                "runs",
                "id < coalesce((SELECT id FROM runs WHERE at >= ?1 ORDER BY id LIMIT 1), 1 << 62)",
                deadline,
                None,
            ),
        ];
        for (table, is_due, value, new_state) in rules {
            if !self.read(|db| db.prepare_cached(&format!("SELECT 1 FROM {table} WHERE {is_due}"))?.exists([value]))? {
                continue;
            }
            self.write(|tx| match new_state {
                Some(state) => {
                    tx.execute(&format!("UPDATE {table} SET state = '{state}' WHERE {is_due}"), [value])?;
                    note_loss(tx)
                }
                None => tx.execute(&format!("DELETE FROM {table} WHERE {is_due}"), [value]).map(drop),
            })?;
        }
        Ok(())
    }

    /// Returns whether anything was evicted. The newest source never is, since a reply has just named it.
    fn evict(&self, max_bytes: u64) -> Result<bool> {
        let used = self.size()?;
        if used <= max_bytes {
            return Ok(false);
        }
        let mut sources: Vec<_> = self.sources()?.into_iter().filter(Source::has_text).collect();
        sources.sort_by_key(|source| source.updated_at);
        // Each eviction rewrites the index, so it goes a fifth below the cap. A source's share of the file is estimated
        // from its text.
        let share = 1.0 - 0.8 * max_bytes as f64 / used as f64;
        let mut to_free = share * sources.iter().map(|source| source.bytes).sum::<u64>() as f64;
        sources.pop();
        sources.retain(|source| source.state == State::Complete || source.updated_at < now() - QUIET_MS);
        self.write(|tx| {
            let mut evict = tx.prepare("UPDATE sources SET state = 'evicted' WHERE id = ?1 AND state <> 'removed'")?;
            let mut evicted = 0;
            for source in &sources {
                if to_free > 0.0 {
                    evicted += evict.execute(params![source.id])?;
                    to_free -= source.bytes as f64;
                }
            }
            if evicted > 0 {
                note_loss(tx)?;
            }
            Ok(evicted > 0)
        })
    }
}

/// Follows the expiry or eviction of sources.
fn note_loss(db: &Connection) -> rusqlite::Result<()> {
    db.execute("UPDATE totals SET owes_merge = 1", [])?;
    db.execute(
        "UPDATE sources SET state = 'removed' WHERE id IN
         (SELECT id FROM sources WHERE state IN ('expired', 'evicted') ORDER BY id DESC LIMIT -1 OFFSET ?1)",
        [REMEMBERED_LABELS],
    )
    .map(drop)
}

fn used_bytes(db: &Connection) -> rusqlite::Result<u64> {
    db.prepare_cached(
        "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
    )?
    .query_row([], |row| unsigned(row, 0))
}
