CREATE TABLE IF NOT EXISTS payments (activity text NOT NULL, member text NOT NULL, cents integer NOT NULL);
CREATE INDEX IF NOT EXISTS payments_by_activity ON payments (activity);

-- What the organiser holds of an activity's takings, and what they have spent of them.
CREATE TABLE IF NOT EXISTS accounts (activity text PRIMARY KEY, cents integer NOT NULL, spent integer NOT NULL);

CREATE TABLE IF NOT EXISTS refunds (
    id       integer PRIMARY KEY AUTOINCREMENT,
    activity text NOT NULL,
    member   text NOT NULL,
    cents    integer NOT NULL
);

-- Money that moved, with reversals as negative rows. Nothing here would stop a second refund, so
-- one would show in the books.
CREATE TABLE IF NOT EXISTS transfers (activity text NOT NULL, member text NOT NULL, cents integer NOT NULL);

CREATE TRIGGER IF NOT EXISTS stage AFTER INSERT ON scenes BEGIN
    INSERT INTO payments
        SELECT new.name, value ->> 'member', value ->> 'cents' FROM json_each(new.scene, '$.paid');
    INSERT INTO accounts
        SELECT new.name, takings - spent, spent FROM (
            SELECT coalesce(sum(cents), 0) AS takings,
                   iif(new.scene ->> 'trouble' IN ('late_funds', 'no_funds'), coalesce(min(cents), 0), 0) AS spent
            FROM payments WHERE activity = new.name);
END;

CREATE VIEW IF NOT EXISTS books (entry, amount) AS
    SELECT activity || ': takings left', cents + spent FROM accounts
    UNION ALL SELECT activity || ': refund records for ' || member, 1 FROM refunds
    UNION ALL SELECT activity || ': refunded to ' || member, cents FROM transfers;
