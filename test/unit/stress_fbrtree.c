/*
 * Threads on one FBR-tree: writers split nodes, and another thread sweeps, merges and empties the
 * lists, while readers check that they meet every lasting entry exactly once.
 */
#include <pthread.h>
#include <sched.h>

#include "fbrtree_keys.h"
#include "support.h"

#define WRITERS 3
#define READERS 2
#define LASTING_ODDS 8
#define POOL_SIZE (256U << 20)

static const FbrShape *shape;
static RowId rows;
static _Atomic RowId next_row = 1;
static _Atomic uint64_t *inserted_at; /* by row: the clock once its insert had returned */
static _Atomic uint64_t insert_clock = 1;
static _Atomic int writers_left = WRITERS;
static _Atomic int scans;
static uint64_t removed;

typedef struct Thread
{
	Pool pool;
	PoolIndex index;
	pthread_t id;
	int *seen_in; /* by row: the last scan that met it */
	int scan;
} Thread;

static bool
is_doomed(IndexSweep *sweep, RowId row)
{
	return row % LASTING_ODDS != 0;
}

static void *
write_rows(void *argument)
{
	Thread *thread = argument;

	for (RowId row; (row = next_row++) <= rows;)
	{
		uint64_t body[FBR_MAX_KEY_LENGTH];
		IndexEntry entry = fbr_test_entry(shape, row, body);
		bool found = true;

		pool_enter(&thread->pool);
		CHECK_OK(&thread->pool, fbrtree_ops.insert(&thread->index, &entry));
		inserted_at[row] = insert_clock++;
		if (!is_doomed(NULL, row))
			CHECK_OK(&thread->pool, fbr_test_search(&thread->index, &entry, &found));
		CHECK(found);
		pool_leave(&thread->pool);
		if (row % 64 == 0)
			sched_yield();
	}
	writers_left--;
	return NULL;
}

static void
keep_up(Thread *thread, bool sweeps)
{
	IndexSweep sweep = {.is_doomed = is_doomed};

	pool_enter(&thread->pool);
	CHECK_OK(&thread->pool,
			 sweeps ? fbrtree_ops.sweep(&thread->index, &sweep) : fbrtree_ops.tidy(&thread->index));
	pool_leave(&thread->pool);
	removed += sweep.removed;
}

static void *
sweep_and_tidy(void *argument)
{
	for (int turn = 0; writers_left > 0; turn++)
		keep_up(argument, turn % 8 == 0);
	return NULL;
}

/* Now and then it lets the writers run in the midst of a search. */
static void
see_matches(void *context, const FbrMatch *matches, uint32_t count)
{
	Thread *thread = context;

	for (uint32_t i = 0; i < count; i++)
	{
		uint64_t body[FBR_MAX_KEY_LENGTH];
		IndexEntry entry = fbr_test_entry(shape, matches[i].row, body);

		CHECK(entry.row >= 1 && entry.row <= rows && thread->seen_in[entry.row] != thread->scan);
		CHECK(entry.flag == (matches[i].key == NULL));
		CHECK(entry.flag || memcmp(entry.body, matches[i].key, entry.size) == 0);
		thread->seen_in[entry.row] = thread->scan;
		if (random_below(500) == 0)
			sched_yield();
	}
}

static void
scan_by_cursor(Thread *thread, const FbrQuery *query)
{
	FbrCursor *cursor = fbrtree_cursor_create(thread->pool.host, shape, 100000);
	FbrBatch batch = {.more = true};

	for (fbrtree_cursor_start(cursor, query); batch.more;)
	{
		pool_enter(&thread->pool);
		CHECK_OK(&thread->pool, fbrtree_cursor_next(cursor, &thread->index, &batch));
		pool_leave(&thread->pool);
		see_matches(thread, batch.matches, batch.count);
	}
	fbrtree_cursor_destroy(cursor);
}

static void
scan_all(Thread *thread)
{
	uint64_t began = insert_clock;
	FbrQuery query;

	thread->scan = ++scans;
	query = fbr_test_query(shape, thread->scan % 3 == 0 ? FBR_EUCLIDEAN : FBR_UNORDERED);
	if (thread->scan % 3 != 1)
		scan_by_cursor(thread, &query);
	else
	{
		pool_enter(&thread->pool);
		CHECK_OK(&thread->pool, fbrtree_search(&thread->index, &query, see_matches, thread));
		pool_leave(&thread->pool);
	}
	for (RowId row = LASTING_ODDS; row <= rows; row += LASTING_ODDS)
		CHECK(thread->seen_in[row] == thread->scan || inserted_at[row] == 0 ||
			  inserted_at[row] >= began);
}

static void *
read_rows(void *argument)
{
	while (writers_left > 0)
		scan_all(argument);
	return NULL;
}

static void
count_lasting(void *count, const IndexEntry *entry)
{
	CHECK(!is_doomed(NULL, entry->row));
	++*(uint64_t *) count;
}

static void
run_stress(FbrShape form, int row_count)
{
	void *(*const roles[])(void *) = {write_rows, write_rows, write_rows,
									  read_rows,  read_rows,  sweep_and_tidy};
	Thread threads[WRITERS + READERS + 1];
	uint64_t lasting = 0;
	uint64_t leaked = 1;
	Pool pool;

	shape = &form;
	rows = (RowId) row_count;
	inserted_at = test_allocate((rows + 1) * sizeof(uint64_t));
	test_pool_create(&pool, "pool", POOL_SIZE);
	pool_choose_flusher(&pool, true);
	for (size_t i = 0; i < LENGTH(threads); i++)
	{
		threads[i] = (Thread){.pool = test_pool_view(&pool, (int) i),
							  .index = {.pool = &threads[i].pool, .shape = shape},
							  .seen_in = test_allocate((rows + 1) * sizeof(int))};
	}
	for (size_t i = 0; i < LENGTH(threads); i++)
		CHECK(pthread_create(&threads[i].id, NULL, roles[i], &threads[i]) == 0);
	for (size_t i = 0; i < LENGTH(threads); i++)
	{
		pthread_join(threads[i].id, NULL);
		free(threads[i].seen_in);
	}
	CHECK(removed > 0 && scans > READERS);

	keep_up(&threads[0], true);
	CHECK_OK(&threads[0].pool,
			 test_verify(&fbrtree_ops, &threads[0].index, count_lasting, &lasting, &leaked));
	CHECK(lasting == rows / LASTING_ODDS && lasting + removed == rows && leaked == 0);
	pool_close(&pool);
	shape = NULL;
}

TEST(readers_run_through_splits_and_merges_of_points)
{
	run_stress((FbrShape){.dimensions = 2}, test_size(20000, 400000));
}

TEST(readers_run_through_splits_and_merges_of_a_tall_tree_of_boxes)
{
	run_stress((FbrShape){.dimensions = 3, .boxes = true, .node_slots = 6},
			   test_size(8000, 200000));
}

TEST(readers_run_beside_entries_on_their_way_from_lists)
{
	run_stress((FbrShape){.dimensions = 2, .futures = true}, test_size(20000, 400000));
}

TEST(readers_run_beside_short_lists_that_wrap)
{
	run_stress(
		(FbrShape){
			.dimensions = 2, .boxes = true, .futures = true, .node_slots = 8, .list_slots = 30},
		test_size(8000, 200000));
}
