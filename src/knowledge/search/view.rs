//! What one search sees: the sources it may show, brought up to date, in one snapshot of the store.
//!
//! A search of everything names the sources that it leaves out, not those it takes in, so its cost does not grow with
//! their number.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use crate::knowledge::Library;
use crate::knowledge::catalog::Catalog;
use crate::knowledge::index::{is_fresh, refresh};
use crate::knowledge::store::{
    ChunkId, Pattern, Retention, Scope, Snapshot, Source, SourceSet, SqlResult, State, StoreError, StoredChunk, now,
};
use crate::output::clip;

/// Each search checks this many files for changes, the last stored. An older one is checked when it has a match.
const FILES_CHECKED: usize = 10_000;
/// A run that wrote this recently is still going. A search waits for only this much of its output to be indexed.
const RUNNING_MS: i64 = 60_000;
const RUNNING_BACKLOG_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, Copy)]
pub enum Within<'a> {
    Everything,
    /// A label or a part of one, as the caller typed it.
    Filter(&'a str),
    /// Exactly these labels.
    Labels(&'a [String]),
}

/// The sources to search, once changed files are stored again and all text is indexed.
#[derive(Default)]
pub struct Selection {
    /// None for everything.
    named: Option<Vec<Source>>,
    left_out: BTreeSet<i64>,
    /// The sources that had text to index.
    caught_up: HashSet<i64>,
    /// Files with a lower id have not been checked for changes, unless they are in `rechecked`.
    checked_from: i64,
    rechecked: HashSet<i64>,
    /// What was not searched, and why.
    pub notes: Vec<String>,
}

impl Selection {
    /// `suspects` are sources that an earlier attempt found changed or hidden.
    pub fn prepare(library: &Library, within: Within, suspects: &[Source]) -> anyhow::Result<Self> {
        let named = match within {
            Within::Everything => None,
            Within::Filter(filter) => Some(Catalog::for_filter(library, filter)?.to_search(filter)?),
            Within::Labels(labels) => Some(Catalog::labelled(library, labels)?.all()?),
        };
        let mut selection = Self { named: named.clone(), ..Self::default() };
        let backlog = match named {
            Some(named) => named,
            None => {
                selection.check_files(library, suspects)?;
                selection.backlog(library)?
            }
        };
        if let Err(error) = library.catch_up(&backlog, |_, _| {}) {
            selection.note_failure(error)?;
        }
        Ok(selection)
    }

    fn check_files(&mut self, library: &Library, suspects: &[Source]) -> anyhow::Result<()> {
        let recent = library.store.latest_from_files(FILES_CHECKED + 1)?;
        if let Some(unchecked) = recent.get(FILES_CHECKED) {
            self.checked_from = unchecked.id + 1;
            self.notes.push(format!(
                "Only the last {FILES_CHECKED} files stored, and those shown, were checked for changes. Give `source` \
                 to check others."
            ));
        }
        self.rechecked.extend(suspects.iter().map(|source| source.id));
        let deadline = Retention::of(&library.policy).deadline();
        for source in recent.iter().take(FILES_CHECKED).chain(suspects) {
            let may_serve = source.updated_at >= deadline && library.may_serve(source);
            if may_serve && is_fresh(source) {
                continue;
            }
            self.left_out.insert(source.id);
            if may_serve && let Err(error) = refresh(library, [source].into_iter()) {
                self.note_failure(error)?;
            }
        }
        Ok(())
    }

    fn backlog(&mut self, library: &Library) -> anyhow::Result<Vec<Source>> {
        let mut backlog = library.store.unindexed()?;
        self.caught_up.extend(backlog.iter().map(|source| source.id));
        self.left_out.extend(backlog.iter().filter(|source| !library.may_serve(source)).map(|source| source.id));
        let deadline = Retention::of(&library.policy).deadline();
        backlog.retain(|source| source.updated_at >= deadline && !self.left_out.contains(&source.id));
        let is_flooding = |source: &Source| {
            let is_running = source.state == State::Open && now() - source.updated_at < RUNNING_MS;
            is_running && source.bytes - source.indexed > RUNNING_BACKLOG_BYTES
        };
        let (flooding, backlog): (Vec<_>, Vec<_>) = backlog.into_iter().partition(is_flooding);
        if !flooding.is_empty() {
            self.left_out.extend(flooding.iter().map(|source| source.id));
            let labels = flooding.iter().map(|source| source.label.as_str()).collect::<Vec<_>>().join(", ");
            let labels = clip(&labels, 200);
            self.notes.push(format!("Not searched, as still running: {labels}. Give one as `source` to search it."));
        }
        Ok(backlog)
    }

    /// A store that cannot be written can still be searched.
    fn note_failure(&mut self, error: anyhow::Error) -> anyhow::Result<()> {
        let Some(cause @ (StoreError::Full | StoreError::Disk(_) | StoreError::Busy)) = error.downcast_ref() else {
            return Err(error);
        };
        let note = format!("Some text was not searched, as it could not be indexed: {cause}");
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
        Ok(())
    }
}

/// A chunk with its source.
#[derive(Clone)]
pub struct Found {
    pub chunk: StoredChunk,
    pub source: Rc<Source>,
}

pub struct View<'a> {
    library: &'a Library<'a>,
    selection: &'a Selection,
    snapshot: &'a Snapshot<'a>,
    scope: Scope,
    /// How many chunks are in view.
    pub chunk_count: u64,
    pub newest: Option<Source>,
    /// Another writer added or replaced a source after the selection was made, so text is missing from the view.
    pub is_outdated: bool,
    /// None for one that may not be shown.
    sources: RefCell<HashMap<i64, Option<Rc<Source>>>>,
    suspects: RefCell<Vec<Source>>,
}

impl<'a> View<'a> {
    pub fn open(
        library: &'a Library,
        selection: &'a Selection,
        snapshot: &'a Snapshot,
        has_code: Option<bool>,
    ) -> SqlResult<Self> {
        let (sources, chunk_count, is_outdated);
        if let Some(named) = &selection.named {
            let present: Vec<_> = named.iter().map(|source| snapshot.source(source.id)).collect::<SqlResult<_>>()?;
            is_outdated = present.iter().any(Option::is_none);
            chunk_count = present.iter().flatten().map(|source| source.chunks).sum();
            sources = SourceSet::Only(present.iter().flatten().map(|source| source.id).collect());
        } else {
            let mut left_out = snapshot.withdrawn(Retention::of(&library.policy).deadline())?;
            left_out.extend(&selection.left_out);
            is_outdated = snapshot.unindexed()?.iter().any(|source| !selection.caught_up.contains(&source.id));
            chunk_count = snapshot.count_chunks_except(&left_out)?;
            sources = SourceSet::AllBut(left_out);
        }
        let newest = snapshot.newest(&sources)?;
        let (scope, sources, suspects) = (Scope { sources, has_code }, RefCell::default(), RefCell::default());
        Ok(Self { library, selection, snapshot, scope, chunk_count, newest, is_outdated, sources, suspects })
    }

    /// The newest `most` chunks that match, in the order of their ids.
    pub fn matches(&self, pattern: &Pattern, most: usize) -> SqlResult<Vec<ChunkId>> {
        self.snapshot.matches(pattern, &self.scope, most)
    }

    /// How many chunks of the whole store are this one or newer.
    pub fn count_chunks_from(&self, oldest: ChunkId) -> SqlResult<u64> {
        self.snapshot.count_chunks_from(oldest)
    }

    pub fn best_matches(&self, pattern: &Pattern, among: &[ChunkId], most: usize) -> SqlResult<Vec<ChunkId>> {
        self.snapshot.best_matches(pattern, among, most)
    }

    /// These come from the whole store, so a term may be shown only once it has been seen in a chunk.
    pub fn terms_starting(&self, prefix: &str, most: u32) -> SqlResult<Vec<(String, u64)>> {
        self.snapshot.terms_starting(prefix, most)
    }

    /// The only way to stored text. It leaves out what the policy hides and what a file no longer says.
    pub fn chunks(&self, ids: &[ChunkId]) -> SqlResult<Vec<Found>> {
        let mut found = Vec::new();
        for chunk in self.snapshot.chunks(ids)? {
            found.extend(self.source(chunk.id.source())?.map(|source| Found { chunk, source }));
        }
        Ok(found)
    }

    fn source(&self, id: i64) -> SqlResult<Option<Rc<Source>>> {
        if let Some(known) = self.sources.borrow().get(&id) {
            return Ok(known.clone());
        }
        let mut source = self.snapshot.source(id)?;
        let is_checked = id >= self.selection.checked_from || self.selection.rechecked.contains(&id);
        let is_suspect = |source: &mut Source| !self.library.may_serve(source) || !(is_checked || is_fresh(source));
        self.suspects.borrow_mut().extend(source.take_if(is_suspect));
        Ok(self.sources.borrow_mut().entry(id).or_insert(source.map(Rc::new)).clone())
    }

    /// The sources that had matches, but proved to be changed or hidden.
    pub fn into_suspects(self) -> Vec<Source> {
        self.suspects.into_inner()
    }
}
