-- The operator classes of b3tree mirror those of btree. Each query lists the exceptions.
CREATE TEMPORARY VIEW class AS
SELECT amname, c.oid, opcname, opcintype, opcdefault, opfname
FROM pg_opclass c JOIN pg_am m ON m.oid = opcmethod JOIN pg_opfamily f ON f.oid = opcfamily;

SELECT count(*) > 40 AS has_many, count(*) FILTER (WHERE NOT amvalidate(oid)) AS invalid
FROM class WHERE amname = 'b3tree';

SELECT opcname, min(amname) AS only_in
FROM class WHERE amname IN ('btree', 'b3tree')
GROUP BY opcname, opcintype, opcdefault, opfname HAVING count(*) <> 2;

SELECT opfname, amopstrategy, amopopr::regoperator, min(amname) AS only_in
FROM pg_amop JOIN pg_am m ON m.oid = amopmethod JOIN pg_opfamily f ON f.oid = amopfamily
WHERE amname IN ('btree', 'b3tree')
GROUP BY 1, 2, 3 HAVING count(*) <> 2 ORDER BY 1, 2;

SELECT pmaccel_add_operator_classes();

-- The server sees the same abilities in both.
CREATE TEMPORARY TABLE pair (a int, b text);
CREATE INDEX old ON pair USING btree (a DESC) INCLUDE (b);
CREATE INDEX new ON pair USING b3tree (a DESC) INCLUDE (b);
SELECT property, number
FROM unnest('{asc, desc, nulls_first, nulls_last, orderable, returnable, search_array, search_nulls,
              clusterable, index_scan, bitmap_scan, backward_scan}'::text[]) property,
     generate_series(1, 2) number
WHERE (pg_index_has_property('old', property), pg_index_column_has_property('old', number, property))
      IS DISTINCT FROM
      (pg_index_has_property('new', property), pg_index_column_has_property('new', number, property));

-- A class that lacks something is reported.
CREATE OPERATOR CLASS half_ops FOR TYPE int USING b3tree AS OPERATOR 1 <, FUNCTION 1 btint4cmp(int, int);
SELECT amvalidate(oid) FROM class WHERE opcname = 'half_ops';
DROP OPERATOR FAMILY half_ops USING b3tree;
