CREATE TABLE IF NOT EXISTS sagafold_outbox (
    -- The sender sets these.
    destination text COLLATE "C" NOT NULL,
    topic       text NOT NULL DEFAULT '',
    key         text COLLATE "C",
    body        json NOT NULL,
    due         timestamptz NOT NULL DEFAULT statement_timestamp(),
    id          text NOT NULL DEFAULT gen_random_uuid(),
    -- The relay keeps these.
    seq         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    state       text NOT NULL DEFAULT 'ready' CHECK (state IN ('ready', 'behind', 'dead')),
    failures    bigint NOT NULL DEFAULT 0,
    error       text
);
CREATE INDEX IF NOT EXISTS sagafold_outbox_due
    ON sagafold_outbox (destination, due, seq) WHERE state <> 'dead';
CREATE INDEX IF NOT EXISTS sagafold_outbox_key
    ON sagafold_outbox (key, destination, seq) WHERE key IS NOT NULL;
CREATE INDEX IF NOT EXISTS sagafold_outbox_dead
    ON sagafold_outbox (id) WHERE state = 'dead';
