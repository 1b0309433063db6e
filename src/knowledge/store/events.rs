//! The sessions of agent clients, their events, and the marks that hooks leave for each other.

use rusqlite::{Connection, OptionalExtension, Transaction, params};
use serde::{Deserialize, Serialize};

pub use super::inbox::leave_events;
use super::inbox::{self, Inboxes, Letter};
use super::{DAY_MS, Pattern, Result, Store, now};

const EVENTS_KEPT: i64 = 1000;
/// Evicting reads all of a session's events, so it is not done at every change.
const EVICT_EVERY: i64 = 50;
const MARK_LIFE_MS: i64 = DAY_MS;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kind<Name = &'static str> {
    pub name: Name,
    /// The lowest is evicted first.
    pub importance: u8,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change<Name = &'static str> {
    Put {
        kind: Kind<Name>,
        key: String,
        text: String,
    },
    /// Leaves an event that is already there.
    PutFirst {
        kind: Kind<Name>,
        key: String,
        text: String,
    },
    /// Gives another kind to the event with this key, and with `longer` to those whose keys add words to it.
    Move {
        from: Kind<Name>,
        to: Kind<Name>,
        key: String,
        longer: bool,
    },
    Clear(Kind<Name>),
}

#[derive(Debug, Clone)]
pub struct Event {
    pub kind: String,
    pub at: i64,
    pub text: String,
}

#[derive(Debug, Clone)]
pub struct AgentSession {
    pub id: String,
    pub client: String,
    pub is_open: bool,
}

#[derive(Debug, Clone)]
pub struct Mark {
    pub session: String,
    pub name: String,
    pub at: i64,
    pub value: String,
}

impl Store {
    /// Also notes that the session is open and active.
    pub fn record_events(&self, session: &str, client: &str, changes: &[Change]) -> Result<()> {
        let letter = Letter::new(session, client, changes);
        self.write_sessions(|tx| record(tx, &letter))
    }

    /// Lets the session's hooks use [`leave_events`] until a mark changes, unless it has the mark named `unless`.
    /// Returns whether it has not.
    pub fn open_inbox(&self, session: &str, unless: &str) -> Result<bool> {
        self.write(|tx| {
            let is_unmarked = find_mark(tx, session, unless)?.is_none();
            if is_unmarked {
                inbox::open(&self.database.files.dir, session);
            }
            Ok(is_unmarked)
        })
    }

    /// Runs `work` in one transaction, after what hooks have left.
    pub(super) fn write_sessions<T>(&self, mut work: impl FnMut(&Transaction) -> rusqlite::Result<T>) -> Result<T> {
        let (value, inboxes) = self.write(|tx| {
            let inboxes = match Inboxes::take(&self.database.files.dir) {
                Ok(inboxes) => inboxes,
                Err(error) => return Ok(Err(error)),
            };
            inboxes.letters.iter().try_for_each(|letter| record(tx, letter))?;
            Ok(Ok((work(tx)?, inboxes)))
        })??;
        inboxes.delete().map(|()| value)
    }

    /// A store that cannot be written can still be read, without the latest events.
    fn read_sessions<T>(&self, work: impl FnMut(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        if Inboxes::have_letters(&self.database.files.dir)
            && let Err(error) = self.write_sessions(|_| Ok(()))
        {
            tracing::warn!("the latest session events were not read: {error}");
        }
        self.read(work)
    }

    /// Oldest first.
    pub fn events(&self, session: &str) -> Result<Vec<Event>> {
        self.read_sessions(|db| {
            db.prepare_cached("SELECT kind, at, text FROM events WHERE session = ?1 ORDER BY clock")?
                .query_map([session], |row| Ok(Event { kind: row.get(0)?, at: row.get(1)?, text: row.get(2)? }))?
                .collect()
        })
    }

    /// The sessions that have events, the latest first.
    pub fn agent_sessions(&self) -> Result<Vec<AgentSession>> {
        self.read_sessions(|db| {
            db.prepare_cached(
                "SELECT id, client, is_open FROM agent_sessions
                 WHERE EXISTS (SELECT 1 FROM events WHERE session = id) ORDER BY active_at DESC",
            )?
            .query_map([], |row| Ok(AgentSession { id: row.get(0)?, client: row.get(1)?, is_open: row.get(2)? }))?
            .collect()
        })
    }

    pub fn close_agent_session(&self, session: &str) -> Result<()> {
        self.write_sessions(|tx| tx.execute("UPDATE agent_sessions SET is_open = 0 WHERE id = ?1", [session]).map(drop))
    }

    /// Starts session `to` with the events of `from`.
    pub fn copy_agent_session(&self, from: &str, to: &str) -> Result<()> {
        self.write_sessions(|tx| {
            tx.execute(
                "REPLACE INTO agent_sessions SELECT ?2, client, ?3, 1, clock FROM agent_sessions WHERE id = ?1",
                params![from, to, now()],
            )?;
            let copy =
                "REPLACE INTO events SELECT ?2, kind, key, importance, clock, at, text FROM events WHERE session = ?1";
            tx.execute(copy, [from, to]).map(drop)
        })
    }

    /// Deletes one session or all, and returns the number of events that went.
    pub fn delete_agent_sessions(&self, session: Option<&str>) -> Result<usize> {
        self.write_sessions(|tx| {
            tx.execute("DELETE FROM agent_sessions WHERE ?1 IS NULL OR id = ?1", [session])?;
            tx.execute("DELETE FROM marks WHERE ?1 IS NULL OR session = ?1", [session])?;
            tx.execute("DELETE FROM events WHERE ?1 IS NULL OR session = ?1", [session])
        })
    }

    /// Deletes the sessions, other than `current`, that were last active at or before the time for their state.
    pub fn expire_agent_sessions(&self, current: &str, closed_before: i64, open_before: i64) -> Result<()> {
        const EXPIRED: &str = "SELECT id FROM agent_sessions WHERE id != ?1 AND active_at <= iif(is_open, ?3, ?2)";
        self.write_sessions(|tx| {
            for (table, column) in [("events", "session"), ("marks", "session"), ("agent_sessions", "id")] {
                let delete = format!("DELETE FROM {table} WHERE {column} IN ({EXPIRED})");
                tx.execute(&delete, params![current, closed_before, open_before])?;
            }
            tx.execute("DELETE FROM marks WHERE at < ?1", [now() - MARK_LIFE_MS]).map(drop)
        })
    }

    /// Returns whether the mark is new.
    pub fn set_mark(&self, session: &str, name: &str, value: &str) -> Result<bool> {
        self.write_sessions(|tx| {
            let is_new = find_mark(tx, session, name)?.is_none();
            tx.execute("REPLACE INTO marks VALUES (?1, ?2, ?3, ?4)", params![session, name, now(), value])?;
            Ok(is_new)
        })
    }

    pub fn mark(&self, session: &str, name: &str) -> Result<Option<Mark>> {
        self.read(|db| find_mark(db, session, name))
    }

    /// Removes the session's marks whose names start with `prefix`, and returns whether there were any.
    pub fn clear_marks(&self, session: &str, prefix: &str) -> Result<bool> {
        let delete = "DELETE FROM marks WHERE session = ?1 AND substr(name, 1, length(?2)) = ?2";
        self.write_sessions(|tx| Ok(tx.execute(delete, [session, prefix])? > 0))
    }

    /// The marks of any session whose names start with `prefix`.
    pub fn marks(&self, prefix: &str) -> Result<Vec<Mark>> {
        self.read(|db| {
            db.prepare_cached("SELECT * FROM marks WHERE substr(name, 1, length(?1)) = ?1")?
                .query_map([prefix], mark)?
                .collect()
        })
    }
}

/// The positions of the `documents` that hold any of `terms`, the best by BM25 first. Each document is its terms with
/// spaces between. A session has few enough events to index them for each query, which spares every hook that work.
pub fn rank(documents: &[String], terms: &[String]) -> Result<Vec<usize>> {
    let Some(pattern) = Pattern::any(terms.iter().map(|term| Pattern::phrase(term))) else { return Ok(Vec::new()) };
    let mut db = Connection::open_in_memory()?;
    let tx = db.transaction()?;
    tx.execute_batch("CREATE VIRTUAL TABLE documents USING fts5(terms, tokenize = 'ascii', content = '')")?;
    let mut insert = tx.prepare("INSERT INTO documents (rowid, terms) VALUES (?1, ?2)")?;
    (0_i64..).zip(documents).try_for_each(|(position, terms)| insert.execute(params![position, terms]).map(drop))?;
    let mut select = tx.prepare("SELECT rowid FROM documents WHERE documents MATCH ?1 ORDER BY rank, rowid DESC")?;
    let positions = select.query_map([pattern.0], |row| Ok(row.get::<_, i64>(0)? as usize))?;
    Ok(positions.collect::<rusqlite::Result<_>>()?)
}

fn record(tx: &Transaction, letter: &Letter<impl AsRef<str>>) -> rusqlite::Result<()> {
    let (Letter { session, client, at, changes }, count) = (letter, letter.changes.len() as i64);
    let end: i64 = tx
        .prepare_cached(
            "INSERT INTO agent_sessions VALUES (?1, ?2, ?3, 1, ?4)
             ON CONFLICT DO UPDATE SET active_at = ?3, is_open = 1, clock = clock + ?4 RETURNING clock",
        )?
        .query_row(params![session, client, at, count], |row| row.get(0))?;
    (end - count..).zip(changes).try_for_each(|(clock, change)| apply(tx, session, clock, *at, change))?;
    if end > EVENTS_KEPT && (end - count) / EVICT_EVERY != end / EVICT_EVERY {
        tx.execute(
            "DELETE FROM events WHERE session = ?1 AND clock IN (
             SELECT clock FROM events WHERE session = ?1 ORDER BY importance DESC, clock DESC LIMIT -1 OFFSET ?2)",
            params![session, EVENTS_KEPT],
        )?;
    }
    Ok(())
}

fn apply(
    tx: &Transaction,
    session: &str,
    clock: i64,
    at: i64,
    change: &Change<impl AsRef<str>>,
) -> rusqlite::Result<()> {
    match change {
        Change::Put { kind, key, text } | Change::PutFirst { kind, key, text } => {
            let on_conflict = if matches!(change, Change::Put { .. }) { "REPLACE" } else { "IGNORE" };
            tx.prepare_cached(&format!("INSERT OR {on_conflict} INTO events VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)"))?
                .execute(params![session, kind.name.as_ref(), key, kind.importance, clock, at, text])
        }
        Change::Move { from, to, key, longer } => tx.execute(
            "UPDATE OR REPLACE events SET kind = ?3, importance = ?4 WHERE session = ?1 AND kind = ?2
             AND (key = ?5 OR (?6 AND substr(key, 1, length(?5) + 1) = ?5 || ' '))",
            params![session, from.name.as_ref(), to.name.as_ref(), to.importance, key, longer],
        ),
        Change::Clear(kind) => {
            tx.execute("DELETE FROM events WHERE session = ?1 AND kind = ?2", [session, kind.name.as_ref()])
        }
    }
    .map(drop)
}

fn find_mark(db: &Connection, session: &str, name: &str) -> rusqlite::Result<Option<Mark>> {
    db.query_row("SELECT * FROM marks WHERE session = ?1 AND name = ?2", [session, name], mark).optional()
}

fn mark(row: &rusqlite::Row) -> rusqlite::Result<Mark> {
    Ok(Mark { session: row.get(0)?, name: row.get(1)?, at: row.get(2)?, value: row.get(3)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    const VITAL: Kind = Kind { name: "vital", importance: 9 };
    const TRIVIAL: Kind = Kind { name: "trivial", importance: 0 };

    fn put(kind: Kind, text: impl ToString) -> Change {
        Change::Put { kind, key: text.to_string(), text: text.to_string() }
    }

    #[test]
    fn the_least_important_events_are_evicted_first_and_of_those_the_oldest() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        store.record_events("s", "client", &[put(VITAL, "edit")]).unwrap();
        (0..1099).for_each(|number| store.record_events("s", "client", &[put(TRIVIAL, number)]).unwrap());
        let texts: Vec<_> = store.events("s").unwrap().into_iter().map(|event| event.text).collect();
        assert_eq!((texts.len(), &*texts[0], &*texts[1], &*texts[999]), (1000, "edit", "100", "1098"));
    }

    #[test]
    fn expiry_spares_the_current_session_and_treats_open_ones_apart() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        for session in ["current", "open", "closed"] {
            store.record_events(session, "client", &[put(VITAL, "x")]).unwrap();
        }
        store.close_agent_session("closed").unwrap();
        let left = || ["current", "open", "closed"].map(|session| store.events(session).unwrap().len());
        store.expire_agent_sessions("current", 0, 0).unwrap();
        assert_eq!(left(), [1, 1, 1]);
        store.expire_agent_sessions("current", now(), 0).unwrap();
        assert_eq!(left(), [1, 1, 0]);
        store.expire_agent_sessions("current", now(), now()).unwrap();
        assert_eq!(left(), [1, 0, 0]);
    }
}
