
CREATE FUNCTION pmaccel_b3tree_handler(internal) RETURNS index_am_handler
AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE ACCESS METHOD b3tree TYPE INDEX HANDLER pmaccel_b3tree_handler;
COMMENT ON ACCESS METHOD b3tree IS 'ordered index in a persistent-memory pool';

-- Each b3tree operator family and class is the twin of a btree one, with its name and schema.
-- Families are copied whole, because PostgreSQL 18 plans merge joins by them.
CREATE FUNCTION pmaccel_add_operator_classes(type regtype DEFAULT NULL) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    btree oid := (SELECT oid FROM pg_am WHERE amname = 'btree');
    b3tree oid := (SELECT oid FROM pg_am WHERE amname = 'b3tree');
    family record;
    class record;
    twin oid;
    members text;
    added integer := 0;
BEGIN
    IF type IS NOT NULL
       AND NOT EXISTS (SELECT FROM pg_opclass WHERE opcmethod = btree AND opcintype = type) THEN
        RAISE EXCEPTION 'type % has no btree operator class of its own', type
            USING ERRCODE = 'undefined_object',
                  HINT = 'Domains, enums, arrays, ranges and composite types need none.';
    END IF;

    FOR family IN
        SELECT f.oid, f.opfname, f.opfnamespace,
               format('%s.%I', f.opfnamespace::regnamespace, f.opfname) AS name
        FROM pg_opfamily f
        WHERE f.opfmethod = btree
          AND EXISTS (SELECT FROM pg_opclass
                      WHERE opcfamily = f.oid AND opcintype = coalesce(type, opcintype))
        ORDER BY f.oid
    LOOP
        IF NOT EXISTS (SELECT FROM pg_opfamily WHERE opfmethod = b3tree
                       AND opfname = family.opfname AND opfnamespace = family.opfnamespace) THEN
            EXECUTE format('CREATE OPERATOR FAMILY %s USING b3tree', family.name);
        END IF;
        SELECT oid INTO twin FROM pg_opfamily
        WHERE opfmethod = b3tree AND opfname = family.opfname AND opfnamespace = family.opfnamespace;

        -- A class takes the members for its own type. The last round adds those across types.
        FOR class IN
            SELECT c.opcintype, c.opcdefault,
                   format('%s.%I', c.opcnamespace::regnamespace, c.opcname) AS name
            FROM pg_opclass c
            WHERE c.opcfamily = family.oid
              AND NOT EXISTS (SELECT FROM pg_opclass WHERE opcmethod = b3tree
                              AND opcname = c.opcname AND opcnamespace = c.opcnamespace)
            UNION ALL SELECT NULL, NULL, NULL
            ORDER BY 2 DESC NULLS LAST, 3
        LOOP
            SELECT string_agg(member, ', ') INTO members FROM (
                SELECT format('OPERATOR %s %s', amopstrategy, amopopr::regoperator),
                       amoplefttype, amoprighttype
                FROM pg_amop o
                WHERE amopfamily = family.oid
                  AND NOT EXISTS (SELECT FROM pg_amop WHERE amopfamily = twin AND amopopr = o.amopopr)
                UNION ALL
                SELECT format('FUNCTION 1 (%s, %s) %s', amproclefttype::regtype,
                              amprocrighttype::regtype, amproc::regprocedure),
                       amproclefttype, amprocrighttype
                FROM pg_amproc p
                WHERE amprocfamily = family.oid AND amprocnum = 1
                  AND NOT EXISTS (SELECT FROM pg_amproc WHERE amprocfamily = twin
                                  AND amproclefttype = p.amproclefttype
                                  AND amprocrighttype = p.amprocrighttype)
            ) AS missing (member, left_type, right_type)
            WHERE class.name IS NULL OR (left_type = class.opcintype AND right_type = left_type);

            IF class.name IS NOT NULL THEN
                EXECUTE format('CREATE OPERATOR CLASS %s %s FOR TYPE %s USING b3tree FAMILY %s AS %s',
                               class.name, CASE WHEN class.opcdefault THEN 'DEFAULT' END,
                               class.opcintype::regtype, family.name,
                               coalesce(members, format('STORAGE %s', class.opcintype::regtype)));
                added := added + 1;
            ELSIF members IS NOT NULL THEN
                EXECUTE format('ALTER OPERATOR FAMILY %s USING b3tree ADD %s', family.name, members);
            END IF;
        END LOOP;
    END LOOP;
    RETURN added;
END
$$;
COMMENT ON FUNCTION pmaccel_add_operator_classes(regtype) IS
    'gives b3tree the operator classes that btree has for a type, or for all types';

-- Only the built-in types: classes for others would tie this extension to theirs.
SELECT @extschema@.pmaccel_add_operator_classes(t.opcintype)
FROM (SELECT pg_catalog.min(opcintype) AS opcintype
      FROM pg_catalog.pg_opclass
      WHERE opcmethod OPERATOR(pg_catalog.=) 403::pg_catalog.oid
        AND oid OPERATOR(pg_catalog.<) 16384::pg_catalog.oid
      GROUP BY opcfamily) t;

ALTER OPERATOR FAMILY pg_catalog.text_pattern_ops USING b3tree ADD
    OPERATOR 6 pg_catalog.~~ (text, text),
    OPERATOR 7 pg_catalog.~ (text, text),
    OPERATOR 8 pg_catalog.^@ (text, text);
ALTER OPERATOR FAMILY pg_catalog.bpchar_pattern_ops USING b3tree ADD
    OPERATOR 6 pg_catalog.~~ (bpchar, text),
    OPERATOR 7 pg_catalog.~ (bpchar, text);
