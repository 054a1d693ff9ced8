# An exclusion constraint waits for the writer of a conflicting row, even while its entry is in
# that writer's list. Serializable transactions that each miss the other's row cannot both commit.

setup
{
	CREATE TABLE claim (b box, EXCLUDE USING fbrtree (b WITH &&) WITH (futures = on));
}

teardown { DROP TABLE claim; }

session first
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_seqscan = off; }
step look_east { SELECT count(*) FROM claim WHERE b >> '(5,0),(5,0)'; }
step claim_west { INSERT INTO claim VALUES ('(0,0),(2,2)'); }
step commit_first { COMMIT; }
step abort_first { ROLLBACK; }

session second
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_seqscan = off; }
step look_west { SELECT count(*) FROM claim WHERE b << '(5,0),(5,0)'; }
step claim_overlap { INSERT INTO claim VALUES ('(1,1),(3,3)'); }
step claim_east { INSERT INTO claim VALUES ('(8,0),(9,2)'); }
step commit_second { COMMIT; }

permutation claim_west claim_overlap commit_first commit_second
permutation claim_west claim_overlap abort_first commit_second
permutation look_east look_west claim_west claim_east commit_first commit_second
