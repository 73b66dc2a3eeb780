CREATE TABLE IF NOT EXISTS payments (
    id           integer PRIMARY KEY,
    registration text NOT NULL,
    pays         text NOT NULL,
    cents        integer NOT NULL,
    paid         integer NOT NULL,
    given_back   integer NOT NULL DEFAULT false,
    closed       integer NOT NULL DEFAULT false,
    polled       integer NOT NULL DEFAULT false,
    acknowledged integer NOT NULL DEFAULT false
);

CREATE VIEW IF NOT EXISTS books (entry, amount) AS
    SELECT registration || ': money kept', cents * (paid - given_back) FROM payments
    UNION ALL SELECT registration || ': payments left open', 1 FROM payments WHERE NOT (paid OR closed);
