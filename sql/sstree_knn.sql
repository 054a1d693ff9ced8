-- pmaccel_knn()
CREATE TABLE items (id int, owner text, v real[], p point) WITH (autovacuum_enabled = off);
CREATE INDEX items_v ON items USING sstree (v);
CREATE INDEX items_p ON items USING sstree (p);
CREATE INDEX items_odd ON items USING sstree ((v[1:1])) WHERE id % 2 = 1;
SELECT * FROM pmaccel_knn('items_v', '{{0,0}}', 3);
INSERT INTO items VALUES (1, 'a', '{3,4}', '(3,4)'), (2, 'b', '{0,1}', '(0,1)'), (3, 'b', '{-6,8}', '(-6,8)'),
    (4, 'a', '{0,0}', '(0,0)'), (5, 'b', NULL, NULL);

-- The tid is that of the visible version, not of the root of its HOT chain.
UPDATE items SET owner = 'a' WHERE id = 2;
SELECT query, rank, tableoid::regclass, tid, distance FROM pmaccel_knn('items_v', '{{0,0},{3,4}}', 2);
SELECT rank, tid, distance FROM pmaccel_knn('items_v', '{0,2}', 9, '<=>');
SELECT rank, tid, distance FROM pmaccel_knn('items_v', ARRAY[[1,0]], 1, '<#>');
SELECT rank, tid, distance FROM pmaccel_knn('items_p', '{{3,0}}', 2);
SELECT rank, tid, distance FROM pmaccel_knn('items_odd', '{{0}}', 2);
SELECT count(*) FROM pmaccel_knn('items_v', '{}', 2);
SELECT count(*) FROM pmaccel_knn('items_v', '{{0,0}}', 0);
SELECT count(*) FROM pmaccel_knn('items_v', NULL, 1);

CREATE INDEX items_id ON items (owner);
SELECT pmaccel_knn('items_id', '{{0,0}}', 1);
SELECT pmaccel_knn('items', '{{0,0}}', 1);
SELECT pmaccel_knn(1, '{{0,0}}', 1);
SELECT pmaccel_knn('items_v', '{{0,0}}', -1);
SELECT pmaccel_knn('items_v', '{{0,0,0}}', 1);
SELECT pmaccel_knn('items_p', '{{0,0,0}}', 1);
SELECT pmaccel_knn('items_v', '{{{0,0}}}', 1);
SELECT pmaccel_knn('items_v', '{{0,NULL}}', 1);
SELECT pmaccel_knn('items_v', '{{0,0},{0,NaN}}', 1);
SELECT pmaccel_knn('items_v', '{{0,1e300}}', 1);
SELECT pmaccel_knn('items_v', array_fill(0, ARRAY[1, 8193]), 1);
SELECT pmaccel_knn('items_v', '{{0,0}}', 1, 'manhattan');
SELECT pmaccel_knn('items_p', '{{0,0}}', 1, '<=>');

-- It takes the privileges that the query would.
CREATE ROLE regress_sstree_knn;
SET ROLE regress_sstree_knn;
SELECT pmaccel_knn('items_v', '{{0,0}}', 1);
SELECT pmaccel_knn('items_v', '{}', 1);
RESET ROLE;
GRANT SELECT (ctid, tableoid, p) ON items TO regress_sstree_knn;
SET ROLE regress_sstree_knn;
SELECT pmaccel_knn('items_v', '{{0,0}}', 1);
SELECT rank, tid, distance FROM pmaccel_knn('items_p', '{{3,0}}', 2);
RESET ROLE;

-- Rows that a policy hides do not shorten the answer.
GRANT SELECT ON items TO regress_sstree_knn;
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
CREATE POLICY only_b ON items USING (owner = 'b');
SET ROLE regress_sstree_knn;
SELECT query, rank, tid, distance FROM pmaccel_knn('items_v', '{{0,0},{-6,8}}', 2);
SELECT rank, tid, distance FROM pmaccel_knn('items_odd', '{{0}}', 1, '<#>');
SET row_security = off;
SELECT pmaccel_knn('items_v', '{{0,0}}', 1);
RESET row_security;
RESET ROLE;

-- A partitioned index covers all partitions, under the rights on their root.
CREATE TABLE parts (id int, v real[]) PARTITION BY RANGE (id);
CREATE INDEX parts_v ON parts USING sstree (v);
SELECT count(*) FROM pmaccel_knn('parts_v', '{{0}}', 1);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF parts DEFAULT PARTITION BY RANGE (id);
CREATE TABLE highest (v real[], id int);
ALTER TABLE high ATTACH PARTITION highest DEFAULT;
INSERT INTO parts SELECT i, ARRAY[i] FROM generate_series(1, 20) i;
GRANT SELECT ON parts TO regress_sstree_knn;
SET ROLE regress_sstree_knn;
SELECT query, rank, tableoid::regclass, tid, distance FROM pmaccel_knn('parts_v', '{{9.75},{0}}', 3);
SELECT pmaccel_knn('low_v_idx', '{{0}}', 1);
RESET ROLE;
CREATE POLICY even ON parts USING (id % 2 = 0);
ALTER TABLE parts ENABLE ROW LEVEL SECURITY;
SET ROLE regress_sstree_knn;
SELECT rank, tableoid::regclass, tid, distance FROM pmaccel_knn('parts_v', '{{9.75}}', 3);
RESET ROLE;
CREATE INDEX parts_unfinished ON ONLY parts USING sstree (v);
SELECT pmaccel_knn('parts_unfinished', '{{0}}', 1);
DROP TABLE items, parts;
DROP ROLE regress_sstree_knn;
