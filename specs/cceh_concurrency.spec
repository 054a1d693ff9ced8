# The keys of a unique cceh index are in the table, where another transaction may still be deciding
# about them. And an index-only scan must not return entries that VACUUM has since swept.

setup
{
	SET client_min_messages = error;
	CREATE TABLE stock (code numeric, shelf int, filler char(900) DEFAULT '')
	WITH (autovacuum_enabled = off);
	INSERT INTO stock SELECT n, 7 FROM generate_series(1, 30) n;
	CREATE UNIQUE INDEX stock_code ON stock USING cceh (code);
	CREATE INDEX stock_shelf ON stock USING cceh (shelf);
}
setup { VACUUM stock; }
setup { DELETE FROM stock WHERE code > 3; }

teardown { DROP TABLE stock; }

session first
setup { BEGIN; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; }
step add_40 { INSERT INTO stock VALUES (40.0, 1); }
step remove_1 { DELETE FROM stock WHERE code = 1; }
step explain { EXPLAIN (COSTS OFF) SELECT shelf FROM stock WHERE shelf = 7; }
step open { DECLARE shelves CURSOR FOR SELECT shelf FROM stock WHERE shelf = 7; }
step fetch_one { FETCH shelves; }
step fetch_rest { FETCH ALL shelves; }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session second
step add_40_too { INSERT INTO stock VALUES (40.00, 2); }
step add_1 { INSERT INTO stock VALUES (1.0, 2); }
step vacuum { VACUUM (TRUNCATE off, INDEX_CLEANUP on) stock; }
step show { SELECT code, shelf FROM stock ORDER BY code; }

permutation add_40 add_40_too commit show
permutation add_40 add_40_too rollback show
permutation remove_1 add_1 commit show
permutation remove_1 add_1 rollback show
permutation explain open fetch_one vacuum fetch_rest commit
