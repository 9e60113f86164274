-- Added to a journal of format 1, which a release that predates these tables opens all the same.
SELECT pg_advisory_xact_lock(x'64707574'::int);
DO $install$ BEGIN
IF EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'depute_blobs') THEN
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

-- A user who may make no tables goes without blobs, until the owner of the others has connected.
EXCEPTION WHEN insufficient_privilege THEN
    RETURN;
END $install$;
