# An index-only scan has copied a bucket whose rows are mostly dead. VACUUM then removes them, merges
# the buckets that are still to be read, and marks the table all-visible. Inserts split them again.

setup
{
	CREATE TABLE ticket (id int) WITH (autovacuum_enabled = off);
	INSERT INTO ticket SELECT generate_series(1, 1000);
	CREATE INDEX ticket_id ON ticket USING buckethash (id);
}
# A scan that finds no visibility map at first never looks for one again.
setup { VACUUM ticket; }
setup { DELETE FROM ticket WHERE id % 100 <> 0; }

teardown { DROP TABLE ticket; }

session reader
setup { BEGIN; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; }
step explain { EXPLAIN (COSTS OFF) SELECT id % 100 AS rest FROM ticket WHERE id > 0; }
step open { DECLARE rests NO SCROLL CURSOR FOR SELECT id % 100 AS rest FROM ticket WHERE id > 0; }
step fetch_one { FETCH rests; }
step fetch_rest { FETCH ALL rests; }
teardown { COMMIT; }

session cleaner
step vacuum { VACUUM (TRUNCATE off, INDEX_CLEANUP on) ticket; }
step refill { INSERT INTO ticket SELECT generate_series(1, 1000); }

permutation explain open fetch_one vacuum fetch_rest
permutation open fetch_one vacuum refill vacuum fetch_rest
