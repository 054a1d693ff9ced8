-- GROUP BY through CBT Aggregate. Each plan is shown, so that a change to another one is noticed.
CREATE TABLE sales (shop int, item text, amount int, price numeric);
INSERT INTO sales VALUES
    (1, 'tea', 2, 3.50), (2, 'tea', 1, 3.75), (1, 'rice', NULL, 1.2), (NULL, 'salt', 5, NULL),
    (2, NULL, 4, 8), (1, 'tea', 3, 3.50), (NULL, 'tea', NULL, 4), (3, 'rice', NULL, NULL);
ANALYZE sales;

SHOW pmaccel.cbt;
SET pmaccel.cbt = always;
SET pmaccel.cbt = force;

PREPARE fast AS
    SELECT shop, count(*), count(amount), sum(amount), avg(amount), min(amount), max(amount)
    FROM sales GROUP BY shop ORDER BY shop;
EXPLAIN (COSTS OFF) EXECUTE fast;
EXECUTE fast;

PREPARE general AS
    SELECT upper(item), sum(price) FILTER (WHERE shop = 1), array_agg(shop)
    FROM sales GROUP BY 1 HAVING count(*) > 1 ORDER BY 1;
EXPLAIN (COSTS OFF, VERBOSE) EXECUTE general;
EXECUTE general;

PREPARE sets AS
    SELECT shop, grouping(shop), count(DISTINCT item), sum(price), min(item),
        percentile_cont(0.5) WITHIN GROUP (ORDER BY amount)
    FROM sales GROUP BY ROLLUP (shop) ORDER BY 2, 1;
EXPLAIN (COSTS OFF) EXECUTE sets;
EXECUTE sets;

-- One of these needs each group's rows sorted, so a stock node computes them.
PREPARE sorting AS
    SELECT shop, count(DISTINCT item), string_agg(item, ' ' ORDER BY item)
    FROM sales GROUP BY shop ORDER BY shop;
EXPLAIN (COSTS OFF) EXECUTE sorting;
EXECUTE sorting;

PREPARE pairs AS SELECT DISTINCT shop, item FROM sales ORDER BY 1, 2;
EXPLAIN (COSTS OFF) EXECUTE pairs;
EXECUTE pairs;

-- So few rows are left to the stock plan, unless the node is forced.
RESET pmaccel.cbt;
EXPLAIN (COSTS OFF) SELECT shop, count(*) FROM sales GROUP BY shop;

DROP TABLE sales;
