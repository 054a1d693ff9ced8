
CREATE FUNCTION pmaccel_buckethash_handler(internal) RETURNS index_am_handler
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION pmaccel_buckethash_handler(internal) IS 'handler of buckethash';

CREATE ACCESS METHOD buckethash TYPE INDEX HANDLER pmaccel_buckethash_handler;
COMMENT ON ACCESS METHOD buckethash IS 'hash index that also answers ranges, in a persistent-memory pool';

-- smallint, integer and bigint; date, timestamp and timestamptz; time.
SELECT @extschema@.pmaccel_copy_operator_family(f.oid, 'buckethash'::pg_catalog.name)
FROM pg_catalog.pg_opfamily f JOIN pg_catalog.pg_am m ON m.oid OPERATOR(pg_catalog.=) f.opfmethod
WHERE m.amname OPERATOR(pg_catalog.=) 'btree' AND f.oid OPERATOR(pg_catalog.<) 16384::pg_catalog.oid
  AND f.opfname OPERATOR(pg_catalog.=) ANY ('{integer_ops,datetime_ops,time_ops}'::pg_catalog.name[])
ORDER BY f.oid;
