/*
 * Every structure in a sealed pool, whose extents are checked as they are first used.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "pmem/seal.h"
#include "roster.h"
#include "sample.h"

#define PAGE 4096

static Roster roster;

/* Leaves a pool with free blocks, and with entries wherever inserts put them. */
static void
make_used_pool(const Subject *subject, PoolIndex *index, int scale)
{
	printf("# %s\n", subject->name);
	roster_build(&roster, subject, index, (RowId) subject->rows * (RowId) scale);
	CHECK_ROSTER(roster_insert(&roster, index, subject->rows));
	CHECK_ROSTER(roster_sweep(&roster, index, 30));
	CHECK_ROSTER(roster_insert(&roster, index, subject->rows / 4));
}

/* Returns false, with the pool closed, if its header is refused. */
static bool
open_sealed(Pool *pool)
{
	if (pool_open(pool, test_host(0), 1, SAMPLE_FILE) != POOL_OK)
		return false;
	if (!seal_is_sound(pool_header(pool)))
	{
		pool_close(pool);
		return false;
	}
	test_open_seal(pool);
	return true;
}

static void
seal_and_reopen(Pool *pool)
{
	test_seal(pool);
	pool_close(pool);
	CHECK(open_sealed(pool));
}

static const char *
take_random_step(PoolIndex *index)
{
	switch (random_below(8))
	{
		case 0:
			return roster_sweep(&roster, index, (int) random_below(80));
		case 1:
			index->wants_tidy = roster.subject->ops->tidy != NULL;
			return fault_of(index, subject_tidy(roster.subject, index));
		case 2:
			return roster_check_walk(&roster, index);
		case 3:
		case 4:
			return roster_check_row(&roster, index, 1 + random_below(roster.last_row));
		default:
			return roster_insert(&roster, index, 1 + (int) random_below(40));
	}
}

/* A store to an extent that nobody has checked would make its check fail. */
TEST(use_of_a_sealed_pool_raises_no_false_alarm)
{
	for (int i = 0; i < subject_count; i++)
	{
		Pool pool;
		PoolIndex index = {.pool = &pool};

		make_used_pool(subjects[i], &index, 4);
		for (int round = 0; round < test_size(60, 250); round++)
		{
			seal_and_reopen(&pool);
			for (uint64_t steps = 1 + random_below(3); steps > 0; steps--)
				CHECK_ROSTER(take_random_step(&index));
			CHECK(pool_header(&pool)->live.unchecked > 0);
			CHECK_OK(&pool, pool_check_extents(&pool));
			CHECK(pool_header(&pool)->live.unchecked == 0);
		}
		CHECK_ROSTER(roster_check(&roster, &index));
		pool_close(&pool);
	}
}

TEST(reads_store_nothing_outside_the_live_area)
{
	size_t first = (size_t) sysconf(_SC_PAGESIZE);

	for (int i = 0; i < subject_count; i++)
	{
		Pool pool;
		PoolIndex index = {.pool = &pool};

		make_used_pool(subjects[i], &index, 1);
		seal_and_reopen(&pool);
		CHECK(mprotect(pool.base + first, pool.mapped - first, PROT_READ) == 0);
		CHECK_ROSTER(roster_check(&roster, &index));
		CHECK_OK(&pool, pool_check_extents(&pool));
		CHECK(seal_is_sound(pool_header(&pool)));
		pool_close(&pool);
	}
}

typedef struct Images
{
	size_t size;   /* of each */
	size_t sealed; /* the bytes that the later seal covers */
	char *earlier;
	char *later;
	char *damaged;
} Images;

static void
damage_a_page(const Images *images)
{
	size_t pages = (images->sealed + PAGE - 1) / PAGE;
	size_t at = random_below(pages) * PAGE;
	size_t other = random_below(pages) * PAGE;
	char *bytes = memcpy(images->damaged, images->later, images->size);

	switch (random_below(4))
	{
		case 0:
			((uint8_t *) bytes)[at + random_below(PAGE)] ^= 1U << random_below(8);
			break;
		case 1:
			memset(bytes + at, 0, PAGE);
			break;
		case 2:
			memcpy(bytes + at, images->earlier + at, PAGE);
			break;
		default:
			memcpy(bytes + at, images->later + other, PAGE);
			memcpy(bytes + other, images->later + at, PAGE);
	}
}

static bool
covered_bytes_differ(const Images *images)
{
	const size_t roots = offsetof(PoolHeader, roots);

	return memcmp(images->damaged + roots, images->later + roots,
				  offsetof(PoolHeader, live) - roots) != 0 ||
		   memcmp(images->damaged + POOL_HEADER_SIZE, images->later + POOL_HEADER_SIZE,
				  images->sealed - POOL_HEADER_SIZE) != 0;
}

/* Returns true if a step met the damage.  Nothing but a checksum may stop one. */
static bool
use_until_damage(PoolIndex *index)
{
	for (int step = 0; step < 12; step++)
	{
		const char *fault =
			step < 8 ? roster_check_row(&roster, index, 1 + random_below(roster.last_row))
					 : take_random_step(index);

		if (fault == NULL)
			continue;
		if (strstr(fault, "wrong checksum") == NULL)
			CHECK_ROSTER(fault);
		CHECK(index->pool->status == POOL_DAMAGED);
		return true;
	}
	return false;
}

static Images
take_images(const Subject *subject, PoolIndex *index)
{
	Pool *pool = index->pool;
	Images images;
	size_t earlier_size;
	char *earlier;

	make_used_pool(subject, index, 2);
	test_seal(pool);
	earlier_size = pool->mapped;
	earlier = memcpy(test_allocate(earlier_size), pool->base, earlier_size);
	CHECK_ROSTER(roster_sweep(&roster, index, 50));
	CHECK_ROSTER(roster_insert(&roster, index, subject->rows));
	test_seal(pool);
	images = (Images){pool->mapped, pool_header(pool)->sealed_size,
					  memcpy(test_allocate(pool->mapped), earlier, earlier_size),
					  memcpy(test_allocate(pool->mapped), pool->base, pool->mapped),
					  test_allocate(pool->mapped)};
	free(earlier);
	pool_close(pool);
	return images;
}

TEST(damage_to_a_sealed_pool_is_always_found_and_never_misleads)
{
	for (int i = 0; i < subject_count; i++)
	{
		Pool pool;
		PoolIndex index = {.pool = &pool};
		Images images = take_images(subjects[i], &index);
		const Roster sealed = roster;
		int met = 0;

		for (int round = 0; round < test_size(150, 5000); round++)
		{
			damage_a_page(&images);
			sample_write(images.damaged, images.size);
			if (!open_sealed(&pool))
				continue;
			roster = sealed;

			/* An earlier header is sound, and speaks for other entries.  Only its sums can tell. */
			if (pool_header(&pool)->seal == ((const PoolHeader *) images.later)->seal)
				met += use_until_damage(&index);
			CHECK(pool_check_extents(&pool) ==
				  (covered_bytes_differ(&images) ? POOL_DAMAGED : POOL_OK));
			pool_close(&pool);
		}
		CHECK(met > 0);
		free(images.earlier);
		free(images.later);
		free(images.damaged);
	}
}

static struct
{
	PoolIndex *index; /* if NULL, the sealer gives up instead */
	int calls_left;
} interruption;

static bool
interrupt_once(void)
{
	if (interruption.calls_left-- != 0)
		return true;
	if (interruption.index == NULL)
		return false;
	CHECK_ROSTER(roster_insert(&roster, interruption.index, 1));
	return true;
}

TEST(a_writer_or_a_cancel_makes_a_seal_in_progress_fail)
{
	for (int i = 0; i < subject_count; i++)
	{
		Pool pool;
		PoolIndex index = {.pool = &pool};

		make_used_pool(subjects[i], &index, 1);
		for (int round = 0; round < 8; round++)
		{
			/* The sealer asks before it checks each extent, and again before it sums each. */
			seal_and_reopen(&pool);
			interruption.index = round % 2 == 0 ? &index : NULL;
			interruption.calls_left = round / 2 * (2 * POOL_EXTENTS - 1) / 3;
			seal_begin(&pool);
			CHECK_OK(&pool, seal_sum_extents(&pool, interrupt_once));
			CHECK(interruption.calls_left < 0 && !seal_commit(&pool));
			CHECK(!seal_is_intact(pool_header(&pool)) && !seal_is_sound(pool_header(&pool)));
			CHECK_OK(&pool, pool_check_extents(&pool));
		}
		CHECK_ROSTER(roster_check(&roster, &index));
		pool_close(&pool);
	}
}

static bool
always(void)
{
	return true;
}

TEST(a_new_seal_never_covers_old_damage)
{
	Pool pool;
	PoolIndex index = {.pool = &pool};

	make_used_pool(subjects[0], &index, 1);
	seal_and_reopen(&pool);
	pool.base[pool_header(&pool)->sealed_size - 1] ^= 1;
	seal_begin(&pool);
	CHECK(seal_sum_extents(&pool, always) == POOL_DAMAGED);
	pool_close(&pool);
}

/* The sums are of extents of several pages, and the last extents are empty. */
TEST(a_large_pool_is_checked_to_its_last_byte_by_a_process_that_opened_it_small)
{
	PoolOffset offset;
	Pool early;
	Pool pool;

	test_pool_create(&pool, "pool", 0);
	CHECK_OK(&early, pool_open(&early, test_host(1), pool.tag, "pool"));
	while (pool_header(&pool)->space.used < 5 << 20)
		CHECK_OK(&pool, pool_allocate(&pool, 7 << 10, &offset));
	test_seal(&pool);
	for (int round = 0; round < 20; round++)
	{
		uint64_t sealed = pool_header(&pool)->sealed_size;

		test_open_seal(&early);
		CHECK_OK(&early, pool_check_extents(&early));
		offset = sealed - 1 - (round == 0 ? 0 : random_below(sealed - POOL_HEADER_SIZE));
		pool.base[offset] ^= 1;
		test_open_seal(&early);
		CHECK(pool_at(&early, offset, 1) == NULL && pool_check_extents(&early) == POOL_DAMAGED);
		pool.base[offset] ^= 1;
	}
	pool_close(&early);
	pool_close(&pool);
}
