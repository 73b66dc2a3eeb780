CREATE TABLE IF NOT EXISTS activities (name text PRIMARY KEY, cancelled integer NOT NULL);
CREATE TABLE IF NOT EXISTS notices (activity text NOT NULL, member text NOT NULL, reason text NOT NULL);

CREATE TRIGGER IF NOT EXISTS stage AFTER INSERT ON scenes BEGIN
    INSERT INTO activities VALUES (new.name, false);
END;

CREATE VIEW IF NOT EXISTS books (entry, amount) AS
    SELECT name || ': cancelled', cancelled FROM activities
    UNION ALL SELECT activity || ': notices to ' || member, 1 FROM notices;
