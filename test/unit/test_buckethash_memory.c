/*
 * Laying out and verifying Bucket Hash's lookup tables takes bounded private memory.
 */
#include <malloc.h>

#include "buckethash_keys.h"
#include "index/buckethash/operations.h"
#include "support.h"

/* The least maintenance_work_mem. */
#define MEMORY_LIMIT (1U << 20)

/* Enough for 45,000 buckets, at the least fill. */
#define ENTRIES 900000

static size_t held;
static size_t most_held;

static void *
allocate_counted(size_t size)
{
	void *memory = test_allocate(size);

	held += malloc_usable_size(memory);
	most_held = held > most_held ? held : most_held;
	return memory;
}

static void
release_counted(void *memory)
{
	held -= malloc_usable_size(memory);
	free(memory);
}

static void
count_entry(void *count, const IndexEntry *entry)
{
	++*(uint64_t *) count;
}

/* Most keys lie close together, so one cell of the top table has too many buckets as well. */
static uint64_t
key_of(RowId row)
{
	return row < ENTRIES * 9 / 10 ? row * 3 : row << 40;
}

static void
check_tables(PoolIndex *index)
{
	uint64_t count = 0;
	uint64_t leaked;

	CHECK(pool_root(index->pool, BH_LOOKUP) != 0);
	CHECK_OK(index->pool, test_verify(&buckethash_ops, index, count_entry, &count, &leaked));
	CHECK(count == ENTRIES && leaked == 0);
}

TEST(tables_for_many_buckets_are_laid_out_within_a_megabyte)
{
	Pool pool;
	PoolIndex index = {.pool = &pool};
	BhBuilder builder;
	uint64_t used;

	test_host(0)->allocate = allocate_counted;
	test_host(0)->release = release_counted;
	test_pool_create(&pool, "pool", 0);
	pool_enter(&pool);
	CHECK_OK(&pool, buckethash_build_begin(&builder, &index, BH_MIN_FILL_PERCENT));
	for (RowId row = 1; row <= ENTRIES; row++)
		CHECK_OK(&pool, buckethash_build_add(&builder, bh_place(key_of(row), row)));
	CHECK_OK(&pool, buckethash_build_finish(&builder));
	used = pool_header(&pool)->space.used;
	CHECK(used > 160 << 20);
	check_tables(&index);

	/* From the tables themselves, as a split or a sweep lays them out. */
	pool_enter(&pool);
	CHECK_OK(&pool, bh_refit_tables(&pool));
	check_tables(&index);

	CHECK(held == 0 && most_held <= MEMORY_LIMIT);
	pool_close(&pool);
}
