//! Turning stored text into chunks and terms, a batch at a time.
//!
//! A batch is prepared with no lock held and written only if the source's `indexed` offset has not moved, so any number
//! of threads and processes may work on one source.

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

struct Backlog {
    start: u64,
    text: String,
    is_last: bool,
    position: u64,
    chunker: Chunker,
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
        let (mut analyzer, mut prepared) = (Analyzer::default(), None);
        while done < source.bytes && proceed(done) {
            turn.report(done);
            let mut prepare = |mut backlog: Backlog| {
                let rows = backlog.cut(source, &mut analyzer);
                (backlog, rows)
            };
            if prepared.is_none() {
                prepared = self.read(|db| Backlog::read(db, source))?.map(&mut prepare);
            }
            let Some((backlog, rows)) = prepared.take() else { break };
            let write = || self.write(|tx| backlog.write(tx, source, &rows)).inspect(|_| self.note_growth());
            if backlog.is_last {
                done = write()?;
                continue;
            }
            // The next batch is prepared while this one is written. It is of no use if another indexer got ahead.
            let next = self.read(|db| backlog.following(db, source, &rows))?;
            let (written, next) = std::thread::scope(|scope| {
                let preparing = std::thread::Builder::new().spawn_scoped(scope, || next.map(prepare));
                (write(), preparing.ok().and_then(|thread| thread.join().ok()).flatten())
            });
            done = written?;
            prepared = next.filter(|(next, _)| next.start == done);
            std::thread::sleep(PAUSE);
        }
        Ok(())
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
                let start = unsigned(row, 0)?;
                let chunker = if start == 0 { Chunker::new(source.format) } else { row.get::<_, Json<_>>(2)?.0 };
                Ok((start, unsigned(row, 1)?, chunker))
            })
            .optional()?;
        let Some((start, position, chunker)) = progress else { return Ok(None) };
        Self::at(db, source, start, position, chunker)
    }

    /// What comes after this batch, once it has been cut into `rows`.
    fn following(&self, db: &Connection, source: &Source, rows: &[Row]) -> rusqlite::Result<Option<Self>> {
        let start = self.start + rows.iter().map(|row| row.chunk.bytes as u64).sum::<u64>();
        Self::at(db, source, start, self.position + rows.len() as u64, self.chunker.clone())
    }

    fn at(
        db: &Connection,
        source: &Source,
        start: u64,
        position: u64,
        chunker: Chunker,
    ) -> rusqlite::Result<Option<Self>> {
        let end = source.bytes.min(start + BATCH_BYTES);
        let text = text_in(db, source.id, start..end)?;
        Ok(text.map(|text| Self { start, text, is_last: end == source.bytes, position, chunker }))
    }

    fn cut(&mut self, source: &Source, analyzer: &mut Analyzer) -> Vec<Row> {
        let mut rows = Vec::new();
        let mut rest = self.text.as_str();
        while rest.len() > if self.is_last { 0 } else { LOOKAHEAD } {
            let mut chunk = self.chunker.take(rest);
            let mut title_terms = analyzer.for_index(&chunk.title);
            // Once is enough for the source to be found by its name.
            if self.start == 0 && rows.is_empty() {
                title_terms += &analyzer.for_index(source.name());
                if chunk.title.is_empty() {
                    source.name().clone_into(&mut chunk.title);
                }
            }
            let text;
            (text, rest) = rest.split_at(chunk.bytes);
            rows.push(Row { title_terms, body_terms: analyzer.for_index(text), chunk });
        }
        rows
    }

    /// Returns the offset up to which the source is now known to be indexed.
    fn write(&self, tx: &Transaction, source: &Source, rows: &[Row]) -> rusqlite::Result<u64> {
        let mut start = self.start as i64;
        let end = start + rows.iter().map(|row| row.chunk.bytes as i64).sum::<i64>();
        let claimed = tx
            .prepare_cached(
                "UPDATE sources SET indexed = ?4, chunks = chunks + ?5, chunker = ?6
                 WHERE id = ?1 AND stored_at = ?2 AND indexed = ?3 AND state IN ('open', 'complete')",
            )?
            .execute(params![source.id, source.stored_at, start, end, rows.len() as i64, Json(&self.chunker)])?;
        if claimed == 0 {
            return Ok(self.start);
        }
        tx.prepare_cached("UPDATE totals SET chunks = chunks + ?1")?.execute([rows.len() as i64])?;
        let mut add_chunk = tx.prepare_cached("INSERT INTO chunks VALUES (?1, ?2, ?3, ?4, ?5)")?;
        let mut add_terms = tx.prepare_cached("INSERT INTO terms (rowid, title, body) VALUES (?1, ?2, ?3)")?;
        for (position, Row { chunk, title_terms, body_terms }) in (self.position..).zip(rows) {
            let id = ChunkId::new(source.id, position, chunk.has_code).0;
            add_chunk.execute(params![id, start, chunk.bytes as i64, chunk.line as i64, chunk.title])?;
            add_terms.execute(params![id, title_terms, body_terms])?;
            start += chunk.bytes as i64;
        }
        Ok(end as u64)
    }
}
