# SERIALIZABLE notices rows that a b3tree scan looked for and did not find.

setup
{
	SET client_min_messages = error;
	CREATE TABLE booking (room int);
	CREATE UNIQUE INDEX booking_room ON booking USING b3tree (room);
	INSERT INTO booking SELECT generate_series(100, 200);
}
setup { VACUUM booking; }

teardown { DROP TABLE booking; }

session a
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_seqscan = off; }
step a_index_only { SET LOCAL enable_bitmapscan = off; }
step a_plain { SET LOCAL enable_bitmapscan = off; SET LOCAL enable_indexonlyscan = off; }
step a_bitmap { SET LOCAL enable_indexscan = off; }
step a_explain { EXPLAIN (COSTS OFF) SELECT room FROM booking WHERE room = 1; }
step a_read_1 { SELECT room FROM booking WHERE room = 1; }
step a_insert_1 { INSERT INTO booking VALUES (1); }
step a_insert_2 { INSERT INTO booking VALUES (2); }
step a_commit { COMMIT; }

session b
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_seqscan = off; }
step b_read_1 { SELECT room FROM booking WHERE room = 1; }
step b_read_2 { SELECT room FROM booking WHERE room = 2; }
step b_insert_1 { INSERT INTO booking VALUES (1); }
step b_commit { COMMIT; }

session c
step c_insert_2 { BEGIN; INSERT INTO booking VALUES (2); }
step c_rollback { ROLLBACK; }

# Write skew, through each kind of scan, and with the write before the read.
permutation a_index_only a_explain a_read_1 b_read_2 a_insert_2 b_insert_1 a_commit b_commit
permutation a_plain a_explain a_read_1 b_read_2 a_insert_2 b_insert_1 a_commit b_commit
permutation a_bitmap a_explain a_read_1 b_read_2 a_insert_2 b_insert_1 a_commit b_commit
permutation a_insert_2 b_insert_1 a_read_1 b_read_2 a_commit b_commit

# The read comes while the insert waits for a third transaction, and has no entry yet.
permutation a_read_1 c_insert_2 a_insert_2 b_read_2 c_rollback b_insert_1 a_commit b_commit

# Someone who saw that a key was free gets an error that says to retry, not a duplicate key.
permutation a_read_1 b_read_1 a_insert_1 b_insert_1 a_commit b_commit

# Run one after the other, both succeed.
permutation a_read_1 a_insert_2 a_commit b_read_2 b_insert_1 b_commit
