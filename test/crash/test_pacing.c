/*
 * Every structure's sweep tells its host how much work it has done, and lets it sleep where that
 * holds up nobody.
 */
#include "sample.h"

/* The most that a sweep may read between two chances to sleep. */
#define LONGEST_STEP (1U << 20)

typedef struct PacedSweep
{
	IndexSweep sweep;
	Pool *pool;
	int percent;
	int calls;
	uint64_t read_before;
} PacedSweep;

static bool
is_doomed(IndexSweep *sweep, RowId row)
{
	return row_is_swept(row, ((PacedSweep *) sweep)->percent);
}

static void
pace(IndexSweep *sweep)
{
	PacedSweep *paced = (PacedSweep *) sweep;

	CHECK(pool_holds_no_lock(paced->pool) && !pool_is_entered(paced->pool));
	CHECK(sweep->bytes_read - paced->read_before <= LONGEST_STEP);
	paced->read_before = sweep->bytes_read;
	paced->calls++;
}

static PacedSweep
sweep_paced(const Subject *subject, PoolIndex *index, int percent)
{
	PacedSweep paced = {{.is_doomed = is_doomed, .pace = pace}, index->pool, percent, 0, 0};

	pool_enter(index->pool);
	CHECK_OK(index->pool, subject->ops->sweep(index, &paced.sweep));
	pool_leave(index->pool);
	return paced;
}

TEST(a_sweep_counts_its_work_and_offers_to_sleep)
{
	for (int i = 0; i < subject_count; i++)
	{
		Pool pool;
		PoolIndex index = {.pool = &pool, .shape = subjects[i]->shape};
		PacedSweep idle;
		PacedSweep busy;
		uint64_t used;

		printf("# %s\n", subjects[i]->name);
		test_pool_create(&pool, "pool", 0);
		CHECK_OK(&pool, subject_build(subjects[i], &index, (RowId) subjects[i]->rows * 30));
		used = pool_header(&pool)->space.used;

		idle = sweep_paced(subjects[i], &index, 0);
		CHECK(idle.calls > 0 && idle.sweep.bytes_read > used / 8);
		CHECK(idle.sweep.bytes_read <= used * 2 && idle.sweep.bytes_written < used / 8);
		busy = sweep_paced(subjects[i], &index, 50);
		CHECK(busy.calls > 0 && busy.sweep.bytes_written > used / 8);
		pool_close(&pool);
	}
}
