-- Prunes the catalog of the database that SQLsmith reads, in which no statement of its own ever runs.
-- It picks operators and functions evenly.  With all of PostgreSQL's, most statements would fail to
-- parse, or would compare two NULLs of a type that no table has and so read nothing.
DELETE FROM pg_proc
WHERE NOT has_function_privilege('smith', oid, 'EXECUTE')
    OR proargtypes::oid[] || prorettype
        && ARRAY(SELECT oid FROM pg_type WHERE typname LIKE '%range' OR typname = 'anyenum');

-- Of PostGIS it gets only the operators, and the functions that an index can serve.
DELETE FROM pg_proc p USING pg_depend d JOIN pg_extension e ON e.oid = refobjid AND extname = 'postgis'
WHERE (classid, objid) = (p.tableoid, p.oid) AND prosupport = 0;
UPDATE pg_class SET relacl = NULL WHERE relname IN ('spatial_ref_sys', 'geometry_columns', 'geography_columns');

-- This comes last, as it removes operators that the statement above uses.
DELETE FROM pg_operator WHERE NOT ARRAY[oprleft, oprright] <@ ARRAY(
    SELECT atttypid FROM pg_attribute JOIN pg_class ON oid = attrelid
    WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'v') AND attnum > 0
    -- SQLsmith's own queries of the catalog need these.
    UNION SELECT unnest('{name,oid,\"char\",bool}'::regtype[]));
