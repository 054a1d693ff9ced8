/*
 * The pool: its file, header, allocator and epochs.
 */
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <unistd.h>

#include "pmem/seal.h"
#include "support.h"

static PoolOffset
allocate(Pool *pool, uint64_t size)
{
	PoolOffset offset = 0;

	CHECK_OK(pool, pool_allocate(pool, size, &offset));
	return offset;
}

TEST(growth_by_one_process_is_mapped_by_another)
{
	Pool writer;
	Pool reader;
	const char *first;

	test_pool_create(&writer, "pool", 0);
	CHECK(writer.medium == POOL_MEDIUM_FILE || writer.flusher != NULL);
	CHECK_OK(&reader, pool_open(&reader, test_host(1), writer.tag, "pool"));
	first = pool_at(&reader, allocate(&writer, POOL_UNIT), POOL_UNIT);
	for (uint64_t i = 1; i <= 400; i++)
	{
		PoolOffset offset = allocate(&writer, 200000);

		((uint64_t *) pool_at(&writer, offset, 200000))[1000] = i;
		CHECK(((uint64_t *) pool_at(&reader, offset, 200000))[1000] == i);
	}

	/* A pointer outlives the mapping's growth until the epoch ends. */
	((char *) pool_at(&writer, POOL_HEADER_SIZE, POOL_UNIT))[100] = 'x';
	CHECK(first[100] == 'x');
	CHECK(pool_at(&reader, pool_header(&reader)->space.size, 1) == NULL);
	CHECK(pool_failure(&reader) == POOL_DAMAGED && pool_at(&reader, 0, 1) == NULL);
	pool_close(&reader);
	pool_close(&writer);
}

TEST(a_replaced_file_is_never_mapped_in)
{
	Pool pool;
	Pool other;
	PoolOffset offset;

	test_pool_create(&pool, "pool", 0);
	test_pool_create(&other, "other", 1 << 20);
	CHECK(pool_is_linked(&pool) && rename("other", "pool") == 0 && !pool_is_linked(&pool));
	CHECK(pool_allocate(&pool, 100000, &offset) == POOL_DAMAGED);
	pool_close(&other);
	pool_close(&pool);
}

static bool
header_passes(const Pool *pool)
{
	return header_fault(pool_header(pool)) == NULL && seal_is_sound(pool_header(pool));
}

TEST(any_changed_byte_in_a_sealed_header_is_noticed)
{
	const size_t padding = offsetof(PoolHeader, condemned) + sizeof(uint64_t);
	Pool pool;

	test_pool_create(&pool, "pool", 0);
	test_seal(&pool);
	for (size_t i = 0; i < offsetof(PoolHeader, live); i++)
	{
		CHECK(header_passes(&pool));
		pool.base[i] ^= 4;
		CHECK(!header_passes(&pool) || (i >= padding && i < offsetof(PoolHeader, roots)));
		pool.base[i] ^= 4;
	}
	pool_close(&pool);
}

TEST(a_short_or_missing_file_does_not_open)
{
	Pool pool;

	test_pool_create(&pool, "pool", 1 << 20);
	pool_close(&pool);
	CHECK(truncate("pool", 1 << 19) == 0);
	CHECK(pool_open(&pool, test_host(0), 1, "pool") == POOL_DAMAGED &&
		  strstr(pool.fault, "shorter"));
	CHECK(truncate("pool", 100) == 0 && pool_open(&pool, test_host(0), 1, "pool") == POOL_DAMAGED);
	CHECK(pool_open(&pool, test_host(0), 1, "none") == POOL_SYSTEM_ERROR &&
		  pool.fault_errno == ENOENT);
}

TEST(a_file_that_cannot_grow_gives_an_error_and_recovers)
{
	PoolOffset offset;
	Pool pool;

	test_pool_create(&pool, "pool", 0);
	test_limit_file_size(100 << 10);
	while (pool_allocate_for(&pool, BLOCK_REPLACES, POOL_UNIT, &offset) == POOL_OK)
		memset(pool_at(&pool, offset, POOL_UNIT), 1, POOL_UNIT);
	test_limit_file_size(UINT64_MAX);
	CHECK(pool.fault_errno == EFBIG && pool_header(&pool)->space.used == 100 << 10);
	CHECK(allocate(&pool, POOL_UNIT) == 100 << 10);
	pool_close(&pool);
}

TEST(a_forced_flusher_outlasts_growth)
{
	Pool forced;

	test_pool_create(&forced, "forced", 0);
	pool_choose_flusher(&forced, true);
	allocate(&forced, 1 << 20);
	pool_drop_outgrown(&forced);
	pool_commit_root(&forced, 0, 5);
	CHECK(pool_root(&forced, 0) == 5 && forced.flusher != NULL);
	pool_close(&forced);
}

TEST(mapped_pools_take_no_pthread_keys)
{
	const int count = PTHREAD_KEYS_MAX + 16;
	Pool *pools = test_allocate((size_t) count * sizeof(Pool));
	pthread_key_t key;

	test_pool_create(&pools[0], "pool", 0);
	for (int i = 1; i < count; i++)
		CHECK_OK(&pools[i], pool_open(&pools[i], test_host(0), 1, "pool"));
	CHECK(pthread_key_create(&key, NULL) == 0);
	for (int i = 0; i < count; i++)
		pool_close(&pools[i]);
	free(pools);
}

TEST(a_pool_that_cannot_grow_joins_free_blocks_and_keeps_spare_room)
{
	PoolOffset offset;
	PoolOffset last = 0;
	Pool pool;

	test_pool_create(&pool, "pool", 1 << 20);
	test_limit_file_size(1 << 20);
	while (pool_allocate(&pool, POOL_UNIT, &offset) == POOL_OK)
		last = offset;
	CHECK(last + POOL_UNIT + pool_spare_size(&pool) == 1 << 20);
	CHECK(pool_allocate_for(&pool, BLOCK_OPTIONAL, POOL_UNIT, &offset) == POOL_SYSTEM_ERROR);

	for (offset = 100 << 10; offset < 164 << 10; offset += POOL_UNIT)
		CHECK_OK(&pool, pool_free(&pool, offset, POOL_UNIT));
	CHECK(allocate(&pool, 64 << 10) == 100 << 10);
	CHECK(pool_allocate(&pool, POOL_UNIT, &offset) == POOL_SYSTEM_ERROR);
	CHECK_OK(&pool, pool_allocate_for(&pool, BLOCK_REPLACES, pool_spare_size(&pool), &offset));
	test_limit_file_size(UINT64_MAX);
	pool_close(&pool);
}

TEST(free_blocks_are_not_joined_again_until_they_change)
{
	const PoolOffset first = 100 << 10;
	const PoolOffset pair = first + UINT64_C(2) * POOL_UNIT;
	const PoolBlock *block;
	PoolOffset offset;
	uint32_t freed_at;
	Pool pool;

	test_pool_create(&pool, "pool", 1 << 20);
	test_limit_file_size(1 << 20);
	while (pool_allocate_for(&pool, BLOCK_REPLACES, POOL_UNIT, &offset) == POOL_OK)
		;
	CHECK_OK(&pool, pool_free(&pool, first, POOL_UNIT));
	CHECK_OK(&pool, pool_free(&pool, pair, POOL_UNIT));
	CHECK(pool_allocate_for(&pool, BLOCK_REPLACES, 2 << 10, &offset) == POOL_SYSTEM_ERROR);

	/* Joining stamps the blocks anew. */
	block = pool_at(&pool, first, POOL_UNIT);
	freed_at = block->freed_at;
	epoch_tick(pool.host->epochs);
	CHECK(pool_allocate_for(&pool, BLOCK_REPLACES, 2 << 10, &offset) == POOL_SYSTEM_ERROR);
	CHECK(block->freed_at == freed_at);

	CHECK_OK(&pool, pool_free(&pool, pair + POOL_UNIT, POOL_UNIT));
	CHECK_OK(&pool, pool_allocate_for(&pool, BLOCK_REPLACES, 2 << 10, &offset));
	CHECK(offset == pair);
	test_limit_file_size(UINT64_MAX);
	pool_close(&pool);
}

TEST(a_freed_block_waits_for_the_readers_of_its_own_pool)
{
	const uint64_t size = 64 << 10;
	Pool pool;
	Pool reader;
	Pool stranger;
	PoolOffset freed;

	test_pool_create(&pool, "pool", 1 << 20);
	reader = test_pool_view(&pool, 1);
	stranger = test_pool_view(&pool, 2);
	stranger.tag++;
	freed = allocate(&pool, size);
	pool_enter(&reader);
	pool_enter(&stranger);
	CHECK_OK(&pool, pool_free(&pool, freed, size));
	CHECK(allocate(&pool, size) != freed);
	pool_pause(&reader);
	CHECK(allocate(&pool, size) == freed);
	pool_close(&pool);
}

TEST(a_block_takes_at_most_a_quarter_more_than_its_size)
{
	Pool pool;

	test_pool_create(&pool, "pool", 0);
	for (uint64_t size = 1; size < 1U << 20; size += 1 + size / 16)
	{
		PoolOffset offset = allocate(&pool, size);
		uint64_t taken = pool_header(&pool)->space.used - offset;

		CHECK(taken >= size && taken <= size + size / 4 + POOL_UNIT);
	}
	pool_close(&pool);
}

#define BLOCKS 200

TEST(blocks_never_overlap_and_space_levels_off)
{
	PoolOffset offsets[BLOCKS] = {0};
	uint64_t sizes[BLOCKS];
	uint64_t leaked = 1;
	uint64_t used_early = 0;
	PoolMarks marks;
	Pool pool;

	/* The clock's low half wraps on the way. */
	test_host(0)->epochs->clock = UINT32_MAX - 5000;
	test_pool_create(&pool, "pool", 0);
	for (int step = 0; step < 40000; step++)
	{
		uint64_t i = random_below(BLOCKS);

		if (offsets[i] != 0)
			CHECK_OK(&pool, pool_free(&pool, offsets[i], sizes[i]));
		sizes[i] = 1 + random_below(UINT64_C(1) << (10 + random_below(8)));
		offsets[i] = allocate(&pool, sizes[i]);
		used_early = step == 10000 ? pool_header(&pool)->space.used : used_early;
	}
	CHECK(pool_header(&pool)->space.used < 2 * used_early);
	for (int recovered = 0; recovered <= 2; recovered++)
	{
		marks_begin(&marks, &pool);
		for (int i = 0; i < BLOCKS; i++)
			CHECK_OK(&pool, marks_add(&marks, offsets[i], sizes[i]));
		CHECK(marks_add(&marks, offsets[0], 1) == POOL_DAMAGED);
		CHECK_OK(&pool, recovered == 1 ? marks_free_the_rest(&marks)
									   : marks_check_free_space(&marks, &leaked));
		CHECK(leaked == 0);
		marks_end(&marks);
	}
	pool_close(&pool);
}
