//! Keeping the store within its deadline and its size cap.

use rusqlite::{Connection, params};

use super::{DAY_MS, HOUR_MS, Result, Source, State, Store, now, unsigned};
use ctxbox_policy::Policy;
use ctxbox_sandbox::lock::locked;

/// A source that has not grown for this long has lost its writer, or can spare its place.
const QUIET_MS: i64 = HOUR_MS;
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

    /// Deletes what has expired or been replaced, then the oldest sources while the store is over its cap.
    pub fn tidy(&self, retention: Retention) -> Result<()> {
        let _turn = locked(&self.tidying);
        let has_expired = self.expire(retention)?;
        let mut has_freed = self.sweep()?;
        if has_expired || (has_freed && self.size()? > retention.max_bytes) {
            self.merge_index()?;
        }
        while self.evict(retention.max_bytes)? {
            has_freed |= self.sweep()?;
            self.merge_index()?;
        }
        if has_freed {
            self.shrink()?;
            self.database.trim_log();
        }
        Ok(())
    }

    fn expire(&self, retention: Retention) -> Result<bool> {
        let deadline = retention.deadline();
        self.write(|tx| {
            tx.prepare_cached(
                "UPDATE sources SET state = 'removed' WHERE (state = 'staged' AND updated_at < ?1) OR id IN
                 (SELECT id FROM sources WHERE state IN ('expired', 'evicted') ORDER BY id DESC LIMIT -1 OFFSET ?2)",
            )?
            .execute([now() - QUIET_MS, REMEMBERED_LABELS])?;
            tx.prepare_cached("DELETE FROM runs WHERE at < ?1 OR id <= (SELECT max(id) FROM runs) - ?2")?
                .execute([deadline, REMEMBERED_RUNS])?;
            tx.prepare_cached(
                "UPDATE sources SET state = 'expired' WHERE state IN ('open', 'complete') AND updated_at < ?1",
            )?
            .execute([deadline])
            .map(|expired| expired > 0)
        })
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
            Ok(evicted > 0)
        })
    }
}

fn used_bytes(db: &Connection) -> rusqlite::Result<u64> {
    db.prepare_cached(
        "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
    )?
    .query_row([], |row| unsigned(row, 0))
}
