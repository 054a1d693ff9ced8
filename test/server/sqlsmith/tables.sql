-- The tables and views that SQLsmith queries.  Its constants are integers from 1 to 100, so the
-- integer keys lie near that range.  The tables are small because it often joins without a condition.
CREATE FUNCTION sometimes_null(n int, value anyelement) RETURNS anyelement IMMUTABLE LANGUAGE sql
    AS 'SELECT CASE WHEN n % 13 <> 0 THEN value END';

CREATE TABLE ordered (id int, k int, big bigint, label text, amount numeric, ratio float8, token uuid);
CREATE TABLE hashed (id int, k int, label text, amount numeric, tags int[]);
CREATE TABLE bucketed (id int, k int, small smallint, day date, moment timestamptz);
CREATE TABLE shapes (k int, place point, frame box, outline polygon, ring circle, cell cube);
CREATE TABLE vectors (k int, v real[], place point);
CREATE TABLE parted (id int, k int, big bigint, label text, place point, v real[]) PARTITION BY HASH (id);
CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
-- Gives SQLsmith arguments for pmaccel_check(), pmaccel_fold_live_view() and their like.
CREATE TABLE relation_names (relation regclass);

-- Replaces the rows whose numbers leave this remainder, and adds those that are missing.
CREATE PROCEDURE refill(step int, remainder int) LANGUAGE sql AS $$
    DELETE FROM ordered WHERE id % step = remainder;
    DELETE FROM hashed WHERE id % step = remainder;
    DELETE FROM bucketed WHERE id % step = remainder;
    DELETE FROM shapes WHERE k % step = remainder;
    DELETE FROM vectors WHERE k % step = remainder;
    DELETE FROM parted WHERE id % step = remainder;
    WITH numbers AS (
        SELECT n, sometimes_null(n, n * 7 % 101) AS k,
            sometimes_null(n + 1, repeat('p/', n % 9) || n % 60) AS label,
            sometimes_null(n + 2, point(n * 31 % 101, n % 37)) AS place,
            sometimes_null(n + 3, ARRAY[n % 101, n % 37, sin(n)]::real[]) AS v
        FROM generate_series(remainder, 299, step) n),
    o AS (INSERT INTO ordered
        SELECT n, k, n % 90 - 5, label, round(n % 40 / 4.0, n % 3), n % 70 / 2.0, md5(label)::uuid
        FROM numbers),
    h AS (INSERT INTO hashed
        SELECT n, k, label, round(n % 40 / 4.0, n % 3), ARRAY[k, n % 3] FROM numbers),
    b AS (INSERT INTO bucketed
        SELECT n, k, n % 50, date '2020-01-01' + k, to_timestamp(1577836800 + k * 43200) FROM numbers),
    s AS (INSERT INTO shapes
        SELECT n, place, box(place, place + point(n % 9, 4)), polygon(5, circle(place, 1 + n % 7)),
            circle(place, n % 11), cube(ARRAY[n % 101, n % 37], ARRAY[n % 101 + 5, n % 37 + n % 3])
        FROM numbers),
    e AS (INSERT INTO vectors SELECT n, v, place FROM numbers)
    INSERT INTO parted SELECT n, k, n % 90, label, place, v FROM numbers
$$;

-- SQLsmith writes neither GROUP BY nor ORDER BY, and no constants of the other types.  These views
-- do, and it wraps them in joins, subqueries and conditions of its own.
CREATE VIEW fast_sums AS
    SELECT k, count(*) AS members, sum(big) AS total, avg(ratio) AS mean, max(id) AS id
    FROM ordered WHERE id < 200 GROUP BY k;
CREATE VIEW slow_sums AS
    SELECT label, k % 5 AS k, sum(amount) AS amount, array_agg(id) FILTER (WHERE id > 9) AS tags,
        string_agg(label, ',') AS labels
    FROM hashed GROUP BY 1, 2 HAVING count(*) > 0;
CREATE VIEW sorted_sums AS
    SELECT day, count(DISTINCT small)::int AS k, percentile_disc(0.5) WITHIN GROUP (ORDER BY id) AS id
    FROM bucketed WHERE day >= '2020-01-20' GROUP BY day;
CREATE VIEW parted_sums AS
    SELECT id, min(label) AS label, sum(k) AS big FROM parted WHERE big BETWEEN 10 AND 60 GROUP BY id;
CREATE VIEW distinct_pairs AS
    SELECT DISTINCT o.amount, h.k FROM ordered o JOIN hashed h USING (k) WHERE o.k > 80;
CREATE VIEW joined_rows AS
    SELECT b.day, h.id, h.label FROM bucketed b LEFT JOIN hashed h ON h.id = b.small WHERE b.k < 60;
CREATE VIEW last_labels AS
    SELECT label, k FROM ordered WHERE label < 'p/p/p/5' ORDER BY label DESC, k LIMIT 40;
CREATE VIEW chosen_rows AS
    SELECT id, k, label FROM ordered WHERE big IN (3, 5, 70) AND k < 50 OR lower(label) LIKE 'p/1%'
    UNION ALL SELECT id, k, label FROM hashed WHERE id % 10 = 3 OR label = 'p/p/2' AND k = 14
    UNION ALL SELECT id, k, NULL FROM bucketed WHERE small <= 20 AND k > 30
    UNION ALL SELECT id, k, label FROM parted WHERE k = 21 OR id > 280;
CREATE VIEW shapes_in_window AS
    SELECT * FROM shapes
    WHERE place <@ box '(10,5),(40,20)' OR frame && box '(60,0),(70,9)' OR cell @> cube '(50,11)'
        OR outline << polygon '(9,0),(9,9),(20,5)' OR ring && circle '<(80,30),4>' AND k > 20;
CREATE VIEW nearest_shapes AS
    (SELECT * FROM shapes ORDER BY place <-> point '(50,20)' LIMIT 20)
    UNION ALL (SELECT * FROM shapes ORDER BY cell <-> cube '(7,7)' LIMIT 20)
    UNION ALL (SELECT * FROM shapes ORDER BY outline <-> point '(3,3)' LIMIT 20);
CREATE VIEW nearest_vectors AS
    SELECT near.* FROM (SELECT * FROM vectors ORDER BY place <-> point '(9,9)' LIMIT 8) origin,
        LATERAL (SELECT * FROM vectors ORDER BY v <=> origin.v LIMIT 5) near;
CREATE VIEW nearest_parted AS
    (SELECT * FROM parted ORDER BY v <#> '{1,2,3}' LIMIT 15)
    UNION ALL (SELECT * FROM parted ORDER BY place <-> point '(1,30)' LIMIT 15)
    UNION ALL SELECT * FROM parted WHERE v <-> '{50,20,0}' < 15;
CREATE VIEW filtered_vectors AS SELECT * FROM vectors WHERE k % 7 = 3 ORDER BY v <-> '{9,9,0}' LIMIT 9;

-- indexes.sql makes live views of these.
CREATE VIEW live_sums AS
    SELECT k, count(*) AS members, sum(amount) AS amount, max(id) AS id, min(label) AS label
    FROM ordered WHERE big < 80 GROUP BY k;
CREATE VIEW live_parted AS
    SELECT label, id % 3 AS id, avg(big) FILTER (WHERE k > 9) AS amount, min(k) AS k
    FROM parted GROUP BY 1, 2 HAVING count(*) > 0;
CREATE VIEW live_total AS SELECT count(*) AS big, max(day) AS day, sum(small)::int AS k FROM bucketed;

CREATE PROCEDURE check_live_views() LANGUAGE plpgsql AS $$
DECLARE
    live record;
    differs boolean;
BEGIN
    FOR live IN SELECT view, rtrim(query, ';') AS query FROM pmaccel_live_views LOOP
        EXECUTE format('SELECT EXISTS ((TABLE %1$s EXCEPT ALL (%2$s))
            UNION ALL ((%2$s) EXCEPT ALL TABLE %1$s))', live.view, live.query) INTO differs;
        IF differs THEN
            RAISE data_corrupted USING MESSAGE = format('%s differs from its query', live.view);
        END IF;
    END LOOP;
END $$;
