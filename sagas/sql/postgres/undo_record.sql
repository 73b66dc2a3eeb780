-- The undo log, part 2 of 3: recording what a saga's step writes.

-- A row that an open saga has written. Other sagas cannot write it.
CREATE TABLE IF NOT EXISTS sagafold_claims (
    relation regclass,
    row_key  jsonb,
    saga_id  text NOT NULL,
    latest   jsonb,                           -- the row as the saga left it
    dirty    boolean NOT NULL DEFAULT false,  -- someone outside any saga has written it since
    PRIMARY KEY (relation, row_key)
);
CREATE INDEX IF NOT EXISTS sagafold_claims_saga ON sagafold_claims (saga_id);

-- One write to one row.
CREATE TABLE IF NOT EXISTS sagafold_undo (
    saga_id  text,
    relation regclass,
    row_key  jsonb,
    seq      bigint GENERATED ALWAYS AS IDENTITY,
    step_key text NOT NULL,
    before   jsonb,
    after    jsonb,
    PRIMARY KEY (saga_id, relation, row_key, seq)
);

-- The trigger runs as its owner and on this schema, so other writers need no grants or settings.
SELECT set_config('search_path', quote_ident(current_schema()) || ', pg_temp', true);

-- The transaction says who is writing: a saga's step (both settings), a saga that is being undone
-- (only sagafold.saga), or anyone else (neither). Scans are off because these tables are usually
-- empty when a query is planned, and one statement can fill them.
CREATE OR REPLACE FUNCTION sagafold_undo_record() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    saga text := nullif(current_setting('sagafold.saga', true), '');
    step text := nullif(current_setting('sagafold.step', true), '');
    here regclass := TG_RELID;
    old_image jsonb; new_image jsonb; old_key jsonb; new_key jsonb; this_key jsonb; holder text;
BEGIN
    IF saga IS NULL AND NOT EXISTS (SELECT FROM sagafold_claims WHERE relation = here) THEN
        RETURN NULL;
    END IF;
    IF TG_OP IN ('UPDATE', 'DELETE') THEN old_image := sagafold_undo_image(here, OLD); END IF;
    IF TG_OP IN ('UPDATE', 'INSERT') THEN new_image := sagafold_undo_image(here, NEW); END IF;
    old_key := sagafold_undo_key(here, old_image);
    new_key := sagafold_undo_key(here, new_image);
    this_key := coalesce(old_key, new_key);

    IF saga IS NULL THEN
        IF TG_OP = 'TRUNCATE' THEN
            UPDATE sagafold_claims SET dirty = true WHERE relation = here;
        ELSE
            UPDATE sagafold_claims SET dirty = true
            WHERE relation = here AND row_key = ANY (ARRAY[old_key, new_key]) AND NOT dirty;
        END IF;
        RETURN NULL;
    ELSIF TG_OP = 'TRUNCATE' OR old_key <> new_key THEN
        RAISE 'a saga cannot truncate % or change its primary keys; delete and insert instead', here;
    END IF;

    IF step IS NOT NULL THEN
        INSERT INTO sagafold_claims AS claim VALUES (here, this_key, saga, new_image)
        ON CONFLICT (relation, row_key) DO UPDATE
            SET latest = new_image,
                dirty = claim.dirty OR NOT sagafold_undo_same(old_image, claim.latest)
            WHERE claim.saga_id = saga;
        IF FOUND THEN
            INSERT INTO sagafold_undo (saga_id, relation, row_key, step_key, before, after)
            VALUES (saga, here, this_key, step, old_image, new_image);
        END IF;
    ELSE
        UPDATE sagafold_claims SET latest = new_image
        WHERE relation = here AND row_key = this_key AND saga_id = saga AND NOT dirty;
    END IF;
    IF FOUND THEN RETURN NULL; END IF;

    SELECT saga_id INTO holder FROM sagafold_claims WHERE relation = here AND row_key = this_key;
    IF holder <> saga THEN
        RAISE 'sagafold_undo: row % of % is claimed by saga %; try again later',
            this_key, here, holder USING ERRCODE = 'SF001';
    ELSIF TG_OP <> 'INSERT' THEN
        -- A cascade or a trigger has carried an undo on to someone else's row.
        RAISE 'restoring it would change row % of %, which someone else wrote', this_key, here;
    END IF;
    RETURN NULL;
END $$;
REVOKE ALL ON FUNCTION sagafold_undo_record() FROM PUBLIC;

CREATE OR REPLACE FUNCTION sagafold_undo_covers(relation regclass) RETURNS boolean
LANGUAGE sql STABLE RETURN EXISTS (
    SELECT FROM pg_trigger
    WHERE tgrelid = relation AND tgname = '0_sagafold_undo' AND tgenabled IN ('O', 'A'));

-- Lets sagas write these tables.
CREATE OR REPLACE FUNCTION sagafold_undo_cover(VARIADIC relations regclass[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    relation regclass;
    cascading record;
BEGIN
    FOREACH relation IN ARRAY relations LOOP
        IF NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = relation AND contype = 'p') THEN
            RAISE 'the undo log cannot cover %, which has no primary key; add one', relation;
        END IF;
        CONTINUE WHEN sagafold_undo_covers(relation);
        -- Triggers fire in order of name, and this one must see a write before others add to it.
        EXECUTE format('CREATE OR REPLACE TRIGGER "0_sagafold_undo"
            AFTER INSERT OR UPDATE OR DELETE ON %1$s
            FOR EACH ROW EXECUTE FUNCTION sagafold_undo_record();
            CREATE OR REPLACE TRIGGER "0_sagafold_undo_truncate" AFTER TRUNCATE ON %1$s
            EXECUTE FUNCTION sagafold_undo_record()', relation);
    END LOOP;
    SELECT confrelid::regclass AS parent, conrelid::regclass AS child INTO cascading
    FROM pg_constraint
    WHERE contype = 'f' AND confrelid = ANY (relations) AND NOT sagafold_undo_covers(conrelid)
        AND (confdeltype NOT IN ('a', 'r') OR confupdtype NOT IN ('a', 'r'));
    IF FOUND THEN
        RAISE 'the undo log cannot cover %, whose changes cascade into %; cover both',
            cascading.parent, cascading.child;
    END IF;
END $$;

-- Records this transaction's writes from here on as the work of a saga's step.
CREATE OR REPLACE FUNCTION sagafold_undo_begin(saga text, step text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF coalesce(saga, '') = '' OR coalesce(step, '') = '' THEN
        RAISE 'the undo log needs the id of the saga and the key of its step';
    END IF;
    PERFORM set_config('sagafold.saga', saga, true), set_config('sagafold.step', step, true);
END $$;

-- Stops recording, and refuses a transaction that wrote what could not be undone.
CREATE OR REPLACE FUNCTION sagafold_undo_end() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    uncovered regclass;
BEGIN
    SELECT relation INTO uncovered FROM pg_locks JOIN pg_class ON pg_class.oid = relation
    WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock'
        AND relkind = 'r' AND relpersistence <> 't' AND relnamespace <> 'pg_catalog'::regnamespace
        AND relname NOT IN ('sagafold_barrier', 'sagafold_claims', 'sagafold_undo')
        AND NOT sagafold_undo_covers(relation);
    IF FOUND THEN
        RAISE 'the step writes to %, which the undo log does not cover; cover it, or write to it '
            'after the saga commits', uncovered;
    END IF;
    PERFORM set_config('sagafold.saga', '', true), set_config('sagafold.step', '', true);
END $$;

-- Drops a saga's images and frees its rows.
CREATE OR REPLACE FUNCTION sagafold_undo_commit(saga text) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM sagafold_undo WHERE saga_id = saga;
    DELETE FROM sagafold_claims WHERE saga_id = saga;
$$;
