-- The undo log, part 3 of 3: undoing a step, and settling the rows that stop it.

-- The rows that a step wrote, each with the image from before its first write.
CREATE OR REPLACE FUNCTION sagafold_undo_rows(saga text, step text)
RETURNS TABLE (relation regclass, row_key jsonb, before jsonb)
LANGUAGE sql STABLE AS $$
    SELECT DISTINCT ON (relation, row_key) relation, row_key, before FROM sagafold_undo
    WHERE saga_id = saga AND step_key = step ORDER BY relation, row_key, seq
$$;

CREATE OR REPLACE FUNCTION sagafold_undo_conflict(claim sagafold_claims, before jsonb, problem text)
RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object(
        'saga_id', claim.saga_id, 'table', claim.relation::text, 'key', claim.row_key,
        'problem', problem, 'before', before, 'after', claim.latest,
        'current', sagafold_undo_read(claim.relation, claim.row_key))
$$;

-- Undoes a step's writes and frees the rows that no earlier step wrote, or raises SF002 with up to
-- 20 conflicts as its detail.
CREATE OR REPLACE FUNCTION sagafold_undo_apply(saga text, step text) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    written sagafold_undo[] := ARRAY(
        SELECT (saga, relation, row_key, 0, step, before, NULL)::sagafold_undo
        FROM sagafold_undo_rows(saga, step));
    entry sagafold_undo;
    claim sagafold_claims;
    current jsonb;
    conflicts jsonb[] := '{}';
    progress boolean;
BEGIN
    FOREACH entry IN ARRAY written LOOP
        -- The row is locked before its claim, as every writer does it.
        current := sagafold_undo_read(entry.relation, entry.row_key);
        SELECT * INTO STRICT claim FROM sagafold_claims
        WHERE relation = entry.relation AND row_key = entry.row_key FOR UPDATE;
        IF claim.dirty OR NOT sagafold_undo_same(current, claim.latest) THEN
            conflicts := conflicts || sagafold_undo_conflict(
                claim, entry.before, 'it was changed outside the saga');
            EXIT WHEN cardinality(conflicts) = 20;
        END IF;
    END LOOP;

    -- Newest write first. A cascade is recorded after its cause, so its rows can come up before
    -- their parent is back: what fails is tried again for as long as something else succeeds.
    PERFORM set_config('sagafold.saga', saga, true), set_config('sagafold.step', '', true);
    progress := conflicts = '{}';
    WHILE progress LOOP
        progress := false;
        conflicts := '{}';
        FOR entry IN
            SELECT * FROM sagafold_undo WHERE saga_id = saga AND step_key = step ORDER BY seq DESC
        LOOP
            BEGIN
                PERFORM sagafold_undo_write(entry.relation, entry.row_key, entry.before);
                DELETE FROM sagafold_undo WHERE saga_id = saga AND relation = entry.relation
                    AND row_key = entry.row_key AND step_key = step AND seq >= entry.seq;
                progress := true;
            EXCEPTION WHEN integrity_constraint_violation OR raise_exception THEN
                CONTINUE WHEN cardinality(conflicts) = 20;
                SELECT * INTO STRICT claim FROM sagafold_claims
                WHERE relation = entry.relation AND row_key = entry.row_key;
                conflicts := conflicts || sagafold_undo_conflict(claim, entry.before, SQLERRM);
            END;
        END LOOP;
    END LOOP;
    IF conflicts <> '{}' THEN
        RAISE 'saga % cannot be undone until an operator has settled some rows', saga
            USING ERRCODE = 'SF002', DETAIL = to_jsonb(conflicts);
    END IF;

    -- Restoring one row may have made a trigger change another that was already restored, such
    -- as a total.
    FOREACH entry IN ARRAY written LOOP
        PERFORM sagafold_undo_write(relation, row_key, entry.before) FROM sagafold_claims
        WHERE relation = entry.relation AND row_key = entry.row_key
            AND NOT sagafold_undo_same(latest, entry.before);
    END LOOP;
    FOREACH entry IN ARRAY written LOOP
        DELETE FROM sagafold_claims WHERE relation = entry.relation AND row_key = entry.row_key
            AND NOT EXISTS (SELECT FROM sagafold_undo WHERE saga_id = saga
                            AND relation = entry.relation AND row_key = entry.row_key);
    END LOOP;
    PERFORM set_config('sagafold.saga', '', true);
END $$;

-- Lets the undo overwrite a row as it is now. Given the image that the operator saw ('null' for no
-- row), it does so only if that is still the row.
CREATE OR REPLACE FUNCTION sagafold_undo_force(
    saga text, in_table regclass, with_key jsonb, seen jsonb DEFAULT NULL
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    current jsonb := sagafold_undo_read(in_table, with_key);
BEGIN
    UPDATE sagafold_claims SET dirty = false, latest = current
    WHERE saga_id = saga AND relation = in_table AND row_key = with_key
        AND (seen IS NULL OR seen = coalesce(current, 'null'));
    RETURN FOUND;
END $$;

-- Leaves a row as it is: the saga forgets that it wrote it.
CREATE OR REPLACE FUNCTION sagafold_undo_keep(saga text, in_table regclass, with_key jsonb)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM sagafold_claims WHERE saga_id = saga AND relation = in_table AND row_key = with_key;
    IF NOT FOUND THEN RETURN false; END IF;
    DELETE FROM sagafold_undo WHERE saga_id = saga AND relation = in_table AND row_key = with_key;
    RETURN true;
END $$;
