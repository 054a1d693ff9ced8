-- What is no vector is refused by the operator, by an insert, by a build and by a scan.
SELECT '{1,2}'::real[] <-> '{1,2,3}';
SELECT '{1,NULL}'::real[] <-> '{1,2}';
SELECT '{1,2}'::real[] <-> '{1,NaN}';
SELECT '{-Infinity,2}'::real[] <-> '{-Infinity,2}';
SELECT '{}'::real[] <-> '{}';
SELECT '{{1,2},{3,4}}'::real[] <-> '{1,2,3,4}';

-- The extremes of real neither overflow nor underflow.
SELECT '{3e38,3e38}'::real[] <-> '{-3e38,-3e38}' AS huge, '{1e-45}'::real[] <-> '{0}' AS tiny;

CREATE TABLE items (v real[]) WITH (autovacuum_enabled = off);
CREATE INDEX items_v ON items USING sstree (v);
INSERT INTO items VALUES (NULL), ('{1,2,3}');
INSERT INTO items VALUES ('{1,2}');
INSERT INTO items VALUES ('{1,NULL,3}');
INSERT INTO items VALUES ('{1,NaN,3}');
INSERT INTO items VALUES ('{1,2,Infinity}');
INSERT INTO items VALUES (array_fill(1::real, ARRAY[40]) || '{NaN}' || array_fill(1::real, ARRAY[40]));
INSERT INTO items VALUES ('{}');
INSERT INTO items VALUES ('{{1,2,3}}');
INSERT INTO items VALUES (array_fill(1, ARRAY[8193]));
SET enable_seqscan = off;
EXPLAIN (COSTS OFF) SELECT * FROM items ORDER BY v <-> '{1,2}' LIMIT 1;
SELECT * FROM items ORDER BY v <-> '{1,2}' LIMIT 1;
SELECT * FROM items ORDER BY v <-> '{1,NaN,3}' LIMIT 1;
SELECT * FROM items ORDER BY v <-> '{1,NULL,3}' LIMIT 1;
SELECT * FROM items ORDER BY v <-> '{}' LIMIT 1;
SELECT * FROM items ORDER BY v <-> '{{1,2,3}}' LIMIT 1;
SELECT * FROM items ORDER BY v <-> '{1,2,3}';
SELECT pmaccel_check('items_v');
DROP INDEX items_v;

INSERT INTO items VALUES ('{1,2}');
CREATE INDEX ON items USING sstree (v);
CREATE INDEX ON items USING sstree (v) WITH (dimensions = 2);
UPDATE items SET v = '{1,NaN,3}' WHERE v = '{1,2}';
CREATE INDEX ON items USING sstree (v);
DROP TABLE items;

-- Options, and shapes of index that sstree does not have.
CREATE TABLE items (id int, v real[], p point);
CREATE INDEX ON items USING sstree (v) WITH (dimension = 3);
CREATE INDEX ON items USING sstree (v) WITH (dimensions = 0);
CREATE INDEX ON items USING sstree (v) WITH (dimensions = 8193);
CREATE INDEX ON items USING sstree (p) WITH (dimensions = 3);
CREATE INDEX ON items USING sstree (id);
CREATE INDEX ON items USING sstree (v, p);
CREATE UNIQUE INDEX ON items USING sstree (v);

-- A declared number of dimensions binds an empty index too.
CREATE INDEX items_v ON items USING sstree (v) WITH (dimensions = 3);
INSERT INTO items (v) VALUES ('{1,2}');
INSERT INTO items (v) VALUES ('{1,2,3}');

-- Changing it checks the rows, binds at once, and can be rolled back.
ALTER INDEX items_v SET (dimensions = 2);
BEGIN;
DELETE FROM items;
ALTER INDEX items_v SET (dimensions = 2);
INSERT INTO items (v) VALUES ('{1,2}');
INSERT INTO items (v) VALUES ('{1,2,3}');
ROLLBACK;
INSERT INTO items (v) VALUES ('{1,2}');
SELECT reloptions FROM pg_class WHERE relname = 'items_v';
ALTER INDEX items_v RESET (dimensions);
TRUNCATE items;
ALTER TABLE items_v SET (dimensions = 1);
INSERT INTO items (v) VALUES ('{1,2}');
ALTER INDEX items_v RESET (dimensions);
INSERT INTO items (v) VALUES ('{1,2}');
SELECT pmaccel_check('items_v');

-- An operator class that names another distance is refused.
CREATE FUNCTION other_distance(real[], real[]) RETURNS float8 LANGUAGE sql IMMUTABLE RETURN 1;
CREATE OPERATOR <+> (LEFTARG = real[], RIGHTARG = real[], FUNCTION = other_distance);
CREATE OPERATOR CLASS other_ops FOR TYPE real[] USING sstree AS OPERATOR 1 <+> FOR ORDER BY float_ops;
SELECT amvalidate(oid) FROM pg_opclass WHERE opcname = 'other_ops';
CREATE INDEX ON items USING sstree (v other_ops);
DROP OPERATOR FAMILY other_ops USING sstree;
DROP OPERATOR <+> (real[], real[]);
DROP FUNCTION other_distance;
DROP TABLE items;
