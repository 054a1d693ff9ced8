/*
 * Lengthens a pool's file for the allocator, and lets pool_at() catch up with what other processes
 * have added.
 *
 * The process that grows a pool allocates the disk blocks first, and raises PoolSpace.size last.  A
 * process that reads the size can therefore touch everything below it.  The size is atomic, and is
 * raised before any link to the new blocks is stored, so whoever has read such a link sees it.
 */
#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "pmem/disk_space.h"
#include "pmem/huge_pages.h"
#include "pmem/mapping.h"
#include "pmem/pool_file.h"
#include "pmem/seal.h"

/* A pool doubles up to this size, and then grows by a share of itself. */
#define DOUBLING_LIMIT (1U << 20)
#define GROWTH_SHARE 8

/* Growth beyond what is needed now takes at most this share of the disk's available space. */
#define AVAILABLE_SHARE 8

/* The kernel cuts one request short at its read-ahead size, which is this by default. */
#define PREPARE_STEP (128U << 10)

static void
note_size(Pool *pool, uint64_t size)
{
	CORE_ASSERT(mapping_spans(pool, size));
	pool->least_length = size;
	if (size > pool->mapped)
		pool->mapped = size;
}

static PoolStatus
widen_by_path(Pool *pool, uint64_t size)
{
	PoolStatus status;
	int fd;

	POOL_TRY(pool_file_reopen(pool, &fd));
	status = mapping_widen(pool, fd, size);
	close(fd);
	return status;
}

PoolStatus
pool_map_growth(Pool *pool)
{
	uint64_t size = pool_header(pool)->space.size;
	uint64_t length;

	if (size <= pool->mapped)
		return POOL_OK;
	POOL_TRY(pool_file_measure(pool, &length));
	if (size > length || size % memory_page_size() != 0)
		return pool_fail(pool, POOL_DAMAGED, "the pool file is shorter than its header says");
	if (!mapping_spans(pool, size))
		POOL_TRY(widen_by_path(pool, size));
	note_size(pool, size);
	return POOL_OK;
}

void *
pool_at_slowly(Pool *pool, PoolOffset offset, uint64_t size, bool splits_folios)
{
	if (offset < POOL_HEADER_SIZE ||
		(offset + size > pool->mapped && offset + size > pool_header(pool)->space.size))
	{
		pool_record_fault(pool, POOL_DAMAGED, "offset %" PRIu64 " lies outside the pool", offset);
		return NULL;
	}
	if (offset + size > pool->mapped && pool_map_growth(pool) != POOL_OK)
		return NULL;
	if (pool_header(pool)->live.unchecked > 0 && seal_check_range(pool, offset, size) != POOL_OK)
		return NULL;
	if (pool->folios.wariness > 0 && splits_folios)
		folios_split_at(pool, offset, size);
	else if (pool->folios.wariness == 0 && pool_header(pool)->live.unchecked == 0)
		pool->reach = pool->mapped;
	return pool->base + offset;
}

/* The size that would spare the next allocations a growth of their own. */
static uint64_t
ample_size(const Pool *pool, int fd, uint64_t old)
{
	uint64_t step = old < DOUBLING_LIMIT ? old : old / GROWTH_SHARE;
	uint64_t affordable = disk_space_available(fd) / AVAILABLE_SHARE;
	uint64_t size = round_up_to_page(old + (step < affordable ? step : affordable));

	if (pool->is_in_memory && old >= DOUBLING_LIMIT &&
		round_up_to_huge_page(size) - old <= affordable)
		size = round_up_to_huge_page(size);
	return size < POOL_MAX_SIZE ? size : POOL_MAX_SIZE;
}

/* Mapping comes first, so that a process that is out of address space takes no disk blocks. */
static PoolStatus
grow_to(Pool *pool, int fd, uint64_t size)
{
	CORE_ASSERT(size % memory_page_size() == 0 && size <= POOL_MAX_SIZE);
	POOL_TRY(mapping_widen(pool, fd, size));
	if (!disk_space_extend(fd, pool_header(pool)->space.size, size))
		return pool_file_error(pool, "extend");
	pool_header(pool)->space.size = size;
	note_size(pool, size);
	return POOL_OK;
}

static PoolStatus
lengthen(Pool *pool, uint64_t size, bool amply)
{
	uint64_t old = pool_header(pool)->space.size;
	uint64_t needed = round_up_to_page(size);
	PoolStatus status = POOL_OK;
	uint64_t ample;
	int fd;

	if (size <= old)
		return POOL_OK;
	if (needed > POOL_MAX_SIZE)
	{
		errno = EFBIG;
		return pool_file_error(pool, "extend");
	}
	POOL_TRY(pool_file_reopen(pool, &fd));
	ample = amply ? ample_size(pool, fd, old) : needed;
	if (ample <= needed || grow_to(pool, fd, ample) != POOL_OK)
		status = grow_to(pool, fd, needed);
	close(fd);
	return status;
}

PoolStatus
pool_reserve(Pool *pool, uint64_t size)
{
	return lengthen(pool, size, true);
}

PoolStatus
pool_extend(Pool *pool, uint64_t bytes)
{
	return lengthen(pool, pool_header(pool)->space.size + bytes, false);
}

uint64_t
pool_growth_left(Pool *pool)
{
	uint64_t size = pool_header(pool)->space.size;
	uint64_t most = POOL_MAX_SIZE;
	struct rlimit limit;
	uint64_t available;
	int fd;

	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < most)
		most = limit.rlim_cur;
	if (most <= size)
		return 0;

	/* If we cannot tell, the caller's attempt to grow will report why. */
	if (pool_file_reopen(pool, &fd) != POOL_OK)
		return most - size;
	available = disk_space_available(fd);
	close(fd);
	return available < most - size ? available : most - size;
}

bool
pool_is_out_of_space(const Pool *pool, PoolStatus status)
{
	return status == POOL_SYSTEM_ERROR &&
		   (pool->fault_errno == ENOSPC || pool->fault_errno == EDQUOT ||
			pool->fault_errno == EFBIG);
}

/*
 * Left to itself, the kernel answers a series of page faults with ever larger folios, and it
 * dirties and writes a folio whole.  A scattered insert would then pay for a large folio, in its
 * fault and in bytes written.  Pages that madvise() asks for beforehand come singly.
 */
void
pool_prepare_fresh(Pool *pool, PoolOffset offset, uint64_t size)
{
	if (pool->medium != POOL_MEDIUM_FILE || offset + size <= pool->prepared ||
		offset + size > pool->mapped)
		return;
	if (pool->is_in_memory)
	{
		huge_pages_prepare(pool, offset, size);
		return;
	}
	if (pool->prepared < offset)
		pool->prepared = offset - offset % PREPARE_STEP;
	while (pool->prepared < offset + size)
	{
		uint64_t left = pool->mapped - pool->prepared;
		uint64_t step = left < PREPARE_STEP ? left : PREPARE_STEP;

		(void) madvise(pool->base + pool->prepared, step, MADV_WILLNEED);
		pool->prepared += step;
	}
}

void
pool_fetch(Pool *pool, PoolOffset offset, uint64_t size)
{
	uint64_t end = offset + size;

	if (!pool->folios.is_needed || end > pool->mapped)
		return;
	for (offset -= offset % memory_page_size(); offset < end; offset += PREPARE_STEP)
		(void) madvise(pool->base + offset,
					   end - offset < PREPARE_STEP ? end - offset : PREPARE_STEP, MADV_WILLNEED);
}
