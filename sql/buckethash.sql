-- Equality and ranges, by each kind of scan.
CREATE TABLE event (id bigint, day date, at timestamptz, local timestamp, clock time, small smallint)
WITH (autovacuum_enabled = off);
SET timezone = 'UTC';
SET datestyle = 'ISO';
INSERT INTO event
SELECT i, date '2024-01-01' + i / 10, timestamptz '2024-01-01' + i * interval '1 hour',
       timestamp '2024-01-01' + i * interval '1 hour', time '00:00' + i * interval '1 minute', i % 100
FROM generate_series(-5000, 5000) i;
CREATE INDEX event_id ON event USING buckethash (id);
CREATE INDEX event_day ON event USING buckethash (day) WITH (fillfactor = 100);
CREATE INDEX event_at ON event USING buckethash (at) WITH (fillfactor = 10);
CREATE INDEX event_local ON event USING buckethash (local);
CREATE INDEX event_clock ON event USING buckethash (clock);
CREATE INDEX event_small ON event USING buckethash (small) WHERE id > 4000;
INSERT INTO event VALUES
    (-9223372036854775808, '-infinity', '-infinity', '-infinity', '00:00', -32768),
    (9223372036854775807, 'infinity', 'infinity', 'infinity', '24:00', 32767),
    (NULL, NULL, NULL, NULL, NULL, NULL);
VACUUM ANALYZE event;

-- The planner takes the index unasked where few rows match, and not where most do.
EXPLAIN (COSTS OFF) SELECT * FROM event WHERE id = 7;
EXPLAIN (COSTS OFF) SELECT * FROM event WHERE at >= '2024-02-01' AND at < date '2024-02-03';
EXPLAIN (COSTS OFF) SELECT id FROM event WHERE id IN (1, 2, 3);
EXPLAIN (COSTS OFF) SELECT * FROM event WHERE id = 7 OR day = '2024-03-01';
EXPLAIN (COSTS OFF) SELECT * FROM event WHERE id > -4900;

-- The index gives no order.
EXPLAIN (COSTS OFF) SELECT id FROM event WHERE id BETWEEN -2 AND 2 ORDER BY id;
SELECT id FROM event WHERE id BETWEEN -2 AND 2 ORDER BY id;

-- No value is a sentinel.
SET enable_seqscan = off;
EXPLAIN (COSTS OFF) SELECT id FROM event WHERE id IS NULL;
SELECT id FROM event WHERE id IS NULL;
SELECT id FROM event WHERE id = ANY ('{-9223372036854775808, -1, 0, 0, NULL, 9223372036854775807}') ORDER BY id;
SELECT id FROM event WHERE id > 5000;
SELECT id FROM event WHERE id < -5000;
SELECT count(*) FROM event WHERE id > 9223372036854775807;
SELECT count(*) FROM event WHERE id > 3 AND id < 3;
SELECT day FROM event WHERE day > timestamp '2100-01-01';
SELECT at FROM event WHERE at <= date '-infinity';
SELECT local FROM event WHERE local > date '5874897-12-31';
SELECT clock FROM event WHERE clock > '23:59:30';
SELECT small FROM event WHERE small > 99 AND small < 100000 AND id > 4000;

-- A scroll cursor works through a Materialize node, and an exclusion constraint through scans.
BEGIN;
DECLARE ids SCROLL CURSOR FOR SELECT id FROM event WHERE id = 7;
FETCH ALL ids;
FETCH BACKWARD ALL ids;
COMMIT;
ALTER TABLE event ADD CONSTRAINT one_id EXCLUDE USING buckethash (id WITH =);
INSERT INTO event (id) VALUES (7);

DELETE FROM event WHERE id % 10 <> 0;
VACUUM event;
SELECT count(*), min(id), max(id) FROM event WHERE id BETWEEN -1000 AND 999;
SELECT index, pmaccel_check(index) FROM pmaccel_indexes WHERE method = 'buckethash' ORDER BY index::text;

-- What it takes, and what it refuses.
SELECT opcname, amvalidate(c.oid) FROM pg_opclass c JOIN pg_am m ON m.oid = opcmethod
WHERE amname = 'buckethash' ORDER BY 1;
CREATE INDEX ON event USING buckethash ((id::text));
CREATE INDEX ON event USING buckethash (id, day);
CREATE INDEX ON event USING buckethash (id DESC);
CREATE UNIQUE INDEX ON event USING buckethash (id);
CREATE INDEX ON event USING buckethash (id) WITH (fillfactor = 9);
CLUSTER event USING event_id;
CREATE OPERATOR CLASS real_ops FOR TYPE float8 USING buckethash
AS OPERATOR 3 =, FUNCTION 1 btfloat8cmp(float8, float8);
CREATE INDEX ON event USING buckethash ((id::float8) real_ops);
DROP OPERATOR FAMILY real_ops USING buckethash;
DROP TABLE event;
