//! Deleting sources. A change of state hides one at once; its rows then go in short transactions.

use std::time::Duration;

use rusqlite::{OptionalExtension, Transaction, params};

use super::database::empty_log;
use super::matching::ChunkId;
use super::sources::Json;
use super::{Result, Source, Store, StoreError, unsigned};

/// Long enough for a writer that polls the lock to take it.
pub(super) const PAUSE: Duration = Duration::from_millis(2);
const CHUNKS_A_STEP: i64 = 1000;
const BLOCKS_A_STEP: i64 = 256;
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
            Err(StoreError::Full | StoreError::Disk(_)) => self.database.discard().map(|()| Purged {
                sources: sources.len() as u64,
                bytes: sources.iter().map(|source| source.bytes).sum(),
                events: 0,
            }),
            purged => purged,
        }
    }

    fn purge_rows(&self, what: Purge) -> Result<Purged> {
        let events = match what {
            Purge::Project => self.delete_agent_sessions(None)?,
            Purge::Session(session) => self.delete_agent_sessions(Some(session))?,
            Purge::Sources(_) => 0,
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
            if everything {
                tx.execute_batch("INSERT INTO terms (terms) VALUES ('delete-all'); DELETE FROM chunks")?;
            }
            Ok(Purged { sources, bytes, events })
        })?;
        self.sweep()?;
        // The first merge may only finish one that had already copied the deleted rows.
        self.merge_index()?;
        self.merge_index()?;
        // Only a rewrite is sure to leave no copy of a row in the unused part of a page.
        let is_clean = self.database.with_connection(|db| db.execute_batch("VACUUM").and_then(|()| empty_log(db)))?;
        if is_clean { Ok(purged) } else { Err(StoreError::Busy) }
    }

    /// Deletes the rows of hidden sources. Returns whether there were any.
    pub(super) fn sweep(&self) -> Result<bool> {
        let next = "SELECT id FROM sources WHERE state = 'removed' OR (state IN ('expired', 'evicted') AND bytes > 0)";
        let mut swept = false;
        while let Some(source) = self.read(|db| db.prepare_cached(next)?.query_row([], |row| row.get(0)).optional())? {
            self.in_steps(|tx| delete_some(tx, source))?;
            swept = true;
        }
        Ok(swept)
    }

    /// FTS5 only marks a deleted row; its terms stay until the segments that hold them are merged.
    pub(super) fn merge_index(&self) -> Result<()> {
        // A negative count starts a merge of all segments, and a positive one carries it on.
        let mut pages = -PAGES_A_STEP;
        self.in_steps(|tx| {
            let before = tx.total_changes();
            tx.execute("INSERT INTO terms (terms, rank) VALUES ('merge', ?1)", [pages])?;
            pages = PAGES_A_STEP;
            Ok(tx.total_changes() - before >= 2)
        })
    }

    /// Gives free pages back to the file system.
    pub(super) fn shrink(&self) -> Result<()> {
        self.in_steps(|tx| {
            let mut vacuum = tx.prepare(&format!("PRAGMA incremental_vacuum({PAGES_A_STEP})"))?;
            // It yields a row for each page it frees.
            let freed = vacuum.query_map([], |_| Ok(1))?.sum::<rusqlite::Result<i64>>()?;
            Ok(freed == PAGES_A_STEP)
        })
    }

    /// Repeats `step` while it says that more is left.
    fn in_steps(&self, mut step: impl FnMut(&Transaction) -> rusqlite::Result<bool>) -> Result<()> {
        while self.write(&mut step)? {
            std::thread::sleep(PAUSE);
        }
        Ok(())
    }
}

fn delete_some(tx: &Transaction, source: i64) -> rusqlite::Result<bool> {
    let (first, last) = ChunkId::all_of(source).into_inner();
    let some_chunks = "(SELECT id FROM chunks WHERE id BETWEEN ?1 AND ?2 ORDER BY id LIMIT ?3)";
    let arguments = [first, last, CHUNKS_A_STEP];
    tx.prepare_cached(&format!("DELETE FROM terms WHERE rowid IN {some_chunks}"))?.execute(arguments)?;
    let chunks = tx.prepare_cached(&format!("DELETE FROM chunks WHERE id IN {some_chunks}"))?.execute(arguments)?;
    let blocks = tx
        .prepare_cached("DELETE FROM blocks WHERE rowid IN (SELECT rowid FROM blocks WHERE source = ?1 LIMIT ?2)")?
        .execute([source, BLOCKS_A_STEP])?;
    if chunks as i64 == CHUNKS_A_STEP || blocks as i64 == BLOCKS_A_STEP {
        return Ok(true);
    }
    tx.execute("DELETE FROM sources WHERE id = ?1 AND state = 'removed'", [source])?;
    // The label stays, so that asking for it can be answered. The chunker held headings from the text.
    tx.execute(
        "UPDATE sources SET bytes = 0, lines = 0, indexed = 0, chunks = 0, chunker = '' WHERE id = ?1",
        [source],
    )?;
    Ok(false)
}
