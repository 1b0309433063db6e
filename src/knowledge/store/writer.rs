//! Storing a source as it arrives, in bounded memory.

use rusqlite::{Transaction, params};

use super::blocks::{BLOCK_BYTES, Block, Packer};
use super::sources::Json;
use super::{Format, Origin, Result, RunOrigin, Source, State, Store, StoreError, now};

/// Blocks are written this many to a transaction.
const BATCH_BLOCKS: usize = 64;

/// The longest label that a caller may choose, and how much of any other is shown.
pub const LABEL_BYTES: usize = 300;

#[derive(Debug, Clone)]
pub enum Label {
    /// Replaces the source of that label, all at once, when the writer finishes. Until then it cannot be read.
    Exact(String),
    /// A stem such as `execute:shell`, which becomes `execute:shell:12`, with no spaces. What is flushed can be read.
    Unique(String),
}

#[derive(Debug, Clone)]
pub struct NewSource {
    pub label: Label,
    pub session: String,
    pub origin: Origin,
    pub format: Format,
}

/// How a run's output is filed.
#[derive(Debug, Clone, Default)]
pub struct RunLabel {
    /// See [`Label::Unique`].
    pub stem: String,
    pub origin: RunOrigin,
}

impl<T: Into<String>> From<T> for RunLabel {
    fn from(stem: T) -> Self {
        Self { stem: stem.into(), origin: RunOrigin::default() }
    }
}

impl RunLabel {
    pub fn for_session(self, session: &str) -> NewSource {
        let (label, origin) = (Label::Unique(self.stem), Origin::Run(self.origin));
        NewSource { label, session: session.to_owned(), origin, format: Format::Lines }
    }
}

/// Takes text that is already clean and redacted. If it is dropped unfinished, what was flushed under a unique label
/// stays, and a replacement is abandoned.
pub struct SourceWriter {
    store: Store,
    /// Its sizes count the text in `ready` too.
    source: Source,
    /// It is a replacement, and is not complete.
    is_staged: bool,
    newlines: u64,
    packer: Packer,
    pending: String,
    ready: Vec<Block>,
}

impl Store {
    pub fn create(&self, new: NewSource) -> Result<SourceWriter> {
        let at = now();
        let (id, label) = self.write(|tx| {
            let last = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'sources'";
            let last: u32 = tx.prepare_cached(last)?.query_row([], |row| row.get(0))?;
            let (id, label, state) = match &new.label {
                Label::Exact(label) => (last + 1, label.clone(), "staged"),
                Label::Unique(stem) => {
                    let id = self.numbering.next(last);
                    (id, format!("{}:{id}", stem.split_whitespace().collect::<Vec<_>>().join("_")), "open")
                }
            };
            let (origin, format, from_file) = (Json(&new.origin), Json(new.format), new.origin.is_from_file());
            tx.prepare_cached(
                "INSERT INTO sources (id, label, session, origin, state, stored_at, updated_at, chunker, format, from_file)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, '', ?7, ?8)",
            )?
            .execute(params![id, label, new.session, origin, state, at, format, from_file])?;
            Ok((i64::from(id), label))
        })?;
        let source = Source {
            id,
            label,
            session: new.session,
            origin: new.origin,
            format: new.format,
            state: State::Open,
            stored_at: at,
            updated_at: at,
            bytes: 0,
            lines: 0,
            indexed: 0,
            chunks: 0,
        };
        let (packer, is_staged) = (Packer::new()?, matches!(new.label, Label::Exact(_)));
        Ok(SourceWriter {
            store: self.clone(),
            source,
            is_staged,
            newlines: 0,
            packer,
            pending: String::new(),
            ready: Vec::new(),
        })
    }
}

impl SourceWriter {
    pub fn label(&self) -> &str {
        &self.source.label
    }

    /// After an error the stored text is incomplete, and the writer should be dropped.
    pub fn append(&mut self, mut text: &str) -> Result<()> {
        while self.pending.len() + text.len() > BLOCK_BYTES {
            let (head, rest) = text.split_at(text.floor_char_boundary(BLOCK_BYTES - self.pending.len()));
            self.pending.push_str(head);
            text = rest;
            self.pack()?;
            if self.ready.len() >= BATCH_BLOCKS {
                self.commit(|_, _| Ok(()))?;
            }
        }
        self.pending.push_str(text);
        Ok(())
    }

    /// Makes everything appended so far survive a kill.
    pub fn flush(&mut self) -> Result<()> {
        self.pack()?;
        if self.ready.is_empty() { Ok(()) } else { self.commit(|_, _| Ok(())) }
    }

    /// Completes the source. It is indexed later, at the latest by the first search that needs it.
    pub fn finish(mut self) -> Result<Source> {
        self.pack()?;
        self.commit(|tx, source| {
            tx.prepare_cached(
                "UPDATE sources SET state = iif(id = ?1, 'complete', 'removed')
                 WHERE label = ?2 AND (id = ?1 OR state <> 'staged')",
            )?
            .execute(params![source.id, source.label])
            .map(drop)
        })?;
        self.is_staged = false;
        Ok(Source { state: State::Complete, ..self.source.clone() })
    }

    fn pack(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        self.ready.push(self.packer.pack(&self.pending, self.source.bytes, self.newlines)?);
        self.newlines += memchr::memchr_iter(b'\n', self.pending.as_bytes()).count() as u64;
        self.source.bytes += self.pending.len() as u64;
        self.source.lines = self.newlines + u64::from(!self.pending.ends_with('\n'));
        self.pending.clear();
        Ok(())
    }

    fn commit(&mut self, also: impl Fn(&Transaction, &Source) -> rusqlite::Result<()>) -> Result<()> {
        self.source.updated_at = now();
        let source = &self.source;
        let written = self.store.write(|tx| {
            // `stored_at` tells this row from one with the same id in a database that replaced a damaged one.
            let found = tx
                .prepare_cached(
                    "UPDATE sources SET bytes = ?3, lines = ?4, updated_at = ?5
                     WHERE id = ?1 AND stored_at = ?2 AND state IN ('open', 'staged')",
                )?
                .execute([source.id, source.stored_at, source.bytes as i64, source.lines as i64, source.updated_at])?;
            if found == 0 {
                return Ok(false);
            }
            self.ready.iter().try_for_each(|block| block.insert(tx, source.id))?;
            also(tx, source).map(|()| true)
        })?;
        self.ready.clear();
        self.store.note_growth();
        if written { Ok(()) } else { Err(StoreError::Removed(source.label.clone())) }
    }
}

impl Drop for SourceWriter {
    fn drop(&mut self) {
        if self.is_staged
            && let Err(error) = self.store.remove(&self.source)
        {
            tracing::debug!("an abandoned source stays until it goes stale: {error}");
        }
    }
}
