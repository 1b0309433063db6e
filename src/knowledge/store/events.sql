
-- What hooks record. A hook writes on every tool call, so each table is a single b-tree and nothing is indexed.

-- One conversation in an agent client, under the client's own id.
CREATE TABLE agent_sessions (
    id        TEXT PRIMARY KEY,
    client    TEXT NOT NULL,
    active_at INTEGER NOT NULL,
    is_open   INTEGER NOT NULL,
    -- Counts up with each change, which orders the events of one millisecond.
    clock     INTEGER NOT NULL
) WITHOUT ROWID;

-- The key makes a repeated event replace the earlier one, also when a hook fires twice.
CREATE TABLE events (
    session    TEXT NOT NULL,
    kind       TEXT NOT NULL,
    key        TEXT NOT NULL,
    importance INTEGER NOT NULL,
    clock      INTEGER NOT NULL,
    at         INTEGER NOT NULL,
    text       TEXT NOT NULL,
    PRIMARY KEY (session, kind, key)
) WITHOUT ROWID;

-- What one hook call leaves for a later one, such as that a read was already redirected.
CREATE TABLE marks (
    session TEXT NOT NULL,
    name    TEXT NOT NULL,
    at      INTEGER NOT NULL,
    value   TEXT NOT NULL,
    PRIMARY KEY (session, name)
) WITHOUT ROWID;
