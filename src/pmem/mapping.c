/*
 * Maps a pool's file through libpmem2.
 *
 * A small pool is mapped afresh whenever it has grown, so it costs one memory area and no spare
 * address space.  A large one would pay for that in page faults, so it gets a reservation a few
 * times its size, and growth is mapped into that.  No descriptor stays open.
 */
#include "pmem/mapping.h"

#include <errno.h>
#include <libpmem2.h>
#include <stdlib.h>
#include <sys/mman.h>

#define RESERVE_FROM_SIZE (4U << 20)
#define RESERVE_FACTOR 4

/* Growing by an eighth, a pool fills its reservation in twelve steps. */
#define MAX_PIECES 16

/* Unmapping takes time for each page that was touched.  So many bytes go unnoticed in one call. */
#define SHED_STEP (256U << 10)

struct Mapping
{
	Flusher flusher; /* libpmem2's, if it flushes by cache line; first, so that it can be cast */
	pmem2_flush_fn library_flush;
	pmem2_drain_fn library_drain;
	struct pmem2_vm_reservation *reservation;
	uint64_t reserved;
	struct pmem2_map *pieces[MAX_PIECES];
	int piece_count;
	Mapping *older;
	uint64_t unshed; /* once outgrown: so many of its first bytes may still be in page tables */
};

void
mapping_probe(Pool *pool, int fd)
{
	/* Asked of the kernel, because PMEM2_FORCE_GRANULARITY makes libpmem2 claim anything. */
	void *probe =
		mmap(NULL, POOL_HEADER_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED_VALIDATE | MAP_SYNC, fd, 0);
	struct pmem2_source *source;

	pool->medium = probe == MAP_FAILED ? POOL_MEDIUM_FILE : POOL_MEDIUM_PMEM;
	pool->unsafe_shutdowns = UINT64_MAX;
	if (probe == MAP_FAILED)
		return;
	munmap(probe, POOL_HEADER_SIZE);
	if (pmem2_source_from_fd(&source, fd) != 0)
		return;
	if (pmem2_source_device_usc(source, &pool->unsafe_shutdowns) != 0)
		pool->unsafe_shutdowns = UINT64_MAX;
	pmem2_source_delete(&source);
}

/* Returns libpmem2's error code. */
static int
map_piece(Mapping *mapping, int fd, uint64_t from, uint64_t to)
{
	struct pmem2_config *config = NULL;
	struct pmem2_source *source = NULL;
	int error = pmem2_config_new(&config);

	if (error == 0)
		error = pmem2_source_from_fd(&source, fd);
	if (error == 0)
		error = pmem2_config_set_required_store_granularity(config, PMEM2_GRANULARITY_PAGE);
	if (error == 0)
		error = pmem2_config_set_offset(config, from);
	if (error == 0)
		error = pmem2_config_set_length(config, to - from);
	if (error == 0 && mapping->reservation != NULL)
		error = pmem2_config_set_vm_reservation(config, mapping->reservation, from);
	if (error == 0)
		error = pmem2_map_new(&mapping->pieces[mapping->piece_count], config, source);
	if (error == 0)
		mapping->piece_count++;
	pmem2_source_delete(&source);
	pmem2_config_delete(&config);
	return error;
}

static void
mapping_free(Mapping *mapping)
{
	for (int i = 0; i < mapping->piece_count; i++)
		pmem2_map_delete(&mapping->pieces[i]);
	if (mapping->reservation != NULL)
		pmem2_vm_reservation_delete(&mapping->reservation);
	free(mapping);
}

static void
library_flush(const Flusher *self, const void *address, size_t size, const char *site)
{
	((const Mapping *) self)->library_flush(address, size);
}

static void
library_fence(const Flusher *self, const char *site)
{
	((const Mapping *) self)->library_drain();
}

static void
adopt_library_flusher(Mapping *mapping)
{
	struct pmem2_map *map = mapping->pieces[0];

	if (pmem2_map_get_store_granularity(map) != PMEM2_GRANULARITY_CACHE_LINE)
		return;
	mapping->library_flush = pmem2_get_flush_fn(map);
	mapping->library_drain = pmem2_get_drain_fn(map);
	mapping->flusher = (Flusher){library_flush, library_fence};
}

static PoolStatus
map_afresh(Pool *pool, int fd, uint64_t size)
{
	Mapping *mapping = calloc(1, sizeof(Mapping));
	Mapping *old = pool->mapping;
	int error;

	if (mapping == NULL)
		return pool_fail(pool, POOL_SYSTEM_ERROR, "could not map pool file \"%s\"", pool->path);
	if (size >= RESERVE_FROM_SIZE &&
		pmem2_vm_reservation_new(&mapping->reservation, NULL, size * RESERVE_FACTOR) == 0)
		mapping->reserved = size * RESERVE_FACTOR;
	error = map_piece(mapping, fd, 0, size);
	if (error != 0)
	{
		mapping_free(mapping);
		/* Codes above libpmem2's own are negated errno values. */
		errno = error > PMEM2_E_UNKNOWN ? -error : EIO;
		return pool_fail(pool, POOL_SYSTEM_ERROR, "could not map pool file \"%s\"", pool->path);
	}
	adopt_library_flusher(mapping);
	pool->mapping = mapping;
	pool->base = pmem2_map_get_address(mapping->pieces[0]);
	if (old != NULL)
		old->unshed = pool->mapped;
	pool->mapped = size;
	if (old != NULL)
	{
		if (pool->flusher == &old->flusher)
			pool_choose_flusher(pool, true);
		old->older = pool->outgrown;
		pool->outgrown = old;
	}
	return POOL_OK;
}

PoolStatus
mapping_extend(Pool *pool, int fd, uint64_t size)
{
	Mapping *mapping = pool->mapping;

	if (size <= pool->mapped)
		return POOL_OK;
	if (mapping == NULL || size > mapping->reserved || mapping->piece_count == MAX_PIECES ||
		map_piece(mapping, fd, pool->mapped, size) != 0)
		return map_afresh(pool, fd, size);
	pool->mapped = size;
	return POOL_OK;
}

void
pool_choose_flusher(Pool *pool, bool always)
{
	if (pool->medium == POOL_MEDIUM_FILE && !always)
		pool->flusher = NULL;
	else if (pool->mapping->flusher.flush != NULL)
		pool->flusher = &pool->mapping->flusher;
	else
		pool->flusher = &cpu_flusher;
}

static bool
mapping_contains(const Mapping *mapping, const void *address)
{
	for (int i = 0; i < mapping->piece_count; i++)
		if ((uintptr_t) address - (uintptr_t) pmem2_map_get_address(mapping->pieces[i]) <
			pmem2_map_get_size(mapping->pieces[i]))
			return true;
	return false;
}

bool
pool_contains(const Pool *pool, const void *address)
{
	for (const Mapping *old = pool->outgrown; old != NULL; old = old->older)
		if (mapping_contains(old, address))
			return true;
	return pool->mapping != NULL && mapping_contains(pool->mapping, address);
}

void
pool_drop_outgrown(Pool *pool)
{
	while (pool->outgrown != NULL)
	{
		Mapping *mapping = pool->outgrown;

		pool->outgrown = mapping->older;
		mapping_free(mapping);
	}
}

/* All at once, a large mapping would stall the one operation that happened to give it up. */
void
pool_shed_outgrown(Pool *pool)
{
	Mapping *mapping = pool->outgrown;

	if (mapping->unshed <= SHED_STEP)
	{
		pool->outgrown = mapping->older;
		mapping_free(mapping);
		return;
	}
	mapping->unshed -= SHED_STEP;
	(void) madvise((char *) pmem2_map_get_address(mapping->pieces[0]) + mapping->unshed, SHED_STEP,
				   MADV_DONTNEED);
}

void
mapping_release(Pool *pool)
{
	pool_drop_outgrown(pool);
	if (pool->mapping != NULL)
		mapping_free(pool->mapping);
	pool->mapping = NULL;
	pool->flusher = NULL;
	pool->base = NULL;
	pool->mapped = 0;
}
