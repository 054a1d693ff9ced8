/*
 * The allocator.  It writes nothing durable: a block belongs to a structure from the moment a
 * committed link leads to it, and recovery frees every block that none does.
 */
#ifndef PMACCEL_ALLOC_H
#define PMACCEL_ALLOC_H

#include "pmem/pool.h"

#define POOL_MAX_BLOCK (UINT64_C(1) << 30)

/*
 * Every block starts with this, and its owner leaves it alone: it is written while late readers
 * may still be looking at the rest.
 */
typedef struct PoolBlock
{
	uint32_t next;
	uint32_t freed_at;
} PoolBlock;

STORED_SIZE(PoolBlock, 8);

/*
 * Gives a mapped block of unspecified contents, aligned to POOL_UNIT.  It takes whole units, and
 * up to a quarter more than was asked for.
 */
extern PoolStatus pool_allocate(Pool *pool, uint64_t size, PoolOffset *offset);

/* Frees a block once its unlinking is durable.  Readers may use it until their epochs end. */
extern PoolStatus pool_free(Pool *pool, PoolOffset offset, uint64_t size);

/* The set of blocks found in use by a walk over a pool that nobody is changing. */
typedef struct PoolMarks
{
	Pool *pool;
	uint64_t units;
	uint64_t *bits;
} PoolMarks;

extern void marks_begin(PoolMarks *marks, Pool *pool);
extern void marks_end(PoolMarks *marks);

/* Fails if the block is outside the pool or overlaps a marked one, so a walk cannot cycle. */
extern PoolStatus marks_add(PoolMarks *marks, PoolOffset offset, uint64_t size);

/* For recovery: makes all that is unmarked the free space. */
extern PoolStatus marks_free_the_rest(PoolMarks *marks);

/* For verifiers: marks the free space too, and gives the bytes that are neither linked nor free. */
extern PoolStatus marks_check_free_space(PoolMarks *marks, uint64_t *leaked);

#endif
