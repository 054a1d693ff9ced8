# An index-only scan has copied entries whose rows are dead, and VACUUM then marks their pages
# all-visible. The scan must not return them, and an idle cursor must not hold VACUUM up.

setup
{
	CREATE TABLE reading (id int, padding char(1000) DEFAULT '') WITH (autovacuum_enabled = off);
	INSERT INTO reading SELECT generate_series(1, 30);
	CREATE INDEX reading_id ON reading USING b3tree (id);
}
# A scan that finds no visibility map at first never looks for one again.
setup { VACUUM reading; }
setup { DELETE FROM reading WHERE id NOT IN (1, 2, 30); }

teardown { DROP TABLE reading; }

session reader
setup { BEGIN; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; }
step explain { EXPLAIN (COSTS OFF) SELECT id FROM reading ORDER BY id; }
step open_ascending { DECLARE ids SCROLL CURSOR FOR SELECT id FROM reading ORDER BY id; }
step open_descending { DECLARE ids SCROLL CURSOR FOR SELECT id FROM reading ORDER BY id DESC; }
step fetch_one { FETCH ids; }
step fetch_rest { FETCH ALL ids; }
step fetch_back { FETCH BACKWARD ALL ids; }
teardown { COMMIT; }

session cleaner
step vacuum { VACUUM (TRUNCATE off, INDEX_CLEANUP on) reading; }
step refill { INSERT INTO reading SELECT generate_series(3, 29); }

permutation explain open_ascending fetch_one vacuum fetch_rest fetch_back
permutation open_descending fetch_one vacuum fetch_rest
permutation open_ascending fetch_one vacuum refill vacuum fetch_rest
