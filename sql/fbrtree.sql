-- fbrtree: plans, constraints, options and errors. test/server compares it with a scan at length.
SET enable_seqscan = off;
SET enable_bitmapscan = off;

CREATE TABLE spot (id int, p point) WITH (autovacuum_enabled = off);
INSERT INTO spot SELECT n, point(n % 10, n / 10) FROM generate_series(0, 99) n;
CREATE INDEX spot_p ON spot USING fbrtree (p);
INSERT INTO spot VALUES (100, NULL), (101, '(NaN,1)'), (102, '(Infinity,0)'), (103, '(-0,2.0000005)');
VACUUM spot;

EXPLAIN (COSTS OFF) SELECT p FROM spot WHERE p <@ box '(0,2),(1,3)';
SELECT p FROM spot WHERE p <@ box '(0,2),(1,3)' ORDER BY p[1], p[0];

-- ~= has a tolerance, and <@ box has none
SELECT id FROM spot WHERE p ~= '(0,2)' ORDER BY id;
SELECT id FROM spot WHERE p <@ box '(0,2),(0,2)';

EXPLAIN (COSTS OFF) SELECT id FROM spot WHERE p IS NULL;
SELECT id, p FROM spot WHERE p IS NULL;
SELECT p FROM spot WHERE p IS NULL;

-- Infinity, NaN and NULL come last, in that order
EXPLAIN (COSTS OFF) SELECT id FROM spot ORDER BY p <-> '(0.1,0.2)';
SELECT id FROM spot ORDER BY p <-> '(0.1,0.2)' OFFSET 100;
SELECT id FROM spot WHERE p >> '(4,0)' ORDER BY p <-> '(0.1,0.2)' LIMIT 2;

-- Expressions, predicates and domains
CREATE DOMAIN area AS polygon;
CREATE TABLE plot (id int, a area);
INSERT INTO plot SELECT n, polygon(box(point(n, 0), point(n + 1, 1))) FROM generate_series(1, 9) n;
CREATE INDEX plot_a ON plot USING fbrtree (a);
CREATE INDEX plot_circle ON plot USING fbrtree (circle(a)) WHERE id > 4;
EXPLAIN (COSTS OFF) SELECT id FROM plot WHERE a && polygon '(2.5,0.5),(3.5,0.5),(3,2)';
SELECT id FROM plot WHERE a && polygon '(2.5,0.5),(3.5,0.5),(3,2)' ORDER BY id;
EXPLAIN (COSTS OFF) SELECT id FROM plot WHERE id > 4 ORDER BY circle(a) <-> point '(0,0)' LIMIT 2;
SELECT id FROM plot WHERE id > 4 ORDER BY circle(a) <-> point '(0,0)' LIMIT 2;
SELECT count(*) FROM plot WHERE id > 4;

-- Exclusion: bounding boxes that meet are no conflict
CREATE TABLE pond (c circle, EXCLUDE USING fbrtree (c WITH &&));
INSERT INTO pond VALUES ('<(0,0),1>'), ('<(1.9,1.9),1>'), (NULL), (NULL);
INSERT INTO pond VALUES ('<(0,1.5),1>');
INSERT INTO pond VALUES ('<(0,1.5),1>'), ('<(9,9),1>') ON CONFLICT DO NOTHING RETURNING c;
ALTER TABLE plot ADD EXCLUDE USING fbrtree (a WITH &&) WHERE (id < 3);

CREATE TABLE seat (p point, EXCLUDE USING fbrtree (p WITH ~=) WITH (futures = on) INITIALLY DEFERRED);
INSERT INTO seat VALUES ('(1,1)'), ('(2,1)');
UPDATE seat SET p = p + '(1,0)';
INSERT INTO seat VALUES ('(3.0000001,1)');

-- What it refuses
CREATE INDEX ON spot USING fbrtree (id);
CREATE INDEX ON spot USING fbrtree (p, p);
CREATE INDEX ON spot USING fbrtree (p) INCLUDE (id);
CREATE UNIQUE INDEX ON spot USING fbrtree (p);
CREATE INDEX ON spot USING fbrtree (p) WITH (futures = maybe);
CREATE INDEX ON spot USING fbrtree (p) WITH (fillfactor = 5);

SELECT opcname, amvalidate(c.oid) FROM pg_opclass c JOIN pg_am m ON m.oid = opcmethod
WHERE amname = 'fbrtree' ORDER BY 1;
BEGIN;
CREATE OPERATOR CLASS odd_ops FOR TYPE box USING fbrtree AS OPERATOR 7 @> (box, point);
SELECT amvalidate(oid) FROM pg_opclass WHERE opcname = 'odd_ops';
CREATE INDEX ON spot USING fbrtree (box(p) odd_ops);
ROLLBACK;
BEGIN;
CREATE OPERATOR CLASS odd_ops FOR TYPE int USING fbrtree AS OPERATOR 6 =;
CREATE INDEX ON spot USING fbrtree (id odd_ops);
ROLLBACK;

SELECT pmaccel_check('spot_p');
DROP TABLE spot, plot, pond, seat;
DROP DOMAIN area;
