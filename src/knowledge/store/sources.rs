//! What is stored: each source's label, origin and size.

use std::path::PathBuf;

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, Params, Row};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Format, Result, Store, now, unsigned};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Origin {
    /// The output of code or of a client's tool.
    Run(RunOrigin),
    /// Text that was passed in.
    Text,
    /// `path` is real and absolute. `stamp` changes whenever the file does.
    File { path: PathBuf, stamp: String },
    /// Fetched at the source's `stored_at`.
    Url { url: String },
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunOrigin {
    /// What the caller called the command, as in a batch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The paths of the file that the code was given. The output is served only while none of them is hidden.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<String>,
}

impl Origin {
    pub(super) fn is_from_file(&self) -> bool {
        match self {
            Self::File { .. } => true,
            Self::Run(run) => !run.inputs.is_empty(),
            Self::Text | Self::Url { .. } => false,
        }
    }
}

/// A row may also be `staged` (a replacement that is not complete) or `removed` (waiting to be deleted). Neither is
/// ever returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Still being written, or its writer was killed.
    Open,
    Complete,
    /// The text passed the retention deadline and is gone.
    Expired,
    /// The text was deleted to keep the store within its size cap.
    Evicted,
}

#[derive(Debug, Clone)]
pub struct Source {
    pub id: i64,
    pub label: String,
    pub session: String,
    pub origin: Origin,
    pub format: Format,
    pub state: State,
    /// Milliseconds since 1970; see [`super::now`].
    pub stored_at: i64,
    pub updated_at: i64,
    pub bytes: u64,
    pub lines: u64,
    /// How many of the bytes can be searched so far.
    pub indexed: u64,
    pub chunks: u64,
}

impl Source {
    pub fn has_text(&self) -> bool {
        matches!(self.state, State::Open | State::Complete)
    }

    pub fn is_run(&self) -> bool {
        matches!(self.origin, Origin::Run(_))
    }

    /// What a person called it, which is the outermost title of its text: a file's name, or a command's label in a batch.
    pub fn name(&self) -> &str {
        let name = match &self.origin {
            Origin::File { path, .. } => path.file_name().and_then(|name| name.to_str()),
            Origin::Run(run) => run.name.as_deref(),
            Origin::Text | Origin::Url { .. } => None,
        };
        name.unwrap_or_default()
    }

    pub(super) fn from_row(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            label: row.get(1)?,
            session: row.get(2)?,
            origin: row.get::<_, Json<_>>(3)?.0,
            state: row.get(4)?,
            stored_at: row.get(5)?,
            updated_at: row.get(6)?,
            bytes: unsigned(row, 7)?,
            lines: unsigned(row, 8)?,
            indexed: unsigned(row, 9)?,
            chunks: unsigned(row, 10)?,
            format: row.get::<_, Json<_>>(11)?.0,
        })
    }
}

pub(super) const COLUMNS: &str =
    "id, label, session, origin, state, stored_at, updated_at, bytes, lines, indexed, chunks, format";
/// The `+` keeps SQLite from the index on `state`, through which it would read nearly every source.
pub(super) const HAS_TEXT: &str = "+state IN ('open', 'complete')";
const IS_LISTED: &str = "+state NOT IN ('staged', 'removed')";

/// `rest` is what follows `FROM sources`.
pub(super) fn select(db: &Connection, rest: &str, arguments: impl Params) -> rusqlite::Result<Vec<Source>> {
    db.prepare_cached(&format!("SELECT {COLUMNS} FROM sources {rest}"))?
        .query_map(arguments, Source::from_row)?
        .collect()
}

impl Store {
    /// Every source, oldest first, with those whose text has expired.
    pub fn sources(&self) -> Result<Vec<Source>> {
        self.read(|db| select(db, &format!("WHERE {IS_LISTED} ORDER BY id"), []))
    }

    /// The source with exactly this label, if its text is still there.
    pub fn source(&self, label: &str) -> Result<Option<Source>> {
        Ok(self.read(|db| select(db, &format!("WHERE label = ?1 AND {HAS_TEXT} ORDER BY id"), [label]))?.pop())
    }

    /// The sources with text whose labels start with `prefix`, oldest first.
    pub fn sources_starting(&self, prefix: &str) -> Result<Vec<Source>> {
        let rest = format!("WHERE label BETWEEN ?1 AND ?2 AND {HAS_TEXT} ORDER BY +id");
        self.read(|db| select(db, &rest, [prefix, &format!("{prefix}{}", char::MAX)]))
    }

    /// The last `most` sources with text that are files or were made from one, newest first.
    pub fn latest_from_files(&self, most: usize) -> Result<Vec<Source>> {
        let rest =
            "INDEXED BY sources_from_files WHERE from_file AND state IN ('open', 'complete') ORDER BY id DESC LIMIT ?1";
        self.read(|db| select(db, rest, [most as i64]))
    }

    /// Starts a source's retention period again.
    pub fn renew(&self, source: &Source) -> Result<()> {
        self.write(|tx| tx.execute("UPDATE sources SET updated_at = ?2 WHERE id = ?1", [source.id, now()]).map(drop))
    }
}

impl FromSql for State {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        match value.as_str()? {
            "open" => Ok(Self::Open),
            "complete" => Ok(Self::Complete),
            "expired" => Ok(Self::Expired),
            "evicted" => Ok(Self::Evicted),
            _ => Err(FromSqlError::InvalidType),
        }
    }
}

/// A column that holds JSON text.
pub(super) struct Json<T>(pub T);

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(|error| FromSqlError::Other(error.into()))
    }
}

impl<T: Serialize> rusqlite::ToSql for Json<T> {
    fn to_sql(&self, assign: rusqlite::types::Assign) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0);
        text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?.into_sql(assign)
    }
}
