/*
 * Finds and splits large folios; see folios.h.
 *
 * No system call does just that.  But madvise(MADV_COLD) on a part of a mapped folio splits it into
 * single pages first, and reads or writes nothing (mm/madvise.c).  The split unmaps all of those
 * pages, so a page fault on a neighbour shows that there was one.  The advice itself does no harm:
 * the caller uses the page next, which marks it as referenced again.
 */
#include "pmem/folios.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

#include "pmem/pool_file.h"

/* Read-ahead makes no large folio of fewer pages, so one try covers such a block. */
#define BLOCK_PAGES 4

/* Of a longer range, such as a directory, the caller uses little at a time. */
#define MOST_BLOCKS_OF_A_RANGE 4

/* A block that was just tried costs no system call, so this many count as one range. */
#define REPEATS_PER_RANGE 64

/* A range that was read in order has hardly any folios smaller than this. */
#define READ_RANGE_STEP (64U << 10)

/* A process counts its page faults once in so many steps.  So many mean that it meets new pages. */
#define STEPS_PER_COUNT 64
#define SUSPICIOUS_FAULTS 8

/* So many steps with a needless pool_fetch() cost about what one page fault from disk does. */
#define DISK_MEMORY (1024 / STEPS_PER_COUNT)

/* A glance would slow a connection that makes a single lookup, and so maps only a few folios. */
#define STEPS_BEFORE_GLANCE 2

/* After so long, another process's sighting is no reason to be wary. */
#define SIGHTING_SECONDS 60

static FaultCounts
count_faults(void)
{
	struct rusage usage = {0};

	(void) getrusage(RUSAGE_THREAD, &usage);
	return (FaultCounts){.all = usage.ru_minflt + usage.ru_majflt,
						 .from_disk = usage.ru_majflt,
						 .blocks_read = usage.ru_inblock};
}

/* Maps the page.  A writer may be changing it, but the value is not used. */
__attribute__((no_sanitize("thread"))) static void
touch(const char *page)
{
	(void) *(const volatile char *) page;
}

/* Returns whether the block was in a large folio, and is no longer. */
static bool
split_block(char *block, uint64_t page_size)
{
	long faults;

	touch(block);
	touch(block + page_size);
	faults = count_faults().all;
	if (madvise(block, page_size, MADV_COLD) != 0)
		return false;
	touch(block + page_size);
	faults = count_faults().all - faults;
	touch(block);
	return faults > 0;
}

/* Huge pages on tmpfs cost no writes, and make searches faster. */
void
folios_begin_watch(Pool *pool)
{
	pool->folios.is_needed = pool->medium == POOL_MEDIUM_FILE && !pool->is_in_memory;
	pool->folios.is_new = true;
	pool->folios.steps_left = STEPS_BEFORE_GLANCE;

	/* Until the first count, we must assume that the pool is not in memory. */
	pool->folios.disk_memory = pool->folios.is_needed;
}

void
folios_suspect(Pool *pool, uint32_t ranges)
{
	FolioWatch *watch = &pool->folios;

	if (!watch->is_needed || watch->wariness >= ranges)
		return;
	if (watch->wariness == 0)
		memset(watch->recent, UINT8_MAX, sizeof(watch->recent));
	watch->wariness = ranges;
	pool->reach = 0;
}

/*
 * Faults add up over several counts, since a walk in order takes few.  A writer takes one for each
 * page that it dirties, so only those of its faults matter that read the disk.
 */
static void
weigh_faults(Pool *pool)
{
	FolioWatch *watch = &pool->folios;
	FaultCounts now = count_faults();
	bool is_suspicious = now.from_disk != watch->faults.from_disk ||
						 (!watch->has_written && now.all - watch->faults.all >= SUSPICIOUS_FAULTS);

	if (now.from_disk != watch->faults.from_disk || now.blocks_read != watch->faults.blocks_read)
		watch->disk_memory = watch->is_needed ? DISK_MEMORY : 0;
	else if (watch->disk_memory > 0)
		watch->disk_memory--;
	watch->faults.blocks_read = now.blocks_read;
	if (is_suspicious)
		folios_suspect(pool, FOLIO_GLANCE);
	if (is_suspicious || watch->has_written)
		watch->faults = now;
	watch->has_written = false;
}

void
folios_reconsider(Pool *pool)
{
	FolioWatch *watch = &pool->folios;
	uint32_t sighting = pool_header(pool)->live.large_folio_seen;

	if (sighting != watch->sighting && (uint32_t) time(NULL) - sighting < SIGHTING_SECONDS)
		folios_suspect(pool, FOLIO_SEARCH);
	watch->sighting = sighting;
	if (watch->steps_left > 0)
		return;
	watch->steps_left = watch->is_needed ? STEPS_PER_COUNT : UINT32_MAX;
	if (watch->is_new)
		folios_suspect(pool, FOLIO_GLANCE);
	else
		weigh_faults(pool);
	watch->is_new = false;
}

static void
note_sighting(Pool *pool)
{
	_Atomic uint32_t *seen = &pool_header(pool)->live.large_folio_seen;

	pool->folios.wariness = FOLIO_SEARCH;
	pool->folios.sighting = (uint32_t) time(NULL);
	if (*seen != pool->folios.sighting)
		*seen = pool->folios.sighting;
}

void
folios_split_at(Pool *pool, uint64_t offset, uint64_t size)
{
	FolioWatch *watch = &pool->folios;
	uint64_t page_size = memory_page_size();
	uint64_t block_size = BLOCK_PAGES * page_size;
	uint64_t first = offset / block_size;
	bool is_new = false;

	for (uint64_t block = first;
		 block < first + MOST_BLOCKS_OF_A_RANGE && block * block_size < offset + size; block++)
	{
		uint32_t *recent = &watch->recent[block % FOLIO_MEMORY];

		if (*recent == (uint32_t) block || block * block_size + page_size >= pool->mapped)
			continue;
		*recent = (uint32_t) block;
		is_new = true;
		if (split_block(pool->base + block * block_size, page_size))
			note_sighting(pool);
	}

	/* Repeats must count for something, or a small pool would keep us wary for good. */
	if (is_new || ++watch->repeats % REPEATS_PER_RANGE == 0)
		watch->wariness--;
}

void
folios_split_read_range(const Pool *pool, uint64_t from, uint64_t to)
{
	uint64_t page_size = memory_page_size();

	for (from -= from % page_size; pool->folios.is_needed && from < to; from += READ_RANGE_STEP)
		(void) madvise(pool->base + from, page_size, MADV_COLD);
}
