
-- sstree: exact nearest neighbours

-- The cost is that of some 64 dimensions.
CREATE FUNCTION pmaccel_l2_distance(real[], real[]) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;

COMMENT ON FUNCTION pmaccel_l2_distance(real[], real[]) IS 'implementation of the <-> operator';

CREATE OPERATOR <-> (
    LEFTARG = real[], RIGHTARG = real[], FUNCTION = pmaccel_l2_distance, COMMUTATOR = <->
);

COMMENT ON OPERATOR <-> (real[], real[]) IS 'Euclidean distance';

CREATE FUNCTION pmaccel_sstree_handler(internal) RETURNS index_am_handler
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE ACCESS METHOD sstree TYPE INDEX HANDLER pmaccel_sstree_handler;

COMMENT ON ACCESS METHOD sstree IS 'exact nearest-neighbour index';

CREATE OPERATOR CLASS real_array_l2_ops DEFAULT FOR TYPE real[] USING sstree AS
    OPERATOR 1 <-> (real[], real[]) FOR ORDER BY pg_catalog.float_ops;

CREATE OPERATOR CLASS point_ops DEFAULT FOR TYPE point USING sstree AS
    OPERATOR 1 pg_catalog.<-> (point, point) FOR ORDER BY pg_catalog.float_ops;
