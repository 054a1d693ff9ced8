-- The bridge to contrib's cube, with each extension in a schema of its own, and a decoy on the path
CREATE SCHEMA cubes;
CREATE SCHEMA bridge;
CREATE DOMAIN bridge.cube AS text;
CREATE EXTENSION cube SCHEMA cubes;
CREATE EXTENSION pmaccel_cube SCHEMA bridge;
SET search_path = public, cubes, bridge;
SET enable_seqscan = off;
SET enable_bitmapscan = off;

SELECT opcintype = 'cubes.cube'::regtype AS is_for_cube, amvalidate(c.oid)
FROM pg_opclass c JOIN pg_am m ON m.oid = opcmethod WHERE amname = 'fbrtree' AND opcname = 'cube_ops';

CREATE TABLE item (id int, c cube);
INSERT INTO item VALUES (1, '(1,1,1)'), (2, '(3,3,3),(1,1,1)'), (3, '(2)'), (4, '(2,2,0)'), (5, NULL);
INSERT INTO item SELECT 10 + n, cube(array_fill(9.0, '{99}') || n::numeric) FROM generate_series(1, 3) n;
CREATE INDEX item_c ON item USING fbrtree (c);

-- To <@ a missing dimension fits anywhere; to && it is zero
EXPLAIN (COSTS OFF) SELECT id FROM item WHERE c <@ '(1,1,1),(2,2,2)';
SELECT id FROM item WHERE c <@ '(1,1,1),(2,2,2)' ORDER BY id;
SELECT id FROM item WHERE c && '(1,1,1),(2,2,2)' ORDER BY id;

-- Cubes that differ only past the indexed dimensions
SELECT id FROM item WHERE c = cube(array_fill(9.0, '{99}') || 2.0);
EXPLAIN (COSTS OFF) SELECT id FROM item ORDER BY c ~> -199 LIMIT 3;
SELECT id FROM item ORDER BY c ~> -199 LIMIT 3;
SELECT id FROM item ORDER BY c <-> cube(array_fill(9.0, '{99}') || 2.2) LIMIT 3;
SELECT id FROM item ORDER BY c ~> 0;

CREATE INDEX item_3 ON item USING fbrtree (c cube_ops (dimensions = 3));
SELECT pg_get_indexdef('item_3'::regclass), pmaccel_check('item_3');
CREATE INDEX ON item USING fbrtree (c cube_ops (dimensions = 17));

CREATE TABLE room (c cube, EXCLUDE USING fbrtree (c cube_ops (dimensions = 2) WITH &&));
INSERT INTO room VALUES ('(0,0,0),(1,1,1)'), ('(0,0,2),(1,1,3)');
INSERT INTO room VALUES ('(0.5,0.5,2.5)');

DROP TABLE item, room;
DROP EXTENSION pmaccel_cube, cube;
DROP DOMAIN bridge.cube;
DROP SCHEMA cubes, bridge;
