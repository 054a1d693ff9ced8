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
