-- The journal: every call that the service got, whatever came of it.
CREATE TABLE IF NOT EXISTS calls (
    saga    text NOT NULL,
    step    text NOT NULL,
    item    integer,
    op      text NOT NULL,
    attempt integer NOT NULL,
    key     text NOT NULL
);

-- The world before any saga, as JSON. A service fills its own tables from here with a trigger.
CREATE TABLE IF NOT EXISTS scenes (name text PRIMARY KEY, scene text NOT NULL);
