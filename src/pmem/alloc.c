/*
 * The allocator: a queue of freed blocks for each size class, and a frontier behind which the
 * file has been handed out.  Queues are first in, first out, so the head is the block most
 * likely to have outlived its readers.
 */
#include "pmem/alloc.h"

#include <inttypes.h>
#include <string.h>

#define EXACT_CLASSES 8
#define CLASSES_PER_DOUBLING 4

/* Asking every process for its epoch is slow, so let this much pile up in a queue first. */
#define UNITS_WORTH_A_POLL 32

static uint32_t
class_units(int size_class)
{
	unsigned step = (unsigned) (size_class - (EXACT_CLASSES - 1));

	if (size_class < EXACT_CLASSES)
		return (uint32_t) size_class + 1;
	return (CLASSES_PER_DOUBLING + step % CLASSES_PER_DOUBLING) * 2 *
		   (1U << step / CLASSES_PER_DOUBLING % 32);
}

static int
class_holding(uint64_t size)
{
	int size_class = 0;

	while (size_class < POOL_SIZE_CLASSES - 1 &&
		   (uint64_t) class_units(size_class) * POOL_UNIT < size)
		size_class++;
	return size_class;
}

static PoolBlock *
block_at(Pool *pool, uint32_t unit, int size_class)
{
	return pool_at(pool, (PoolOffset) unit * POOL_UNIT,
				   (uint64_t) class_units(size_class) * POOL_UNIT);
}

static FreeQueue *
queue_of(Pool *pool, int size_class)
{
	return &pool_header(pool)->space.queues[size_class];
}

static PoolStatus
enqueue(Pool *pool, uint32_t unit, int size_class, uint32_t freed_at)
{
	FreeQueue *queue = queue_of(pool, size_class);
	PoolBlock *block = block_at(pool, unit, size_class);

	if (block == NULL)
		return pool_failure(pool);
	*block = (PoolBlock){.freed_at = freed_at};
	if (queue->length == 0)
		queue->head = unit;
	else
	{
		PoolBlock *tail = block_at(pool, queue->tail, size_class);

		if (tail == NULL)
			return pool_failure(pool);
		tail->next = unit;
	}
	queue->tail = unit;
	queue->length++;
	return POOL_OK;
}

/* Cuts a run of units into the largest blocks that it holds. */
static PoolStatus
enqueue_run(Pool *pool, uint64_t unit, uint64_t units, uint32_t freed_at)
{
	while (units > 0)
	{
		int size_class = class_holding(units * POOL_UNIT);

		if (class_units(size_class) > units)
			size_class--;
		POOL_TRY(enqueue(pool, (uint32_t) unit, size_class, freed_at));
		unit += class_units(size_class);
		units -= class_units(size_class);
	}
	return POOL_OK;
}

/* Only ticks from the horizon up to now can have readers; a stale or wrapped one errs safely. */
static bool
is_past_horizon(const Pool *pool, uint32_t freed_at)
{
	uint64_t now = atomic_load(&pool->host->epochs->clock);

	return (uint32_t) (freed_at - (uint32_t) pool->horizon) >= now - pool->horizon;
}

static bool
head_is_reusable(Pool *pool, int size_class, const PoolBlock *head)
{
	if (is_past_horizon(pool, head->freed_at))
		return true;
	if ((uint64_t) queue_of(pool, size_class)->length * class_units(size_class) <
		UNITS_WORTH_A_POLL)
		return false;
	pool->horizon = epoch_horizon(pool->host->epochs, pool->tag);
	return is_past_horizon(pool, head->freed_at);
}

static PoolStatus
advance_frontier(Pool *pool, uint64_t size, PoolOffset *offset)
{
	uint64_t used = pool_header(pool)->space.used;

	if (used % POOL_UNIT != 0 || used > pool_header(pool)->space.size)
		return pool_fail(pool, POOL_DAMAGED, "the allocator's frontier is out of place");
	POOL_TRY(pool_reserve(pool, used + size));
	if (pool_at(pool, used, size) == NULL)
		return pool_failure(pool);
	pool_prepare_fresh(pool, used, size);
	pool_header(pool)->space.used = used + size;
	*offset = used;
	return POOL_OK;
}

static PoolStatus
allocate_locked(Pool *pool, int wanted, PoolOffset *offset)
{
	uint32_t units = class_units(wanted);

	for (int size_class = wanted; size_class < POOL_SIZE_CLASSES; size_class++)
	{
		FreeQueue *queue = queue_of(pool, size_class);
		uint32_t unit = queue->head;
		const PoolBlock *head;

		if (queue->length == 0)
			continue;
		head = block_at(pool, unit, size_class);
		if (head == NULL)
			return pool_failure(pool);
		if (!head_is_reusable(pool, size_class, head))
			continue;
		queue->head = head->next;
		queue->length--;
		*offset = (PoolOffset) unit * POOL_UNIT;
		return enqueue_run(pool, (uint64_t) unit + units, class_units(size_class) - units,
						   head->freed_at);
	}
	return advance_frontier(pool, (uint64_t) units * POOL_UNIT, offset);
}

PoolStatus
pool_allocate(Pool *pool, uint64_t size, PoolOffset *offset)
{
	PoolStatus status;

	if (size > POOL_MAX_BLOCK)
		return pool_fail(pool, POOL_REJECTED, "a block of %" PRIu64 " bytes is too large", size);
	pool_lock(pool, POOL_LOCK_SPACE, 0);
	status = allocate_locked(pool, class_holding(size), offset);
	pool_unlock(pool, POOL_LOCK_SPACE, 0);
	return status;
}

PoolStatus
pool_free(Pool *pool, PoolOffset offset, uint64_t size)
{
	PoolStatus status;

	pool_lock(pool, POOL_LOCK_SPACE, 0);
	status = enqueue(pool, (uint32_t) (offset / POOL_UNIT), class_holding(size),
					 (uint32_t) epoch_tick(pool->host->epochs));
	pool_unlock(pool, POOL_LOCK_SPACE, 0);
	return status;
}

void
marks_begin(PoolMarks *marks, Pool *pool)
{
	size_t bytes;

	/* Map all growth now.  If that fails, blocks in it are reported as outside the pool. */
	if (pool_header(pool)->space.size > pool->mapped)
		pool_at(pool, pool->mapped, 1);
	marks->pool = pool;
	marks->units = pool->mapped / POOL_UNIT;
	bytes = (marks->units / 64 + 1) * sizeof(uint64_t);
	marks->bits = memset(pool->host->allocate(bytes), 0, bytes);
}

void
marks_end(PoolMarks *marks)
{
	marks->pool->host->release(marks->bits);
}

static bool
is_marked(const PoolMarks *marks, uint64_t unit)
{
	return (marks->bits[unit / 64] >> (unit % 64)) & 1;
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
		if (is_marked(marks, unit))
			return pool_fail(marks->pool, POOL_DAMAGED, "block %" PRIu64 " is in use twice",
							 offset);
		marks->bits[unit / 64] |= UINT64_C(1) << (unit % 64);
	}
	return POOL_OK;
}

PoolStatus
marks_free_the_rest(PoolMarks *marks)
{
	Pool *pool = marks->pool;
	PoolSpace *space = &pool_header(pool)->space;
	uint32_t tick = (uint32_t) epoch_tick(pool->host->epochs);
	uint64_t gap = POOL_HEADER_SIZE / POOL_UNIT;

	memset(space->queues, 0, sizeof(space->queues));
	for (uint64_t unit = gap; unit < marks->units; unit++)
	{
		if (!is_marked(marks, unit))
			continue;
		POOL_TRY(enqueue_run(pool, gap, unit - gap, tick));
		gap = unit + 1;
	}
	space->used = gap * POOL_UNIT;

	/* The size on record may be stale, but blocks in use were allocated in the file system. */
	if (space->size < space->used || space->size % POOL_HEADER_SIZE != 0)
	{
		space->size = POOL_HEADER_SIZE;
		POOL_TRY(pool_reserve(pool, pool->mapped));
	}
	return POOL_OK;
}

static PoolStatus
mark_queue(PoolMarks *marks, int size_class)
{
	FreeQueue queue = *queue_of(marks->pool, size_class);
	uint32_t unit = queue.head;

	for (uint32_t i = 1; i <= queue.length; i++)
	{
		POOL_TRY(marks_add(marks, (PoolOffset) unit * POOL_UNIT,
						   (uint64_t) class_units(size_class) * POOL_UNIT));
		if (i == queue.length && unit != queue.tail)
			return pool_fail(marks->pool, POOL_DAMAGED, "a free list does not end at its tail");
		unit = block_at(marks->pool, unit, size_class)->next;
	}
	return POOL_OK;
}

PoolStatus
marks_check_free_space(PoolMarks *marks, uint64_t *leaked)
{
	const PoolSpace *space = &pool_header(marks->pool)->space;
	uint64_t frontier = space->used / POOL_UNIT;

	if (space->used % POOL_UNIT != 0 || space->used > space->size)
		return pool_fail(marks->pool, POOL_DAMAGED, "the allocator's frontier is out of place");
	for (int size_class = 0; size_class < POOL_SIZE_CLASSES; size_class++)
		POOL_TRY(mark_queue(marks, size_class));
	*leaked = 0;
	for (uint64_t unit = POOL_HEADER_SIZE / POOL_UNIT; unit < marks->units; unit++)
	{
		if (unit >= frontier && is_marked(marks, unit))
			return pool_fail(marks->pool, POOL_DAMAGED,
							 "block %" PRIu64 " lies past the allocator's frontier",
							 unit * POOL_UNIT);
		if (unit < frontier && !is_marked(marks, unit))
			*leaked += POOL_UNIT;
	}
	return POOL_OK;
}
