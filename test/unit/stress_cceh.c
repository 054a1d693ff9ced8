/*
 * Threads on one CCEH table: writers split segments and overwrite what moved out, and a sweeper
 * merges them, while readers check that they find every lasting entry, once.
 */
#include <pthread.h>
#include <sched.h>

#include "cceh_keys.h"
#include "support.h"

enum
{
	WRITERS = 3,
	LOOKER = WRITERS,
	SCANNER,
	SWEEPER,
	THREADS
};

#define LASTING 400
#define LATER_LASTING_ODDS 32

static struct
{
	const HashForm *form;
	Pool pool;
	RowId rows;
	_Atomic RowId last_taken;
	_Atomic int writing;
	_Atomic uint64_t removed;
	_Atomic uint64_t rounds[THREADS];
} shared;

static bool
is_fleeting(IndexSweep *sweep, RowId row)
{
	return row > LASTING && row % LATER_LASTING_ODDS != 0;
}

static void
expect_found(PoolIndex *index, RowId row)
{
	IndexEntry entry = hashed_entry(shared.form, row, NULL);
	bool found = false;

	CHECK_OK(index->pool, hashed_search(index, &entry, &found));
	CHECK(found);
}

static void
insert_next(PoolIndex *index, RowId row)
{
	IndexEntry entry = hashed_entry(shared.form, row, NULL);

	CHECK_OK(index->pool, cceh_ops.insert(index, &entry));
	if (is_fleeting(NULL, row))
		return;
	expect_found(index, row);
	sched_yield();
}

static void
scan_everything(PoolIndex *index)
{
	bool seen[LASTING + 1] = {false};
	int lasting = 0;
	CcehBatch batch;

	for (CcehCursor cursor = CCEH_WHOLE_TABLE; !cursor.is_done; pool_pause(index->pool))
	{
		CHECK_OK(index->pool, cceh_read(index, &cursor, &batch));
		for (uint32_t i = 0; i < batch.count; i++)
		{
			RowId row = b3_row(&batch.keys[i]);

			CHECK(batch.keys[i].prefix == shared.form->hash(row));
			if (row > LASTING)
				continue;
			CHECK(!seen[row]);
			seen[row] = true;
			lasting++;
		}
	}
	CHECK(lasting == LASTING);
}

static void
sweep_fleeting(PoolIndex *index)
{
	IndexSweep sweep = {.is_doomed = is_fleeting};

	CHECK_OK(index->pool, cceh_ops.sweep(index, &sweep));
	shared.removed += sweep.removed;
}

/* Returns false when there is nothing more for this thread to do. */
static bool
play_round(int role, PoolIndex *index)
{
	if (role < WRITERS)
	{
		RowId row = ++shared.last_taken;

		if (row <= shared.rows)
			insert_next(index, row);
		else
			shared.writing--;
		return row <= shared.rows;
	}
	if (role == LOOKER)
		expect_found(index, 1 + shared.rounds[role] % LASTING);
	else if (role == SCANNER)
		scan_everything(index);
	else
		sweep_fleeting(index);
	if (role != LOOKER || shared.rounds[role] % LASTING == 0)
		sched_yield();
	return shared.writing > 0;
}

static void *
play(void *number)
{
	int role = (int) (intptr_t) number;
	Pool pool = test_pool_view(&shared.pool, role + 1);
	PoolIndex index = {.pool = &pool, .shape = shared.form};

	for (bool goes_on = true; goes_on; shared.rounds[role]++)
	{
		pool_enter(&pool);
		goes_on = play_round(role, &index);
		pool_leave(&pool);
	}
	return NULL;
}

static void
count_lasting(void *count, const IndexEntry *entry)
{
	*(uint64_t *) count += is_fleeting(NULL, entry->row) ? shared.rows : 1;
}

static void
stress(const HashForm *form, int rows)
{
	PoolIndex index = {.pool = &shared.pool, .shape = form};
	IndexEntry entries[LASTING];
	pthread_t threads[THREADS];
	uint64_t lasting = 0;
	uint64_t leaked = 1;

	shared.form = form;
	shared.rows = (RowId) rows;
	shared.last_taken = LASTING;
	shared.writing = WRITERS;
	test_pool_create(&shared.pool, "pool", 256U << 20);
	pool_choose_flusher(&shared.pool, true);
	for (int i = 0; i < LASTING; i++)
		entries[i] = hashed_entry(form, (RowId) i + 1, NULL);
	CHECK_OK(&shared.pool, hashed_build(&index, entries, LASTING));
	for (intptr_t role = 0; role < THREADS; role++)
		CHECK(pthread_create(&threads[role], NULL, play, (void *) role) == 0);
	for (int role = 0; role < THREADS; role++)
		CHECK(pthread_join(threads[role], NULL) == 0 && shared.rounds[role] > 1);
	CHECK(shared.removed > 0);

	pool_enter(&shared.pool);
	sweep_fleeting(&index);
	pool_leave(&shared.pool);
	CHECK_OK(&shared.pool, test_verify(&cceh_ops, &index, count_lasting, &lasting, &leaked));
	CHECK(lasting == LASTING + shared.rows / LATER_LASTING_ODDS - LASTING / LATER_LASTING_ODDS);
	CHECK(lasting + shared.removed == shared.rows && leaked == 0);
	pool_close(&shared.pool);
}

TEST(readers_run_through_splits_and_merges)
{
	stress(&hashes_random, test_size(30000, 1000000));
}

TEST(readers_run_through_markers_that_come_and_go)
{
	stress(&hashes_repeated, test_size(15000, 300000));
}

TEST(readers_run_through_overflows)
{
	stress(&hashes_colliding, test_size(15000, 300000));
}
