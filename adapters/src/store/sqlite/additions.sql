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
