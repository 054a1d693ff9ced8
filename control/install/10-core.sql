\echo Use "CREATE EXTENSION pmaccel" to load this file. \quit

-- The target schema may hold another role's objects.  So each call in these scripts either names
-- pg_catalog or has exactly the types of its function, which leaves no better match to be found.

-- These two are not STRICT: for a NULL they would seem to have succeeded.
CREATE FUNCTION pmaccel_check(index regclass) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION pmaccel_check(regclass) IS 'verifies an index, in itself and against its table';

CREATE FUNCTION pmaccel_ensure_ready(index regclass) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION pmaccel_ensure_ready(regclass) IS 'recovers or rebuilds an index now, and waits';

CREATE FUNCTION pmaccel_index_status(
    index regclass,
    OUT state text,
    OUT medium text,
    OUT pool_path text,
    OUT pool_bytes bigint,
    OUT opened_by text,
    OUT open_ms double precision,
    OUT clean boolean,
    OUT detail text)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION pmaccel_index_status(regclass) IS 'one row of the view pmaccel_indexes';

CREATE VIEW pmaccel_indexes AS
SELECT c.oid::pg_catalog.regclass AS index, m.amname::pg_catalog.text AS method, s.*
FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_am m ON m.oid OPERATOR(pg_catalog.=) c.relam
JOIN pg_catalog.pg_proc h ON h.oid OPERATOR(pg_catalog.=) m.amhandler::pg_catalog.oid
CROSS JOIN LATERAL @extschema@.pmaccel_index_status(c.oid::pg_catalog.regclass) s
WHERE c.relkind OPERATOR(pg_catalog.=) 'i'
  AND h.probin OPERATOR(pg_catalog.=) 'MODULE_PATHNAME'
  AND s.state IS NOT NULL;
COMMENT ON VIEW pmaccel_indexes IS 'the state of every pmaccel index in this database';
GRANT SELECT ON pmaccel_indexes TO PUBLIC;
