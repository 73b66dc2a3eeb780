CREATE TABLE IF NOT EXISTS sagafold_barrier (
    key     text COLLATE "C" PRIMARY KEY CHECK (key <> ''),
    saga_id text,
    state   text NOT NULL CHECK (state IN ('done', 'rejected', 'undone', 'barred')),
    answer  text,
    at      timestamptz NOT NULL DEFAULT current_timestamp
);
