CREATE TABLE IF NOT EXISTS refunds (
    ticket       integer PRIMARY KEY,
    saga         text NOT NULL,
    payment      text NOT NULL,
    cents        integer NOT NULL,
    answer       text NOT NULL,
    acknowledged integer NOT NULL DEFAULT false,
    -- Null while it is undecided.
    paid         integer AS (iif(answer = 'silent', NULL, answer <> 'bounces'))
);

CREATE VIEW IF NOT EXISTS books (entry, amount) AS
    SELECT payment || iif(paid, ': paid out', ': undecided'), cents FROM refunds WHERE paid IS NOT false;
