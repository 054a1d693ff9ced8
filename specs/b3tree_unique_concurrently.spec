# A row that arrives during a concurrent build is found, and checked, by its validation.

setup
{
	CREATE TABLE account (id int);
	INSERT INTO account VALUES (1), (2);

	-- Holds the build in its first scan of the table.
	CREATE FUNCTION gate(id int) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS
	$$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN true; END $$;
}

teardown { DROP TABLE account; DROP FUNCTION gate; }

session builder
setup { SET client_min_messages = error; }
step build { CREATE UNIQUE INDEX CONCURRENTLY account_id ON account USING b3tree (id) WHERE gate(id); }
step check { SELECT count(pmaccel_check('account_id')); }

session writer
step close_gate { SELECT count(pg_advisory_lock(1)); }
step add_duplicate { INSERT INTO account VALUES (2); }
step replace { DELETE FROM account WHERE id = 2; INSERT INTO account VALUES (2), (3); }
step open_gate { SELECT pg_advisory_unlock(1); }

permutation close_gate build add_duplicate open_gate
permutation close_gate build replace open_gate check add_duplicate
