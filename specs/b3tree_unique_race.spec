# An insert into a unique index waits for whoever has yet to decide about the same key.

setup
{
	SET client_min_messages = error;
	CREATE TABLE account (id numeric, owner text);
	CREATE UNIQUE INDEX account_id ON account USING b3tree (id);
	INSERT INTO account VALUES (1, 'old');
}

teardown { DROP TABLE account; }

session a
setup { BEGIN; }
step a_insert_2 { INSERT INTO account VALUES (2.0, 'a'); }
step a_insert_3 { INSERT INTO account VALUES (3, 'a'); }
step a_delete_1 { DELETE FROM account WHERE id = 1; }
step a_move_1 { UPDATE account SET id = 2 WHERE id = 1; }
step a_lock_1 { SELECT owner FROM account WHERE id = 1 FOR UPDATE; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_insert_1 { INSERT INTO account VALUES (1.00, 'b'); }
step b_insert_2 { INSERT INTO account VALUES (2.00, 'b'); }
step b_show { SELECT * FROM account ORDER BY id; }

permutation a_insert_2 b_insert_2 a_commit b_show
permutation a_insert_2 b_insert_2 a_rollback b_show
permutation a_delete_1 b_insert_1 a_commit b_show
permutation a_delete_1 b_insert_1 a_rollback b_show
permutation a_move_1 b_insert_1 a_commit b_show
permutation a_move_1 b_insert_2 a_commit b_show

# Neither another key nor a row lock makes it wait.
permutation a_insert_3 b_insert_2 a_commit b_show
permutation a_lock_1 b_insert_1 a_commit b_show
