-- A payment is "refunding" while any refund of it is open. A count, since refunds overlap.
CREATE TABLE IF NOT EXISTS payments (
    name      text PRIMARY KEY,
    paid      integer NOT NULL,
    refunded  integer NOT NULL DEFAULT 0,
    refunding integer NOT NULL DEFAULT 0
);

CREATE TRIGGER IF NOT EXISTS stage AFTER INSERT ON scenes BEGIN
    INSERT INTO payments (name, paid) VALUES (new.name, new.scene);
END;

CREATE VIEW IF NOT EXISTS books (entry, amount) AS
    SELECT name || ': refunded total', refunded FROM payments
    UNION ALL SELECT name || ': open refunds', refunding FROM payments
    UNION ALL SELECT name || ': refunded past what was paid', max(0, refunded - paid) FROM payments;
