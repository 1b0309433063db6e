//! Turning stored text into chunks and terms, a batch at a time.
//!
//! A batch is prepared with no lock held and written only if the source's `indexed` offset has not moved, so any number
//! of threads and processes may work on one source.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::Builder;

use rusqlite::{Connection, OptionalExtension, Transaction, params};

use super::blocks::text_in;
use super::removal::PAUSE;
use super::snapshot::ChunkId;
use super::sources::Json;
use super::{Result, Source, Store, unsigned};
use crate::knowledge::chunk::{Chunk, Chunker, LOOKAHEAD};
use crate::output::terms::Analyzer;

/// Holds the write lock for about 30 ms.
const BATCH_BYTES: u64 = 1 << 20;

/// How far a source has been cut.
#[derive(Clone)]
struct Place {
    offset: u64,
    chunks: u64,
    chunker: Chunker,
}

struct Backlog {
    start: Place,
    text: String,
    is_last: bool,
}

struct Batch {
    start: u64,
    chunks_before: u64,
    rows: Vec<Row>,
    next: Place,
}

struct Row {
    chunk: Chunk,
    title_terms: String,
    body_terms: String,
}

impl Store {
    /// Indexes `source` as far as it went when it was looked up. Before each batch `proceed` is told how many bytes are
    /// done, and may stop the work.
    pub fn index(&self, source: &Source, mut proceed: impl FnMut(u64) -> bool) -> Result<()> {
        let mut done = source.indexed;
        let turn = loop {
            if done >= source.bytes || !proceed(done) {
                return Ok(());
            }
            match self.turns.take_or_wait(source.id) {
                Ok(turn) => break turn,
                Err(progress) => done = done.max(progress),
            }
        };
        let mut analyzer = Analyzer::default();
        let mut goes_on = |done| {
            turn.report(done);
            done < source.bytes && proceed(done)
        };
        while goes_on(done) {
            let Some(backlog) = self.read(|db| Backlog::read(db, source))? else { break };
            let first = backlog.cut(source, &mut analyzer);
            match self.write_from(source, first, &mut analyzer, &mut goes_on)? {
                Continue(reached) => done = reached,
                Break(()) => break,
            }
        }
        Ok(())
    }

    /// Writes batches while one thread prepares the next, and another syncs a long log. Breaks if `goes_on` says so.
    fn write_from(
        &self,
        source: &Source,
        first: Batch,
        analyzer: &mut Analyzer,
        mut goes_on: impl FnMut(u64) -> bool,
    ) -> Result<ControlFlow<(), u64>> {
        // Most sources are one batch, and need no threads.
        if first.next.offset == source.bytes {
            return self.write_batch(source, &first).map(Continue);
        }
        std::thread::scope(|scope| {
            let ((prepared, following), (written, to_sync)) = (sync_channel(1), sync_channel(1));
            let (next, mut done) = (first.next.clone(), first.start);
            // If these threads fail, the caller prepares each batch, and so meets the cause.
            drop(Builder::new().spawn_scoped(scope, move || self.prepare_batches(source, next, analyzer, &prepared)));
            drop(Builder::new().spawn_scoped(scope, move || to_sync.iter().for_each(|()| self.database.relieve_log())));
            for batch in [first].into_iter().chain(following) {
                done = self.write_batch(source, &batch)?;
                // If another indexer got ahead, the batches that follow are of no use.
                if done != batch.next.offset || done == source.bytes {
                    break;
                }
                let _ = written.try_send(());
                std::thread::sleep(PAUSE);
                if !goes_on(done) {
                    return Ok(Break(()));
                }
            }
            Ok(Continue(done))
        })
    }

    fn prepare_batches(&self, source: &Source, mut at: Place, analyzer: &mut Analyzer, batches: &SyncSender<Batch>) {
        while at.offset < source.bytes
            && let Ok(Some(backlog)) = self.read(|db| Backlog::at(db, source, at.clone()))
        {
            let batch = backlog.cut(source, analyzer);
            at = batch.next.clone();
            if batches.send(batch).is_err() {
                break;
            }
        }
    }

    /// Returns the offset up to which the source is now known to be indexed.
    fn write_batch(&self, source: &Source, batch: &Batch) -> Result<u64> {
        self.write(|tx| batch.write(tx, source)).inspect(|_| self.note_growth())
    }
}

impl Backlog {
    /// None if nothing is left to do.
    fn read(db: &Connection, source: &Source) -> rusqlite::Result<Option<Self>> {
        let progress = db
            .prepare_cached(
                "SELECT indexed, chunks, chunker FROM sources
                 WHERE id = ?1 AND stored_at = ?2 AND indexed < ?3 AND state IN ('open', 'complete')",
            )?
            .query_row([source.id, source.stored_at, source.bytes as i64], |row| {
                let offset = unsigned(row, 0)?;
                let chunker = if offset == 0 { Chunker::new(source.format) } else { row.get::<_, Json<_>>(2)?.0 };
                Ok(Place { offset, chunks: unsigned(row, 1)?, chunker })
            })
            .optional()?;
        progress.map_or(Ok(None), |start| Self::at(db, source, start))
    }

    fn at(db: &Connection, source: &Source, start: Place) -> rusqlite::Result<Option<Self>> {
        let end = source.bytes.min(start.offset + BATCH_BYTES);
        let text = text_in(db, source.id, start.offset..end)?;
        Ok(text.map(|text| Self { start, text, is_last: end == source.bytes }))
    }

    fn cut(self, source: &Source, analyzer: &mut Analyzer) -> Batch {
        let (Place { offset: start, chunks, mut chunker }, mut rows) = (self.start, Vec::new());
        let mut rest = self.text.as_str();
        while rest.len() > if self.is_last { 0 } else { LOOKAHEAD } {
            let mut chunk = chunker.take(rest);
            let mut title_terms = analyzer.for_index(&chunk.title);
            // Once is enough for the source to be found by its name.
            if start == 0 && rows.is_empty() {
                title_terms += &analyzer.for_index(source.name());
                if chunk.title.is_empty() {
                    source.name().clone_into(&mut chunk.title);
                }
            }
            let text;
            (text, rest) = rest.split_at(chunk.bytes);
            rows.push(Row { title_terms, body_terms: analyzer.for_index(text), chunk });
        }
        let offset = start + (self.text.len() - rest.len()) as u64;
        Batch {
            start,
            chunks_before: chunks,
            next: Place { offset, chunks: chunks + rows.len() as u64, chunker },
            rows,
        }
    }
}

impl Batch {
    fn write(&self, tx: &Transaction, source: &Source) -> rusqlite::Result<u64> {
        let (Self { rows, next, .. }, mut start, end) = (self, self.start as i64, self.next.offset as i64);
        let claimed = tx
            .prepare_cached(
                "UPDATE sources SET indexed = ?4, chunks = chunks + ?5, chunker = ?6
                 WHERE id = ?1 AND stored_at = ?2 AND indexed = ?3 AND state IN ('open', 'complete')",
            )?
            .execute(params![source.id, source.stored_at, start, end, rows.len() as i64, Json(&next.chunker)])?;
        if claimed == 0 {
            return Ok(self.start);
        }
        tx.prepare_cached("UPDATE totals SET chunks = chunks + ?1")?.execute([rows.len() as i64])?;
        let mut add_chunk = tx.prepare_cached("INSERT INTO chunks VALUES (?1, ?2, ?3, ?4, ?5)")?;
        let mut add_terms = tx.prepare_cached("INSERT INTO terms (rowid, title, body) VALUES (?1, ?2, ?3)")?;
        for (position, Row { chunk, title_terms, body_terms }) in (self.chunks_before..).zip(rows) {
            let id = ChunkId::new(source.id, position, chunk.has_code).0;
            add_chunk.execute(params![id, start, chunk.bytes as i64, chunk.line as i64, chunk.title])?;
            add_terms.execute(params![id, title_terms, body_terms])?;
            start += chunk.bytes as i64;
        }
        Ok(next.offset)
    }
}
