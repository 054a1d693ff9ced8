/*
 * The set of blocks that a walk over a pool has met.  Recovery frees all that is not in it, and the
 * verifiers check it against the free queues.  The interface is in alloc.h.
 */
#include <inttypes.h>
#include <string.h>

#include "pmem/free_queues.h"

#define HEADER_UNITS (POOL_HEADER_SIZE / POOL_UNIT)

void
marks_begin(PoolMarks *marks, Pool *pool)
{
	uint64_t claimed = pool_header(pool)->space.size;

	/*
	 * The marks must cover the growth that this process fails to map, or marks_add() would report a
	 * block there as damage.  Whoever follows an offset into it meets the failure again.
	 */
	bool is_out_of_reach = pool_map_growth(pool) == POOL_SYSTEM_ERROR && claimed <= POOL_MAX_SIZE;

	marks->pool = pool;
	marks->units = (is_out_of_reach ? claimed : pool->mapped) / POOL_UNIT;
	marks->bits = pool->host->allocate(marks_size(marks->units));
	memset(marks->bits, 0, marks_size(marks->units));
}

void
marks_end(PoolMarks *marks)
{
	marks->pool->host->release(marks->bits);
}

PoolStatus
marks_add(PoolMarks *marks, PoolOffset offset, uint64_t size)
{
	uint64_t first = offset / POOL_UNIT;
	uint64_t end = first + class_units(class_holding(size));

	if (offset % POOL_UNIT != 0 || offset < POOL_HEADER_SIZE || size > POOL_MAX_BLOCK ||
		end > marks->units)
		return pool_fail(marks->pool, POOL_DAMAGED, "block %" PRIu64 " lies outside the pool",
						 offset);
	for (uint64_t unit = first; unit < end; unit++)
	{
		if (marks_include(marks, unit))
			return pool_fail(marks->pool, POOL_DAMAGED, "block %" PRIu64 " is in use twice",
							 offset);
		marks->bits[unit / MARKS_PER_WORD] |= UINT64_C(1) << (unit % MARKS_PER_WORD);
	}
	return POOL_OK;
}

PoolStatus
marks_free_the_rest(PoolMarks *marks)
{
	Pool *pool = marks->pool;
	uint32_t tick = (uint32_t) epoch_tick(pool->host->epochs);
	uint64_t gap = HEADER_UNITS;
	PoolSpace *space;

	/* Fail now if at all, while the queues are still whole. */
	if (marks->units > pool->mapped / POOL_UNIT)
		POOL_TRY(pool_map_growth(pool));
	space = &pool_header(pool)->space;
	memset(space->queues, 0, sizeof(space->queues));
	for (uint64_t unit = gap; unit < marks->units; unit++)
	{
		if (!marks_include(marks, unit))
			continue;
		POOL_TRY(free_queues_add_units(pool, gap, unit - gap, tick));
		gap = unit + 1;
	}
	space->used = gap * POOL_UNIT;

	/*
	 * PoolSpace.size is never flushed, so a power cut can leave an old one.  The file's length is
	 * durable, and posix_fallocate() lengthens a file only by blocks that it has allocated.
	 */
	if (space->size < space->used || space->size % POOL_HEADER_SIZE != 0)
		space->size = pool->mapped;
	return POOL_OK;
}

static PoolStatus
mark_queue(PoolMarks *marks, int size_class)
{
	FreeQueue queue = *queue_of(marks->pool, size_class);
	uint32_t unit = queue.head;

	for (uint32_t i = 1; i <= queue.length; i++)
	{
		const PoolBlock *block;

		POOL_TRY(marks_add(marks, (PoolOffset) unit * POOL_UNIT, class_bytes(size_class)));
		if (i == queue.length && unit != queue.tail)
			return pool_fail(marks->pool, POOL_DAMAGED, "a free list does not end at its tail");
		block = block_at(marks->pool, unit, size_class);
		if (block == NULL)
			return pool_failure(marks->pool);
		if (block->next == BLOCK_IS_TAKEN)
			return pool_fail(marks->pool, POOL_DAMAGED,
							 "a free list leads to a block that is in use");
		unit = block->next;
	}
	return POOL_OK;
}

PoolStatus
marks_check_free_space(PoolMarks *marks, uint64_t *leaked)
{
	uint64_t frontier = pool_header(marks->pool)->space.used / POOL_UNIT;

	POOL_TRY(pool_check_frontier(marks->pool));
	for (int size_class = 0; size_class < POOL_SIZE_CLASSES; size_class++)
		POOL_TRY(mark_queue(marks, size_class));
	*leaked = 0;
	for (uint64_t unit = HEADER_UNITS; unit < marks->units; unit++)
	{
		if (unit >= frontier && marks_include(marks, unit))
			return pool_fail(marks->pool, POOL_DAMAGED,
							 "block %" PRIu64 " lies past the allocator's frontier",
							 unit * POOL_UNIT);
		if (unit < frontier && !marks_include(marks, unit))
			*leaked += POOL_UNIT;
	}
	return POOL_OK;
}
