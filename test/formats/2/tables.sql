-- The tables whose indexes are stored beside this file.  The indexes name their rows by position, so
-- this file cannot change unless they do.  Every column follows from n, and has one index.

-- Enough rows for inner nodes, for several segments of cceh, and for many buckets of buckethash.
CREATE TABLE large (
    n int,
    b3tree_word bigint GENERATED ALWAYS AS (nullif(n * 7919 % 5003, 7) - 2500) STORED,
    b3tree_text text COLLATE "C" GENERATED ALWAYS AS ('a/shared/prefix/' || (n * 31 % 997)::text) STORED,
    cceh_word bigint GENERATED ALWAYS AS (nullif(least(n * 7919 % 5003, 4000), 7)) STORED,
    buckethash_word bigint GENERATED ALWAYS AS (nullif(n * 7919 % 5003, 7) - 2500) STORED,
    fbrtree_point point GENERATED ALWAYS AS (point(nullif(n * 37 % 101, 7), n % 89)) STORED,
    fbrtree_futures point GENERATED ALWAYS AS (point(n * 37 % 101, n % 89)) STORED,
    sstree_array real[] GENERATED ALWAYS AS (ARRAY[n * 37 % 101 + 1, n % 89, n % 7 - 3]) STORED
);

-- The other ways in which a key is encoded.
CREATE TABLE small (
    n int,
    b3tree_bool bool GENERATED ALWAYS AS (n % 9 = 0) STORED,
    b3tree_int2 smallint GENERATED ALWAYS AS (n - 30) STORED,
    b3tree_oid oid GENERATED ALWAYS AS ((n - 30)::oid) STORED,
    b3tree_float4 real GENERATED ALWAYS AS ((n - 30) / 4.0) STORED,
    b3tree_float8 float8 GENERATED ALWAYS AS ((n - 30) / 4.0) STORED,
    b3tree_numeric numeric GENERATED ALWAYS AS ((n - 30) * 1000.125) STORED,
    b3tree_uuid uuid GENERATED ALWAYS AS (md5(n::text)::uuid) STORED,
    b3tree_padded char(12) COLLATE "C" GENERATED ALWAYS AS ('c' || n::text) STORED,
    b3tree_collated text GENERATED ALWAYS AS ('word ' || n::text) STORED,
    b3tree_other int[] GENERATED ALWAYS AS (ARRAY[n % 7, n]) STORED,
    b3tree_wide int GENERATED ALWAYS AS (nullif(n % 11, 3)) STORED,
    cceh_float float8 GENERATED ALWAYS AS ((n - 30) / 4.0) STORED,
    cceh_text text GENERATED ALWAYS AS ('word ' || n::text) STORED,
    cceh_pair int GENERATED ALWAYS AS (n % 11 - 5) STORED,
    buckethash_date date GENERATED ALWAYS AS (date '1999-12-01' + n) STORED,
    fbrtree_box box GENERATED ALWAYS AS (box(point(n, n % 7), point(n + 3, n % 7 + 2))) STORED,
    fbrtree_circle circle GENERATED ALWAYS AS (circle(point(n, n % 7), 2)) STORED,
    sstree_point point GENERATED ALWAYS AS (point(n * 37 % 101, n % 89)) STORED
);

-- Enough rows for several lists in a node of wbtree.
CREATE TABLE spilled (
    n int,
    wbtree_word bigint GENERATED ALWAYS AS (nullif(least(n * 7919 % 5003, 4000), 7)) STORED
);

INSERT INTO spilled SELECT generate_series(1, 1000);
INSERT INTO large SELECT generate_series(1, 3000);
INSERT INTO small SELECT generate_series(1, 60);

CREATE INDEX b3tree_word ON large USING b3tree (b3tree_word);
CREATE INDEX b3tree_text ON large USING b3tree (b3tree_text);
CREATE INDEX cceh_word ON large USING cceh (cceh_word);
CREATE INDEX buckethash_word ON large USING buckethash (buckethash_word);
CREATE INDEX fbrtree_point ON large USING fbrtree (fbrtree_point);
CREATE INDEX fbrtree_futures ON large USING fbrtree (fbrtree_futures) WITH (futures = on);
CREATE INDEX sstree_array ON large USING sstree (sstree_array);

CREATE INDEX b3tree_bool ON small USING b3tree (b3tree_bool);
CREATE INDEX b3tree_int2 ON small USING b3tree (b3tree_int2);
CREATE INDEX b3tree_oid ON small USING b3tree (b3tree_oid);
CREATE INDEX b3tree_float4 ON small USING b3tree (b3tree_float4);
CREATE INDEX b3tree_float8 ON small USING b3tree (b3tree_float8 DESC);
CREATE INDEX b3tree_numeric ON small USING b3tree (b3tree_numeric);
CREATE INDEX b3tree_uuid ON small USING b3tree (b3tree_uuid);
CREATE INDEX b3tree_padded ON small USING b3tree (b3tree_padded);
CREATE INDEX b3tree_collated ON small USING b3tree (b3tree_collated);
CREATE INDEX b3tree_other ON small USING b3tree (b3tree_other);
CREATE INDEX b3tree_wide ON small USING b3tree (b3tree_wide NULLS FIRST, (n::text) DESC) INCLUDE (n);
CREATE INDEX cceh_float ON small USING cceh (cceh_float);
CREATE INDEX cceh_text ON small USING cceh (cceh_text);
CREATE INDEX cceh_pair ON small USING cceh (cceh_pair, (n % 2));
CREATE INDEX buckethash_date ON small USING buckethash (buckethash_date);
CREATE INDEX fbrtree_box ON small USING fbrtree (fbrtree_box);
CREATE INDEX fbrtree_circle ON small USING fbrtree (fbrtree_circle);
CREATE INDEX sstree_point ON small USING sstree (sstree_point);
CREATE INDEX wbtree_word ON spilled USING wbtree (wbtree_word);

-- Splits, then free space, then entries that still wait in lists and buffers.
INSERT INTO large SELECT generate_series(3001, 5000);
DELETE FROM large WHERE b3tree_word BETWEEN -2000 AND -1000;
VACUUM large;
INSERT INTO large SELECT generate_series(5001, 5200);
INSERT INTO small SELECT generate_series(61, 80);
INSERT INTO spilled SELECT generate_series(1001, 3000);
DELETE FROM spilled WHERE n % 10 = 0;
VACUUM spilled;
INSERT INTO spilled SELECT generate_series(3001, 3100);

CREATE TABLE searches (index text, query text);
INSERT INTO searches
SELECT index, format('SELECT n FROM %s WHERE %s %s', relation, index, condition)
FROM (VALUES
    ('large', 'b3tree_word', 'BETWEEN -2200 AND 900'),
    ('large', 'b3tree_text', '> ''a/shared/prefix/5'''),
    ('large', 'cceh_word', '= ANY (ARRAY(SELECT generate_series(0::bigint, 4000, 40)))'),
    ('large', 'buckethash_word', 'BETWEEN -2200 AND 900'),
    ('large', 'fbrtree_point', '<@ box ''(10,10),(70,60)'''),
    ('large', 'fbrtree_futures', '<@ box ''(10,10),(70,60)'''),
    ('large', 'sstree_array', '<-> ''{50,40,0}'' < 30'),
    ('spilled', 'wbtree_word', '= ANY (ARRAY(SELECT generate_series(0::bigint, 4000, 40)))'),
    ('small', 'b3tree_bool', '> false'),
    ('small', 'b3tree_int2', '> -5'),
    ('small', 'b3tree_oid', '> 20'),
    ('small', 'b3tree_float4', '> -1.5'),
    ('small', 'b3tree_float8', '> -1.5'),
    ('small', 'b3tree_numeric', '> -5000'),
    ('small', 'b3tree_uuid', '> ''80000000-0000-0000-0000-000000000000'''),
    ('small', 'b3tree_padded', '> ''c4'''),
    ('small', 'b3tree_collated', '> ''word 4'''),
    ('small', 'b3tree_other', '> ''{3,20}'''),
    ('small', 'b3tree_wide', '< 6'),
    ('small', 'cceh_float', 'IN (-1.5, 0, 2.25)'),
    ('small', 'cceh_text', 'IN (''word 4'', ''word 70'')'),
    ('small', 'cceh_pair', '= -2 AND n % 2 = 1'),
    ('small', 'buckethash_date', '> ''1999-12-25'''),
    ('small', 'fbrtree_box', '&& ''(10,0),(65,4)'''),
    ('small', 'fbrtree_circle', '&& ''<(40,3),25>'''),
    ('small', 'sstree_point', '<-> point(50, 40) < 30')
) AS conditions (relation, index, condition);
INSERT INTO searches
SELECT index, format('SELECT %s %s FROM large ORDER BY 1 LIMIT 50', index, distance)
FROM (VALUES
    ('fbrtree_point', '<-> point(50, 40)'),
    ('fbrtree_futures', '<-> point(50, 40)'),
    ('sstree_array', '<-> ''{50,40,0}'''),
    ('sstree_array', '<=> ''{50,40,0}'''),
    ('sstree_array', '<#> ''{50,40,0}''')
) AS distances (index, distance);
