//! Finding chunks by their terms.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use rusqlite::{OptionalExtension, params};

use super::blocks::text_in;
use super::sources::Json;
use super::{Result, Store, unsigned};

/// A chunk's row id says which source it belongs to and whether it holds code, so that filters need no join.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChunkId(pub(super) i64);

impl ChunkId {
    pub(super) fn new(source: i64, position: u64, has_code: bool) -> Self {
        Self(source << 32 | (position as i64) << 1 | i64::from(has_code))
    }

    pub(super) fn all_of(source: i64) -> RangeInclusive<i64> {
        source << 32..=((source + 1) << 32) - 1
    }

    pub fn source(self) -> i64 {
        self.0 >> 32
    }
}

/// The chunks that a search may see.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    pub sources: BTreeSet<i64>,
    /// Only chunks with code, or only those without.
    pub has_code: Option<bool>,
}

/// An FTS5 query, built only from quoted terms so that no input is a syntax error.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pattern(pub(super) String);

impl Pattern {
    /// One term, or several with spaces between that must occur in that order.
    pub fn phrase(terms: &str) -> Self {
        Self(format!("\"{}\"", terms.replace(['"', '\0'], " ")))
    }

    /// None if there are no patterns.
    pub fn any(patterns: impl IntoIterator<Item = Self>) -> Option<Self> {
        let patterns: Vec<_> = patterns.into_iter().map(|pattern| pattern.0).collect();
        (!patterns.is_empty()).then(|| Self(format!("({})", patterns.join(" OR "))))
    }
}

#[derive(Debug, Clone)]
pub struct StoredChunk {
    pub id: ChunkId,
    pub line: u64,
    pub title: String,
    pub text: String,
}

impl Store {
    /// Every chunk that matches, in order.
    pub fn matches(&self, pattern: &Pattern, scope: &Scope) -> Result<Vec<ChunkId>> {
        let (Some(&first), Some(&last)) = (scope.sources.first(), scope.sources.last()) else {
            return Ok(Vec::new());
        };
        let (from, to) = (*ChunkId::all_of(first).start(), *ChunkId::all_of(last).end());
        let mut ids: Vec<ChunkId> = self.read(|db| {
            db.prepare_cached(
                "SELECT rowid FROM terms WHERE terms MATCH ?1 AND rowid BETWEEN ?2 AND ?3 ORDER BY rowid",
            )?
            .query_map(params![pattern.0, from, to], |row| row.get(0).map(ChunkId))?
            .collect()
        })?;
        ids.retain(|id| {
            scope.sources.contains(&id.source()) && scope.has_code.is_none_or(|code| code == (id.0 & 1 == 1))
        });
        Ok(ids)
    }

    /// The best `limit` by BM25 of the chunks `among`, best first.
    pub fn best_matches(&self, pattern: &Pattern, among: &[ChunkId], limit: usize) -> Result<Vec<ChunkId>> {
        let ids: Vec<_> = among.iter().map(|id| id.0).collect();
        self.read(|db| {
            // The `+` makes the list a filter on one pass. As a key, each id would start the query, and BM25, again.
            db.prepare_cached(
                "SELECT rowid FROM terms WHERE terms MATCH ?1 AND rowid BETWEEN ?2 AND ?3
                 AND +rowid IN (SELECT value FROM json_each(?4))
                 ORDER BY bm25(terms, 3.0, 1.0), rowid >> 32 DESC, rowid LIMIT ?5",
            )?
            .query_map(params![pattern.0, ids.iter().min(), ids.iter().max(), Json(&ids), limit as i64], |row| {
                row.get(0).map(ChunkId)
            })?
            .collect()
        })
    }

    /// In the order given, without any that have been deleted meanwhile.
    pub fn chunks(&self, ids: &[ChunkId]) -> Result<Vec<StoredChunk>> {
        self.read(|db| {
            let mut select = db.prepare_cached("SELECT start, bytes, line, title FROM chunks WHERE id = ?1")?;
            let mut chunks = Vec::new();
            for &id in ids {
                let columns =
                    |row: &rusqlite::Row| Ok((unsigned(row, 0)?, unsigned(row, 1)?, unsigned(row, 2)?, row.get(3)?));
                if let Some((start, bytes, line, title)) = select.query_row([id.0], columns).optional()?
                    && let Some(text) = text_in(db, id.source(), start..start + bytes)?
                {
                    chunks.push(StoredChunk { id, line, title, text });
                }
            }
            Ok(chunks)
        })
    }

    /// Indexed terms that start with `prefix`, with the number of chunks that hold each. They come from every source,
    /// so a caller must check one against its scope before it shows it.
    pub fn terms_starting(&self, prefix: &str, limit: u32) -> Result<Vec<(String, u64)>> {
        self.read(|db| {
            db.prepare_cached("SELECT term, doc FROM vocabulary WHERE term >= ?1 AND term <= ?2 LIMIT ?3")?
                .query_map(params![prefix, format!("{prefix}{}", char::MAX), limit], |row| {
                    Ok((row.get(0)?, unsigned(row, 1)?))
                })?
                .collect()
        })
    }
}
