/*
 * The B³-tree alone: the cache lines that it flushes, which is its paper's measure.
 */
#include "b3tree_keys.h"
#include "frame.h"

#define USUAL_ROWS 5000000

/* Entries are deleted only by sweeps.  Each of these takes an equal share, until none is left. */
#define SWEEPS 10

typedef struct Sweep
{
	IndexSweep sweep; /* first, so that it can be cast */
	uint64_t number;
} Sweep;

static bool
is_in_share(IndexSweep *sweep, RowId row)
{
	return row % SWEEPS == ((Sweep *) sweep)->number;
}

BENCHMARK(flushes)
{
	RowId rows = bench_rows(USUAL_ROWS);
	FlushCounter counter = bench_flush_counter();
	uint64_t removed = 0;
	Pool pool;
	PoolIndex index = {.pool = &pool, .shape = &word_form};

	test_pool_create(&pool, "pool", 0);
	CHECK_OK(&pool, test_build(&index, &(IndexEntry){0}, 0));
	pool.flusher = &counter.flusher;
	for (RowId row = 1; row <= rows; row++)
		bench_insert(&b3tree_ops, &index, &(IndexEntry){.row = row, .prefix = random_word()});
	bench_report("cache lines flushed for an insert, splits included", "%.2f",
				 (double) counter.lines / (double) rows);

	counter.lines = 0;
	for (uint64_t number = 0; number < SWEEPS; number++)
	{
		Sweep share = {{.is_doomed = is_in_share}, number};

		pool_enter(&pool);
		CHECK_OK(&pool, b3tree_ops.sweep(&index, &share.sweep));
		pool_leave(&pool);
		removed += share.sweep.removed;
	}
	CHECK(removed == rows);
	bench_report("cache lines flushed for a delete, merges included", "%.2f",
				 (double) counter.lines / (double) rows);
	pool_close(&pool);
}
