-- Added to a journal of format 1, which a release that predates these tables opens all the same.
SELECT pg_advisory_xact_lock(x'64707574'::int);
DO $install$ BEGIN
IF EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'depute_inbox') THEN
    RETURN;
END IF;

CREATE TABLE depute_blobs (
    handle text PRIMARY KEY,
    -- UTF-8. The type text refuses the character 0.
    bytes bytea NOT NULL
);

CREATE TABLE depute_blob_uses (
    run bigint REFERENCES depute_runs ON DELETE CASCADE,
    blob text REFERENCES depute_blobs,
    PRIMARY KEY (run, blob)
);
CREATE INDEX depute_used ON depute_blob_uses (blob);

CREATE TABLE depute_blob_needs (
    blob text REFERENCES depute_blobs ON DELETE CASCADE,
    needs text REFERENCES depute_blobs DEFERRABLE INITIALLY DEFERRED,
    PRIMARY KEY (blob, needs)
);
CREATE INDEX depute_needed ON depute_blob_needs (needs);

-- Deletes the blobs that no run uses, whether by itself or through another blob.
CREATE FUNCTION depute_sweep() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    unused text[];
BEGIN
    unused := ARRAY(
        WITH RECURSIVE used (handle) AS (
            SELECT blob FROM depute_blob_uses UNION SELECT needs FROM depute_blob_needs JOIN used ON blob = handle
        ) SELECT handle FROM depute_blobs b WHERE NOT EXISTS (SELECT FROM used WHERE used.handle = b.handle)
        FOR UPDATE SKIP LOCKED
    );
    -- Those are locked now, and this statement sees each run that took one up just before.
    WITH RECURSIVE locked (handle) AS (SELECT unnest(unused)), used (handle) AS (
        SELECT blob FROM depute_blob_uses JOIN locked ON blob = handle
        UNION SELECT needs FROM depute_blob_needs JOIN locked ON needs = handle
            WHERE NOT EXISTS (SELECT FROM locked other WHERE other.handle = blob)
        UNION SELECT needs FROM depute_blob_needs JOIN used ON blob = handle
    ) DELETE FROM depute_blobs WHERE handle IN (SELECT handle FROM locked EXCEPT SELECT handle FROM used);
END $$;

-- For a run that has paused: when it is to be taken up again, in milliseconds since 1970.
ALTER TABLE depute_runs ADD COLUMN wakes bigint;
CREATE INDEX depute_due ON depute_runs ((CASE WHEN cancel THEN 0 ELSE coalesce(wakes, 0) END)) WHERE NOT finished;

-- An item with its answer as `mail`, or a message, which has no `item`.
CREATE TABLE depute_inbox (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text NOT NULL UNIQUE,
    run bigint NOT NULL REFERENCES depute_runs ON DELETE CASCADE,
    item text,
    account text,
    expires bigint,
    mail text,
    closed boolean NOT NULL DEFAULT false
);
CREATE INDEX depute_inbox_of_run ON depute_inbox (run, closed);
CREATE INDEX depute_inbox_open ON depute_inbox (number) WHERE NOT closed AND mail IS NULL;
CREATE INDEX depute_inbox_of_account ON depute_inbox (account) WHERE NOT closed AND account IS NOT NULL;

-- With its maker's rights, so that a user who has none on the inbox can still finish a run.
CREATE FUNCTION depute_close_items() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog AS $$
BEGIN
    EXECUTE format('UPDATE %I.depute_inbox SET closed = true WHERE run = $1 AND NOT closed AND mail IS NULL', TG_TABLE_SCHEMA)
        USING NEW.number;
    RETURN NULL;
END $$;
CREATE TRIGGER depute_inbox_closes AFTER UPDATE OF finished ON depute_runs
    FOR EACH ROW WHEN (NEW.finished) EXECUTE FUNCTION depute_close_items();

-- `Store::update_inbox`. It and the next two lock the run first, so no run starts to wait beside mail that it missed.
CREATE FUNCTION depute_update_inbox(
    run_id text, run_fence bigint, ids text[], items text[], accounts text[], expiries bigint[], closing text[],
    closes_others boolean, waits boolean
) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    own bigint;
BEGIN
    SELECT number INTO own FROM depute_runs WHERE id = run_id AND fence = run_fence AND leased_until > 0 FOR NO KEY UPDATE;
    IF NOT FOUND THEN RAISE SQLSTATE 'DP001'; END IF;
    UPDATE depute_inbox SET closed = true WHERE run = own AND NOT closed
        AND (id = ANY (closing) OR (closes_others AND mail IS NULL AND id <> ALL (ids)));
    RETURN QUERY WITH added AS (
        INSERT INTO depute_inbox (id, run, item, account, expires)
        SELECT given.id, own, given.item, given.account, given.expires
        FROM unnest(ids, items, accounts, expiries) AS given (id, item, account, expires)
        ON CONFLICT DO NOTHING RETURNING id
    ) SELECT id FROM added;
    UPDATE depute_runs SET wakes = CASE WHEN waits THEN (
        SELECT coalesce(min(CASE WHEN mail IS NULL THEN expires ELSE 0 END), 1::bigint << 53)
        FROM depute_inbox WHERE run = own AND NOT closed
    ) END WHERE number = own;
END $$;

-- `Store::answer`.
CREATE FUNCTION depute_answer(item_id text, given text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    own bigint;
BEGIN
    SELECT number INTO own FROM depute_runs WHERE number = (SELECT run FROM depute_inbox WHERE id = item_id) FOR NO KEY UPDATE;
    UPDATE depute_inbox SET mail = given WHERE id = item_id AND NOT closed AND mail IS NULL;
    IF FOUND THEN UPDATE depute_runs SET wakes = 0 WHERE number = own AND wakes IS NOT NULL; END IF;
    RETURN (SELECT mail FROM depute_inbox WHERE id = item_id);
END $$;

-- `Store::send`.
CREATE FUNCTION depute_send(run_id text, mail_id text, given text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    own bigint;
BEGIN
    SELECT number INTO own FROM depute_runs WHERE id = run_id AND NOT finished FOR NO KEY UPDATE;
    IF NOT FOUND THEN RETURN false; END IF;
    INSERT INTO depute_inbox (id, run, mail) VALUES (mail_id, own, given) ON CONFLICT DO NOTHING;
    IF FOUND THEN UPDATE depute_runs SET wakes = 0 WHERE number = own AND wakes IS NOT NULL; END IF;
    RETURN true;
END $$;

CREATE TABLE depute_labels (
    key text,
    value text,
    run bigint REFERENCES depute_runs ON DELETE CASCADE,
    PRIMARY KEY (key, value, run),
    UNIQUE (run, key)
);

-- On the summary itself, so that they also have the runs of a release that predates them. It is not read as JSON, since
-- PostgreSQL refuses the character 0 there. In a string, a quote always has a backslash before it.
CREATE INDEX depute_by_posture ON depute_runs (split_part(summary, ',"task":', 1), number);
CREATE INDEX depute_by_status ON depute_runs (split_part(split_part(summary, ',"status":', 2), ',', 1), number);
CREATE INDEX depute_by_time ON depute_runs (created);
CREATE INDEX depute_by_id ON depute_runs (id COLLATE "C");

-- A user who may make no tables goes without blobs, inbox and labels, until the owner of the others has connected.
EXCEPTION WHEN insufficient_privilege THEN
    RETURN;
END $install$;
