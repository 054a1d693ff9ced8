/*
 * Threads on one B³-tree: writers split pages, and they and a sweeper merge them, while readers
 * check that they meet every lasting entry once and in order.
 */
#include <pthread.h>
#include <sched.h>

#include "b3tree_keys.h"
#include "support.h"

#define WRITERS 3
#define READERS 2
#define LASTING 300
#define BATCH 40
#define DROP_LAG 200
#define POOL_SIZE (256U << 20)

typedef struct Stress
{
	const TestForm *form;
	Pool pool;
	RowId rows;
	bool drops; /* writers drop their own doomed rows a little later */
	_Atomic RowId next_row;
	_Atomic int writers_left;
	_Atomic uint64_t removed;
	_Atomic int scans;
} Stress;

typedef struct Thread
{
	Stress *stress;
	Pool pool;
	PoolIndex index;
	pthread_t id;
} Thread;

/* Of the inserted rows, one in so many lasts too. */
static bool
is_doomed(IndexSweep *sweep, RowId row)
{
	return row > LASTING && row % 16 != 0;
}

static void *
write_rows(void *argument)
{
	Thread *thread = argument;
	Stress *stress = thread->stress;

	for (RowId row; (row = stress->next_row++) <= stress->rows;)
	{
		uint64_t body[TEST_BODY_WORDS];
		IndexEntry entry = test_entry(stress->form, row, body);
		bool found = false;

		pool_enter(&thread->pool);
		CHECK_OK(&thread->pool, b3tree_ops.insert(&thread->index, &entry));
		CHECK_OK(&thread->pool, test_search(&thread->index, &entry, &found));
		CHECK(found || is_doomed(NULL, row));
		if (stress->drops && row > DROP_LAG && is_doomed(NULL, row - DROP_LAG))
		{
			entry = test_entry(stress->form, row - DROP_LAG, body);
			CHECK_OK(&thread->pool, b3tree_ops.drop(&thread->index, &entry, 1));
		}
		pool_leave(&thread->pool);
		if (row % 64 == 0)
			sched_yield();
	}
	stress->writers_left--;
	return NULL;
}

static void
sweep_once(Thread *thread)
{
	IndexSweep sweep = {.is_doomed = is_doomed};

	pool_enter(&thread->pool);
	CHECK_OK(&thread->pool, b3tree_ops.sweep(&thread->index, &sweep));
	pool_leave(&thread->pool);
	thread->stress->removed += sweep.removed;
}

static void *
sweep_rows(void *argument)
{
	Thread *thread = argument;

	while (thread->stress->writers_left > 0)
		sweep_once(thread);
	return NULL;
}

static void
scan_all(Thread *thread, bool backward)
{
	const B3Shape *shape = thread->index.shape;
	uint64_t bodies[4 * TEST_BODY_WORDS];
	uint64_t last_body[TEST_BODY_WORDS];
	B3Place lower = B3_START;
	B3Place upper = B3_END;
	B3Place *moving = backward ? &upper : &lower;
	B3Key keys[BATCH];
	B3Batch batch = {.keys = keys,
					 .limit = BATCH,
					 .bodies = (char *) bodies,
					 .body_room = sizeof(bodies),
					 .more = true};
	int lasting = 0;

	while (batch.more)
	{
		pool_enter(&thread->pool);
		CHECK_OK(&thread->pool, b3tree_read(&thread->index, &lower, &upper, backward, &batch));
		pool_leave(&thread->pool);
		for (uint32_t i = 0; i < batch.count; i++)
		{
			B3Key key;

			CHECK(b3_precedes(&keys[i], moving) == backward);
			key = b3_key_copy(&keys[i], last_body);
			*moving = backward ? b3_place_before(shape, &key) : b3_place_after(shape, &key);
			lasting += b3_row(&key) <= LASTING;
		}
	}
	CHECK(lasting == LASTING);
}

static void *
read_rows(void *argument)
{
	Thread *thread = argument;

	while (thread->stress->writers_left > 0)
		scan_all(thread, thread->stress->scans++ % 2);
	return NULL;
}

static void
count_entry(void *count, const IndexEntry *entry)
{
	CHECK(!is_doomed(NULL, entry->row));
	++*(uint64_t *) count;
}

static void
build_lasting(Thread *thread)
{
	static uint64_t bodies[LASTING][TEST_BODY_WORDS];
	IndexEntry entries[LASTING];

	for (RowId row = 1; row <= LASTING; row++)
		entries[row - 1] = test_entry(thread->stress->form, row, bodies[row - 1]);
	CHECK_OK(&thread->pool, test_build(&thread->index, entries, LASTING));
}

static void
run_stress(const TestForm *form, int rows, bool drops)
{
	Stress stress = {.form = form,
					 .rows = (RowId) rows,
					 .drops = drops,
					 .next_row = LASTING + 1,
					 .writers_left = WRITERS};
	Thread threads[WRITERS + READERS + 1];
	uint64_t count = 0;
	uint64_t leaked = 1;

	test_pool_create(&stress.pool, "pool", POOL_SIZE);
	pool_choose_flusher(&stress.pool, true);
	for (size_t i = 0; i < LENGTH(threads); i++)
		threads[i] = (Thread){.stress = &stress,
							  .pool = test_pool_view(&stress.pool, (int) i),
							  .index = {.pool = &threads[i].pool, .shape = form}};
	build_lasting(&threads[0]);
	for (size_t i = 0; i < LENGTH(threads); i++)
		CHECK(pthread_create(&threads[i].id, NULL,
							 i < WRITERS             ? write_rows
							 : i < WRITERS + READERS ? read_rows
													 : sweep_rows,
							 &threads[i]) == 0);
	for (size_t i = 0; i < LENGTH(threads); i++)
		pthread_join(threads[i].id, NULL);
	CHECK(stress.removed > 0 && stress.scans > READERS);

	sweep_once(&threads[0]);
	CHECK_OK(&threads[0].pool,
			 test_verify(&b3tree_ops, &threads[0].index, count_entry, &count, &leaked));
	CHECK(count == LASTING + stress.rows / 16 - LASTING / 16);
	CHECK((drops || count + stress.removed == stress.rows) && leaked == 0);
	pool_close(&stress.pool);
}

TEST(readers_run_through_splits_and_merges_of_words)
{
	run_stress(&word_form, test_size(60000, 2000000), false);
}

TEST(readers_run_through_splits_and_merges_of_a_tall_tree)
{
	run_stress(&deep_form, test_size(25000, 300000), false);
}

TEST(readers_run_through_splits_and_merges_of_long_keys)
{
	run_stress(&tuple_form, test_size(10000, 100000), false);
}

TEST(readers_run_through_drops_and_their_merges)
{
	run_stress(&deep_form, test_size(10000, 300000), true);
	run_stress(&shared_form, test_size(10000, 300000), true);
}
