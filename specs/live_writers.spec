# Writers to one group of a live view wait neither for each other nor for a fold or a rebuild.  Two
# that each delete one of the greatest values leave the third.

setup
{
	CREATE TABLE scores (team text, points int);
	INSERT INTO scores VALUES ('red', 1), ('red', 2), ('red', 3);
	SELECT FROM pmaccel_create_live_view('totals',
		'SELECT team, count(*), sum(points), max(points) FROM scores GROUP BY team');
	INSERT INTO scores VALUES ('red', 0);
}

teardown { DROP VIEW totals; DROP TABLE scores; }

session first
step begin_1 { BEGIN; }
step serializable_1 { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step add_1 { INSERT INTO scores VALUES ('red', 10), ('blue', 10); }
step remove_1 { DELETE FROM scores WHERE points = 3; }
step show_1 { SELECT * FROM totals ORDER BY team; }
step commit_1 { COMMIT; }

session second
step begin_2 { BEGIN; }
step serializable_2 { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step add_2 { INSERT INTO scores VALUES ('blue', 20), ('red', 20); }
step remove_2 { DELETE FROM scores WHERE points = 2; }
step show_2 { SELECT * FROM totals ORDER BY team; }
step commit_2 { COMMIT; }

# The background worker may be folding, and the tester does not report a wait for that.
session folder
step fold { BEGIN; DO 'BEGIN PERFORM pmaccel_fold_live_view(''totals''); END'; }
step rebuild { BEGIN; DO 'BEGIN PERFORM pmaccel_fold_live_view(''totals'', true); END'; }
step end_fold { COMMIT; }

permutation begin_1 begin_2 add_1 add_2 show_1 show_2 commit_1 commit_2 show_1
permutation serializable_1 serializable_2 add_1 add_2 commit_1 commit_2 show_1
permutation begin_1 begin_2 remove_1 remove_2 show_1 show_2 commit_1 commit_2 show_1
permutation fold add_1 remove_2 show_1 end_fold show_1
permutation begin_1 remove_1 fold remove_2 commit_1 show_2 end_fold show_2
permutation begin_1 add_1 rebuild add_2 commit_1 show_2 end_fold show_2
