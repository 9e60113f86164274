CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    -- In milliseconds since 1970.
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    fence INTEGER NOT NULL DEFAULT 0,
    -- Names the lock file that its owner holds.
    owner TEXT,
    finished INTEGER NOT NULL DEFAULT FALSE,
    cancel INTEGER NOT NULL DEFAULT FALSE,
    summary TEXT NOT NULL DEFAULT '',
    -- Its part in an account.
    account TEXT,
    spent_tokens INTEGER NOT NULL DEFAULT 0,
    spent_micros INTEGER NOT NULL DEFAULT 0,
    held_tokens INTEGER NOT NULL DEFAULT 0,
    held_micros INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX unfinished ON runs (number) WHERE NOT finished;
CREATE INDEX holding ON runs (account) WHERE held_tokens > 0 OR held_micros > 0;

CREATE TABLE records (
    run INTEGER NOT NULL,
    place INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (run, place)
) STRICT;

CREATE TABLE accounts (
    name TEXT PRIMARY KEY,
    -- All that was put in; NULL for no limit.
    tokens INTEGER,
    micros INTEGER,
    spent_tokens INTEGER NOT NULL DEFAULT 0,
    spent_micros INTEGER NOT NULL DEFAULT 0
) STRICT;
