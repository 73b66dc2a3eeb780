CREATE TABLE IF NOT EXISTS sagafold_outbox (
    -- The sender sets these.
    destination text NOT NULL,
    topic       text NOT NULL DEFAULT '',
    key         text,
    body        text NOT NULL CHECK (json_valid(body)),
    due         text NOT NULL DEFAULT current_timestamp,
    id          text NOT NULL DEFAULT (lower(hex(randomblob(16)))),
    -- The relay keeps these. A seq is never reused, so a slow relay cannot delete a newer message.
    seq         integer PRIMARY KEY AUTOINCREMENT,
    state       text NOT NULL DEFAULT 'ready' CHECK (state IN ('ready', 'behind', 'dead')),
    failures    integer NOT NULL DEFAULT 0,
    error       text
);
CREATE INDEX IF NOT EXISTS sagafold_outbox_due
    ON sagafold_outbox (destination, due, seq) WHERE state <> 'dead';
CREATE INDEX IF NOT EXISTS sagafold_outbox_key
    ON sagafold_outbox (key, destination, seq) WHERE key IS NOT NULL;
CREATE INDEX IF NOT EXISTS sagafold_outbox_dead
    ON sagafold_outbox (id) WHERE state = 'dead';
