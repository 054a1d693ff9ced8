/*
 * Threads on every structure in a sealed pool.  They check its extents, write to it, drop from it,
 * compare it with what it should hold, and seal it again, all at once.
 */
#include <pthread.h>
#include <sched.h>

#include "pmem/seal.h"
#include "sample.h"

#define POOL_SIZE (64U << 20)
#define WRITERS 2
#define SWEPT_PERCENT 50

typedef struct Thread
{
	int number;
	Pool pool;
	PoolIndex index;
	pthread_t id;
} Thread;

static struct
{
	const Subject *subject;
	RowId settled; /* the rows up to this were in when the round began */
	RowId last;    /* the round's writers stop here */
	_Atomic int writers_left;
	int round;
} run;

static bool
lasts(RowId row)
{
	return !row_is_swept(row, SWEPT_PERCENT);
}

static void *
write_rows(void *argument)
{
	Thread *thread = argument;

	for (RowId row = run.settled + 1 + (RowId) thread->number; row <= run.last; row += WRITERS)
	{
		uint64_t body[SUBJECT_BODY_WORDS];
		IndexEntry entry = run.subject->entry(run.subject->shape, row, body);

		sched_yield();
		CHECK_OK(&thread->pool, subject_insert(run.subject, &thread->index, &entry));
	}
	run.writers_left--;
	return NULL;
}

static void *
look_rows_up(void *argument)
{
	Thread *thread = argument;

	random_reseed(test_seed + run.last);
	do
	{
		/* The latest rows are those that a tidy moves. */
		RowId row = run.settled - random_below(random_below(2) ? run.settled : 20);
		bool found = false;

		CHECK_OK(&thread->pool, subject_contains(run.subject, &thread->index, row, &found));
		CHECK(found || !lasts(row));
		sched_yield();
	} while (run.writers_left > 0);
	return NULL;
}

/* The rows that a sweep would take.  A seal must wait for this as for a writer. */
static void *
drop_rows(void *argument)
{
	Thread *thread = argument;

	if (!run.subject->ops->drops_alone && run.round % 3 != 0)
		CHECK_OK(&thread->pool,
				 subject_drop(run.subject, &thread->index, run.settled, SWEPT_PERCENT));
	return NULL;
}

static void *
check_extents(void *argument)
{
	Thread *thread = argument;

	CHECK_OK(&thread->pool, pool_check_extents(&thread->pool));
	return NULL;
}

static void
mark_shown(void *shown, const IndexEntry *entry)
{
	CHECK(entry->row <= run.last);
	((bool *) shown)[entry->row] = true;
	if (entry->row % 64 == 0)
		sched_yield();
}

static void
walk(Thread *thread)
{
	bool *shown = test_allocate(run.last + 1);

	CHECK_OK(&thread->pool,
			 IN_EPOCH(&thread->pool, run.subject->ops->walk(&thread->index, mark_shown, shown)));
	for (RowId row = 1; row <= run.settled; row++)
		CHECK(shown[row] || !lasts(row));
	free(shown);
}

static bool
yield(void)
{
	static int calls;

	if (++calls % 64 == 0)
		sched_yield();
	return true;
}

/* Tries until it succeeds, so the last attempt may end just before an insert. */
static void
seal(Pool *pool)
{
	EpochTable *epochs = pool->host->epochs;

	do
	{
		uint64_t begun;

		seal_begin(pool);
		begun = epoch_tick(epochs);
		while (epoch_horizon(epochs, pool->tag) <= begun)
			sched_yield();
		CHECK_OK(pool, seal_sum_extents(pool, yield));
	} while (!seal_commit(pool));
}

/* These exclude each other, as they do under the adapter's maintenance lock. */
static void *
maintain(void *argument)
{
	Thread *thread = argument;

	thread->index.wants_tidy = run.round % 4 == 0 && run.subject->ops->tidy != NULL;
	CHECK_OK(&thread->pool, subject_tidy(run.subject, &thread->index));
	if (run.round % 4 == 1)
		CHECK_OK(&thread->pool,
				 subject_sweep(run.subject, &thread->index, run.settled, SWEPT_PERCENT));
	if (run.round % 2 == 0)
		walk(thread);
	else
		seal(&thread->pool);
	return NULL;
}

static void
run_round(Pool *pool)
{
	void *(*const jobs[])(void *) = {write_rows, write_rows,    look_rows_up,
									 drop_rows,  check_extents, maintain};
	Thread threads[LENGTH(jobs)];

	/* A seal that outlived the last round's writers must be true of what they wrote. */
	if (!seal_is_intact(pool_header(pool)))
		test_seal(pool);
	CHECK(seal_is_sound(pool_header(pool)));
	test_open_seal(pool);
	run.settled = run.last;
	run.last += 1 + random_below((uint64_t) run.subject->rows / 2);
	run.writers_left = WRITERS;
	for (int i = 0; i < (int) LENGTH(jobs); i++)
	{
		threads[i] = (Thread){.number = i,
							  .pool = test_pool_view(pool, i),
							  .index = {.pool = &threads[i].pool, .shape = run.subject->shape}};
		CHECK(pthread_create(&threads[i].id, NULL, jobs[i], &threads[i]) == 0);
	}
	for (size_t i = 0; i < LENGTH(jobs); i++)
		pthread_join(threads[i].id, NULL);
	CHECK(pool_header(pool)->live.unchecked == 0);
}

TEST(threads_check_write_scrub_and_seal_at_once)
{
	for (int i = 0; i < subject_count; i++)
	{
		Pool pool;
		PoolIndex index = {.pool = &pool, .shape = subjects[i]->shape};
		uint64_t digest;

		printf("# %s\n", subjects[i]->name);
		run.subject = subjects[i];
		run.last = (RowId) run.subject->rows;
		test_pool_create(&pool, "pool", POOL_SIZE);
		CHECK_OK(&pool, subject_build(run.subject, &index, run.last));
		for (run.round = 0; run.round < test_size(17, 161); run.round++)
			run_round(&pool);
		CHECK_OK(&pool, subject_sweep(run.subject, &index, run.last, SWEPT_PERCENT));
		CHECK_OK(&pool, verify_and_digest(run.subject, &index, &digest));
		CHECK(digest == digest_of_rows(run.subject, 1, run.last, SWEPT_PERCENT));
		pool_close(&pool);
	}
}
