//! Reading for a search. All of it sees the store at one moment, whatever other processes write meanwhile.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use rusqlite::{Connection, OptionalExtension, params};

use super::blocks::text_in;
use super::sources::{COLUMNS, HAS_TEXT, Json, select};
use super::{Result, Source, Store, unsigned};

pub type SqlResult<T> = rusqlite::Result<T>;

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

    /// The ids that the chunks before and after it may have.
    pub fn neighbours(self) -> impl Iterator<Item = Self> {
        [-2, -1, 2, 3].into_iter().map(move |step| Self((self.0 & !1) + step))
    }
}

/// Sources, by their ids.
#[derive(Debug, Clone)]
pub enum SourceSet {
    Only(BTreeSet<i64>),
    AllBut(BTreeSet<i64>),
}

impl SourceSet {
    fn contains(&self, source: i64) -> bool {
        match self {
            Self::Only(sources) => sources.contains(&source),
            Self::AllBut(sources) => !sources.contains(&source),
        }
    }

    /// The lowest and the highest that it may contain. None if it is empty.
    fn bounds(&self) -> Option<(i64, i64)> {
        match self {
            Self::Only(sources) => Some((*sources.first()?, *sources.last()?)),
            Self::AllBut(_) => Some((0, i64::from(i32::MAX) - 1)),
        }
    }
}

/// The chunks that a search may see.
#[derive(Debug, Clone)]
pub struct Scope {
    pub sources: SourceSet,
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
        Self::joined(patterns, " OR ")
    }

    /// None if there are no patterns.
    pub fn all(patterns: impl IntoIterator<Item = Self>) -> Option<Self> {
        Self::joined(patterns, " AND ")
    }

    fn joined(patterns: impl IntoIterator<Item = Self>, operator: &str) -> Option<Self> {
        let patterns: Vec<_> = patterns.into_iter().map(|pattern| pattern.0).collect();
        (!patterns.is_empty()).then(|| Self(format!("({})", patterns.join(operator))))
    }
}

#[derive(Debug, Clone)]
pub struct StoredChunk {
    pub id: ChunkId,
    pub line: u64,
    pub title: String,
    pub text: String,
}

pub struct Snapshot<'a>(&'a Connection);

impl Store {
    /// `work` runs again, on a new database, if this one proves damaged.
    pub fn snapshot<T>(&self, mut work: impl FnMut(&Snapshot) -> SqlResult<T>) -> Result<T> {
        self.read(|db| work(&Snapshot(db)))
    }

    /// The sources with text that is not indexed yet, oldest first.
    pub fn unindexed(&self) -> Result<Vec<Source>> {
        self.snapshot(|snapshot| snapshot.unindexed())
    }
}

impl Snapshot<'_> {
    /// None if its text is gone.
    pub fn source(&self, id: i64) -> SqlResult<Option<Source>> {
        Ok(select(self.0, &format!("WHERE id = ?1 AND {HAS_TEXT}"), [id])?.pop())
    }

    pub fn newest(&self, among: &SourceSet) -> SqlResult<Option<Source>> {
        let Some(bounds) = among.bounds() else { return Ok(None) };
        let sql = format!("SELECT {COLUMNS} FROM sources WHERE id BETWEEN ?1 AND ?2 AND {HAS_TEXT} ORDER BY id DESC");
        let mut select = self.0.prepare_cached(&sql)?;
        let mut sources = select.query_map(bounds, Source::from_row)?;
        sources.find(|source| source.as_ref().map_or(true, |source| among.contains(source.id))).transpose()
    }

    pub fn unindexed(&self) -> SqlResult<Vec<Source>> {
        select(self.0, &format!("INDEXED BY sources_to_index WHERE indexed < bytes AND {HAS_TEXT} ORDER BY id"), [])
    }

    /// The sources that may still have chunks, but were deleted, or last written before `deadline`.
    pub fn withdrawn(&self, deadline: i64) -> SqlResult<BTreeSet<i64>> {
        self.0
            .prepare_cached(
                "SELECT id FROM sources WHERE state IN ('removed', 'expired', 'evicted') AND chunks > 0
                 UNION ALL SELECT id FROM sources WHERE state IN ('open', 'complete') AND updated_at < ?1",
            )?
            .query_map([deadline], |row| row.get(0))?
            .collect()
    }

    pub fn count_chunks_except(&self, sources: &BTreeSet<i64>) -> SqlResult<u64> {
        self.0
            .prepare_cached(
                "SELECT max(0, totals.chunks - (SELECT coalesce(sum(chunks), 0) FROM sources
                 WHERE id IN (SELECT value FROM json_each(?1)))) FROM totals",
            )?
            .query_row([Json(sources)], |row| unsigned(row, 0))
    }

    pub fn count_chunks_from(&self, oldest: ChunkId) -> SqlResult<u64> {
        self.0
            .prepare_cached("SELECT count(*) FROM chunks WHERE id >= ?1")?
            .query_row([oldest.0], |row| unsigned(row, 0))
    }

    /// The newest `most` chunks that match, in the order of their ids.
    pub fn matches(&self, pattern: &Pattern, scope: &Scope, most: usize) -> SqlResult<Vec<ChunkId>> {
        let Some((first, last)) = scope.sources.bounds() else { return Ok(Vec::new()) };
        let (from, to) = (*ChunkId::all_of(first).start(), *ChunkId::all_of(last).end());
        let is_in_scope = |id: &ChunkId| {
            scope.sources.contains(id.source()) && scope.has_code.is_none_or(|code| code == (id.0 & 1 == 1))
        };
        let mut ids: Vec<_> = self
            .0
            .prepare_cached(
                "SELECT rowid FROM terms WHERE terms MATCH ?1 AND rowid BETWEEN ?2 AND ?3 ORDER BY rowid DESC",
            )?
            .query_map(params![pattern.0, from, to], |row| row.get(0).map(ChunkId))?
            .filter(|id| id.as_ref().map_or(true, is_in_scope))
            .take(most)
            .collect::<SqlResult<_>>()?;
        ids.reverse();
        Ok(ids)
    }

    /// The best `most` by BM25 of the chunks `among`, best first.
    pub fn best_matches(&self, pattern: &Pattern, among: &[ChunkId], most: usize) -> SqlResult<Vec<ChunkId>> {
        let ids: Vec<_> = among.iter().map(|id| id.0).collect();
        // The `+` makes the list a filter on one pass. As a key, each id would start the query, and BM25, again.
        self.0
            .prepare_cached(
                "SELECT rowid FROM terms WHERE terms MATCH ?1 AND rowid BETWEEN ?2 AND ?3
                 AND +rowid IN (SELECT value FROM json_each(?4))
                 ORDER BY bm25(terms, 3.0, 1.0), rowid >> 32 DESC, rowid LIMIT ?5",
            )?
            .query_map(params![pattern.0, ids.iter().min(), ids.iter().max(), Json(&ids), most as i64], |row| {
                row.get(0).map(ChunkId)
            })?
            .collect()
    }

    /// In the order given.
    pub fn chunks(&self, ids: &[ChunkId]) -> SqlResult<Vec<StoredChunk>> {
        let mut select = self.0.prepare_cached("SELECT start, bytes, line, title FROM chunks WHERE id = ?1")?;
        let mut chunks = Vec::new();
        for &id in ids {
            let columns =
                |row: &rusqlite::Row| Ok((unsigned(row, 0)?, unsigned(row, 1)?, unsigned(row, 2)?, row.get(3)?));
            if let Some((start, bytes, line, title)) = select.query_row([id.0], columns).optional()?
                && let Some(text) = text_in(self.0, id.source(), start..start + bytes)?
            {
                chunks.push(StoredChunk { id, line, title, text });
            }
        }
        Ok(chunks)
    }

    /// Indexed terms of any source that start with `prefix`, with the number of chunks that hold each.
    pub fn terms_starting(&self, prefix: &str, most: u32) -> SqlResult<Vec<(String, u64)>> {
        self.0
            .prepare_cached("SELECT term, doc FROM vocabulary WHERE term >= ?1 AND term <= ?2 LIMIT ?3")?
            .query_map(params![prefix, format!("{prefix}{}", char::MAX), most], |row| {
                Ok((row.get(0)?, unsigned(row, 1)?))
            })?
            .collect()
    }
}
