/*
 * Hands out a pool's blocks to the structures, and takes them back.  See alloc.h.
 *
 * A block comes from a queue of freed blocks if one there has outlived its readers.  Otherwise it
 * comes from the frontier, PoolSpace.used, past which the file has not been handed out.  All of
 * this happens under POOL_LOCK_SPACE, which is the last in the lock order, so a structure may
 * allocate while it holds any other lock.
 */
#include "pmem/alloc.h"

#include <inttypes.h>

#include "pmem/free_queues.h"

/* epoch_horizon() reads a cache line of every process, so let this much pile up in a queue first.
 */
#define UNITS_WORTH_A_POLL 32

/* The spare room is a share of a small pool, and in a large one enough for eight b3tree pages. */
#define SPARE_SHARE 2
#define USUAL_SPARE (64U << 10)

uint64_t
pool_spare_size(const Pool *pool)
{
	uint64_t used = pool_header(pool)->space.used;
	uint64_t size = pool_header(pool)->space.size;

	/* The share must not go on rising in a full pool, or it would swallow what sweeps free. */
	uint64_t share = used / SPARE_SHARE < size / (SPARE_SHARE + 1) ? used / SPARE_SHARE
																   : size / (SPARE_SHARE + 1);
	uint64_t most = pool->spare_asked > USUAL_SPARE ? pool->spare_asked : USUAL_SPARE;

	/* A table may have thousands of nearly empty partitions, where VACUUM could free nothing. */
	if (used <= POOL_INITIAL_SIZE)
		return 0;
	return share < most ? share : most;
}

PoolStatus
pool_check_frontier(Pool *pool)
{
	const PoolSpace *space = &pool_header(pool)->space;

	if (space->used % POOL_UNIT != 0 || space->used > space->size)
		return pool_fail(pool, POOL_DAMAGED, "the allocator's frontier is out of place");
	return POOL_OK;
}

static uint64_t
room_at_frontier(const Pool *pool)
{
	return pool_header(pool)->space.size - pool_header(pool)->space.used;
}

/* Are so many bytes free, counting only what could be cut into blocks of a class? */
static bool
has_free(const Pool *pool, int wanted, uint64_t bytes)
{
	uint64_t found = room_at_frontier(pool);

	for (int size_class = wanted; size_class < POOL_SIZE_CLASSES && found < bytes; size_class++)
		if (queue_of(pool, size_class)->length > 0)
			found += class_units(size_class) / class_units(wanted) * class_bytes(wanted) *
					 queue_of(pool, size_class)->length;
	return found >= bytes;
}

uint64_t
pool_room(Pool *pool)
{
	uint64_t room = pool_growth_left(pool);
	uint64_t spare;

	pool_lock(pool, POOL_LOCK_SPACE, 0);
	room += room_at_frontier(pool);
	for (int size_class = 0; size_class < POOL_SIZE_CLASSES; size_class++)
		room += class_bytes(size_class) * queue_of(pool, size_class)->length;
	spare = pool_spare_size(pool);
	pool_unlock(pool, POOL_LOCK_SPACE, 0);
	return room > spare ? room - spare : 0;
}

PoolStatus
pool_keep_free(Pool *pool, uint64_t size, uint64_t kept)
{
	PoolStatus status;

	pool_lock(pool, POOL_LOCK_SPACE, 0);
	status = has_free(pool, 0, size + kept) ? POOL_OK : pool_extend(pool, size);
	pool_unlock(pool, POOL_LOCK_SPACE, 0);
	return status;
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

/* Cuts the block from the smallest freed one that holds it.  Leaves *offset zero if none does. */
static PoolStatus
take_freed(Pool *pool, int wanted, PoolOffset *offset)
{
	uint32_t units = class_units(wanted);

	for (int size_class = wanted; size_class < POOL_SIZE_CLASSES; size_class++)
	{
		FreeQueue *queue = queue_of(pool, size_class);
		uint32_t unit = queue->head;
		PoolBlock *head;

		if (queue->length == 0)
			continue;
		head = block_at(pool, unit, size_class);
		if (head == NULL)
			return pool_failure(pool);
		if (head->next == BLOCK_IS_TAKEN)
			return pool_fail(pool, POOL_DAMAGED, "a free list leads to a block that is in use");
		if (!head_is_reusable(pool, size_class, head))
			continue;
		queue->head = head->next;
		queue->length--;
		head->next = BLOCK_IS_TAKEN;
		*offset = (PoolOffset) unit * POOL_UNIT;
		return free_queues_add_units(pool, (uint64_t) unit + units, class_units(size_class) - units,
									 head->freed_at);
	}
	return POOL_OK;
}

static PoolStatus
take_at_frontier(Pool *pool, uint64_t size, PoolOffset *offset)
{
	uint64_t used = pool_header(pool)->space.used;
	PoolBlock *block;

	/* First, since pool_at() may touch the range to split its folio. */
	POOL_TRY(pool_map_growth(pool));
	pool_prepare_fresh(pool, used, size);
	block = pool_at(pool, used, size);
	if (block == NULL)
		return pool_failure(pool);
	block->next = BLOCK_IS_TAKEN;
	pool_header(pool)->space.used = used + size;
	*offset = used;
	return POOL_OK;
}

/* Leaves *offset zero if there is no such block, or if less than "kept" would remain free. */
static PoolStatus
take_any(Pool *pool, int wanted, uint64_t kept, PoolOffset *offset)
{
	if (!has_free(pool, wanted, class_bytes(wanted) + kept))
		return POOL_OK;
	POOL_TRY(take_freed(pool, wanted, offset));
	if (*offset != 0 || room_at_frontier(pool) < class_bytes(wanted))
		return POOL_OK;
	return take_at_frontier(pool, class_bytes(wanted), offset);
}

/*
 * The file could not grow, so try what is otherwise too slow: ask every process for its epoch, and
 * join free blocks.  If that does not help, Pool.fault still says why the file could not grow.
 */
static PoolStatus
take_without_growing(Pool *pool, int wanted, uint64_t kept, PoolOffset *offset)
{
	pool->horizon = epoch_horizon(pool->host->epochs, pool->tag);
	POOL_TRY(take_any(pool, wanted, kept, offset));
	if (*offset == 0 && has_free(pool, 0, class_bytes(wanted) + kept))
	{
		POOL_TRY(free_queues_join(pool));
		POOL_TRY(take_any(pool, wanted, kept, offset));
	}
	return *offset != 0 ? POOL_OK : POOL_SYSTEM_ERROR;
}

static PoolStatus
allocate_locked(Pool *pool, int wanted, BlockPurpose purpose, PoolOffset *offset)
{
	uint64_t size = class_bytes(wanted);
	uint64_t spare = pool_spare_size(pool);
	PoolStatus status;

	CORE_ASSERT(pool_holds_lock(pool, POOL_LOCK_SPACE, 0));
	CORE_ASSERT(*offset == 0);
	POOL_TRY(pool_check_frontier(pool));
	if (room_at_frontier(pool) >= spare || has_free(pool, wanted, size + spare))
		POOL_TRY(take_freed(pool, wanted, offset));
	if (*offset != 0)
		return POOL_OK;
	status = pool_reserve(pool, pool_header(pool)->space.used + size + spare);
	if (status == POOL_OK)
		return take_at_frontier(pool, size, offset);
	if (status != POOL_SYSTEM_ERROR || purpose == BLOCK_OPTIONAL)
		return status;
	return take_without_growing(pool, wanted, purpose == BLOCK_REPLACES ? 0 : spare, offset);
}

PoolStatus
pool_allocate_for(Pool *pool, BlockPurpose purpose, uint64_t size, PoolOffset *offset)
{
	PoolOffset taken = 0;
	PoolStatus status;

	if (size > POOL_MAX_BLOCK)
		return pool_fail(pool, POOL_REJECTED, "a block of %" PRIu64 " bytes is too large", size);
	pool_lock(pool, POOL_LOCK_SPACE, 0);
	status = allocate_locked(pool, class_holding(size), purpose, &taken);
	pool_unlock(pool, POOL_LOCK_SPACE, 0);
	*offset = taken;
	return status;
}

/* A reader that entered its epoch after this tick cannot find the block: it is already unlinked. */
PoolStatus
pool_free(Pool *pool, PoolOffset offset, uint64_t size)
{
	PoolStatus status;

	pool_lock(pool, POOL_LOCK_SPACE, 0);
	status = free_queues_add(pool, (uint32_t) (offset / POOL_UNIT), class_holding(size),
							 (uint32_t) epoch_tick(pool->host->epochs));
	pool_unlock(pool, POOL_LOCK_SPACE, 0);
	return status;
}
