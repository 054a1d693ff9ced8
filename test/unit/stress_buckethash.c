/*
 * Threads on one Bucket Hash: writers split buckets and a sweeper merges them, while readers check
 * that they meet every lasting entry once, and no entry that nobody wrote.
 */
#include <pthread.h>
#include <sched.h>

#include "buckethash_keys.h"
#include "support.h"

#define POOL_SIZE (256U << 20)
#define BUILT_ROWS 400
#define LASTING_ONE_IN 32

enum
{
	WRITERS = 3,
	SWEEPER = WRITERS,
	SCANNER,
	SEARCHER,
	THREADS
};

static struct
{
	BhPattern pattern;
	Pool pool;
	RowId rows;
	_Atomic RowId next_row;
	_Atomic RowId lasting_row; /* the last one that was inserted */
	_Atomic int writers_left;
	_Atomic uint64_t removed;
	_Atomic uint64_t steps[THREADS];
} stress;

static bool
is_doomed(IndexSweep *sweep, RowId row)
{
	return row > BUILT_ROWS && row % LASTING_ONE_IN != 0;
}

static bool
is_found(PoolIndex *index, RowId row)
{
	IndexEntry entry = bh_test_entry(&stress.pattern, row, NULL);
	bool found = false;

	CHECK_OK(index->pool, bh_test_search(index, &entry, &found));
	return found;
}

static void
write_next(PoolIndex *index, RowId row)
{
	IndexEntry entry = bh_test_entry(&stress.pattern, row, NULL);

	CHECK_OK(index->pool, buckethash_ops.insert(index, &entry));
	if (is_doomed(NULL, row))
		return;
	stress.lasting_row = row;
	CHECK(is_found(index, row));
	sched_yield();
}

static void
sweep_once(PoolIndex *index)
{
	IndexSweep sweep = {.is_doomed = is_doomed};

	CHECK_OK(index->pool, buckethash_ops.sweep(index, &sweep));
	stress.removed += sweep.removed;
}

static void
scan_once(PoolIndex *index)
{
	int built = 0;

	for (BhRange left = BH_EVERYTHING; left.from < left.to; pool_pause(index->pool))
	{
		BhPlace from = left.from;
		BhBatch batch;

		CHECK_OK(index->pool, buckethash_read(index, &left, &batch));
		for (const BhPlace *met = batch.entries; met < batch.entries + batch.count; met++)
		{
			IndexEntry written = bh_test_entry(&stress.pattern, bh_row(*met), NULL);

			CHECK(*met == bh_place_of(&written) && *met >= from && *met < left.from);
			built += written.row <= BUILT_ROWS;
		}
	}
	CHECK(built == BUILT_ROWS);
}

/* Returns false when the thread's work is over. */
static bool
take_step(PoolIndex *index, int role)
{
	RowId row;

	if (role == SWEEPER)
		sweep_once(index);
	else if (role == SCANNER)
		scan_once(index);
	else if (role == SEARCHER)
		CHECK(is_found(index, stress.lasting_row) && is_found(index, 1 + random_below(BUILT_ROWS)));
	else if ((row = stress.next_row++) <= stress.rows)
		write_next(index, row);
	else
	{
		stress.writers_left--;
		return false;
	}
	return stress.writers_left > 0;
}

static void *
play_role(void *pool)
{
	PoolIndex index = {.pool = pool};
	int role = index.pool->host->epoch_slot;

	random_reseed(test_seed + (uint64_t) role);
	for (bool goes_on = true; goes_on; stress.steps[role]++)
	{
		pool_enter(pool);
		goes_on = take_step(&index, role);
		pool_leave(pool);
		if (role >= WRITERS && (role != SEARCHER || stress.steps[role] % 64 == 0))
			sched_yield();
	}
	return NULL;
}

static void
count_lasting(void *count, const IndexEntry *entry)
{
	*(uint64_t *) count += !is_doomed(NULL, entry->row);
}

static void
run_threads(BhPattern pattern)
{
	PoolIndex index = {.pool = &stress.pool};
	IndexEntry entries[BUILT_ROWS];
	pthread_t threads[THREADS];
	Pool views[THREADS];
	uint64_t lasting = 0;
	uint64_t leaked = 1;

	stress.pattern = pattern;
	stress.rows = (RowId) test_size(30000, 1000000);
	stress.next_row = (stress.lasting_row = BUILT_ROWS) + 1;
	stress.writers_left = WRITERS;
	test_pool_create(&stress.pool, "pool", POOL_SIZE);
	for (int i = 0; i < BUILT_ROWS; i++)
		entries[i] = bh_test_entry(&pattern, (RowId) i + 1, NULL);
	CHECK_OK(&stress.pool, bh_test_build(&index, entries, BUILT_ROWS));
	for (int i = 0; i < THREADS; i++)
		views[i] = test_pool_view(&stress.pool, i);
	for (int i = 0; i < THREADS; i++)
		CHECK(pthread_create(&threads[i], NULL, play_role, &views[i]) == 0);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	CHECK(stress.removed > 0 && stress.steps[SCANNER] > 1 && stress.steps[SEARCHER] > 1);

	pool_enter(&stress.pool);
	sweep_once(&index);
	pool_leave(&stress.pool);
	CHECK_OK(&stress.pool, test_verify(&buckethash_ops, &index, count_lasting, &lasting, &leaked));
	CHECK(lasting == BUILT_ROWS + stress.rows / LASTING_ONE_IN - BUILT_ROWS / LASTING_ONE_IN);
	CHECK(lasting + stress.removed == stress.rows && leaked == 0);
	pool_close(&stress.pool);
}

TEST(readers_run_through_splits_and_merges_of_mixed_keys)
{
	run_threads(BH_MIXED);
}

TEST(readers_run_through_splits_and_merges_of_random_keys)
{
	run_threads(BH_RANDOM);
}

TEST(readers_run_through_splits_and_merges_of_one_key)
{
	run_threads(BH_ONE_KEY);
}
