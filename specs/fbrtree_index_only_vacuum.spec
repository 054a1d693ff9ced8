# VACUUM removes rows whose entries an index-only scan has already copied, and marks their pages
# all-visible. The scan must return none of them, whether they came from the tree or from a list.

setup
{
	CREATE TABLE pin (p point, padding char(1000) DEFAULT '') WITH (autovacuum_enabled = off);
	INSERT INTO pin SELECT point(n, 0) FROM generate_series(1, 15) n;
	CREATE INDEX pin_p ON pin USING fbrtree (p) WITH (futures = on);
}
# A scan that finds no visibility map at first never looks for one again.
setup { VACUUM pin; }
setup
{
	INSERT INTO pin SELECT point(n, 0) FROM generate_series(16, 30) n;
	DELETE FROM pin WHERE p[0] NOT IN (1, 2, 30);
}

teardown { DROP TABLE pin; }

session reader
setup { BEGIN; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; }
step explain_box { EXPLAIN (COSTS OFF) SELECT p[1] FROM pin WHERE p <@ box '(0,0),(40,1)'; }
step explain_nearest { EXPLAIN (COSTS OFF) SELECT p FROM pin ORDER BY p <-> '(0,0)'; }
step open_box { DECLARE pins CURSOR FOR SELECT p[1] FROM pin WHERE p <@ box '(0,0),(40,1)'; }
step open_nearest { DECLARE pins CURSOR FOR SELECT p FROM pin ORDER BY p <-> '(0,0)'; }
step fetch_one { FETCH pins; }
step fetch_rest { FETCH ALL pins; }
teardown { COMMIT; }

session cleaner
step vacuum { VACUUM (TRUNCATE off, INDEX_CLEANUP on) pin; }
step refill { INSERT INTO pin SELECT point(n, 0) FROM generate_series(3, 29) n; }

permutation explain_box open_box fetch_one vacuum fetch_rest
permutation explain_nearest open_nearest fetch_one vacuum fetch_rest
permutation open_nearest fetch_one vacuum refill vacuum fetch_rest
