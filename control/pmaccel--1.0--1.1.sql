\echo Use "ALTER EXTENSION pmaccel UPDATE" to load this file. \quit

CREATE FUNCTION pmaccel_log_status(index regclass, OUT log_bytes bigint, OUT lag_entries bigint)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION pmaccel_log_status(regclass) IS 'the last columns of pmaccel_indexes';

CREATE OR REPLACE VIEW pmaccel_indexes AS
SELECT c.oid::pg_catalog.regclass AS index, m.amname::pg_catalog.text AS method, s.*, l.*
FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_am m ON m.oid OPERATOR(pg_catalog.=) c.relam
JOIN pg_catalog.pg_proc h ON h.oid OPERATOR(pg_catalog.=) m.amhandler::pg_catalog.oid
CROSS JOIN LATERAL @extschema@.pmaccel_index_status(c.oid::pg_catalog.regclass) s
CROSS JOIN LATERAL @extschema@.pmaccel_log_status(c.oid::pg_catalog.regclass) l
WHERE c.relkind OPERATOR(pg_catalog.=) 'i'
  AND h.probin OPERATOR(pg_catalog.=) 'MODULE_PATHNAME'
  AND s.state IS NOT NULL;

CREATE FUNCTION pmaccel_wbtree_handler(internal) RETURNS index_am_handler
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION pmaccel_wbtree_handler(internal) IS 'handler of wbtree';

CREATE ACCESS METHOD wbtree TYPE INDEX HANDLER pmaccel_wbtree_handler;
COMMENT ON ACCESS METHOD wbtree IS 'write-optimized equality index in a pool';

-- As for cceh, a twin of each built-in family of hash.
SELECT @extschema@.pmaccel_copy_operator_family(f.oid, 'wbtree'::pg_catalog.name)
FROM pg_catalog.pg_opfamily f JOIN pg_catalog.pg_am m ON m.oid OPERATOR(pg_catalog.=) f.opfmethod
WHERE m.amname OPERATOR(pg_catalog.=) 'hash' AND f.oid OPERATOR(pg_catalog.<) 16384::pg_catalog.oid
ORDER BY f.oid;

CREATE OR REPLACE FUNCTION pmaccel_add_operator_classes(type regtype DEFAULT NULL,
                                                        method name DEFAULT 'b3tree')
RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model name := CASE WHEN method = 'b3tree' THEN 'btree'
                       WHEN method IN ('cceh', 'wbtree') THEN 'hash' END;
    families oid[] := ARRAY(SELECT DISTINCT opcfamily
                            FROM pg_opclass JOIN pg_am m ON m.oid = opcmethod
                            WHERE amname = model AND opcintype = coalesce(type, opcintype)
                            ORDER BY 1);
BEGIN
    IF model IS NULL THEN
        RAISE EXCEPTION 'cannot add operator classes to method "%"', method
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'The method must be b3tree, cceh or wbtree.';
    END IF;
    IF families = '{}' THEN
        RAISE EXCEPTION 'type % has no % operator class of its own', type, model
            USING ERRCODE = 'undefined_object',
                  HINT = 'Domains, enums, arrays, ranges and composite types need none.';
    END IF;
    RETURN (SELECT sum(@extschema@.pmaccel_copy_operator_family(f, method)) FROM unnest(families) f);
END
$$;
COMMENT ON FUNCTION pmaccel_add_operator_classes(regtype, name) IS
    'gives b3tree the operator classes of btree, or cceh or wbtree those of hash';

-- pmaccel_advice, and the functions behind it.  Their search path has only pg_catalog, so each name
-- that they print comes with its schema, and the statements work on any path.

-- A class is fit if it has every operator of the original, since no query then loses the index.
-- Those of btree and hash must also be its twin: another could sort or hash in another way.
CREATE FUNCTION pmaccel_advised_class(original oid, method text) RETURNS oid
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ours.oid
    FROM pg_opclass theirs, pg_opclass ours JOIN pg_am m ON m.oid = ours.opcmethod
    WHERE theirs.oid = original AND m.amname = method AND ours.opcintype = theirs.opcintype
      AND (method NOT IN ('b3tree', 'cceh', 'wbtree')
           OR (ours.opcname, ours.opcnamespace) = (theirs.opcname, theirs.opcnamespace))
      AND NOT EXISTS (SELECT amopopr FROM pg_amop
                      WHERE amopfamily = theirs.opcfamily AND amoplefttype = theirs.opcintype
                      EXCEPT SELECT amopopr FROM pg_amop WHERE amopfamily = ours.opcfamily)
    ORDER BY ours.opcname = theirs.opcname DESC, ours.opcdefault DESC, ours.opcname LIMIT 1;
END
$$;
COMMENT ON FUNCTION pmaccel_advised_class(oid, text) IS 'helper of pmaccel_advice';

-- Why the method cannot replace this index or partition of an index, or NULL.
CREATE FUNCTION pmaccel_advised_obstacle(index oid, method text) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    i pg_index := (SELECT x FROM pg_index x WHERE indexrelid = index);
    heap pg_class := (SELECT c FROM pg_class c WHERE oid = i.indrelid);
    target oid := (SELECT oid FROM pg_am WHERE amname = method);
    version integer := current_setting('server_version_num')::integer / 10000;
BEGIN
    RETURN coalesce(
        (SELECT CASE contype
                WHEN 'f' THEN format('foreign key %I of %s needs it', conname, conrelid::regclass)
                WHEN 'x' THEN 'an exclusion constraint cannot be added without blocking writes'
                ELSE 'a primary key or UNIQUE constraint must have a btree' END
         FROM pg_constraint WHERE conindid = index ORDER BY contype = 'f', oid LIMIT 1),
        (SELECT format('%s depends on it', pg_describe_object(classid, objid, objsubid))
         FROM pg_depend WHERE (refclassid, refobjid, deptype) = ('pg_class'::regclass, index, 'n')
         ORDER BY 1 LIMIT 1),
        (SELECT format('it belongs to %s', pg_describe_object(refclassid, refobjid, 0))
         FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid IN (index, heap.oid)
                          AND deptype IN ('e', 'x') LIMIT 1),
        (SELECT 'it belongs to a live view'
         FROM pg_rewrite r JOIN pg_depend ON (classid, objid) = (r.tableoid, r.oid)
         JOIN pg_proc p ON (p.tableoid, p.oid) = (refclassid, refobjid)
         WHERE ev_class = heap.oid AND proname = 'pmaccel_live_states' LIMIT 1),
        CASE
        WHEN NOT i.indisvalid THEN 'it is invalid, or is still being built'
        WHEN heap.relkind <> 'p' AND (SELECT amhandler FROM pg_am WHERE oid = heap.relam)
                                     <> 'heap_tableam_handler'::regproc
            THEN 'its table is not a heap'
        WHEN EXISTS (SELECT FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
                     WHERE inhparent = heap.oid AND relispartition AND relkind = 'f')
            THEN 'with a foreign partition, no index can be added without blocking writes'
        WHEN i.indnkeyatts > 1 AND NOT pg_indexam_has_property(target, 'can_multi_col')
            THEN format('%s takes only one column', method)
        WHEN i.indnatts > i.indnkeyatts AND NOT pg_indexam_has_property(target, 'can_include')
            THEN format('%s has no INCLUDE', method)
        WHEN i.indisunique AND heap.relkind = 'p' AND version < 18
            THEN 'before PostgreSQL 18, a unique index of a partitioned table must be a btree'
        WHEN i.indisunique AND heap.relkind = 'm' AND version < 18
            THEN 'before PostgreSQL 18, REFRESH MATERIALIZED VIEW CONCURRENTLY needs a btree'
        WHEN i.indisreplident AND version = 17
            THEN 'on PostgreSQL 17, a subscriber needs a btree as its replica identity'
        WHEN version IN (16, 17)
             AND EXISTS (SELECT FROM pg_subscription_rel
                         WHERE srrelid IN (heap.oid, pg_partition_root(heap.oid)))
             AND NOT EXISTS (SELECT FROM pg_index
                             WHERE indrelid = heap.oid AND (indisprimary OR indisreplident))
            THEN 'on PostgreSQL 16 and 17, a subscription may need it to find rows'
        END,
        (SELECT format('%s has no operator class like %I', method, opcname) || CASE
                WHEN method IN ('b3tree', 'cceh', 'wbtree') THEN
                    format(', until a superuser runs pmaccel_add_operator_classes(%L, %L)',
                           opcintype::regtype, method)
                ELSE coalesce(
                    (SELECT format(', but the extension pmaccel_%s may add one', extname)
                     FROM pg_depend JOIN pg_extension e ON e.oid = refobjid AND deptype = 'e'
                     WHERE (classid, objid) = (c.tableoid, c.oid)
                       AND extname IN ('cube', 'postgis', 'vector')
                       AND 'pmaccel_' || extname NOT IN (SELECT extname FROM pg_extension)), '')
                END
         FROM pg_opclass c
         WHERE oid = ANY (i.indclass) AND @extschema@.pmaccel_advised_class(oid, method) IS NULL
         ORDER BY opcname LIMIT 1));
END
$$;
COMMENT ON FUNCTION pmaccel_advised_obstacle(oid, text) IS 'helper of pmaccel_advice';

-- The CREATE INDEX for the replacement.  It leaves out a collation or a class only if PostgreSQL's
-- own definition of the original shows that the default is the right one.
CREATE FUNCTION pmaccel_advised_definition(index oid, method text, new_name text) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    i pg_index := (SELECT x FROM pg_index x WHERE indexrelid = index);
    old pg_class := (SELECT c FROM pg_class c WHERE oid = index);
    definition text := pg_get_indexdef(index);
    keys text;
BEGIN
    SELECT string_agg(concat_ws(' ', pg_get_indexdef(index, n + 1, false),
            CASE WHEN i.indcollation[n] <> 0 AND strpos(definition, ' COLLATE ') > 0
                 THEN 'COLLATE ' || i.indcollation[n]::regcollation END,
            CASE WHEN NOT ours.opcdefault OR strpos(definition, quote_ident(theirs.opcname)) > 0
                 THEN format('%s.%I', ours.opcnamespace::regnamespace, ours.opcname) END,
            (ARRAY['DESC NULLS LAST', 'NULLS FIRST', 'DESC'])[i.indoption[n]]), ', ' ORDER BY n)
    INTO keys
    FROM generate_series(0, i.indnkeyatts - 1) n
    JOIN pg_opclass theirs ON theirs.oid = i.indclass[n]
    JOIN pg_opclass ours ON ours.oid = @extschema@.pmaccel_advised_class(theirs.oid, method);

    RETURN concat_ws(' ', 'CREATE', CASE WHEN i.indisunique THEN 'UNIQUE' END,
        format(CASE old.relkind WHEN 'I' THEN 'INDEX %I ON ONLY %s'
               ELSE 'INDEX CONCURRENTLY %I ON %s' END,
               new_name, i.indrelid::regclass),
        format('USING %I (%s)', method, keys),
        (SELECT 'INCLUDE (' || string_agg(pg_get_indexdef(index, n, false), ', ' ORDER BY n) || ')'
         FROM generate_series(i.indnkeyatts + 1, i.indnatts) n),
        CASE WHEN i.indnullsnotdistinct THEN 'NULLS NOT DISTINCT' END,
        (SELECT 'WITH (' || string_agg(format('%s = %L', option_name, option_value), ', ') || ')'
         FROM pg_options_to_table(old.reloptions)
         WHERE option_name IN ('fillfactor', 'deduplicate_items') AND method <> 'wbtree'),
        (SELECT format('TABLESPACE %I', spcname) FROM pg_tablespace WHERE oid = old.reltablespace),
        'WHERE ' || pg_get_expr(i.indpred, i.indrelid));
END
$$;
COMMENT ON FUNCTION pmaccel_advised_definition(oid, text, text) IS 'helper of pmaccel_advice';

-- The replacement is built under a spare name, which the swap then gives to the original.  The last
-- statement drops whichever has that name, so the original survives if an earlier one has failed.
-- A spare that exists already is left from an attempt that was cut short.
CREATE FUNCTION pmaccel_advised_statements(index oid, method text) RETURNS text[]
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part record;
    drop_spare text;
    spare text;
    drops text[];
    builds text[];
BEGIN
    FOR part IN
        SELECT c.oid, c.relkind, c.relname, s.name,
               format('%s.%I', c.relnamespace::regnamespace, s.name) AS spare,
               (SELECT format('%s.pmaccel_spare_%s', relnamespace::regnamespace, oid)
                FROM pg_class WHERE oid = t.parentrelid AND t.level > 0) AS parent,
               EXISTS (SELECT FROM pg_class
                       WHERE (relname, relnamespace) = (s.name, c.relnamespace)) AS is_left
        FROM (SELECT index, NULL::oid, 0 UNION ALL
              SELECT relid, parentrelid, level FROM pg_partition_tree(index) WHERE level > 0)
             AS t (relid, parentrelid, level)
        JOIN pg_class c ON c.oid = t.relid
        CROSS JOIN LATERAL (VALUES (('pmaccel_spare_' || c.oid)::name)) AS s (name)
        ORDER BY t.level, c.oid
    LOOP
        spare := coalesce(spare, part.spare);
        drop_spare := format('DROP INDEX %sIF EXISTS %s',
                             CASE part.relkind WHEN 'i' THEN 'CONCURRENTLY ' END, part.spare);
        IF part.relname = part.name THEN
            RETURN ARRAY[drop_spare];
        ELSIF part.is_left THEN
            drops := drops || drop_spare;
        END IF;
        builds := builds || @extschema@.pmaccel_advised_definition(part.oid, method, part.name);
        IF part.parent IS NOT NULL THEN
            builds := builds
                || format('ALTER INDEX %s ATTACH PARTITION %s', part.parent, part.spare);
        END IF;
    END LOOP;

    -- The statistics of an index's expressions go with that index.
    RETURN drops || builds
        || format('SELECT %s.pmaccel_swap_indexes(%L, %L)',
                  (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'pmaccel'),
                  index::regclass, spare)
        || ARRAY(SELECT format('ANALYZE %s', indrelid::regclass) FROM pg_index
                 WHERE indexrelid = index AND indexprs IS NOT NULL)
        || ARRAY(SELECT format('DROP INDEX %s%s',
                               CASE relkind WHEN 'i' THEN 'CONCURRENTLY ' END, spare)
                 FROM pg_class WHERE oid = index);
END
$$;
COMMENT ON FUNCTION pmaccel_advised_statements(oid, text) IS 'helper of pmaccel_advice';

-- Is the index, with all its partitions, larger than the memory that the planner counts on?
CREATE FUNCTION pmaccel_advised_as_large(index oid) RETURNS boolean
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT sum(greatest(relpages, 0)) > (SELECT setting::bigint FROM pg_settings
                                         WHERE name = 'effective_cache_size')
    FROM pg_class WHERE oid IN (SELECT index UNION SELECT relid FROM pg_partition_tree(index))
$$;
COMMENT ON FUNCTION pmaccel_advised_as_large(oid) IS 'helper of pmaccel_advice';

CREATE FUNCTION pmaccel_index_advice(index regclass, OUT replacement text, OUT statements text[],
                                     OUT reason text, OUT caveat text)
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    i pg_index := (SELECT x FROM pg_index x WHERE indexrelid = index);
    old pg_class := (SELECT c FROM pg_class c WHERE oid = index);
    theirs name := (SELECT amname FROM pg_am WHERE oid = old.relam);
    ours text := CASE WHEN theirs = 'btree' THEN 'b3tree'
                      WHEN theirs = 'hash' AND @extschema@.pmaccel_advised_as_large(index::oid)
                          THEN 'wbtree'
                      WHEN theirs = 'hash' THEN 'cceh'
                      WHEN theirs IN ('gist', 'spgist') THEN 'fbrtree'
                      WHEN theirs IN ('hnsw', 'ivfflat') THEN 'sstree' END;
    is_before_18 boolean := current_setting('server_version_num')::integer < 180000;
BEGIN
    IF ours IS NULL THEN
        reason := format('pmaccel has no method like %s', theirs);
    ELSIF old.relispartition THEN
        reason := format('it can be replaced only as a part of %s', pg_partition_root(index));
    ELSE
        SELECT CASE WHEN relid <> index THEN format('partition %s: ', relid) ELSE '' END || obstacle
        INTO reason
        FROM (SELECT index UNION SELECT relid FROM pg_partition_tree(index)) AS parts (relid),
             @extschema@.pmaccel_advised_obstacle(relid::oid, ours) AS obstacle
        WHERE obstacle IS NOT NULL ORDER BY relid <> index, relid LIMIT 1;
    END IF;
    IF reason IS NOT NULL THEN
        RETURN;
    END IF;
    replacement := ours;
    statements := @extschema@.pmaccel_advised_statements(index::oid, ours);
    caveat := nullif(concat_ws('; ',
        CASE WHEN ours = 'sstree' THEN 'searches become exact, and may be slower' END,
        CASE WHEN old.relkind = 'I' OR i.indisreplident
             THEN 'some statements lock the table for a moment' END,
        CASE WHEN i.indisunique AND is_before_18
             THEN 'no foreign key can refer to it, and the planner removes no join by it' END,
        -- wbtree cannot replace a btree outright, since it serves no range and no ORDER BY.
        (SELECT 'its keys are scattered and outgrow memory: if queries only test equality, '
                || 'wbtree writes much less'
         FROM pg_class t JOIN pg_attribute a ON (a.attrelid, a.attnum) = (t.oid, i.indkey[0])
         JOIN pg_namespace n ON n.oid = t.relnamespace
         JOIN pg_stats s ON (s.schemaname, s.tablename, s.attname) = (nspname, relname, a.attname)
         WHERE t.oid = i.indrelid AND ours = 'b3tree' AND i.indnatts = 1
           AND abs(s.correlation) < 0.2 AND s.n_distinct < 0
           AND @extschema@.pmaccel_advised_as_large(index::oid)
           AND EXISTS (SELECT FROM pg_opclass theirs, pg_opclass c
                       JOIN pg_am m ON m.oid = c.opcmethod
                       WHERE theirs.oid = i.indclass[0] AND c.opcintype = theirs.opcintype
                         AND amname = 'wbtree') LIMIT 1),
        (SELECT 'subnet conditions no longer search it' FROM pg_opclass
         WHERE oid = ANY (i.indclass) AND opcintype = 'inet'::regtype AND ours = 'b3tree'
           AND is_before_18 LIMIT 1)), '');
END
$$;
COMMENT ON FUNCTION pmaccel_index_advice(regclass) IS 'one row of the view pmaccel_advice';

-- Lower OIDs are those of the system's own indexes.
CREATE VIEW pmaccel_advice AS
SELECT c.oid::pg_catalog.regclass AS index, i.indrelid::pg_catalog.regclass AS table_name,
       m.amname::pg_catalog.text AS method, a.*
FROM pg_catalog.pg_index i
JOIN pg_catalog.pg_class c ON c.oid OPERATOR(pg_catalog.=) i.indexrelid
JOIN pg_catalog.pg_class t ON t.oid OPERATOR(pg_catalog.=) i.indrelid
JOIN pg_catalog.pg_am m ON m.oid OPERATOR(pg_catalog.=) c.relam
JOIN pg_catalog.pg_proc h ON h.oid OPERATOR(pg_catalog.=) m.amhandler::pg_catalog.oid
CROSS JOIN LATERAL @extschema@.pmaccel_index_advice(c.oid::pg_catalog.regclass) a
WHERE c.oid OPERATOR(pg_catalog.>=) 16384::pg_catalog.oid
  AND t.relkind OPERATOR(pg_catalog.<>) 't'
  AND t.relpersistence OPERATOR(pg_catalog.<>) 't'
  AND (h.probin IS NULL OR h.probin OPERATOR(pg_catalog.<>) 'MODULE_PATHNAME');
COMMENT ON VIEW pmaccel_advice IS 'how to replace each built-in index, or why it must stay';
GRANT SELECT ON pmaccel_advice TO PUBLIC;

-- Not STRICT: for a NULL it would seem to have succeeded.
CREATE FUNCTION pmaccel_swap_indexes(old_index regclass, new_index regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    old pg_index := (SELECT x FROM pg_index x WHERE indexrelid = old_index);
    new pg_index := (SELECT x FROM pg_index x WHERE indexrelid = new_index);
    old_name name := (SELECT relname FROM pg_class WHERE oid = old_index);
    new_name name := (SELECT relname FROM pg_class WHERE oid = new_index);
    fault text := CASE
        WHEN old.indrelid IS DISTINCT FROM new.indrelid OR old.indrelid IS NULL
             OR old_index = new_index THEN 'They must be two indexes of one table.'
        WHEN NOT new.indisvalid THEN 'The new index is invalid.'
        WHEN old.indisunique AND NOT new.indisunique THEN 'Only the old index is unique.'
        WHEN EXISTS (SELECT FROM pg_constraint WHERE conindid IN (old_index, new_index))
            THEN 'A constraint needs one of them.' END;
    statement text;
BEGIN
    IF fault IS NOT NULL THEN
        RAISE EXCEPTION 'cannot swap indexes % and %', old_index, new_index
            USING ERRCODE = 'invalid_parameter_value', DETAIL = fault;
    END IF;

    -- The strongest lock comes first, so that none is upgraded.
    FOREACH statement IN ARRAY
        ARRAY(SELECT format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I',
                            old.indrelid::regclass, new_name)
              WHERE old.indisreplident)
        || ARRAY(SELECT format('ALTER TABLE %s CLUSTER ON %I', old.indrelid::regclass, new_name)
                 WHERE old.indisclustered)
        || ARRAY(SELECT format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s',
                               new_index, attnum, attstattarget)
                 FROM pg_attribute
                 WHERE attrelid = old_index AND attstattarget >= 0 AND new.indkey[attnum - 1] = 0)
        || ARRAY(SELECT format('COMMENT ON INDEX %s IS %L', new_index, comment)
                 FROM obj_description(old_index, 'pg_class') AS comment WHERE comment IS NOT NULL)
    LOOP
        EXECUTE statement;
    END LOOP;
    EXECUTE format('ALTER INDEX %s RENAME TO pmaccel_swap_%s', old_index, old_index::oid);
    EXECUTE format('ALTER INDEX %s RENAME TO %I', new_index, old_name);
    EXECUTE format('ALTER INDEX %s RENAME TO %I', old_index, new_name);

    PERFORM @extschema@.pmaccel_swap_indexes(o.indexrelid::regclass, n.indexrelid::regclass)
    FROM pg_inherits under_old JOIN pg_index o ON o.indexrelid = under_old.inhrelid,
         pg_inherits under_new JOIN pg_index n ON n.indexrelid = under_new.inhrelid
    WHERE under_old.inhparent = old_index AND under_new.inhparent = new_index
      AND o.indrelid = n.indrelid;
END
$$;
COMMENT ON FUNCTION pmaccel_swap_indexes(regclass, regclass) IS
    'exchanges the names of two indexes, and gives the new one the settings of the old';

-- Live views.  src/live/README.md says what the first two functions are for.
CREATE FUNCTION pmaccel_live_states(view regclass, folded boolean, search_path text,
                                    OUT hash bigint, OUT states bytea)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION pmaccel_live_states(regclass, boolean, text) IS
    'marks a materialized view as a state table of a live view';

CREATE FUNCTION pmaccel_live_capture() RETURNS trigger AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION pmaccel_live_capture() IS 'the trigger function of live views';

-- These three are not STRICT: for a NULL they would seem to have succeeded.
CREATE FUNCTION pmaccel_create_live_view(name text, query text) RETURNS regclass
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION pmaccel_create_live_view(text, text) IS
    'creates a view whose GROUP BY is kept current';

CREATE FUNCTION pmaccel_drop_live_view(view regclass) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION pmaccel_drop_live_view(regclass) IS 'drops a live view and all its parts';

CREATE FUNCTION pmaccel_fold_live_view(view regclass, rebuild boolean DEFAULT false) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION pmaccel_fold_live_view(regclass, boolean) IS
    'folds or rebuilds a live view now, and waits';

CREATE FUNCTION pmaccel_live_status(OUT view regclass, OUT table_name regclass, OUT state text,
                                    OUT groups bigint, OUT unfolded_states bigint,
                                    OUT last_fold timestamptz, OUT detail text)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C ROWS 10;
COMMENT ON FUNCTION pmaccel_live_status() IS 'the rows of the view pmaccel_live_views';

CREATE VIEW pmaccel_live_views AS
SELECT s.view, s.table_name, pg_catalog.pg_get_viewdef(s.view::pg_catalog.oid, true) AS query,
       s.state, s.groups, s.unfolded_states, s.last_fold, s.detail
FROM @extschema@.pmaccel_live_status() s;
COMMENT ON VIEW pmaccel_live_views IS 'the state of every live view in this database';
GRANT SELECT ON pmaccel_live_views TO PUBLIC;
