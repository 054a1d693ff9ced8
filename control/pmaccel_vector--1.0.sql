\echo Use "CREATE EXTENSION pmaccel_vector" to load this file. \quit

-- The default class serves all three distances.  The others serve one each, and have the names
-- that pgvector gives its own, so that only "hnsw" in a CREATE INDEX has to change.  The schemas
-- are looked up because PostgreSQL 15 cannot name those of required extensions.
DO $$
DECLARE
    ours regnamespace := extnamespace FROM pg_catalog.pg_extension WHERE extname = 'pmaccel';
    theirs regnamespace := extnamespace FROM pg_catalog.pg_extension WHERE extname = 'vector';
    symbols text[] := '{<->,<=>,<#>}';
    class text;
    strategies integer[];
    strategy integer;
    members text;
BEGIN
    FOR class, strategies IN
        VALUES ('vector_ops DEFAULT', '{1,2,3}'), ('vector_l2_ops', '{1}'),
               ('vector_cosine_ops', '{2}'), ('vector_ip_ops', '{3}')
    LOOP
        members := pg_catalog.format('FUNCTION 1 %s.pmaccel_met_misfit()', ours);
        FOREACH strategy IN ARRAY strategies LOOP
            members := pg_catalog.format(
                '%1$s, OPERATOR %2$s %4$s.%6$s FOR ORDER BY pg_catalog.float_ops,'
                ' OPERATOR %3$s %5$s.%6$s@ (anyelement, record)',
                members, strategy, strategy + 3, theirs, ours, symbols[strategy]);
        END LOOP;
        EXECUTE pg_catalog.format(
            'CREATE OPERATOR CLASS %s FOR TYPE %s.vector USING sstree AS %s', class, theirs, members);
    END LOOP;
END
$$;

COMMENT ON OPERATOR CLASS vector_ops USING sstree IS 'orders by <->, <=> and <#>';
COMMENT ON OPERATOR CLASS vector_l2_ops USING sstree IS 'orders by <->';
COMMENT ON OPERATOR CLASS vector_cosine_ops USING sstree IS 'orders by <=>';
COMMENT ON OPERATOR CLASS vector_ip_ops USING sstree IS 'orders by <#>';
