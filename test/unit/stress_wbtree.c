/*
 * Threads on one Write Buffer tree.  Writers insert and drop, and a keeper spills, splits and
 * sweeps without a break, reusing the blocks that it frees.  Readers check that they find each
 * entry whose insert had returned, exactly once.
 */
#include <pthread.h>
#include <sched.h>

#include "support.h"
#include "wbtree_keys.h"

enum
{
	WRITERS = 2,
	LOOKER = WRITERS,
	SCANNER,
	KEEPER,
	THREADS
};

/* The looker asks for one of a writer's latest rows, which are the ones that spills are moving. */
#define RECENT 300

/* A writer waits for the others once in so many rows, so that they overlap on any machine. */
#define ROWS_PER_WAIT 500

#define SCAN_ROOM 512

static struct
{
	const WbForm *form;
	Pool pool;
	RowId rows;
	_Atomic RowId inserted[WRITERS]; /* the last row of each; they take turns */
	_Atomic int writing;
	_Atomic uint64_t rounds[THREADS];
} shared;

static bool
is_fleeting(IndexSweep *sweep, RowId row)
{
	return row % 3 == 0;
}

static void
await_other_roles(Pool *pool)
{
	pool_leave(pool);
	for (int role = WRITERS; role < THREADS; role++)
		for (uint64_t seen = shared.rounds[role]; shared.rounds[role] == seen;)
			sched_yield();
	pool_enter(pool);
}

static void
write_rows(PoolIndex *index, int writer)
{
	for (RowId row = (RowId) writer + 1; row <= shared.rows; row += WRITERS)
	{
		IndexEntry entry = wb_test_entry(shared.form, row, NULL);

		CHECK_OK(index->pool, wbtree_ops.insert(index, &entry));
		shared.inserted[writer] = row;
		if (is_fleeting(NULL, row) && row % 5 == 0)
			CHECK_OK(index->pool, wbtree_ops.drop(index, &entry, 1));
		if (row / WRITERS % ROWS_PER_WAIT == 0)
			await_other_roles(index->pool);
		pool_pause(index->pool);
	}
	shared.writing--;
}

static void
look_up_recent_row(PoolIndex *index)
{
	RowId back = WRITERS * random_below(RECENT);
	RowId latest = shared.inserted[random_below(WRITERS)];
	IndexEntry entry = wb_test_entry(shared.form, latest - back, NULL);
	bool is_read = false;
	bool is_contained = false;

	if (latest <= back || is_fleeting(NULL, entry.row))
		return;
	CHECK_OK(index->pool, wb_test_search(index, &entry, &is_read));
	CHECK_OK(index->pool, wbtree_ops.contains(index, &entry, &is_contained));
	CHECK(is_read && is_contained);
}

static void
scan_everything(PoolIndex *index)
{
	RowId known = shared.rows;
	WbKey keys[SCAN_ROOM];
	WbKey last = {0};
	RowId lasting = 0;
	uint32_t count;

	for (int writer = 0; writer < WRITERS; writer++)
	{
		RowId inserted = shared.inserted[writer];

		known = inserted < known ? inserted : known;
	}
	for (WbCursor cursor = WB_WHOLE_TREE; !cursor.is_done; pool_pause(index->pool))
	{
		CHECK_OK(index->pool, wbtree_read(index, &cursor, keys, SCAN_ROOM, &count));
		for (uint32_t i = 0; i < count; last = keys[i++])
		{
			RowId row = wb_row(&keys[i]);

			CHECK(keys[i].hash == shared.form->hashes->hash(row));
			CHECK(keys[i].hash > last.hash || keys[i].tail > last.tail);
			lasting += row <= known && !is_fleeting(NULL, row);
		}
	}
	CHECK(lasting == known - known / 3);
}

static void
keep(PoolIndex *index, bool sweeps)
{
	IndexSweep sweep = {.is_doomed = is_fleeting};

	CHECK_OK(index->pool, sweeps ? wbtree_ops.sweep(index, &sweep) : wbtree_ops.tidy(index));
}

static void *
play(void *number)
{
	int role = (int) (intptr_t) number;
	Pool pool = test_pool_view(&shared.pool, role + 1);
	PoolIndex index = {.pool = &pool, .shape = shared.form};

	random_reseed(test_seed + (uint64_t) role);
	pool_enter(&pool);
	if (role < WRITERS)
		write_rows(&index, role);
	for (; role >= WRITERS && shared.writing > 0; shared.rounds[role]++)
	{
		if (role == LOOKER)
			look_up_recent_row(&index);
		else if (role == SCANNER)
			scan_everything(&index);
		else
			keep(&index, shared.rounds[role] % 8 == 0);
		pool_pause(&pool);
	}
	pool_leave(&pool);
	return NULL;
}

static void
count_entry(void *count, const IndexEntry *entry)
{
	CHECK(!is_fleeting(NULL, entry->row));
	++*(uint64_t *) count;
}

static void
stress(const WbForm *form, int rows)
{
	PoolIndex index = {.pool = &shared.pool, .shape = form};
	pthread_t threads[THREADS];
	uint64_t count = 0;
	uint64_t leaked = 1;

	shared.form = form;
	shared.rows = (RowId) rows;
	shared.writing = WRITERS;
	test_pool_create(&shared.pool, "pool", 256U << 20);
	pool_choose_flusher(&shared.pool, true);
	CHECK_OK(&shared.pool, wb_test_build(&index, NULL, 0));
	for (intptr_t role = 0; role < THREADS; role++)
		CHECK(pthread_create(&threads[role], NULL, play, (void *) role) == 0);
	for (int role = 0; role < THREADS; role++)
		CHECK(pthread_join(threads[role], NULL) == 0);

	pool_enter(&shared.pool);
	keep(&index, true);
	pool_leave(&shared.pool);
	CHECK_OK(&shared.pool, test_verify(&wbtree_ops, &index, count_entry, &count, &leaked));
	CHECK(count == shared.rows - shared.rows / 3 && leaked == 0);
	pool_close(&shared.pool);
}

TEST(readers_run_through_spills_and_splits)
{
	stress(&wb_tiny_random, test_size(12000, 200000));
}

TEST(readers_run_through_keys_that_span_leaves)
{
	stress(&wb_tiny_repeated, test_size(8000, 100000));
}

TEST(readers_run_through_buffers_that_grow)
{
	stress(&wb_middling, test_size(20000, 300000));
}
