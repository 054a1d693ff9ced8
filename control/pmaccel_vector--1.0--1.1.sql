\echo Use "ALTER EXTENSION pmaccel_vector UPDATE" to load this file. \quit

-- As pmaccel's own <->@, for the distances that only pgvector's types have.
CREATE FUNCTION pmaccel_within_l1(anyelement, record) RETURNS boolean
    AS '$libdir/pmaccel' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR <+>@ (
    LEFTARG = anyelement, RIGHTARG = record, FUNCTION = pmaccel_within_l1,
    RESTRICT = pg_catalog.contsel, JOIN = pg_catalog.contjoinsel
);
COMMENT ON FUNCTION pmaccel_within_l1(anyelement, record) IS 'implementation of <+>@';
COMMENT ON OPERATOR <+>@ (anyelement, record) IS 'is in a ball, by taxicab distance';

CREATE FUNCTION pmaccel_within_hamming(anyelement, record) RETURNS boolean
    AS '$libdir/pmaccel' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR <~>@ (
    LEFTARG = anyelement, RIGHTARG = record, FUNCTION = pmaccel_within_hamming,
    RESTRICT = pg_catalog.contsel, JOIN = pg_catalog.contjoinsel
);
COMMENT ON FUNCTION pmaccel_within_hamming(anyelement, record) IS 'implementation of <~>@';
COMMENT ON OPERATOR <~>@ (anyelement, record) IS 'is in a ball, by Hamming distance';

CREATE FUNCTION pmaccel_within_jaccard(anyelement, record) RETURNS boolean
    AS '$libdir/pmaccel' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR <%>@ (
    LEFTARG = anyelement, RIGHTARG = record, FUNCTION = pmaccel_within_jaccard,
    RESTRICT = pg_catalog.contsel, JOIN = pg_catalog.contjoinsel
);
COMMENT ON FUNCTION pmaccel_within_jaccard(anyelement, record) IS 'implementation of <%>@';
COMMENT ON OPERATOR <%>@ (anyelement, record) IS 'is in a ball, by Jaccard distance';

-- The rest of pgvector's class names.  Those for sparsevec have no operator: they let CREATE INDEX
-- get as far as sstree, which then says what to do instead.
DO $$
DECLARE
    ours regnamespace := extnamespace FROM pg_catalog.pg_extension WHERE extname = 'pmaccel';
    theirs regnamespace := extnamespace FROM pg_catalog.pg_extension WHERE extname = 'vector';
    here regnamespace := extnamespace FROM pg_catalog.pg_extension WHERE extname = 'pmaccel_vector';
    symbols text[] := '{<->,<=>,<#>,NULL,NULL,NULL,<+>,<~>,<%>}';
    class text;
    is_default boolean;
    type_name text;
    strategies integer[];
    strategy integer;
    members text;
    purpose text;
BEGIN
    IF pg_catalog.to_regtype(pg_catalog.format('%s.halfvec', theirs)) IS NULL THEN
        RAISE EXCEPTION 'pmaccel_vector 1.1 needs pgvector 0.7 or later'
            USING ERRCODE = 'feature_not_supported', HINT = 'Run ALTER EXTENSION vector UPDATE.';
    END IF;
    FOR class, is_default, strategies IN
        VALUES ('vector_l1_ops', false, '{7}'), ('halfvec_ops', true, '{1,2,3}'),
               ('halfvec_l2_ops', false, '{1}'), ('halfvec_cosine_ops', false, '{2}'),
               ('halfvec_ip_ops', false, '{3}'), ('halfvec_l1_ops', false, '{7}'),
               ('bit_ops', true, '{8,9}'), ('bit_hamming_ops', false, '{8}'),
               ('bit_jaccard_ops', false, '{9}'), ('sparsevec_ops', true, '{}'),
               ('sparsevec_l2_ops', false, '{}'), ('sparsevec_cosine_ops', false, '{}'),
               ('sparsevec_ip_ops', false, '{}'), ('sparsevec_l1_ops', false, '{}')
    LOOP
        type_name := pg_catalog.split_part(class, '_', 1);
        type_name := CASE type_name WHEN 'bit' THEN 'pg_catalog.bit'
                                    ELSE pg_catalog.format('%s.%s', theirs, type_name) END;
        members := pg_catalog.format('FUNCTION 1 %s.pmaccel_met_misfit()', ours);
        purpose := NULL;
        FOREACH strategy IN ARRAY strategies LOOP
            members := pg_catalog.format(
                '%1$s, OPERATOR %2$s %4$s.%6$s FOR ORDER BY pg_catalog.float_ops,'
                ' OPERATOR %3$s %5$s.%6$s@ (anyelement, record)',
                members, strategy, strategy + 3, theirs,
                CASE WHEN strategy <= 3 THEN ours ELSE here END, symbols[strategy]);
            purpose := COALESCE(purpose || ', ', 'orders by ') || symbols[strategy];
        END LOOP;
        EXECUTE pg_catalog.format(
            'CREATE OPERATOR CLASS %s %s FOR TYPE %s USING sstree AS %s',
            class, CASE WHEN is_default THEN 'DEFAULT' END, type_name, members);
        EXECUTE pg_catalog.format(
            'COMMENT ON OPERATOR CLASS %s USING sstree IS %L',
            class, COALESCE(purpose, 'refuses, since sstree cannot index sparse vectors'));
    END LOOP;
END
$$;
