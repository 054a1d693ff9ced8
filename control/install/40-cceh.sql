
CREATE FUNCTION pmaccel_cceh_handler(internal) RETURNS index_am_handler
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION pmaccel_cceh_handler(internal) IS 'handler of cceh';

CREATE ACCESS METHOD cceh TYPE INDEX HANDLER pmaccel_cceh_handler;
COMMENT ON ACCESS METHOD cceh IS 'hash index in a persistent-memory pool';

-- As for b3tree, only the built-in families. pmaccel_add_operator_classes() copies the others.
SELECT @extschema@.pmaccel_copy_operator_family(f.oid, 'cceh'::pg_catalog.name)
FROM pg_catalog.pg_opfamily f JOIN pg_catalog.pg_am m ON m.oid OPERATOR(pg_catalog.=) f.opfmethod
WHERE m.amname OPERATOR(pg_catalog.=) 'hash' AND f.oid OPERATOR(pg_catalog.<) 16384::pg_catalog.oid
ORDER BY f.oid;
