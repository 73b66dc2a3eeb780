CREATE VIEW IF NOT EXISTS activities (name, capacity, cents) AS
    SELECT name, scene ->> 'seats', scene ->> 'cents' FROM scenes;

CREATE TABLE IF NOT EXISTS seats (
    id        integer PRIMARY KEY AUTOINCREMENT,
    activity  text NOT NULL,
    member    text NOT NULL,
    confirmed integer NOT NULL DEFAULT false
);
CREATE INDEX IF NOT EXISTS seats_by_activity ON seats (activity);

CREATE VIEW IF NOT EXISTS books (entry, amount) AS
    SELECT activity || iif(confirmed, ': seats of ', ': seats held for ') || member, 1 FROM seats
    UNION ALL
    SELECT name || ': oversold', max(0, (SELECT count(*) FROM seats WHERE activity = name) - capacity)
    FROM activities;
