CREATE TABLE IF NOT EXISTS sagafold_barrier (
    key     text NOT NULL PRIMARY KEY CHECK (key <> ''),
    saga_id text,
    state   text NOT NULL CHECK (state IN ('done', 'rejected', 'undone', 'barred')),
    answer  text,
    at      text NOT NULL DEFAULT current_timestamp
);
