-- The three distances, and the ways to write a vector.
SELECT '{3,4}'::real[] <-> '{0,0}' AS l2, '{3,4}'::real[] <=> '{-4,3}' AS cosine,
    '{3,4}'::real[] <#> '{2,1}' AS product;
SELECT a, b, a <=> b AS cosine, a <#> b AS product
FROM (VALUES ('{1,1}'::real[], '{2,2}'::real[]), ('{1,0}', '{-3,0}'), ('{0,0}', '{1,2}'),
    ('{3e38,0}', '{3e38,0}'), ('{1e-45,0}', '{0,1e-45}')) AS pairs (a, b);
SELECT '{1,2}'::real[] <=> '{1,2,3}';
SELECT '{0,0}'::real[] <=> '{1,NaN}';
SELECT '{0,0}'::real[] <#> '{1,Infinity}';
SELECT '{1,1}'::real[] <=> '{1,Infinity}';
SELECT ARRAY[3,4] <-> ARRAY[0,0] AS integers, ARRAY[1.5,2] <-> ARRAY[0,0] AS mixed,
    ARRAY[3,4] <-> '{0,0}' AS literal, '{3,4}'::float8[] <-> '{0,0}'::float8[] AS doubles;

CREATE DOMAIN embedding AS real[];
CREATE TABLE items (id int, v real[], e embedding, wide float8[]) WITH (autovacuum_enabled = off);
INSERT INTO items SELECT id, v, v, v
FROM (VALUES (1, '{1,2}'::real[]), (2, '{10,21}'), (3, '{0,0}'), (4, NULL), (5, '{-1,-2}')) AS t (id, v);
CREATE INDEX items_v ON items USING sstree (v);
CREATE INDEX items_e ON items USING sstree (e);
CREATE INDEX items_wide ON items USING sstree ((wide::real[]));
SET enable_seqscan = off;
EXPLAIN (COSTS OFF) SELECT id FROM items ORDER BY v <-> ARRAY[1,2];
EXPLAIN (COSTS OFF) SELECT id FROM items ORDER BY v <=> ARRAY[1.5,2];
EXPLAIN (COSTS OFF) SELECT id FROM items ORDER BY v <#> '{1,2}'::float8[];
EXPLAIN (COSTS OFF) SELECT id FROM items ORDER BY '{1,2}'::float8[] <-> v;
EXPLAIN (COSTS OFF) SELECT id FROM items ORDER BY ARRAY[1,2]::bigint[] <=> v;
EXPLAIN (COSTS OFF) SELECT id FROM items ORDER BY e <-> '{1,2}';
EXPLAIN (COSTS OFF) SELECT id FROM items ORDER BY e <-> '{1,2}'::float8[];
EXPLAIN (COSTS OFF) SELECT id FROM items ORDER BY wide <=> '{1,2}';
EXPLAIN (COSTS OFF) SELECT id FROM items ORDER BY wide <=> ARRAY[1,2];
SET plan_cache_mode = force_generic_plan;
PREPARE nearest (float8[]) AS SELECT id, round((v <=> $1)::numeric, 6) FROM items ORDER BY v <=> $1;
EXPLAIN (COSTS OFF) EXECUTE nearest ('{1,2}');

-- A zero vector comes after all numbers and before NULL.
EXECUTE nearest ('{1,2}');
SELECT id, v <#> '{1,2}' AS product FROM items ORDER BY product;

-- Keys of different distances may follow each other.
EXPLAIN (COSTS OFF) SELECT id FROM items ORDER BY v <#> '{2,-1}', v <-> '{-1,-1}';
SELECT id FROM items ORDER BY v <#> '{2,-1}', v <-> '{-1,-1}';

-- A distance that is only ordered by is not computed, but it is where a later step reads it.
EXPLAIN (COSTS OFF, VERBOSE) SELECT id FROM items ORDER BY v <-> '{0,0}' LIMIT 2;
EXPLAIN (COSTS OFF, VERBOSE) SELECT id FROM items ORDER BY v <-> '{0,0}' FETCH FIRST 2 ROWS WITH TIES;
SELECT id FROM items ORDER BY v <-> '{0,0}' FETCH FIRST 2 ROWS WITH TIES;
SELECT id FROM items ORDER BY v <-> '{0,0,0}' LIMIT 2;
SELECT id FROM items WHERE cardinality(v) = 3 ORDER BY v <-> '{0,0,0}' LIMIT 2;
DROP TABLE items;
DROP DOMAIN embedding;
