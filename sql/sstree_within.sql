-- A limit on a distance is an index condition.
CREATE TABLE items (id int, v real[], p point) WITH (autovacuum_enabled = off);
INSERT INTO items SELECT i, ARRAY[i % 100, i / 100], point(i % 100, i / 100) FROM generate_series(0, 9999) i;
INSERT INTO items VALUES (-1, NULL, NULL);
CREATE INDEX items_v ON items USING sstree (v);
CREATE INDEX items_p ON items USING sstree (p);
ANALYZE items;

-- The planner chooses it unforced, and the scan stops at the radius: 69 inside, 12 on the surface.
EXPLAIN (COSTS OFF) SELECT count(*) FROM items WHERE v <-> '{50,50}' < 5;
BEGIN;
SELECT pg_stat_get_xact_tuples_returned('items_v'::regclass) AS before \gset
SELECT count(*) FROM items WHERE v <-> '{50,50}' < 5;
SET LOCAL enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT count(*) FROM items WHERE v <-> '{50,50}' <= 5;
SELECT count(*) FROM items WHERE v <-> '{50,50}' <= 5;
SELECT pg_stat_get_xact_tuples_returned('items_v'::regclass) - :before AS entries_read;
COMMIT;

SET enable_seqscan = off;
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT id FROM items WHERE 1::real >= '{0,0}'::float8[] <-> v;
SELECT id FROM items WHERE 1::real >= '{0,0}'::float8[] <-> v;
EXPLAIN (COSTS OFF) SELECT count(*) FROM items WHERE v <-> ARRAY[50,50] BETWEEN 4.5 AND 5;
SELECT count(*) FROM items WHERE v <-> ARRAY[50,50] BETWEEN 4.5 AND 5;
EXPLAIN (COSTS OFF) SELECT count(*) FROM items WHERE p <-> '(50,50)' = 5;
SELECT count(*) FROM items WHERE p <-> '(50,50)' = 5;
EXPLAIN (COSTS OFF) SELECT id FROM items WHERE v <#> '{2,1}' < -294 ORDER BY v <#> '{2,1}';
SELECT id, v <#> '{2,1}' FROM items WHERE v <#> '{2,1}' < -295 ORDER BY 2;

-- Ordered by the distance to another vector.
SELECT id FROM items WHERE v <-> '{50,50}' <= 1 ORDER BY v <-> '{0,40}';

-- Odd radii and centres.  Only <= NaN admits the zero vector, whose cosine distance is NaN.
SET plan_cache_mode = force_generic_plan;
PREPARE within (real[], float8) AS SELECT count(*) FROM items WHERE v <=> $1 <= $2;
EXPLAIN (COSTS OFF) EXECUTE within ('{1,0}', 0);
EXECUTE within ('{1,0}', '-0');
EXECUTE within ('{1,0}', -1);
EXECUTE within ('{1,0}', '-Infinity');
EXECUTE within ('{1,0}', 'Infinity');
EXECUTE within ('{1,0}', 'NaN');
EXECUTE within ('{0,0}', 'Infinity');
EXECUTE within ('{1,0}', NULL);
EXECUTE within (NULL, 1);
EXECUTE within ('{1,0,0}', 1);

-- These are no balls.
RESET enable_seqscan;
EXPLAIN (COSTS OFF) SELECT id FROM items WHERE v <-> '{0,0}' > 5;
EXPLAIN (COSTS OFF) SELECT id FROM items WHERE v <-> '{0,0}' < id;
EXPLAIN (COSTS OFF) SELECT id FROM items WHERE v <-> ARRAY[id,0] < 5;
EXPLAIN (COSTS OFF) SELECT id FROM items WHERE v <-> '{0,0}' < random();
EXPLAIN (COSTS OFF) SELECT id FROM items TABLESAMPLE SYSTEM (50) WHERE v <-> '{0,0}' < 5;

-- Joins, outer ones too, with a radius for each row.
CREATE TABLE queries (name text, q real[], r real);
INSERT INTO queries VALUES ('corner', '{0,0}', 1.5), ('far', '{500,0}', 9), ('none', NULL, 1), ('mid', '{50,50}', 5);
ANALYZE queries;
EXPLAIN (COSTS OFF) SELECT name, id FROM queries LEFT JOIN items ON v <-> q < r;
SELECT name, count(id) FROM queries LEFT JOIN items ON v <-> q < r GROUP BY 1 ORDER BY 1;
SELECT name FROM queries WHERE NOT EXISTS (SELECT FROM items WHERE v <-> q < r) ORDER BY 1;
EXPLAIN (COSTS OFF)
SELECT name, id FROM queries, LATERAL (SELECT id FROM items WHERE v <-> q < r ORDER BY v <-> q LIMIT 1) n;
SELECT name, id FROM queries, LATERAL (SELECT id FROM items WHERE v <-> q < r ORDER BY v <-> q LIMIT 1) n;

-- Partitions, with their columns in another order.
CREATE TABLE parts (id int, v real[]) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (MINVALUE) TO (5050);
CREATE TABLE high (v real[], id int);
ALTER TABLE parts ATTACH PARTITION high DEFAULT;
INSERT INTO parts SELECT id, v FROM items;
CREATE INDEX ON parts USING sstree (v);
ANALYZE parts;
EXPLAIN (COSTS OFF) SELECT name, id FROM queries JOIN parts ON v <-> q < r;
SELECT name, count(id) FROM queries JOIN parts ON v <-> q < r GROUP BY 1 ORDER BY 1;

-- The operators can be written out, several at once.
SET enable_seqscan = off;
EXPLAIN (COSTS OFF)
SELECT id FROM items WHERE v <->@ ROW('{0,0}'::real[], 2::float8) AND v <->@ ROW('{3,0}'::real[], 2::float8);
SELECT id FROM items WHERE v <->@ ROW('{0,0}'::real[], 2::float8) AND v <->@ ROW('{3,0}'::real[], 2::float8);
SELECT id FROM items WHERE v <->@ ROW('{0,0}'::real[], 2);
SELECT '{1}'::real[] <->@ ROW(1, 2::float8);
SELECT point(0, 0) <=>@ ROW(point(1, 1), 2::float8);
SELECT 1 <->@ ROW(1, 2::float8);

-- Under row security the ball is a lenient one, which raises no error for a hidden row.
RESET enable_seqscan;
CREATE ROLE regress_sstree_within;
GRANT SELECT ON items TO regress_sstree_within;
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
CREATE POLICY even ON items USING (id % 2 = 0);
SET ROLE regress_sstree_within;
EXPLAIN (COSTS OFF) SELECT id FROM items WHERE v <-> '{0,0}' < 1.5;
SELECT id FROM items WHERE v <-> '{0,0}' < 1.5;
RESET ROLE;
DROP TABLE items, queries, parts;
DROP ROLE regress_sstree_within;
