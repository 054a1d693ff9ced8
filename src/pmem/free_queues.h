/*
 * The sizes that blocks come in, and the queue of freed blocks of each.  Private to src/pmem:
 * alloc.c takes blocks from the queues and adds to them, and marks.c fills and checks them.
 *
 * The queues change under POOL_LOCK_SPACE, or in recovery.  They are first in, first out, so the
 * head is the block most likely to have outlived its readers.
 */
#ifndef PMACCEL_FREE_QUEUES_H
#define PMACCEL_FREE_QUEUES_H

#include "pmem/alloc.h"

/* The first classes hold 1 to 8 units.  The later ones hold 10, 12, 14, 16, 20, 24, and so on. */
#define EXACT_CLASSES 8
#define CLASSES_PER_DOUBLING 4

/*
 * PoolBlock.next of a block that has been handed out; no unit has this number.  If damage leads a
 * queue to such a block, we notice before its owner's contents are overwritten.
 */
#define BLOCK_IS_TAKEN UINT32_MAX

static inline uint32_t
class_units(int size_class)
{
	unsigned step = (unsigned) (size_class - (EXACT_CLASSES - 1));

	if (size_class < EXACT_CLASSES)
		return (uint32_t) size_class + 1;
	return (CLASSES_PER_DOUBLING + step % CLASSES_PER_DOUBLING) * 2 *
		   (1U << step / CLASSES_PER_DOUBLING % 32);
}

static inline uint64_t
class_bytes(int size_class)
{
	return (uint64_t) class_units(size_class) * POOL_UNIT;
}

/* The smallest class whose blocks hold so many bytes, or else the largest class. */
static inline int
class_holding(uint64_t size)
{
	int size_class = 0;

	while (size_class < POOL_SIZE_CLASSES - 1 && class_bytes(size_class) < size)
		size_class++;
	return size_class;
}

static inline FreeQueue *
queue_of(const Pool *pool, int size_class)
{
	return &pool_header(pool)->space.queues[size_class];
}

/* As pool_at(). */
static inline PoolBlock *
block_at(Pool *pool, uint32_t unit, int size_class)
{
	return pool_at(pool, (PoolOffset) unit * POOL_UNIT, class_bytes(size_class));
}

/*
 * Had every reader of a block left it when we last computed Pool.horizon?
 *
 * Only the ticks from the horizon up to now can have readers.  PoolBlock.freed_at has just 32 bits,
 * and may date from an earlier run of the server.  If it falls in that range by chance, the block
 * merely waits longer.
 */
static inline bool
is_past_horizon(const Pool *pool, uint32_t freed_at)
{
	uint64_t now = atomic_load(&pool->host->epochs->clock);

	return (uint32_t) (freed_at - (uint32_t) pool->horizon) >= now - pool->horizon;
}

/* Adds a block.  If this process has its first bytes mapped, only damage can make this fail. */
extern PoolStatus free_queues_add(Pool *pool, uint32_t unit, int size_class, uint32_t freed_at);

/* Adds consecutive units, cut into the largest blocks that they hold. */
extern PoolStatus free_queues_add_units(Pool *pool, uint64_t unit, uint64_t units,
										uint32_t freed_at);

/*
 * Joins the adjacent free blocks that are past Pool.horizon.  This visits every free block, so the
 * allocator does it only when the file cannot grow.  If this process has joined them all, and the
 * queues have not changed since, it returns at once.
 */
extern PoolStatus free_queues_join(Pool *pool);

#endif
