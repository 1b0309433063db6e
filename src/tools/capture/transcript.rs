//! The merged text of a run: held while it is small, then streamed to the store and the digester alike.

use std::sync::Arc;

use super::{INLINE_LIMIT, Stream};
use crate::knowledge::store::{RunLabel, SourceWriter, StoreError};
use crate::output::Digester;
use crate::tools::{Call, Session, Workspace};

pub struct Transcript {
    workspace: Arc<Workspace>,
    session: Arc<Session>,
    label: RunLabel,
    intent: Option<String>,
    held: Vec<(Stream, String)>,
    held_bytes: usize,
    mid_line: Option<Stream>,
    sink: Option<Box<Sink>>,
}

struct Sink {
    digester: Digester,
    /// The digest goes on when the store fails.
    storage: Storage,
    whole_lines: u64,
    mid_line: Option<Stream>,
}

enum Storage {
    Writing(Box<SourceWriter>),
    Complete { label: String },
    Failed { problem: String },
}

impl Transcript {
    pub fn new(call: &Call, label: RunLabel, intent: Option<String>) -> Self {
        let (workspace, session) = (call.workspace.clone(), call.session.clone());
        Self { workspace, session, label, intent, held: Vec::new(), held_bytes: 0, mid_line: None, sink: None }
    }

    /// The stream whose last line has not ended.
    pub fn mid_line(&self) -> Option<Stream> {
        self.mid_line
    }

    pub fn append(&mut self, stream: Stream, text: &str) {
        if text.is_empty() {
            return;
        }
        self.mid_line = (!text.ends_with('\n')).then_some(stream);
        self.held_bytes = self.held_bytes.saturating_add(text.len());
        if self.has_begun() || self.held_bytes > INLINE_LIMIT {
            self.sink().write(stream, text);
        } else {
            self.held.push((stream, text.to_string()));
        }
    }

    /// For when the reply holds all of stdout. It has no effect once storing has begun.
    pub fn leave_out_stdout(&mut self) {
        self.held.retain(|(stream, _)| *stream == Stream::Stderr);
    }

    pub fn has_begun(&self) -> bool {
        self.sink.is_some()
    }

    pub fn flush(&mut self) {
        self.sink().storage.apply(SourceWriter::flush);
    }

    /// How many lines have ended since storing began.
    pub fn whole_lines(&self) -> u64 {
        self.sink.as_ref().map_or(0, |sink| sink.whole_lines)
    }

    /// Later digests are of what follows.
    pub fn start_afresh(&mut self) {
        let digester = Digester::new(self.intent.as_deref(), None);
        let sink = self.sink();
        sink.digester = digester.after_lines(sink.whole_lines);
    }

    pub fn finish(&mut self) {
        let storage = &mut self.sink().storage;
        *storage = match std::mem::replace(storage, Storage::Failed { problem: String::new() }) {
            Storage::Writing(writer) => {
                writer.finish().map_or_else(Storage::failed, |source| Storage::Complete { label: source.label })
            }
            ended => ended,
        };
    }

    /// The source's label, or why there is none.
    pub fn label(&self) -> Result<&str, &str> {
        match self.sink.as_ref().map(|sink| &sink.storage) {
            Some(Storage::Writing(writer)) => Ok(writer.label()),
            Some(Storage::Complete { label }) => Ok(label),
            Some(Storage::Failed { problem }) => Err(problem),
            None => Err("it is small"),
        }
    }

    /// The digest of what has been flushed or finished.
    pub fn digest(&self, heading: &str, failed: bool, budget: usize) -> String {
        self.sink.as_ref().map(|sink| sink.digester.render(heading, failed, budget)).unwrap_or_default()
    }

    fn sink(&mut self) -> &mut Sink {
        self.sink.get_or_insert_with(|| {
            let source = self.label.clone().for_session(&self.session.id);
            let writer = self.workspace.store().and_then(|store| store.create(source));
            let storage = writer.map_or_else(Storage::failed, |writer| Storage::Writing(Box::new(writer)));
            let mut sink =
                Sink { digester: Digester::new(self.intent.as_deref(), None), storage, whole_lines: 0, mid_line: None };
            self.held.drain(..).for_each(|(stream, text)| sink.write(stream, &text));
            Box::new(sink)
        })
    }
}

impl Sink {
    fn write(&mut self, stream: Stream, text: &str) {
        if let Some(other) = self.mid_line.filter(|open| *open != stream) {
            self.write(other, "\n");
        }
        self.mid_line = (!text.ends_with('\n')).then_some(stream);
        self.whole_lines += memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64;
        self.storage.apply(|writer| writer.append(text));
        match stream {
            Stream::Stdout => self.digester.push(text),
            Stream::Stderr => self.digester.push_stderr(text),
        }
    }
}

impl Storage {
    fn failed(error: StoreError) -> Self {
        Self::Failed { problem: error.to_string() }
    }

    fn apply(&mut self, step: impl FnOnce(&mut SourceWriter) -> Result<(), StoreError>) {
        if let Self::Writing(writer) = self
            && let Err(error) = step(writer)
        {
            *self = Self::failed(error);
        }
    }
}
