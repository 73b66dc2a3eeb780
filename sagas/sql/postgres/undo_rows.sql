-- The undo log, part 1 of 3: reading and writing a row of any table.
--
-- An image is a JSON object of each column's text, or NULL when there is no row. Text is the only
-- form that every type reads back exactly: to_jsonb confuses SQL's null with JSON's, and drops an
-- array's bounds. The settings keep that text the same in every session.

CREATE OR REPLACE FUNCTION sagafold_undo_image(relation regclass, source anyelement) RETURNS jsonb
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, YMD' SET IntervalStyle = 'iso_8601'
SET TimeZone = 'UTC' SET extra_float_digits = 3 SET bytea_output = 'hex' SET lc_monetary = 'C'
AS $$
DECLARE
    image jsonb;
BEGIN
    EXECUTE (
        SELECT format('SELECT jsonb_object(%L::text[], ARRAY[%s])', array_agg(attname),
            string_agg(format('($1).%I::text COLLATE "C"', attname), ', '))
        FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
    ) INTO image USING source;
    RETURN image;
END $$;

-- The part of an image that is the primary key.
CREATE OR REPLACE FUNCTION sagafold_undo_key(relation regclass, image jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(attname, image -> attname::text)
        FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
        WHERE conrelid = relation AND contype = 'p');
END $$;

-- Whether a row is as it was left. A column added since is no change; one dropped or renamed is.
CREATE OR REPLACE FUNCTION sagafold_undo_same(current jsonb, latest jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE RETURN coalesce(current @> latest, current IS NULL AND latest IS NULL);

-- The columns that an image has, each with the SQL that reads its value from `parameter`.
CREATE OR REPLACE FUNCTION sagafold_undo_columns(relation regclass, image jsonb, parameter text)
RETURNS TABLE (name text, quoted text, value text, writable boolean)
LANGUAGE sql STABLE AS $$
    SELECT attname, quote_ident(attname),
        format('(%s ->> %L)::%s', parameter, attname, format_type(atttypid, atttypmod)),
        attgenerated = ''
    FROM pg_attribute
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND image ? attname::text
$$;

-- The condition that finds the row whose key is in $1.
CREATE OR REPLACE FUNCTION sagafold_undo_match(relation regclass, row_key jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT string_agg(quoted || ' = ' || value, ' AND ')
            FROM sagafold_undo_columns(relation, row_key, '$1'));
END $$;

-- Locks a row, and returns its image.
CREATE OR REPLACE FUNCTION sagafold_undo_read(relation regclass, row_key jsonb) RETURNS jsonb
LANGUAGE plpgsql SET lc_monetary = 'C' AS $$
DECLARE
    image jsonb;
BEGIN
    EXECUTE format('SELECT sagafold_undo_image($2, t.*) FROM ONLY %s t WHERE %s FOR NO KEY UPDATE',
        relation, sagafold_undo_match(relation, row_key))
    INTO image USING row_key, relation;
    RETURN image;
END $$;

-- Makes a row match an image, by inserting, updating or deleting it.
CREATE OR REPLACE FUNCTION sagafold_undo_write(relation regclass, row_key jsonb, image jsonb)
RETURNS void LANGUAGE plpgsql SET lc_monetary = 'C' AS $$
DECLARE
    current jsonb := sagafold_undo_read(relation, row_key);
    matching text := sagafold_undo_match(relation, row_key);
    command text;
    written bigint;
BEGIN
    IF image IS NULL AND current IS NOT NULL THEN
        command := format('DELETE FROM ONLY %s WHERE %s', relation, matching);
    ELSIF image IS NOT NULL AND current IS NULL THEN
        SELECT format('INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE VALUES (%s)',
            relation, string_agg(quoted, ', '), string_agg(value, ', '))
        INTO command FROM sagafold_undo_columns(relation, image, '$2') WHERE writable;
    ELSE
        SELECT format('UPDATE ONLY %s SET %s WHERE %s',
            relation, string_agg(quoted || ' = ' || value, ', '), matching)
        INTO command FROM sagafold_undo_columns(relation, image, '$2')
        WHERE writable AND current -> name <> image -> name HAVING count(*) > 0;
    END IF;
    IF command IS NOT NULL THEN
        EXECUTE command USING row_key, image;
        GET DIAGNOSTICS written = ROW_COUNT;
        IF written <> 1 THEN
            RAISE 'a trigger or a policy kept the row from being restored';
        END IF;
    END IF;
END $$;
