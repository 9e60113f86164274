-- Made with the first blob. A release that predates these tables opens the file all the same.
CREATE TABLE IF NOT EXISTS blobs (
    handle TEXT PRIMARY KEY,
    text TEXT NOT NULL
) STRICT;

CREATE TABLE IF NOT EXISTS blob_uses (
    run INTEGER REFERENCES runs ON DELETE CASCADE,
    blob TEXT,
    PRIMARY KEY (run, blob)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS blob_needs (
    blob TEXT REFERENCES blobs ON DELETE CASCADE,
    needs TEXT,
    PRIMARY KEY (blob, needs)
) STRICT, WITHOUT ROWID;
