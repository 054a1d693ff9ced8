/*
 * Maps a pool's file.  See mapping.h.
 *
 * A mapping reaches past the end of the file, so most growth needs no new one, and the pages that
 * the process has touched stay in its page tables.  A pool costs a process one memory area, of the
 * 65,530 that vm.max_map_count allows by default, and no descriptor.
 */
#include "pmem/mapping.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "pmem/huge_pages.h"
#include "pmem/pool_file.h"

/* A mapping spans this many times the pool's size... */
#define HEADROOM_FACTOR 4

/* ...but its unused part takes at most this share of a limited address space. */
#define HEADROOM_LIMIT_SHARE 64

/* Unmapping takes time for each page that was touched.  So many bytes go unnoticed in one call. */
#define SHED_STEP (256U << 10)

struct Mapping
{
	char *base;
	uint64_t span;

	/* Once it is outgrown: */
	Mapping *older;
	uint64_t unshed; /* so many of its first bytes may still be in the page tables */
};

static uint64_t
span_with_headroom(uint64_t size)
{
	uint64_t headroom = size * (HEADROOM_FACTOR - 1);
	struct rlimit limit;

	if (getrlimit(RLIMIT_AS, &limit) == 0 && headroom > limit.rlim_cur / HEADROOM_LIMIT_SHARE)
		headroom = round_up_to_page(limit.rlim_cur / HEADROOM_LIMIT_SHARE);
	return size + headroom;
}

/*
 * The kernel grants MAP_SYNC only for persistent memory, so the first mapping tells the medium.
 * Only a refusal of that flag means an ordinary file.  If we concluded the same from ENOMEM, this
 * process would leave out the flushes that persistent memory needs.
 */
static void *
map_file(Pool *pool, int fd, uint64_t span)
{
	const int protection = PROT_READ | PROT_WRITE;

	if (pool->is_in_memory)
	{
		pool->medium = POOL_MEDIUM_FILE;
		return huge_pages_map(fd, span);
	}
	if (pool->mapping == NULL || pool->medium == POOL_MEDIUM_PMEM)
	{
		void *base = mmap(NULL, span, protection, MAP_SHARED_VALIDATE | MAP_SYNC, fd, 0);

		if (base != MAP_FAILED)
			pool->medium = POOL_MEDIUM_PMEM;
		if (base != MAP_FAILED || pool->mapping != NULL || (errno != EOPNOTSUPP && errno != EINVAL))
			return base;
		pool->medium = POOL_MEDIUM_FILE;
	}
	return mmap(NULL, span, protection, MAP_SHARED, fd, 0);
}

bool
mapping_spans(const Pool *pool, uint64_t size)
{
	return pool->mapping != NULL && size <= pool->mapping->span;
}

/* Address space may be short, so the next pool_leave() unmaps all that is outgrown. */
static PoolStatus
fail_to_map(Pool *pool)
{
	for (Mapping *old = pool->outgrown; old != NULL; old = old->older)
		old->unshed = 0;
	return pool_file_error(pool, "map");
}

PoolStatus
mapping_widen(Pool *pool, int fd, uint64_t size)
{
	Mapping *mapping;

	if (mapping_spans(pool, size))
		return POOL_OK;
	mapping = malloc(sizeof(Mapping));
	if (mapping == NULL)
		return fail_to_map(pool);
	*mapping = (Mapping){.span = span_with_headroom(size)};
	mapping->base = map_file(pool, fd, mapping->span);
	if (mapping->base == MAP_FAILED && errno == ENOMEM)
		mapping->base = map_file(pool, fd, mapping->span = size);
	if (mapping->base == MAP_FAILED)
	{
		PoolStatus status = fail_to_map(pool);

		free(mapping);
		return status;
	}
	if (pool->mapping != NULL)
	{
		pool->mapping->unshed = pool->mapped;
		pool->mapping->older = pool->outgrown;
		pool->outgrown = pool->mapping;
	}
	pool->mapping = mapping;
	pool->base = mapping->base;
	return POOL_OK;
}

static bool
mapping_contains(const Mapping *mapping, const void *address)
{
	return (uintptr_t) address - (uintptr_t) mapping->base < mapping->span;
}

bool
pool_contains(const Pool *pool, const void *address)
{
	for (const Mapping *old = pool->outgrown; old != NULL; old = old->older)
		if (mapping_contains(old, address))
			return true;
	return pool->mapping != NULL && mapping_contains(pool->mapping, address);
}

/*
 * For the whole span, or the kernel would cut the memory area in two.  The check of a sealed extent
 * reads all of it, and must not do so a page at a time.
 */
void
pool_read_narrowly(Pool *pool, bool is_on)
{
	if (pool->folios.is_needed && (!is_on || pool_header(pool)->live.unchecked == 0))
		(void) madvise(pool->base, pool->mapping->span, is_on ? MADV_RANDOM : MADV_NORMAL);
}

/* Unmaps the first of a list. */
static void
unmap_first(Mapping **list)
{
	Mapping *mapping = *list;

	*list = mapping->older;
	munmap(mapping->base, mapping->span);
	free(mapping);
}

void
pool_drop_outgrown(Pool *pool)
{
	while (pool->outgrown != NULL)
		unmap_first(&pool->outgrown);
}

/* Unmapped all at once, a large range would stall the one statement that happened to leave it. */
void
pool_shed_outgrown(Pool *pool)
{
	while (pool->outgrown != NULL && pool->outgrown->unshed <= SHED_STEP)
		unmap_first(&pool->outgrown);
	if (pool->outgrown == NULL)
		return;
	pool->outgrown->unshed -= SHED_STEP;
	(void) madvise(pool->outgrown->base + pool->outgrown->unshed, SHED_STEP, MADV_DONTNEED);
}

void
mapping_release(Pool *pool)
{
	pool_drop_outgrown(pool);
	if (pool->mapping != NULL)
		unmap_first(&pool->mapping);
	pool->flusher = NULL;
	pool->base = NULL;
	pool->mapped = 0;
	pool->reach = 0;
}
