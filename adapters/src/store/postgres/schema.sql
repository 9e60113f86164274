-- One transaction, in which replicas that start together take turns.
SELECT pg_advisory_xact_lock(x'64707574'::int);
DO $install$ BEGIN
IF EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'depute_format') THEN
    RETURN;
END IF;

CREATE TABLE depute_format AS SELECT 1 AS version;

-- Milliseconds since 1970. Only the server's clock is ever read.
CREATE FUNCTION depute_now() RETURNS bigint STABLE LANGUAGE sql
    AS $$ SELECT floor(extract(epoch FROM statement_timestamp()) * 1000)::bigint $$;

CREATE TABLE depute_runs (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text NOT NULL UNIQUE,
    created bigint NOT NULL DEFAULT depute_now(),
    updated bigint NOT NULL DEFAULT depute_now(),
    fence bigint NOT NULL DEFAULT 1,
    -- 0 once it is released. A lease that has lapsed can be renewed until somebody else claims the run.
    leased_until bigint NOT NULL,
    records bigint NOT NULL DEFAULT 0,
    finished boolean NOT NULL DEFAULT false,
    cancel boolean NOT NULL DEFAULT false,
    summary text NOT NULL DEFAULT '',
    -- Its part in an account.
    account text,
    spent_tokens bigint NOT NULL DEFAULT 0,
    spent_micros bigint NOT NULL DEFAULT 0,
    held_tokens bigint NOT NULL DEFAULT 0,
    held_micros bigint NOT NULL DEFAULT 0
);
CREATE INDEX depute_unfinished ON depute_runs (number) WHERE NOT finished;
CREATE INDEX depute_holding ON depute_runs (account) WHERE held_tokens > 0 OR held_micros > 0;

CREATE TABLE depute_records (
    run bigint REFERENCES depute_runs ON DELETE CASCADE,
    place bigint,
    -- Not jsonb, which reorders keys and refuses the character 0.
    record text NOT NULL,
    PRIMARY KEY (run, place)
);

CREATE TABLE depute_accounts (
    name text PRIMARY KEY,
    -- All that was put in; NULL for no limit.
    tokens bigint,
    micros bigint,
    spent_tokens bigint NOT NULL DEFAULT 0,
    spent_micros bigint NOT NULL DEFAULT 0
);

CREATE TYPE depute_funds AS (
    tokens bigint, micros bigint, spent_tokens bigint, spent_micros bigint, held_tokens bigint, held_micros bigint
);

-- The account $1, without the part of the run whose number is $2.
CREATE FUNCTION depute_balance(text, bigint) RETURNS SETOF depute_funds STABLE LANGUAGE sql AS $$
    SELECT a.tokens, a.micros,
        (a.spent_tokens - coalesce(own.spent_tokens, 0) + others.tokens - others.live_tokens)::bigint,
        (a.spent_micros - coalesce(own.spent_micros, 0) + others.micros - others.live_micros)::bigint,
        others.live_tokens::bigint, others.live_micros::bigint
    FROM depute_accounts a LEFT JOIN depute_runs own ON own.number = $2, (
        SELECT coalesce(sum(held_tokens), 0) AS tokens, coalesce(sum(held_micros), 0) AS micros,
            coalesce(sum(held_tokens) FILTER (WHERE leased_until > depute_now()), 0) AS live_tokens,
            coalesce(sum(held_micros) FILTER (WHERE leased_until > depute_now()), 0) AS live_micros
        FROM depute_runs WHERE account = $1 AND (held_tokens > 0 OR held_micros > 0) AND number IS DISTINCT FROM $2
    ) others
    WHERE a.name = $1
$$;

-- `Store::draw`. Each pair is tokens and micro-dollars, and the test is that of `Draw::fits`.
CREATE FUNCTION depute_draw(run_id text, run_fence bigint, drawn_on text, spent bigint[], held bigint[], spare bigint[])
RETURNS SETOF depute_funds LANGUAGE plpgsql AS $$
DECLARE
    own depute_runs;
    rest depute_funds;
BEGIN
    -- The run before the account, as in a prune.
    SELECT * INTO own FROM depute_runs WHERE id = run_id AND fence = run_fence AND leased_until > 0 FOR NO KEY UPDATE;
    IF NOT FOUND THEN RAISE SQLSTATE 'DP001'; END IF;
    PERFORM FROM depute_accounts WHERE name = drawn_on FOR UPDATE;
    IF NOT FOUND THEN RETURN; END IF;
    SELECT * INTO rest FROM depute_balance(drawn_on, own.number);
    IF (rest.held_tokens + spent[1] + held[1] + spare[1] > rest.tokens - least(rest.spent_tokens, rest.tokens)
        OR rest.held_micros + spent[2] + held[2] + spare[2] > rest.micros - least(rest.spent_micros, rest.micros))
        IS NOT TRUE
    THEN
        UPDATE depute_accounts SET spent_tokens = spent_tokens - own.spent_tokens + spent[1],
            spent_micros = spent_micros - own.spent_micros + spent[2] WHERE name = drawn_on;
        UPDATE depute_runs SET account = drawn_on, spent_tokens = spent[1], spent_micros = spent[2],
            held_tokens = held[1], held_micros = held[2] WHERE number = own.number;
    END IF;
    RETURN NEXT rest;
END $$;

END $install$;
