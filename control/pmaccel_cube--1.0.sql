\echo Use "CREATE EXTENSION pmaccel_cube" to load this file. \quit

CREATE FUNCTION pmaccel_cube_options(internal) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION pmaccel_cube_options(internal) IS 'options of cube_ops for fbrtree';

-- The type and its operators are named with cube's schema, so nothing else on the path can stand in.
DO $$
BEGIN
    EXECUTE pg_catalog.format(
        'CREATE OPERATOR CLASS cube_ops DEFAULT FOR TYPE %1$s.cube USING fbrtree AS
            OPERATOR 3 %1$s.&&,
            OPERATOR 6 %1$s.=,
            OPERATOR 7 %1$s.@>,
            OPERATOR 8 %1$s.<@,
            OPERATOR 15 %1$s.~> (%1$s.cube, integer) FOR ORDER BY pg_catalog.float_ops,
            OPERATOR 16 %1$s.<#> FOR ORDER BY pg_catalog.float_ops,
            OPERATOR 17 %1$s.<-> FOR ORDER BY pg_catalog.float_ops,
            OPERATOR 18 %1$s.<=> FOR ORDER BY pg_catalog.float_ops,
            FUNCTION 1 pmaccel_cube_options(internal)',
        VARIADIC ARRAY(
            SELECT extnamespace::pg_catalog.regnamespace::pg_catalog.text
            FROM pg_catalog.pg_extension WHERE extname OPERATOR(pg_catalog.=) 'cube'));
END
$$;
COMMENT ON OPERATOR CLASS cube_ops USING fbrtree IS 'finds cubes by position and by distance';
