/*
 * Threads on one forest: writers append while one thread packs, merges and sweeps, and readers
 * check that they meet every lasting entry exactly once.
 */
#include <pthread.h>
#include <sched.h>

#include "sstree_vectors.h"

#define WRITERS 2
#define READERS 2
#define ROUND 500
#define POOL_SIZE (256U << 20)

/* Writer w takes the rows that leave w + 1 when divided by WRITERS, in order. */
static _Atomic RowId written[WRITERS];
static _Atomic int writers_left = WRITERS;
static _Atomic int scans;
static RowId last_row;

typedef struct Worker
{
	int number;
	Pool pool;
	PoolIndex index;
} Worker;

static bool
is_doomed(IndexSweep *sweep, RowId row)
{
	return row % 7 > 1;
}

static void
write_rows(Worker *worker)
{
	for (RowId row = worker->number + 1; row <= last_row; row += WRITERS)
	{
		uint64_t body[VECTOR_WORDS];
		IndexEntry entry = vector_entry(&clustered_form, row, body);

		CHECK_OK(&worker->pool, sstree_ops.insert(&worker->index, &entry));
		written[worker->number] = row;
		pool_pause(&worker->pool);

		/* On a busy machine, the writers could otherwise end before any reader has gone round. */
		while (row > last_row / 2 && scans <= READERS)
		{
			sched_yield();
			pool_pause(&worker->pool);
		}
	}
	writers_left--;
}

static void
scan_everything(Worker *worker)
{
	bool *seen = test_allocate(last_row + 1);
	uint64_t body[VECTOR_WORDS];
	IndexEntry query = vector_entry(&clustered_form, ++scans, body);
	SstreeScan scan = {.query = query.body, .query_size = query.size, .traversal = query.row % 2};
	RowId due[WRITERS] = {written[0], written[1]};

	while (!scan.finished)
	{
		SstreeNeighbor found[ROUND];
		uint32_t count;

		CHECK_OK(&worker->pool, sstree_search(&worker->index, &scan, ROUND, found, &count));
		pool_pause(&worker->pool);
		for (uint32_t i = 0; i < count; i++)
		{
			CHECK(found[i].row <= last_row && !seen[found[i].row]);
			seen[found[i].row] = true;
		}
	}
	for (RowId row = 1; row <= last_row; row++)
		CHECK(seen[row] || is_doomed(NULL, row) || row > due[(row - 1) % WRITERS]);
	free(seen);
}

static void
keep_up(Worker *worker)
{
	IndexSweep sweep = {.is_doomed = is_doomed};

	CHECK_OK(&worker->pool, sstree_ops.tidy(&worker->index));
	CHECK_OK(&worker->pool, sstree_ops.sweep(&worker->index, &sweep));
}

static void *
work(void *argument)
{
	Worker *worker = argument;

	pool_enter(&worker->pool);
	if (worker->number < WRITERS)
		write_rows(worker);
	else
		do
			(worker->number < WRITERS + READERS ? scan_everything : keep_up)(worker);
		while (writers_left > 0);
	pool_leave(&worker->pool);
	return NULL;
}

static void
count_lasting(void *count, const IndexEntry *entry)
{
	*(RowId *) count += !is_doomed(NULL, entry->row);
}

TEST(readers_run_through_packing_and_sweeping)
{
	Worker workers[WRITERS + READERS + 1];
	pthread_t threads[LENGTH(workers)];
	RowId lasting = 0;
	uint64_t leaked = 1;
	Pool pool;
	PoolIndex index = {.pool = &pool, .shape = &clustered_form};

	last_row = 7 * (RowId) test_size(3000, 30000);
	sstree_limit_simd(SSTREE_AVX512);
	test_pool_create(&pool, "pool", POOL_SIZE);
	CHECK_OK(&pool, vector_build(&index, NULL, 0));
	for (int i = 0; i < (int) LENGTH(workers); i++)
	{
		workers[i] = (Worker){
			i, test_pool_view(&pool, i), {.pool = &workers[i].pool, .shape = &clustered_form}};
		CHECK(pthread_create(&threads[i], NULL, work, &workers[i]) == 0);
	}
	for (size_t i = 0; i < LENGTH(threads); i++)
		pthread_join(threads[i], NULL);
	CHECK_OK(&pool, test_verify(&sstree_ops, &index, count_lasting, &lasting, &leaked));
	CHECK(lasting == last_row / 7 * 2);
	CHECK(leaked == 0);
	CHECK(scans > READERS);
	pool_close(&pool);
}
