-- Everyday use of b3tree: plans, answers, and what it refuses.
\set SHOW_CONTEXT never
SET enable_seqscan = off;
SET enable_bitmapscan = off;

CREATE TABLE item (id int, shelf int, name text);
INSERT INTO item SELECT i, nullif(i % 10, 9), 'item ' || i FROM generate_series(1, 1000) i;
CREATE INDEX item_id ON item USING b3tree (id) WITH (fillfactor = 90);
CREATE INDEX item_shelf ON item USING b3tree (shelf DESC NULLS LAST, id) INCLUDE (name);
CREATE INDEX item_name ON item USING b3tree (name text_pattern_ops);
VACUUM ANALYZE item;

EXPLAIN (COSTS OFF) SELECT * FROM item WHERE id BETWEEN 7 AND 9::bigint ORDER BY id DESC;
SELECT * FROM item WHERE id BETWEEN 7 AND 9::bigint ORDER BY id DESC;

EXPLAIN (COSTS OFF)
SELECT * FROM item WHERE shelf IN (1, NULL, 3, 1) AND id % 500 < 10 ORDER BY shelf DESC NULLS LAST, id;
SELECT * FROM item WHERE shelf IN (1, NULL, 3, 1) AND id % 500 < 10 ORDER BY shelf DESC NULLS LAST, id;

EXPLAIN (COSTS OFF) SELECT count(*) FROM item WHERE shelf IS NULL;
SELECT count(*) FROM item WHERE shelf IS NULL;

EXPLAIN (COSTS OFF) SELECT id FROM item WHERE name LIKE 'item 10_0%';
SELECT id FROM item WHERE name LIKE 'item 10_0%';

-- Partial and expression indexes.
CREATE INDEX item_upper ON item USING b3tree (upper(name)) WHERE id > 500;
EXPLAIN (COSTS OFF) SELECT id FROM item WHERE upper(name) = 'ITEM 777' AND id > 600;
SELECT id FROM item WHERE upper(name) = 'ITEM 777' AND id > 600;

-- Options.
CREATE INDEX ON item USING b3tree (id) WITH (fill_factor = 90);
CREATE INDEX ON item USING b3tree (id) WITH (fillfactor = 9);
ALTER INDEX item_id SET (deduplicate_items = off);

-- A key that is too long is refused, by an insert and by a build. One that compresses is not.
CREATE FUNCTION noise(length int) RETURNS text LANGUAGE sql
RETURN (SELECT left(string_agg(md5(i::text), ''), length) FROM generate_series(1, length) i);
CREATE TABLE note (body text);
CREATE INDEX note_body ON note USING b3tree (body);
INSERT INTO note VALUES (noise(2692)), (repeat('x', 100000));
INSERT INTO note VALUES (noise(2693));
INSERT INTO note VALUES (noise(20000));
SELECT length(body) FROM note WHERE body IN (noise(2692), noise(2693), repeat('x', 100000));
SELECT pmaccel_check('note_body');
DROP INDEX note_body;
INSERT INTO note VALUES (noise(2693));
CREATE INDEX note_body ON note USING b3tree (body);

-- Types without an order.
CREATE TABLE spot (place point);
CREATE INDEX ON spot USING b3tree (place);
SELECT pmaccel_add_operator_classes('point');

DROP TABLE item, note, spot;
DROP FUNCTION noise;
