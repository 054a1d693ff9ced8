
CREATE FUNCTION pmaccel_b3tree_handler(internal) RETURNS index_am_handler
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION pmaccel_b3tree_handler(internal) IS 'handler of b3tree';

CREATE ACCESS METHOD b3tree TYPE INDEX HANDLER pmaccel_b3tree_handler;
COMMENT ON ACCESS METHOD b3tree IS 'ordered index in a persistent-memory pool';

-- Each operator family and class of b3tree and buckethash is the twin of a btree one, with its
-- name and schema, and each of cceh the twin of a hash one.
-- Families are copied whole, with the functions for sorting and window frames, because
-- PostgreSQL 18 plans with any ordered family. Returns the number of classes that it made.
CREATE FUNCTION pmaccel_copy_operator_family(original oid, method name)
RETURNS integer LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target oid := (SELECT oid FROM pg_am WHERE amname = method);
    family pg_opfamily := (SELECT f FROM pg_opfamily f WHERE oid = original);
    family_name text := format('%s.%I', family.opfnamespace::regnamespace, family.opfname);
    is_hash boolean := family.opfmethod = (SELECT oid FROM pg_am WHERE amname = 'hash');
    twin oid;
    class record;
    members text;
    added integer := 0;
BEGIN
    LOOP
        SELECT oid INTO twin FROM pg_opfamily
        WHERE opfmethod = target AND opfname = family.opfname AND opfnamespace = family.opfnamespace;
        EXIT WHEN FOUND;
        EXECUTE format('CREATE OPERATOR FAMILY %s USING %I', family_name, method);
    END LOOP;

    -- A class takes the members for its own type. The last round adds those across types.
    FOR class IN
        SELECT c.opcintype, c.opcdefault,
               format('%s.%I', c.opcnamespace::regnamespace, c.opcname) AS name
        FROM pg_opclass c
        WHERE c.opcfamily = original
          AND NOT EXISTS (SELECT FROM pg_opclass WHERE opcmethod = target
                          AND opcname = c.opcname AND opcnamespace = c.opcnamespace)
        UNION ALL SELECT NULL, NULL, NULL
        ORDER BY 2 DESC NULLS LAST, 3
    LOOP
        SELECT string_agg(member, ', ') INTO members FROM (
            SELECT format('OPERATOR %s %s', CASE WHEN is_hash THEN 3 ELSE amopstrategy END,
                          amopopr::regoperator),
                   amoplefttype, amoprighttype
            FROM pg_amop o
            WHERE amopfamily = original
              AND NOT EXISTS (SELECT FROM pg_amop WHERE amopfamily = twin AND amopopr = o.amopopr)
            UNION ALL
            SELECT format('FUNCTION %s (%s, %s) %s', amprocnum, amproclefttype::regtype,
                          amprocrighttype::regtype, amproc::regprocedure),
                   amproclefttype, amprocrighttype
            FROM pg_amproc p
            -- A 64-bit hash function must not come later than the indexes that would use it, and
            -- that of an array, range or record fails on elements that have none.
            WHERE amprocfamily = original
              AND amprocnum <= CASE WHEN NOT is_hash THEN 3
                                    WHEN (SELECT typtype FROM pg_type
                                          WHERE oid = amproclefttype) = 'p' THEN 1
                                    ELSE 2 END
              AND NOT EXISTS (SELECT FROM pg_amproc
                              WHERE amprocfamily = twin AND (amprocnum = p.amprocnum OR is_hash)
                                AND amproclefttype = p.amproclefttype
                                AND amprocrighttype = p.amprocrighttype)
        ) AS missing (member, left_type, right_type)
        WHERE class.name IS NULL OR (left_type = class.opcintype AND right_type = left_type);

        IF class.name IS NOT NULL THEN
            EXECUTE format('CREATE OPERATOR CLASS %s %s FOR TYPE %s USING %I FAMILY %s AS %s',
                           class.name, CASE WHEN class.opcdefault THEN 'DEFAULT' END,
                           class.opcintype::regtype, method, family_name,
                           coalesce(members, format('STORAGE %s', class.opcintype::regtype)));
            added := added + 1;
        ELSIF members IS NOT NULL THEN
            EXECUTE format('ALTER OPERATOR FAMILY %s USING %I ADD %s', family_name, method, members);
        END IF;
    END LOOP;
    RETURN added;
END
$$;
COMMENT ON FUNCTION pmaccel_copy_operator_family(oid, name) IS
    'helper of pmaccel_add_operator_classes';
REVOKE EXECUTE ON FUNCTION pmaccel_copy_operator_family(oid, name) FROM PUBLIC;

CREATE FUNCTION pmaccel_add_operator_classes(type regtype DEFAULT NULL,
                                             method name DEFAULT 'b3tree')
RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model name := CASE method WHEN 'b3tree' THEN 'btree' WHEN 'cceh' THEN 'hash' END;
    families oid[] := ARRAY(SELECT DISTINCT opcfamily
                            FROM pg_opclass JOIN pg_am m ON m.oid = opcmethod
                            WHERE amname = model AND opcintype = coalesce(type, opcintype)
                            ORDER BY 1);
BEGIN
    IF model IS NULL THEN
        RAISE EXCEPTION 'cannot add operator classes to method "%"', method
            USING ERRCODE = 'invalid_parameter_value', HINT = 'The method must be b3tree or cceh.';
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
    'gives b3tree the operator classes of btree, or cceh those of hash, for a type or for all types';
REVOKE EXECUTE ON FUNCTION pmaccel_add_operator_classes(regtype, name) FROM PUBLIC;

-- Only the built-in families, which have low OIDs: others would tie this extension to their owners.
SELECT @extschema@.pmaccel_copy_operator_family(f.oid, 'b3tree'::pg_catalog.name)
FROM pg_catalog.pg_opfamily f JOIN pg_catalog.pg_am m ON m.oid OPERATOR(pg_catalog.=) f.opfmethod
WHERE m.amname OPERATOR(pg_catalog.=) 'btree' AND f.oid OPERATOR(pg_catalog.<) 16384::pg_catalog.oid
ORDER BY f.oid;

ALTER OPERATOR FAMILY pg_catalog.text_pattern_ops USING b3tree ADD
    OPERATOR 6 pg_catalog.~~ (text, text),
    OPERATOR 7 pg_catalog.~ (text, text),
    OPERATOR 8 pg_catalog.^@ (text, text);
ALTER OPERATOR FAMILY pg_catalog.bpchar_pattern_ops USING b3tree ADD
    OPERATOR 6 pg_catalog.~~ (bpchar, text),
    OPERATOR 7 pg_catalog.~ (bpchar, text);
