//! Deleting sources. A change of state hides one at once; its rows then go in short transactions.

use std::time::{Duration, Instant};

use rusqlite::{Transaction, params};

use super::inbox::Inboxes;
use super::snapshot::ChunkId;
use super::sources::Json;
use super::{Result, Source, Store, StoreError, unsigned};

/// Long enough for a writer that polls the lock to take it.
pub(super) const PAUSE: Duration = Duration::from_millis(2);
/// The work of one transaction, counted in chunks. A block, or a source's own row, costs as much as a few.
const ROWS_A_STEP: i64 = 1000;
const ROWS_A_BLOCK: i64 = 4;
const PAGES_A_STEP: i64 = 256;

/// What a purge deletes.
#[derive(Debug, Clone, Copy)]
pub enum Purge<'a> {
    Project,
    Session(&'a str),
    Sources(&'a [Source]),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Purged {
    pub sources: u64,
    pub bytes: u64,
    pub events: u64,
}

impl Store {
    /// Hides a source. Its rows go at the next [`Store::tidy`].
    pub fn remove(&self, source: &Source) -> Result<()> {
        let hide = "UPDATE sources SET state = 'removed' WHERE id = ?1 AND stored_at = ?2";
        self.write(|tx| tx.execute(hide, [source.id, source.stored_at]).map(drop))
    }

    /// Deletes the sources, events and records of calls, and then every trace of all that has ever been deleted.
    pub fn purge(&self, what: Purge) -> Result<Purged> {
        let Purge::Project = what else { return self.purge_rows(what) };
        self.database.files.delete_set_aside()?;
        let sources: Vec<_> = self.sources()?.into_iter().filter(Source::has_text).collect();
        match self.purge_rows(what) {
            // Deleting rows takes room in the log, and a full disk is when a purge is needed most.
            Err(StoreError::Full | StoreError::Disk(_)) => {
                self.database.discard()?;
                Inboxes::take(&self.database.files.dir)?.delete()?;
                let bytes = sources.iter().map(|source| source.bytes).sum();
                Ok(Purged { sources: sources.len() as u64, bytes, events: 0 })
            }
            purged => purged,
        }
    }

    fn purge_rows(&self, what: Purge) -> Result<Purged> {
        let events = match what {
            Purge::Project => self.delete_agent_sessions(None)?,
            Purge::Session(session) => {
                let sources: Vec<_> = self.sources()?.into_iter().filter(|source| source.session == session).collect();
                self.delete_agent_sessions(Some(session))? + self.delete_events_quoting(&sources)?
            }
            Purge::Sources(sources) => self.delete_events_quoting(sources)?,
        } as u64;
        let purged = self.write(|tx| {
            let (everything, session, sources) = match what {
                Purge::Project => (true, None, &[][..]),
                Purge::Session(session) => (false, Some(session), &[][..]),
                Purge::Sources(sources) => (false, None, sources),
            };
            let labels = Json(sources.iter().map(|source| &source.label).collect::<Vec<_>>());
            let chosen = "(?1 OR session = ?2 OR label IN (SELECT value FROM json_each(?3)))";
            let arguments = params![everything, session, labels];
            let (sources, bytes) = tx.query_row(
                &format!("SELECT count(*), coalesce(sum(bytes), 0) FROM sources WHERE {chosen} AND state IN ('open', 'complete')"),
                arguments,
                |row| Ok((unsigned(row, 0)?, unsigned(row, 1)?)),
            )?;
            tx.execute(&format!("UPDATE sources SET state = 'removed' WHERE {chosen}"), arguments)?;
            tx.execute(
                "DELETE FROM runs WHERE ?1 OR session = ?2
                 OR EXISTS (SELECT 1 FROM json_each(runs.sources) WHERE value IN (SELECT value FROM json_each(?3)))",
                arguments,
            )?;
            tx.execute("DELETE FROM usage WHERE ?1 OR session = ?2", params![everything, session])?;
            // A mark with a value is a digest, kept for a few seconds in case its hook fires twice.
            tx.execute("DELETE FROM marks WHERE value <> ''", [])?;
            if everything {
                tx.execute_batch("INSERT INTO terms (terms) VALUES ('delete-all'); DELETE FROM chunks")?;
            }
            Ok(Purged { sources, bytes, events })
        })?;
        self.sweep(None)?;
        // The first merge may only finish one that had already copied the deleted rows.
        self.merge_index(None)?;
        self.merge_index(None)?;
        // Only a rewrite is sure to leave no copy of a row in the unused part of a page.
        if self.database.rewrite()? { Ok(purged) } else { Err(StoreError::Busy) }
    }

    /// Deletes the rows of hidden sources. Returns whether there were any.
    pub(super) fn sweep(&self, until: Option<Instant>) -> Result<bool> {
        let hidden =
            "SELECT id FROM sources WHERE state = 'removed' OR (state IN ('expired', 'evicted') AND bytes > 0)";
        let mut hidden: Vec<i64> =
            self.read(|db| db.prepare_cached(hidden)?.query_map([], |row| row.get(0))?.collect())?;
        if hidden.is_empty() {
            return Ok(false);
        }
        // FTS5 writes a segment whenever a row's id is lower than the one before.
        hidden.sort_unstable();
        let mut left = hidden.iter().peekable();
        self.in_steps(until, |tx| {
            let mut room = ROWS_A_STEP;
            while room > 0
                && let Some(&&source) = left.peek()
            {
                room -= delete_some(tx, source, room)?;
                if room > 0 {
                    left.next();
                    room -= ROWS_A_BLOCK;
                }
            }
            Ok(left.peek().is_some())
        })?;
        Ok(true)
    }

    /// FTS5 only marks a deleted row; its terms stay until the segments that hold them are merged.
    /// Returns whether that is done.
    pub(super) fn merge_index(&self, until: Option<Instant>) -> Result<bool> {
        // A negative count starts a merge of all segments, and a positive one carries it on.
        let mut pages = -PAGES_A_STEP;
        self.in_steps(until, |tx| {
            let before = tx.total_changes();
            tx.execute("INSERT INTO terms (terms, rank) VALUES ('merge', ?1)", [pages])?;
            pages = PAGES_A_STEP;
            Ok(tx.total_changes() - before >= 2)
        })
    }

    /// Gives free pages back to the file system.
    pub(super) fn shrink(&self, until: Option<Instant>) -> Result<bool> {
        self.in_steps(until, |tx| {
            let mut vacuum = tx.prepare(&format!("PRAGMA incremental_vacuum({PAGES_A_STEP})"))?;
            // It yields a row for each page it frees.
            let freed = vacuum.query_map([], |_| Ok(1))?.sum::<rusqlite::Result<i64>>()?;
            Ok(freed == PAGES_A_STEP)
        })
    }

    /// Repeats `step` while it says that more is left and there is time. Returns whether nothing is left.
    fn in_steps(
        &self,
        until: Option<Instant>,
        mut step: impl FnMut(&Transaction) -> rusqlite::Result<bool>,
    ) -> Result<bool> {
        while self.write(&mut step)? {
            if is_past(until) {
                return Ok(false);
            }
            std::thread::sleep(PAUSE);
        }
        Ok(true)
    }
}

pub(super) fn is_past(until: Option<Instant>) -> bool {
    until.is_some_and(|until| Instant::now() >= until)
}

/// Does up to `room` of work, and returns how much. Less than `room` means that the source is gone.
fn delete_some(tx: &Transaction, source: i64, room: i64) -> rusqlite::Result<i64> {
    // A database that has replaced a damaged one may use the same id for live text.
    let is_hidden = "SELECT 1 FROM sources WHERE id = ?1 AND state IN ('removed', 'expired', 'evicted')";
    if !tx.prepare_cached(is_hidden)?.exists([source])? {
        return Ok(0);
    }
    let (first, last) = ChunkId::all_of(source).into_inner();
    let some_chunks = "(SELECT id FROM chunks WHERE id BETWEEN ?1 AND ?2 ORDER BY id LIMIT ?3)";
    let arguments = [first, last, room];
    tx.prepare_cached(&format!("DELETE FROM terms WHERE rowid IN {some_chunks}"))?.execute(arguments)?;
    let chunks = tx.prepare_cached(&format!("DELETE FROM chunks WHERE id IN {some_chunks}"))?.execute(arguments)?;
    let blocks = tx
        .prepare_cached("DELETE FROM blocks WHERE rowid IN (SELECT rowid FROM blocks WHERE source = ?1 LIMIT ?2)")?
        .execute([source, room / ROWS_A_BLOCK + 1])?;
    let done = chunks as i64 + blocks as i64 * ROWS_A_BLOCK;
    if done < room {
        tx.prepare_cached("UPDATE totals SET chunks = chunks - (SELECT chunks FROM sources WHERE id = ?1)")?
            .execute([source])?;
        tx.prepare_cached("DELETE FROM sources WHERE id = ?1 AND state = 'removed'")?.execute([source])?;
        // The label stays, so that asking for it can be answered. The chunker held headings from the text.
        tx.prepare_cached(
            "UPDATE sources SET bytes = 0, lines = 0, indexed = 0, chunks = 0, chunker = '' WHERE id = ?1",
        )?
        .execute([source])?;
    }
    Ok(done)
}
