/*
 * What runs, nodes and root buffers have in common as blocks of the pool.
 */
#ifndef PMACCEL_WBTREE_BLOCKS_H
#define PMACCEL_WBTREE_BLOCKS_H

#include "index/wbtree/wbtree.h"

/* The pool's roots, each of which is a block's unit. */
enum
{
	WB_ROOT_TOP,   /* the top node */
	WB_ROOT_BUFFER /* the newest root buffer; zero until the first insert */
};

static inline const WbShape *
wb_shape(const PoolIndex *index)
{
	return index->shape;
}

static inline PoolOffset
wb_offset(uint32_t unit)
{
	return (PoolOffset) unit * POOL_UNIT;
}

/* Allocates a block, and gives its address as pool_at() does. */
static inline void *
wb_take_block(Pool *pool, BlockPurpose purpose, uint64_t size, uint32_t *unit)
{
	PoolOffset offset;

	if (pool_allocate_for(pool, purpose, size, &offset) != POOL_OK)
		return NULL;
	*unit = (uint32_t) (offset / POOL_UNIT);

	/* The first store to each page reads it, if the block is an old one that has left memory. */
	if (size > POOL_UNIT)
		pool_fetch(pool, offset, size);
	return pool_at(pool, offset, size);
}

/* Copies a private image into a block, but for the PoolBlock that both begin with. */
static inline void
wb_fill_block(void *block, const void *image, size_t size)
{
	memcpy((PoolBlock *) block + 1, (const PoolBlock *) image + 1, size - sizeof(PoolBlock));
}

#endif
