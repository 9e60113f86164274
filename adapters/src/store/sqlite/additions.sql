-- Added to a journal of format 1. A release that predates them opens the file all the same.
CREATE TABLE blobs (
    handle TEXT PRIMARY KEY,
    text TEXT NOT NULL
) STRICT;

CREATE TABLE blob_uses (
    run INTEGER REFERENCES runs ON DELETE CASCADE,
    blob TEXT,
    PRIMARY KEY (run, blob)
) STRICT, WITHOUT ROWID;

CREATE TABLE blob_needs (
    blob TEXT REFERENCES blobs ON DELETE CASCADE,
    needs TEXT,
    PRIMARY KEY (blob, needs)
) STRICT, WITHOUT ROWID;

-- For a run that has paused: when it is to be taken up again, in milliseconds since 1970.
ALTER TABLE runs ADD COLUMN wakes INTEGER;
CREATE INDEX due ON runs (iif(cancel, 0, coalesce(wakes, 0))) WHERE NOT finished;

-- An item with its answer as `mail`, or a message, which has no `item`.
CREATE TABLE inbox (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    item TEXT,
    account TEXT,
    expires INTEGER,
    mail TEXT,
    closed INTEGER NOT NULL DEFAULT FALSE
) STRICT;
CREATE INDEX inbox_of_run ON inbox (run, closed);
CREATE INDEX inbox_open ON inbox (number) WHERE closed = 0 AND mail IS NULL;
CREATE INDEX inbox_of_account ON inbox (account) WHERE closed = 0 AND account NOT NULL;

CREATE TRIGGER inbox_closes AFTER UPDATE OF finished ON runs WHEN new.finished BEGIN
    UPDATE inbox SET closed = TRUE WHERE run = new.number AND closed = 0 AND mail IS NULL;
END;

CREATE TABLE labels (
    key TEXT,
    value TEXT,
    run INTEGER REFERENCES runs ON DELETE CASCADE,
    PRIMARY KEY (key, value, run)
) STRICT, WITHOUT ROWID;
CREATE UNIQUE INDEX labels_of_run ON labels (run, key);

-- On the summary itself, so that they also have the runs of a release that predates them.
CREATE INDEX by_posture ON runs (iif(json_valid(summary), summary ->> 'posture', NULL), number);
CREATE INDEX by_status ON runs (iif(json_valid(summary), summary ->> 'status', NULL), number);
CREATE INDEX by_time ON runs (created);

-- A run that has been deleted, and whose records are still to be removed. It has a new, random id.
ALTER TABLE runs ADD COLUMN deleted INTEGER NOT NULL DEFAULT FALSE;
CREATE INDEX to_remove ON runs (number) WHERE deleted;
CREATE INDEX blob_users ON blob_uses (blob);
CREATE INDEX blob_needers ON blob_needs (needs);
