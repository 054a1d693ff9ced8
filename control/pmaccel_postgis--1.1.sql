\echo Use "CREATE EXTENSION pmaccel_postgis" to load this file. \quit

CREATE FUNCTION pmaccel_geometry_keys(internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION pmaccel_geometry_keys(internal) IS 'describes geometry to fbrtree';

CREATE FUNCTION pmaccel_geography_keys(internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION pmaccel_geography_keys(internal) IS 'describes geography to fbrtree';

CREATE FUNCTION pmaccel_geometry_near_sel(internal, oid, internal, integer) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION pmaccel_geometry_near_sel(internal, oid, internal, integer)
    IS 'restriction selectivity of <->?';

CREATE FUNCTION pmaccel_geography_near_sel(internal, oid, internal, integer) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION pmaccel_geography_near_sel(internal, oid, internal, integer)
    IS 'restriction selectivity of <->?';

CREATE FUNCTION pmaccel_postgis_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION pmaccel_postgis_support(internal) IS 'planner support of pmaccel_postgis_call';

-- The planner's hook puts this around a call of a PostGIS function while it looks for index paths.
CREATE FUNCTION pmaccel_postgis_call(anyelement, anyelement, boolean) RETURNS boolean
    AS 'SELECT $3' LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE SUPPORT pmaccel_postgis_support;
COMMENT ON FUNCTION pmaccel_postgis_call(anyelement, anyelement, boolean)
    IS 'stands for a call of a PostGIS function in the planner';

-- PostGIS's objects are named with its schema, %1$s, so nothing else on the path can stand in.  The
-- schema is looked up because PostgreSQL 15 cannot name those of required extensions.
DO $$ BEGIN EXECUTE pg_catalog.format($sql$

CREATE FUNCTION pmaccel_geometry_may_meet(%1$s.geometry, %1$s.geometry) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION pmaccel_geometry_may_meet(%1$s.geometry, %1$s.geometry)
    IS 'implementation of &&? operator';
CREATE OPERATOR &&? (
    LEFTARG = %1$s.geometry, RIGHTARG = %1$s.geometry, FUNCTION = pmaccel_geometry_may_meet,
    RESTRICT = %1$s.gserialized_gist_sel_2d, JOIN = pg_catalog.areajoinsel);
COMMENT ON OPERATOR &&? (%1$s.geometry, %1$s.geometry) IS 'may meet';

CREATE FUNCTION pmaccel_geometry_may_contain(%1$s.geometry, %1$s.geometry) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION pmaccel_geometry_may_contain(%1$s.geometry, %1$s.geometry)
    IS 'implementation of @>? operator';
CREATE OPERATOR @>? (
    LEFTARG = %1$s.geometry, RIGHTARG = %1$s.geometry, FUNCTION = pmaccel_geometry_may_contain,
    RESTRICT = %1$s.gserialized_gist_sel_2d, JOIN = pg_catalog.areajoinsel);
COMMENT ON OPERATOR @>? (%1$s.geometry, %1$s.geometry) IS 'may contain';

CREATE FUNCTION pmaccel_geometry_may_lie_within(%1$s.geometry, %1$s.geometry) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION pmaccel_geometry_may_lie_within(%1$s.geometry, %1$s.geometry)
    IS 'implementation of <@? operator';
CREATE OPERATOR <@? (
    LEFTARG = %1$s.geometry, RIGHTARG = %1$s.geometry, FUNCTION = pmaccel_geometry_may_lie_within,
    RESTRICT = %1$s.gserialized_gist_sel_2d, JOIN = pg_catalog.areajoinsel);
COMMENT ON OPERATOR <@? (%1$s.geometry, %1$s.geometry) IS 'may lie within';

CREATE FUNCTION pmaccel_geometry_may_equal(%1$s.geometry, %1$s.geometry) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION pmaccel_geometry_may_equal(%1$s.geometry, %1$s.geometry)
    IS 'implementation of ~=? operator';
CREATE OPERATOR ~=? (
    LEFTARG = %1$s.geometry, RIGHTARG = %1$s.geometry, FUNCTION = pmaccel_geometry_may_equal,
    RESTRICT = %1$s.gserialized_gist_sel_2d, JOIN = pg_catalog.areajoinsel);
COMMENT ON OPERATOR ~=? (%1$s.geometry, %1$s.geometry) IS 'may equal';

CREATE FUNCTION pmaccel_geometry_may_be_near(%1$s.geometry, pg_catalog.record) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION pmaccel_geometry_may_be_near(%1$s.geometry, pg_catalog.record)
    IS 'implementation of <->? operator';
CREATE OPERATOR <->? (
    LEFTARG = %1$s.geometry, RIGHTARG = pg_catalog.record, FUNCTION = pmaccel_geometry_may_be_near,
    RESTRICT = pmaccel_geometry_near_sel, JOIN = pg_catalog.areajoinsel);
COMMENT ON OPERATOR <->? (%1$s.geometry, pg_catalog.record) IS 'may be near';

CREATE FUNCTION pmaccel_geography_may_meet(%1$s.geography, %1$s.geography) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION pmaccel_geography_may_meet(%1$s.geography, %1$s.geography)
    IS 'implementation of &&? operator';
CREATE OPERATOR &&? (
    LEFTARG = %1$s.geography, RIGHTARG = %1$s.geography, FUNCTION = pmaccel_geography_may_meet,
    RESTRICT = %1$s.gserialized_gist_sel_nd, JOIN = pg_catalog.areajoinsel);
COMMENT ON OPERATOR &&? (%1$s.geography, %1$s.geography) IS 'may meet';

CREATE FUNCTION pmaccel_geography_may_be_near(%1$s.geography, pg_catalog.record) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION pmaccel_geography_may_be_near(%1$s.geography, pg_catalog.record)
    IS 'implementation of <->? operator';
CREATE OPERATOR <->? (
    LEFTARG = %1$s.geography, RIGHTARG = pg_catalog.record, FUNCTION = pmaccel_geography_may_be_near,
    RESTRICT = pmaccel_geography_near_sel, JOIN = pg_catalog.areajoinsel);
COMMENT ON OPERATOR <->? (%1$s.geography, pg_catalog.record) IS 'may be near';

CREATE OPERATOR CLASS geometry_ops DEFAULT FOR TYPE %1$s.geometry USING fbrtree AS
    OPERATOR 1 %1$s.<<, OPERATOR 2 %1$s.&<, OPERATOR 3 %1$s.&&, OPERATOR 4 %1$s.&>,
    OPERATOR 5 %1$s.>>, OPERATOR 6 %1$s.~=, OPERATOR 7 %1$s.~, OPERATOR 8 %1$s.@,
    OPERATOR 9 %1$s.&<|, OPERATOR 10 %1$s.<<|, OPERATOR 11 %1$s.|>>, OPERATOR 12 %1$s.|&>,
    OPERATOR 13 %1$s.<-> FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 14 %1$s.<#> FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 21 &&?, OPERATOR 22 @>?, OPERATOR 23 <@?, OPERATOR 24 ~=?,
    OPERATOR 25 <->? (%1$s.geometry, pg_catalog.record),
    FUNCTION 2 pmaccel_geometry_keys(internal),
    FUNCTION 3 pmaccel_postgis_call(anyelement, anyelement, boolean);

CREATE OPERATOR CLASS geography_ops DEFAULT FOR TYPE %1$s.geography USING fbrtree AS
    OPERATOR 3 %1$s.&&,
    OPERATOR 13 %1$s.<-> FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 21 &&?,
    OPERATOR 25 <->? (%1$s.geography, pg_catalog.record),
    FUNCTION 2 pmaccel_geography_keys(internal),
    FUNCTION 3 pmaccel_postgis_call(anyelement, anyelement, boolean);

$sql$, VARIADIC ARRAY(
    SELECT extnamespace::pg_catalog.regnamespace::pg_catalog.text
    FROM pg_catalog.pg_extension WHERE extname OPERATOR(pg_catalog.=) 'postgis'));
END $$;

COMMENT ON OPERATOR CLASS geometry_ops USING fbrtree
    IS 'finds geometries by position and by distance';
COMMENT ON OPERATOR CLASS geography_ops USING fbrtree
    IS 'finds geographies by position and by distance';
