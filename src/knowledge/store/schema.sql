-- Times are milliseconds since 1970. Offsets and sizes are bytes of UTF-8.

CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused, because labels are made from it
    label TEXT NOT NULL,
    session TEXT NOT NULL,
    origin TEXT NOT NULL, -- JSON
    format TEXT NOT NULL, -- JSON
    state TEXT NOT NULL,
    stored_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    bytes INTEGER NOT NULL DEFAULT 0,
    lines INTEGER NOT NULL DEFAULT 0,
    indexed INTEGER NOT NULL DEFAULT 0, -- the offset up to which chunks exist
    chunks INTEGER NOT NULL DEFAULT 0,
    chunker TEXT NOT NULL -- JSON: the chunker's state at that offset
);
CREATE INDEX sources_by_label ON sources (label);

CREATE TABLE blocks (
    source INTEGER NOT NULL,
    start INTEGER NOT NULL,
    newlines INTEGER NOT NULL, -- before this block
    data BLOB NOT NULL, -- one zstd frame
    UNIQUE (source, start)
);

CREATE TABLE chunks (
    id INTEGER PRIMARY KEY, -- source << 32 | position << 1 | holds code
    start INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    line INTEGER NOT NULL,
    title TEXT NOT NULL
);

-- Rows share their ids with chunks. The terms arrive folded and stemmed, so the tokenizer only splits at spaces.
CREATE VIRTUAL TABLE terms USING fts5 (title, body, content = '', contentless_delete = 1, tokenize = 'ascii');
INSERT INTO terms (terms, rank) VALUES ('automerge', 12);
-- Room for a whole batch's terms, so that each batch writes one segment and fewer need merging (fts5_config.c).
INSERT INTO terms (terms, rank) VALUES ('hashsize', 4194304);
INSERT INTO terms (terms, rank) VALUES ('crisismerge', 32);
CREATE VIRTUAL TABLE vocabulary USING fts5vocab (terms, 'row');

CREATE TABLE usage (
    session TEXT NOT NULL,
    hour INTEGER NOT NULL,
    tool TEXT NOT NULL,
    calls INTEGER NOT NULL,
    produced INTEGER NOT NULL,
    returned INTEGER NOT NULL,
    withheld INTEGER NOT NULL,
    overhead INTEGER NOT NULL,
    cache_hits INTEGER NOT NULL,
    refusals INTEGER NOT NULL,
    PRIMARY KEY (session, hour, tool)
) WITHOUT ROWID;

CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    session TEXT NOT NULL,
    tool TEXT NOT NULL,
    subject TEXT,
    outcome TEXT,
    produced INTEGER NOT NULL,
    returned INTEGER NOT NULL,
    sources TEXT NOT NULL, -- JSON array of labels
    refusals TEXT NOT NULL -- JSON array
);
