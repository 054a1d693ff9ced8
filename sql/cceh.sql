-- What a user of cceh sees: plans, answers and errors.
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET jit = off;
\set SHOW_CONTEXT never
CREATE TEMPORARY TABLE visit (id bigint, site int, day date, url text, weight float8);
INSERT INTO visit SELECT n, n % 10, date '2020-01-01' + n / 10, 'page/' || n, n FROM generate_series(1, 2000) n;
INSERT INTO visit VALUES (0, NULL, '2020-01-01', NULL, '-0'), (-1, 3, NULL, repeat('long', 100000), 'NaN');
CREATE INDEX by_id ON visit USING cceh (id);
CREATE INDEX by_site_day ON visit USING cceh (site, day) WITH (fillfactor = 50);
CREATE INDEX by_url ON visit USING cceh (url);
CREATE INDEX by_weight ON visit USING cceh (weight);
VACUUM ANALYZE visit;

EXPLAIN (COSTS OFF) SELECT id FROM visit WHERE id = ANY ('{7, 7, NULL, -1, 9999}'::int2[]);
SELECT id FROM visit WHERE id = ANY ('{7, 7, NULL, -1, 9999}'::int2[]) ORDER BY 1;
EXPLAIN (COSTS OFF) SELECT url FROM visit WHERE url = 'page/5'::name COLLATE "default";
SELECT url FROM visit WHERE url = 'page/5'::name COLLATE "default";
SELECT id FROM visit WHERE url = repeat('long', 100000);

-- Two columns of eight bytes together come back from the index, NULLs too.
EXPLAIN (COSTS OFF) SELECT day - '2020-01-01' FROM visit WHERE site = 3 AND day IS NULL;
SELECT site, day FROM visit WHERE site = 3 AND day IS NULL;
SELECT count(*), count(day), max(day) - '2020-01-01' AS last FROM visit WHERE site = 3;

-- Equal floats keep their own spelling.
EXPLAIN (COSTS OFF) SELECT weight FROM visit WHERE weight IN (0, 'NaN');
SELECT weight FROM visit WHERE weight IN (0, 'NaN') ORDER BY 1;

SELECT count(pmaccel_check(indexrelid)) FROM pg_index WHERE indrelid = 'visit'::regclass;

CREATE INDEX ON visit USING cceh (id DESC);
CREATE INDEX ON visit USING cceh (id) INCLUDE (url);
CREATE INDEX ON visit USING cceh (id) WITH (fillfactor = 5);
CREATE INDEX ON visit USING cceh (point(id, id));
CLUSTER visit USING by_id;

SET client_min_messages = error;
CREATE UNIQUE INDEX one_first ON visit USING cceh (left(url, 4), abs(id)) WHERE id IN (1, 2);
INSERT INTO visit (id, url) VALUES (1, 'pages');
CREATE UNIQUE INDEX one_size ON visit USING cceh (abs(id));

-- The operator classes mirror those of hash. Each query lists the exceptions.
SELECT opcname FROM pg_opclass c JOIN pg_am m ON m.oid = opcmethod
WHERE amname = 'cceh' AND NOT amvalidate(c.oid);
SELECT opcname FROM pg_opclass JOIN pg_am m ON m.oid = opcmethod
WHERE amname IN ('hash', 'cceh') GROUP BY opcname, opcintype, opcdefault HAVING count(*) <> 2;
SELECT amopopr::regoperator
FROM pg_amop JOIN pg_am m ON m.oid = amopmethod JOIN pg_opfamily f ON f.oid = amopfamily
WHERE (amname, amopstrategy) IN (('hash', 1), ('cceh', 3)) GROUP BY opfname, 1 HAVING count(*) <> 2;
SELECT pmaccel_add_operator_classes(method => 'cceh');
SELECT pmaccel_add_operator_classes('point', 'cceh');
SELECT pmaccel_add_operator_classes('int', 'gist');

RESET client_min_messages;
CREATE OPERATOR CLASS unequal_ops FOR TYPE int USING cceh AS OPERATOR 1 =, FUNCTION 1 hashint4(int);
SELECT amvalidate(oid) FROM pg_opclass WHERE opcname = 'unequal_ops';
CREATE INDEX unequal ON visit USING cceh (site unequal_ops);
DROP OPERATOR FAMILY unequal_ops USING cceh;
