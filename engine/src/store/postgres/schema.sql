-- Format 1 of the PostgreSQL store. `$schema` stands for the schema's name.

CREATE TABLE "$schema".sagafold_format (version integer NOT NULL);
INSERT INTO "$schema".sagafold_format VALUES (1);

-- One row for each append, which costs far less than one for each event.
CREATE TABLE "$schema".appends (
    -- Its place in the global log: 1, 2, 3… in commit order, with no gaps.
    position bigint PRIMARY KEY,
    -- The version of its first event, and how many events its stream holds after it.
    version bigint NOT NULL,
    length bigint NOT NULL,
    -- o, q or c: it leaves the stream open, queued or closed.
    listing "char" NOT NULL,
    stream text COLLATE "C" NOT NULL,
    -- U+001E separates events, and U+001F their id, microseconds, type and data. JSON holds neither.
    events text NOT NULL,
    UNIQUE (stream, length)
);

-- The default compression is slow enough to hold up every writer.
DO $$ BEGIN
    ALTER TABLE "$schema".appends ALTER events SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    ALTER TABLE "$schema".appends ALTER events SET STORAGE EXTERNAL;
END $$;

CREATE TABLE "$schema".open_streams (
    stream text COLLATE "C" PRIMARY KEY,
    -- The append that opened it or last queued it.
    position bigint NOT NULL,
    queued_at bigint
);

CREATE TABLE "$schema".workers (name text COLLATE "C" PRIMARY KEY, note text NOT NULL);

-- For people: one row for each event.
CREATE VIEW "$schema".events AS
SELECT position,
       stream,
       version + number - 1 AS version,
       split_part(event, E'\x1f', 1) AS id,
       timestamptz 'epoch' + (split_part(event, E'\x1f', 2) || ' microseconds')::interval AS time,
       split_part(event, E'\x1f', 3) AS type,
       split_part(event, E'\x1f', 4)::json AS data
FROM "$schema".appends, string_to_table(events, E'\x1e') WITH ORDINALITY AS each (event, number);

-- Stores those appends that are at their stream's length, and says how long each stream was.
-- No stream may be named twice.
--
-- Writers take turns, so positions become visible in order. The procedure commits by itself, so the
-- turn ends whatever becomes of the caller.
CREATE PROCEDURE "$schema".append(
    streams text[], versions bigint[], counts bigint[], listings "char"[], bodies text[],
    INOUT lengths_found bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    head bigint;
    setting text;
BEGIN
    IF current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
        setting := set_config('synchronous_commit', 'on', true);
    END IF;
    -- The first key is "saga" in ASCII. An assignment is cheaper than PERFORM.
    setting := pg_advisory_xact_lock(1935763297, '"$schema".appends'::regclass::oid::integer);

    WITH asked AS (
        SELECT new.*, coalesce(last.length, 0) AS length_found, coalesce(last.listing, 'c') AS was
        FROM unnest(streams, versions, counts, listings, bodies)
            WITH ORDINALITY AS new (stream, version, count, listing, events, number)
        LEFT JOIN LATERAL (
            SELECT length, listing FROM "$schema".appends
            WHERE stream = new.stream ORDER BY length DESC LIMIT 1
        ) AS last ON true
    ), accepted AS (
        SELECT *, row_number() OVER (ORDER BY number) + coalesce(
            (SELECT position FROM "$schema".appends ORDER BY position DESC LIMIT 1), 0) AS position
        FROM asked WHERE version = length_found
    ), stored AS (
        INSERT INTO "$schema".appends
        SELECT position, version, version + count, listing, stream, events FROM accepted
    ), listed AS (
        INSERT INTO "$schema".open_streams
        SELECT stream, position, CASE listing WHEN 'q' THEN version END FROM accepted
        WHERE listing = 'q' OR (listing = 'o' AND was = 'c')
        ON CONFLICT (stream)
        DO UPDATE SET position = excluded.position, queued_at = excluded.queued_at
    ), unlisted AS (
        DELETE FROM "$schema".open_streams
        WHERE stream = ANY (ARRAY(SELECT stream FROM accepted WHERE listing = 'c' AND was <> 'c'))
    )
    SELECT ARRAY(SELECT length_found FROM asked ORDER BY number),
           (SELECT max(position) FROM accepted)
    INTO lengths_found, head;

    IF head IS NOT NULL THEN
        setting := pg_notify('sagafold:$schema', head::text);
    END IF;
    COMMIT;
END $$;
