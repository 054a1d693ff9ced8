/*
 * The allocator, from which the structures get their blocks.
 *
 * It flushes nothing.  A block belongs to a structure from the moment a committed link leads to it,
 * and recovery frees every block that no link leads to.  So a crash between pool_allocate() and the
 * commit, or between an unlinking and pool_free(), leaks nothing.
 */
#ifndef PMACCEL_ALLOC_H
#define PMACCEL_ALLOC_H

#include "pmem/pool.h"

#define POOL_MAX_BLOCK (UINT64_C(1) << 30)

/*
 * Every block starts with this, and only the allocator touches it.  pool_free() writes it while
 * readers of an earlier epoch may still be looking at the rest of the block.
 */
typedef struct PoolBlock
{
	uint32_t next;
	uint32_t freed_at;
} PoolBlock;

STORED_SIZE(PoolBlock, 8);

/*
 * What a block is for, which decides what happens when the file cannot grow.
 *
 * The structures are copy-on-write, so a sweep needs new blocks before it can free old ones.  The
 * allocator therefore keeps pool_spare_size() bytes free.  Without them, a pool that inserts had
 * filled could never again use the room of its dead entries.
 */
typedef enum BlockPurpose
{
	BLOCK_ADDS,     /* makes the structure larger, so it must leave the spare room */
	BLOCK_REPLACES, /* takes the place of blocks that will be freed, so it may use the spare room */
	BLOCK_OPTIONAL  /* the caller can do without, so we make no effort to find it */
} BlockPurpose;

extern uint64_t pool_spare_size(const Pool *pool);

/*
 * For a structure whose sweeps need more spare room than is usual.  The request is not stored, so
 * each process makes it before it allocates.  The spare room stays within a third of the pool.
 */
static inline void
pool_ask_for_spare(Pool *pool, uint64_t bytes)
{
	if (bytes > pool->spare_asked)
		pool->spare_asked = bytes;
}

/* About how many more bytes BLOCK_ADDS could get, from free blocks and from the disk. */
extern uint64_t pool_room(Pool *pool);

/*
 * Call before allocating "size" bytes that must not come out of the last "kept" free ones.  If they
 * would, this lengthens the file by as much, or fails.
 */
extern PoolStatus pool_keep_free(Pool *pool, uint64_t size, uint64_t kept);

/*
 * Gives a mapped block of unspecified contents, aligned to POOL_UNIT.  It takes whole units, and
 * up to a quarter more than was asked for.  It never leaves by longjmp.
 */
extern PoolStatus pool_allocate_for(Pool *pool, BlockPurpose purpose, uint64_t size,
									PoolOffset *offset);

static inline PoolStatus
pool_allocate(Pool *pool, uint64_t size, PoolOffset *offset)
{
	return pool_allocate_for(pool, BLOCK_ADDS, size, offset);
}

/*
 * Frees a block once its unlinking is durable.  Readers may use it until their epochs end.  If the
 * caller has had a pointer to the block, only damage can make this fail.
 */
extern PoolStatus pool_free(Pool *pool, PoolOffset offset, uint64_t size);

/* Fails if PoolSpace.used is impossible. */
extern PoolStatus pool_check_frontier(Pool *pool);

/* The set of blocks found in use by a walk over a pool that nobody is changing. */
typedef struct PoolMarks
{
	Pool *pool;
	uint64_t units;
	uint64_t *bits;
} PoolMarks;

#define MARKS_PER_WORD 64

/* The bytes of PoolMarks.bits. */
static inline size_t
marks_size(uint64_t units)
{
	return (units / MARKS_PER_WORD + 1) * sizeof(uint64_t);
}

static inline bool
marks_include(const PoolMarks *marks, uint64_t unit)
{
	CORE_ASSERT(unit < marks->units);
	return (marks->bits[unit / MARKS_PER_WORD] >> (unit % MARKS_PER_WORD)) & 1;
}

extern void marks_begin(PoolMarks *marks, Pool *pool);
extern void marks_end(PoolMarks *marks);

/* Fails if the block is outside the pool or overlaps a marked one, so a walk cannot cycle. */
extern PoolStatus marks_add(PoolMarks *marks, PoolOffset offset, uint64_t size);

/* For recovery: makes all that is unmarked the free space. */
extern PoolStatus marks_free_the_rest(PoolMarks *marks);

/* For verifiers: marks the free space too, and gives the bytes that are neither linked nor free. */
extern PoolStatus marks_check_free_space(PoolMarks *marks, uint64_t *leaked);

#endif
