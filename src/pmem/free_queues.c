/*
 * Adds blocks to the queues of freed blocks, and joins neighbours.  See free_queues.h.
 */
#include "pmem/free_queues.h"

#include <stdlib.h>

PoolStatus
free_queues_add(Pool *pool, uint32_t unit, int size_class, uint32_t freed_at)
{
	FreeQueue *queue = queue_of(pool, size_class);
	PoolBlock *block = pool_at(pool, (PoolOffset) unit * POOL_UNIT, sizeof(PoolBlock));
	PoolBlock *tail;

	CORE_ASSERT(size_class >= 0 && size_class < POOL_SIZE_CLASSES);
	if (block == NULL)
		return pool_failure(pool);
	*block = (PoolBlock){.freed_at = freed_at};
	if (queue->length == 0)
		queue->head = queue->tail = unit;
	else if ((tail = block_at(pool, queue->tail, size_class)) != NULL)
		tail->next = queue->tail = unit;
	else if (pool_failure(pool) == POOL_SYSTEM_ERROR)
	{
		/*
		 * The tail lies in growth that this process cannot map.  The caller has already committed
		 * the block's unlinking and cannot take that back, so we add the block at the head.
		 */
		block->next = queue->head;
		queue->head = unit;
	}
	else
		return pool_failure(pool);
	queue->length++;
	return POOL_OK;
}

PoolStatus
free_queues_add_units(Pool *pool, uint64_t unit, uint64_t units, uint32_t freed_at)
{
	while (units > 0)
	{
		int size_class = class_holding(units * POOL_UNIT);

		if (class_units(size_class) > units)
			size_class--;
		POOL_TRY(free_queues_add(pool, (uint32_t) unit, size_class, freed_at));
		unit += class_units(size_class);
		units -= class_units(size_class);
	}
	return POOL_OK;
}

/* Takes the blocks that are past the horizon out of a queue, and marks them. */
static PoolStatus
take_out_reusable(PoolMarks *taken, int size_class)
{
	Pool *pool = taken->pool;
	FreeQueue old = *queue_of(pool, size_class);

	*queue_of(pool, size_class) = (FreeQueue){0};
	if (old.length > taken->units)
		return pool_fail(pool, POOL_DAMAGED, "a free list is longer than the pool");
	for (uint32_t unit = old.head; old.length > 0; old.length--)
	{
		const PoolBlock *stored = block_at(pool, unit, size_class);
		PoolBlock block;

		if (stored == NULL)
			return pool_failure(pool);
		block = *stored;
		POOL_TRY(is_past_horizon(pool, block.freed_at)
					 ? marks_add(taken, (PoolOffset) unit * POOL_UNIT, class_bytes(size_class))
					 : free_queues_add(pool, unit, size_class, block.freed_at));
		unit = block.next;
	}
	return POOL_OK;
}

/* What touches the frontier goes back behind it, where it adjoins the file's unused end. */
static PoolStatus
put_back_joined(const PoolMarks *taken)
{
	PoolSpace *space = &pool_header(taken->pool)->space;
	uint64_t frontier = space->used / POOL_UNIT;
	uint32_t freed_at = (uint32_t) taken->pool->horizon - 1;
	uint64_t first = 0;

	for (uint64_t unit = 0; unit < frontier; unit++)
	{
		if (marks_include(taken, unit))
			continue;
		POOL_TRY(free_queues_add_units(taken->pool, first, unit - first, freed_at));
		first = unit + 1;
	}
	space->used = first * POOL_UNIT;
	return POOL_OK;
}

static uint64_t
space_digest(const Pool *pool)
{
	const PoolSpace *space = &pool_header(pool)->space;

	return mix_bytes(space->used, space->queues, sizeof(space->queues));
}

PoolStatus
free_queues_join(Pool *pool)
{
	bool some_wait = false;
	PoolStatus status = POOL_OK;
	PoolMarks taken = {.pool = pool};

	CORE_ASSERT(pool_holds_lock(pool, POOL_LOCK_SPACE, 0));
	if (pool->joined_space == space_digest(pool))
		return POOL_OK;

	/*
	 * Only damage can stop the work once the whole pool is mapped.  The bitmap does not come from
	 * PoolHost.allocate(), because callers of pool_allocate() count on it not to longjmp.
	 */
	POOL_TRY(pool_map_growth(pool));
	taken.units = pool->mapped / POOL_UNIT;
	taken.bits = calloc(1, marks_size(taken.units));
	if (taken.bits == NULL)
		return pool_fail(pool, POOL_SYSTEM_ERROR, "could not join the free blocks of a pool");
	for (int size_class = 0; size_class < POOL_SIZE_CLASSES && status == POOL_OK; size_class++)
	{
		status = take_out_reusable(&taken, size_class);
		some_wait |= queue_of(pool, size_class)->length > 0;
	}
	if (status == POOL_OK)
		status = put_back_joined(&taken);
	pool->joined_space = status == POOL_OK && !some_wait ? space_digest(pool) : 0;
	free(taken.bits);
	return status;
}
