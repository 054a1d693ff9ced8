
-- sstree: exact nearest neighbours

-- The distances.  Their cost is that of some 64 dimensions.
CREATE FUNCTION pmaccel_l2_distance(real[], real[]) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR <-> (
    LEFTARG = real[], RIGHTARG = real[], FUNCTION = pmaccel_l2_distance, COMMUTATOR = <->
);
COMMENT ON FUNCTION pmaccel_l2_distance(real[], real[]) IS 'implementation of <->';
COMMENT ON OPERATOR <-> (real[], real[]) IS 'Euclidean distance';

CREATE FUNCTION pmaccel_cosine_distance(real[], real[]) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR <=> (
    LEFTARG = real[], RIGHTARG = real[], FUNCTION = pmaccel_cosine_distance, COMMUTATOR = <=>
);
COMMENT ON FUNCTION pmaccel_cosine_distance(real[], real[]) IS 'implementation of <=>';
COMMENT ON OPERATOR <=> (real[], real[]) IS 'cosine distance';

CREATE FUNCTION pmaccel_negative_inner_product(real[], real[]) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR <#> (
    LEFTARG = real[], RIGHTARG = real[], FUNCTION = pmaccel_negative_inner_product, COMMUTATOR = <#>
);
COMMENT ON FUNCTION pmaccel_negative_inner_product(real[], real[]) IS 'implementation of <#>';
COMMENT ON OPERATOR <#> (real[], real[]) IS 'negative inner product';

-- Other arrays are cast to real[] by functions that the planner inlines, so an index still serves.
-- These argument types leave no usual call ambiguous.  Beside a real[], an array that casts to it
-- implicitly takes the operator above, and a float8[] the polymorphic one.  The other two settle
-- a call without a real[], as in ARRAY[1,2] <-> ARRAY[3,4.5].
DO $$
DECLARE
    symbol text;
    function_name text;
    left_type text;
    right_type text;
BEGIN
    FOR symbol, function_name, left_type, right_type IN
        SELECT *
        FROM (VALUES ('<->', 'pmaccel_l2_distance'), ('<=>', 'pmaccel_cosine_distance'),
                     ('<#>', 'pmaccel_negative_inner_product')) AS distances,
             (VALUES ('anyarray', 'anycompatiblearray'), ('integer[]', 'integer[]'),
                     ('numeric[]', 'numeric[]')) AS types
    LOOP
        EXECUTE pg_catalog.format($statements$
            CREATE FUNCTION %2$s(%3$s, %4$s) RETURNS pg_catalog.float8
                LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
                AS $body$SELECT $1::real[] OPERATOR(%5$s.%1$s) $2::real[]$body$;
            CREATE OPERATOR %1$s (LEFTARG = %3$s, RIGHTARG = %4$s, FUNCTION = %2$s);
            COMMENT ON FUNCTION %2$s(%3$s, %4$s) IS 'implementation of %1$s';
            COMMENT ON OPERATOR %1$s (%3$s, %4$s) IS 'casts both sides to real[]'
            $statements$, symbol, function_name, left_type, right_type, '@extschema@');
    END LOOP;
END
$$;

-- The planner turns "v <-> q < r" into the index condition "v <->@ ROW(q, r)".
CREATE FUNCTION pmaccel_within_l2(anyelement, record) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR <->@ (
    LEFTARG = anyelement, RIGHTARG = record, FUNCTION = pmaccel_within_l2,
    RESTRICT = pg_catalog.contsel, JOIN = pg_catalog.contjoinsel
);
COMMENT ON FUNCTION pmaccel_within_l2(anyelement, record) IS 'implementation of <->@';
COMMENT ON OPERATOR <->@ (anyelement, record) IS 'is in a ball, by Euclidean distance';

CREATE FUNCTION pmaccel_within_cosine(anyelement, record) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR <=>@ (
    LEFTARG = anyelement, RIGHTARG = record, FUNCTION = pmaccel_within_cosine,
    RESTRICT = pg_catalog.contsel, JOIN = pg_catalog.contjoinsel
);
COMMENT ON FUNCTION pmaccel_within_cosine(anyelement, record) IS 'implementation of <=>@';
COMMENT ON OPERATOR <=>@ (anyelement, record) IS 'is in a ball, by cosine distance';

CREATE FUNCTION pmaccel_within_product(anyelement, record) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR <#>@ (
    LEFTARG = anyelement, RIGHTARG = record, FUNCTION = pmaccel_within_product,
    RESTRICT = pg_catalog.contsel, JOIN = pg_catalog.contjoinsel
);
COMMENT ON FUNCTION pmaccel_within_product(anyelement, record) IS 'implementation of <#>@';
COMMENT ON OPERATOR <#>@ (anyelement, record) IS 'is in a ball, by negative inner product';

-- It reads its own process's state, but a plan calls it only in the node that scans.
CREATE FUNCTION pmaccel_met_misfit() RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;
COMMENT ON FUNCTION pmaccel_met_misfit()
    IS 'has an sstree scan of this statement returned a vector of another length than its query?';

CREATE FUNCTION pmaccel_sstree_handler(internal) RETURNS index_am_handler
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION pmaccel_sstree_handler(internal) IS 'handler of sstree';

CREATE ACCESS METHOD sstree TYPE INDEX HANDLER pmaccel_sstree_handler;

COMMENT ON ACCESS METHOD sstree IS 'exact nearest-neighbour index';

CREATE OPERATOR CLASS real_array_ops DEFAULT FOR TYPE real[] USING sstree AS
    OPERATOR 1 <-> (real[], real[]) FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 2 <=> (real[], real[]) FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 3 <#> (real[], real[]) FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 4 <->@ (anyelement, record),
    OPERATOR 5 <=>@ (anyelement, record),
    OPERATOR 6 <#>@ (anyelement, record),
    FUNCTION 1 pmaccel_met_misfit();
COMMENT ON OPERATOR CLASS real_array_ops USING sstree IS 'orders by <->, <=> and <#>';

CREATE OPERATOR CLASS point_ops DEFAULT FOR TYPE point USING sstree AS
    OPERATOR 1 pg_catalog.<-> (point, point) FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 4 <->@ (anyelement, record);
COMMENT ON OPERATOR CLASS point_ops USING sstree IS 'orders by <->';

-- Not STRICT, so that a NULL index, k or metric is an error and not an empty answer.
CREATE FUNCTION pmaccel_knn(index regclass, queries float8[], k integer)
    RETURNS TABLE (query integer, rank integer, tableoid oid, tid tid, distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE;
COMMENT ON FUNCTION pmaccel_knn(regclass, float8[], integer)
    IS 'the k nearest rows to each of many queries';

CREATE FUNCTION pmaccel_knn(index regclass, queries float8[], k integer, metric text)
    RETURNS TABLE (query integer, rank integer, tableoid oid, tid tid, distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE;
COMMENT ON FUNCTION pmaccel_knn(regclass, float8[], integer, text)
    IS 'the k nearest rows to each of many queries, by <->, <=> or <#>';
