//! Finding the session events that quote a source, so that a purge can take them with it.
//!
//! An event such as a failed command ends with a line of that command's output, after a colon. It may be recorded by
//! another process and under another session than the output, so only the text links the two.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};

use super::{Result, Source, Store, StoreError};
use crate::output::single_spaced;

/// An event may cut a long line short, so only this much of a line is compared.
const COMPARED_BYTES: usize = 100;
/// A shorter line, such as `ok`, is in many outputs and gives nothing away.
const SHORTEST_QUOTE: usize = 8;
const LINE_BYTES: u64 = 64 << 10;

/// An event's session, kind and key.
type EventKey = [String; 3];

impl Store {
    /// Returns how many were deleted.
    pub(super) fn delete_events_quoting(&self, sources: &[Source]) -> Result<usize> {
        let events: Vec<(EventKey, String)> = self.write_sessions(|db| {
            db.prepare("SELECT session, kind, key, text FROM events")?
                .query_map([], |row| Ok(([row.get(0)?, row.get(1)?, row.get(2)?], row.get(3)?)))?
                .collect()
        })?;
        let mut by_quote: HashMap<String, Vec<&EventKey>> = HashMap::new();
        for (key, text) in &events {
            let after_colons = text.match_indices(": ").map(|(at, colon)| &text[at + colon.len()..]);
            for quote in after_colons.chain([text.as_str()]).filter(|quote| quote.len() >= SHORTEST_QUOTE) {
                by_quote.entry(comparable(quote)).or_default().push(key);
            }
        }
        let mut quoting = Vec::new();
        for source in sources.iter().filter(|_| !events.is_empty()) {
            let read = self.each_line(source, |line| quoting.extend(by_quote.remove(&comparable(line))));
            match read.map_err(io::Error::downcast) {
                // Another process has just deleted it.
                Ok(()) | Err(Ok(StoreError::Removed(_))) => {}
                Err(Ok(error)) => return Err(error),
                Err(Err(cause)) => return Err(StoreError::File { path: self.database.files.database.clone(), cause }),
            }
        }
        self.write(|tx| {
            let mut delete = tx.prepare("DELETE FROM events WHERE session = ?1 AND kind = ?2 AND key = ?3")?;
            quoting.iter().flatten().map(|[session, kind, key]| delete.execute([session, kind, key])).sum()
        })
    }

    /// A very long line comes in parts.
    fn each_line(&self, source: &Source, mut visit: impl FnMut(&str)) -> io::Result<()> {
        let (mut reader, mut line) = (self.reader(source, 1)?, Vec::new());
        while reader.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
            visit(&String::from_utf8_lossy(&line));
            line.clear();
        }
        Ok(())
    }
}

fn comparable(line: &str) -> String {
    let mut line = single_spaced(line);
    line.truncate(line.floor_char_boundary(COMPARED_BYTES));
    line
}
