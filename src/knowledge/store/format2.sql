-- The indexes keep a search and a tidy from reading every source.

-- The text is a file's, or was made from one, so whether it may be shown depends on the policy.
ALTER TABLE sources ADD COLUMN from_file INTEGER NOT NULL DEFAULT 0;
CREATE INDEX sources_from_files ON sources (id) WHERE from_file AND state IN ('open', 'complete');
CREATE INDEX sources_by_age ON sources (state, updated_at);
CREATE INDEX sources_to_index ON sources (id) WHERE indexed < bytes;

-- One row.
CREATE TABLE totals (
    chunks INTEGER NOT NULL,
    owes_merge INTEGER NOT NULL -- the index may still hold terms of text that has expired or been evicted
);
INSERT INTO totals VALUES (0, 0);

-- Format 1 kept a batch command's name and a script's input file only in the label, `batch:NAME:ID` or `file:PATH:ID`,
-- with underscores for spaces.
UPDATE sources SET origin = json_set(origin, '$.name', substr(label, 7, length(label) - 7 - length(id)))
WHERE origin ->> 'kind' = 'run' AND label GLOB 'batch:*';
UPDATE sources SET origin = json_set(origin, '$.inputs', json_array(
    substr(label, 6, length(label) - 6 - length(id)),
    replace(substr(label, 6, length(label) - 6 - length(id)), '_', ' ')))
WHERE origin ->> 'kind' = 'run' AND label GLOB 'file:*';
UPDATE sources SET from_file = 1 WHERE origin ->> 'kind' = 'file' OR origin -> 'inputs' IS NOT NULL;

-- Text is cut, and terms are made, in a new way. The text itself stays, and is indexed again when it is needed.
INSERT INTO terms (terms) VALUES ('delete-all');
DELETE FROM chunks;
UPDATE sources SET indexed = 0, chunks = 0, chunker = '';
