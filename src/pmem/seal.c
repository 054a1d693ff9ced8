/*
 * Computes and tests the checksums of a sealed pool.  See seal.h.
 */
#include "pmem/seal.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "pmem/alloc.h"
#include "pmem/pool_file.h"

#define LANES 4
#define LANE_ROTATION 29

/* The kernel cuts one request to read ahead short at this size, by default. */
#define READ_STEP (128U << 10)

_Static_assert(POOL_UNIT % (LANES * sizeof(uint64_t)) == 0, "an extent is whole rounds of lanes");

#define FIRST_COVERED offsetof(PoolHeader, roots)
#define COVERED_WORDS ((offsetof(PoolHeader, live) - FIRST_COVERED) / sizeof(uint64_t))

/* For what a writer may be changing.  That writer breaks the seal, so the value is never used. */
__attribute__((no_sanitize("thread"))) static uint64_t
peek(const void *word)
{
	return *(const volatile uint64_t *) word;
}

static uint64_t
header_checksum(const PoolHeader *header)
{
	const uint64_t *covered = (const uint64_t *) ((const char *) header + FIRST_COVERED);
	uint64_t words[COVERED_WORDS];

	for (size_t i = 0; i < COVERED_WORDS; i++)
		words[i] = peek(&covered[i]);
	return mix_bytes(header->kind, words, sizeof(words)) | 2;
}

bool
seal_is_sound(const PoolHeader *header)
{
	return header->seal == header_checksum(header) && header->sealed_size <= header->space.size;
}

/*
 * The next sealer may change this under a slow checker, but only once every extent has its bit.  So
 * a checker loads it once, before the bit, and the value is right if the bit is clear.
 */
static uint64_t
sealed_size(const Pool *pool)
{
	return __atomic_load_n(&pool_header(pool)->sealed_size, __ATOMIC_ACQUIRE);
}

static uint64_t
extent_size(uint64_t sealed)
{
	return (sealed / POOL_EXTENTS / POOL_HEADER_SIZE + 1) * POOL_HEADER_SIZE;
}

/* Pages that madvise() asks for come singly, so none will need splitting; see folios.h. */
static void
read_ahead(const Pool *pool, uint64_t from, uint64_t to)
{
	if (pool->medium != POOL_MEDIUM_FILE)
		return;
	for (from -= from % memory_page_size(); from < to; from += READ_STEP)
		(void) madvise(pool->base + from, to - from < READ_STEP ? to - from : READ_STEP,
					   MADV_WILLNEED);
}

/*
 * Each step of a lane is a bijection, so a change to any one word changes the lane.  Independent
 * lanes keep the multiplier busy, which makes this about as fast as memory.
 *
 * A writer may be changing the extent.  The caller then finds that out, and ignores the result.
 */
__attribute__((no_sanitize("thread"))) static uint32_t
extent_checksum(const Pool *pool, uint64_t sealed, uint32_t extent)
{
	uint64_t from = extent * extent_size(sealed);
	uint64_t to = from + extent_size(sealed);
	uint64_t lanes[LANES] = {extent};

	if (from < POOL_HEADER_SIZE)
		from = POOL_HEADER_SIZE;
	if (to > sealed)
		to = sealed;
	read_ahead(pool, from, to);
	for (uint64_t at = from; at < to; at += sizeof(lanes))
		for (int i = 0; i < LANES; i++)
		{
			uint64_t mixed = (lanes[i] ^ ((const uint64_t *) (pool->base + at))[i]) * GOLDEN_WORD;

			lanes[i] = mixed << LANE_ROTATION | mixed >> (64 - LANE_ROTATION);
		}
	folios_split_read_range(pool, from, to);
	return (uint32_t) mix_bytes(0, lanes, sizeof(lanes));
}

/*
 * A writer sets an extent's bit, or sees it set, before it changes the extent.  So if the bit is
 * still clear after we have found a wrong checksum, no writer is the cause.
 */
static PoolStatus
check_extent(Pool *pool, uint64_t sealed, uint32_t extent)
{
	PoolHeader *header = pool_header(pool);
	_Atomic uint64_t *word = &header->live.checked[extent / 64];
	uint64_t bit = UINT64_C(1) << extent % 64;
	bool matches;

	if ((*word & bit) != 0)
		return POOL_OK;
	if (sealed > pool->mapped)
		POOL_TRY(pool_map_growth(pool));
	if (sealed > pool->mapped)
		return pool_fail(pool, POOL_DAMAGED, "the pool file is shorter than its seal says");
	matches = extent_checksum(pool, sealed, extent) ==
			  __atomic_load_n(&header->sums[extent], __ATOMIC_ACQUIRE);

	/* The fences keep our reads before the second look at the bit, and our writes after its
	 * setting. */
	atomic_thread_fence(memory_order_acquire);
	if (!matches && (*word & bit) == 0)
		return pool_fail(pool, POOL_DAMAGED,
						 "the pool has a wrong checksum for the %" PRIu64 " bytes from %" PRIu64,
						 extent_size(sealed), extent * extent_size(sealed));
	if ((atomic_fetch_or(word, bit) & bit) == 0)
		header->live.unchecked--;
	atomic_thread_fence(memory_order_release);
	return POOL_OK;
}

PoolStatus
seal_check_range(Pool *pool, PoolOffset offset, uint64_t size)
{
	uint64_t sealed = sealed_size(pool);
	uint64_t each = extent_size(sealed);

	for (uint64_t extent = offset / each; extent < POOL_EXTENTS && extent * each < offset + size;
		 extent++)
		POOL_TRY(check_extent(pool, sealed, (uint32_t) extent));
	return POOL_OK;
}

PoolStatus
pool_check_extents(Pool *pool)
{
	for (uint32_t extent = 0; extent < POOL_EXTENTS && pool_header(pool)->live.unchecked > 0;
		 extent++)
	{
		pool->host->check_interrupts();
		POOL_TRY(check_extent(pool, sealed_size(pool), extent));
	}
	return POOL_OK;
}

void
seal_open(Pool *pool)
{
	pool_header(pool)->live.unchecked = POOL_EXTENTS;
	pool->reach = 0;
}

void
seal_begin(Pool *pool)
{
	pool_header(pool)->seal = SEAL_PENDING;
}

static bool
is_wanted(Pool *pool, bool (*goes_on)(void))
{
	if (!goes_on())
		seal_break(pool);
	return pool_header(pool)->seal == SEAL_PENDING;
}

PoolStatus
seal_sum_extents(Pool *pool, bool (*goes_on)(void))
{
	uint64_t used = peek(&pool_header(pool)->space.used);

	for (uint32_t extent = 0; extent < POOL_EXTENTS && pool_header(pool)->live.unchecked > 0;
		 extent++)
	{
		if (!is_wanted(pool, goes_on))
			return POOL_OK;
		POOL_TRY(check_extent(pool, sealed_size(pool), extent));
	}
	POOL_TRY(pool_map_growth(pool));
	if (used > pool->mapped || used % POOL_UNIT != 0)
		return pool_fail(pool, POOL_DAMAGED, "the allocator's frontier lies outside the pool");
	__atomic_store_n(&pool_header(pool)->sealed_size, used, __ATOMIC_RELEASE);
	for (uint32_t extent = 0; extent < POOL_EXTENTS && is_wanted(pool, goes_on); extent++)
		__atomic_store_n(&pool_header(pool)->sums[extent], extent_checksum(pool, used, extent),
						 __ATOMIC_RELEASE);
	return POOL_OK;
}

bool
seal_commit(Pool *pool)
{
	PoolHeader *header = pool_header(pool);
	uint64_t pending = SEAL_PENDING;

	return atomic_compare_exchange_strong(&header->seal, &pending, header_checksum(header));
}
