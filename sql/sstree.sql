-- Nearest-neighbour scans. Each plan is shown, so that a change to another one is noticed.
CREATE TABLE items (id int, v real[]) WITH (autovacuum_enabled = off);
CREATE INDEX items_v ON items USING sstree (v);
SET enable_seqscan = off;

-- NULLs come last, and there is no limit to how many rows a scan returns.
INSERT INTO items VALUES
    (1, '{3,4}'), (2, NULL), (3, '{0,1}'), (4, '{-6,8}'), (5, NULL), (6, '{0,0}'), (7, '{5,-12}'), (8, NULL);
EXPLAIN (COSTS OFF) SELECT * FROM items ORDER BY v <-> '{0,0}';
SELECT *, v <-> '{0,0}' AS distance FROM items ORDER BY distance;
REINDEX INDEX items_v;
SELECT *, v <-> '{0,0}' AS distance FROM items ORDER BY distance;

-- The query may stand on the left, or be NULL.
EXPLAIN (COSTS OFF) SELECT id FROM items ORDER BY '{5,-11}' <-> v LIMIT 1;
SELECT id FROM items ORDER BY '{5,-11}' <-> v LIMIT 1;
SET plan_cache_mode = force_generic_plan;
PREPARE nearest (real[]) AS SELECT id FROM items ORDER BY v <-> $1;
EXPLAIN (COSTS OFF) EXECUTE nearest (NULL);
EXECUTE nearest (NULL);

-- Later keys break the ties of earlier ones, even past a NULL key.
TRUNCATE items;
INSERT INTO items VALUES (1, '{1,0}'), (2, '{0,1}'), (3, '{-1,0}'), (4, '{0,-1}'), (5, NULL), (6, '{9,9}');
PREPARE by_three (real[], real[], real[]) AS SELECT * FROM items ORDER BY v <-> $1, v <-> $2, v <-> $3;
EXPLAIN (COSTS OFF) EXECUTE by_three ('{0,0}', NULL, '{-1,5}');
EXECUTE by_three ('{0,0}', NULL, '{-1,5}');
EXECUTE by_three (NULL, '{0,0}', '{5,-1}');

-- A scan may have no key at all.
EXPLAIN (COSTS OFF) SELECT count(*) FROM items;
SELECT count(*) FROM items;
CREATE INDEX items_even ON items USING sstree (v) WHERE id % 2 = 0;
EXPLAIN (COSTS OFF) SELECT * FROM items WHERE id % 2 = 0;
SELECT * FROM items WHERE id % 2 = 0;
DROP INDEX items_even;

-- A filter does not shorten the answer.
TRUNCATE items;
INSERT INTO items SELECT i, ARRAY[i % 251, i % 241, i / 500] FROM generate_series(1, 50000) i;
ANALYZE items;
EXPLAIN (COSTS OFF) SELECT id FROM items WHERE id % 1000 = 0 ORDER BY v <-> '{7,7,7}' LIMIT 10;
SELECT array_agg(id) FROM (SELECT id FROM items WHERE id % 1000 = 0 ORDER BY v <-> '{7,7,7}' LIMIT 10) s;
SELECT array_agg(id) FROM (SELECT id FROM items WHERE id % 1000 = 0 ORDER BY (v <-> '{7,7,7}') + 0 LIMIT 10) s;
SELECT pmaccel_check('items_v');

-- Expressions, and arrays that do not start at 1.
CREATE INDEX items_head ON items USING sstree ((v[1:2]));
EXPLAIN (COSTS OFF) SELECT v FROM items ORDER BY v[1:2] <-> '[0:1]={9.2,9}' LIMIT 1;
SELECT v FROM items ORDER BY v[1:2] <-> '[0:1]={9.2,9}' LIMIT 1;
DROP TABLE items;

-- Points order as the built-in operator has it: numbers, infinity, NaN, NULL.
CREATE TABLE places (p point);
CREATE INDEX places_p ON places USING sstree (p);
INSERT INTO places VALUES
    (NULL), ('(NaN,1)'), ('(Infinity,1)'), ('(1e300,-1e300)'), ('(3,4)'), ('(1e-320,0)'), ('(0,0)');
EXPLAIN (COSTS OFF) SELECT p FROM places ORDER BY p <-> '(0,0)';
SELECT p, p <-> '(0,0)' AS distance FROM places ORDER BY distance;
REINDEX INDEX places_p;
SELECT p, p <-> '(0,0)' AS distance FROM places ORDER BY distance;
SELECT p <-> '(Infinity,0)' AS distance FROM places ORDER BY distance;

-- The operator's overflow is raised when the scan comes to that row.
INSERT INTO places VALUES ('(1.7e308,1.7e308)');
SELECT p FROM places ORDER BY p <-> '(0,0)' LIMIT 1;
SELECT p FROM places ORDER BY p <-> '(0,0)';
SELECT pmaccel_check('places_p');
DROP TABLE places;

SELECT opcname, amvalidate(c.oid)
FROM pg_opclass c JOIN pg_am a ON a.oid = opcmethod WHERE amname = 'sstree' ORDER BY 1;
