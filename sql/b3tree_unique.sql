-- Unique indexes and exclusion constraints. Before version 18 each unique index draws a warning.
SET client_min_messages = error;

CREATE TABLE seat (id int, aisle text, number int, guest text);
CREATE UNIQUE INDEX seat_place ON seat USING b3tree (aisle, number DESC) INCLUDE (guest);
INSERT INTO seat VALUES (1, 'a', 1, 'x'), (2, 'a', 2, 'x'), (3, 'a', NULL, 'x'), (4, 'a', NULL, 'x');
INSERT INTO seat VALUES (5, 'a', 1, 'y');
UPDATE seat SET number = 1 WHERE id = 2;
UPDATE seat SET guest = 'z';

-- A transaction may take a key that it has given up, and gets it back by rolling back.
BEGIN;
DELETE FROM seat WHERE id = 1;
INSERT INTO seat VALUES (6, 'a', 1, 'y');
SAVEPOINT s;
DELETE FROM seat WHERE id = 6;
ROLLBACK TO s;
INSERT INTO seat VALUES (7, 'a', 1, 'y');
ROLLBACK;

-- NULLS NOT DISTINCT, with the NULL in a later column and in the only one.
CREATE UNIQUE INDEX seat_strict ON seat USING b3tree (aisle, number) NULLS NOT DISTINCT;
DELETE FROM seat WHERE id = 4;
CREATE UNIQUE INDEX seat_strict ON seat USING b3tree (number NULLS FIRST) NULLS NOT DISTINCT;
INSERT INTO seat VALUES (8, 'b', NULL, 'x');
INSERT INTO seat VALUES (8, 'b', -2147483648, 'x');

-- A build passes over dead duplicates, also those that lie between two live ones.
CREATE TABLE ticket (id int, code text);
INSERT INTO ticket SELECT i, 'same' FROM generate_series(1, 100) i;
BEGIN;
DELETE FROM ticket WHERE id BETWEEN 2 AND 99;
SAVEPOINT s;
CREATE UNIQUE INDEX ticket_code ON ticket USING b3tree (code);
ROLLBACK TO s;
DELETE FROM ticket WHERE id = 1;
CREATE UNIQUE INDEX ticket_code ON ticket USING b3tree (code);
-- So does an insert, although they fill several of its batches.
INSERT INTO ticket VALUES (101, 'same');
ROLLBACK;

-- A concurrent build that fails leaves an invalid index, which REINDEX repairs.
CREATE UNIQUE INDEX CONCURRENTLY ticket_code ON ticket USING b3tree (code);
DELETE FROM ticket WHERE id > 1;
REINDEX INDEX CONCURRENTLY ticket_code;
INSERT INTO ticket VALUES (2, 'same');

-- Partial, on an expression.
CREATE UNIQUE INDEX ticket_lower ON ticket USING b3tree (lower(code)) WHERE id > 1;
INSERT INTO ticket VALUES (2, 'Same');
INSERT INTO ticket VALUES (3, 'SAME');

-- The error does not show a key to someone who may not read it.
CREATE ROLE regress_clerk;
GRANT INSERT ON ticket TO regress_clerk;
SET ROLE regress_clerk;
INSERT INTO ticket VALUES (3, 'SAME');
RESET ROLE;

-- A range over a type that has no hash function cannot be hashed either.
CREATE TYPE prices AS RANGE (subtype = money);
CREATE TABLE band (band prices);
CREATE UNIQUE INDEX band_key ON band USING b3tree (band);
INSERT INTO band VALUES (prices(NULL, NULL)), (prices(1::money, NULL));
INSERT INTO band VALUES (prices(NULL, NULL));

-- An exclusion constraint can be deferred, and serves ON CONFLICT DO NOTHING on every version.
CREATE TABLE queue (place int, EXCLUDE USING b3tree (place WITH =) DEFERRABLE);
INSERT INTO queue VALUES (1), (2), (NULL), (NULL);
UPDATE queue SET place = 3 - place;
INSERT INTO queue VALUES (2);
CREATE TABLE tag (name text, weight numeric, EXCLUDE USING b3tree (name WITH =, weight WITH =));
INSERT INTO tag VALUES ('a', 1.0), ('a', 1.00), ('a', 2) ON CONFLICT DO NOTHING RETURNING *;

SELECT count(pmaccel_check(index)) FROM pmaccel_indexes
WHERE index::text ~ '^(seat|ticket|band|queue|tag)_';

DROP TABLE seat, ticket, band, queue, tag;
DROP TYPE prices;
DROP ROLE regress_clerk;
