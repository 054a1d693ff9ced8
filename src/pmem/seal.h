/*
 * Seals: the checksums that let a pool at rest be used again without a walk over all its entries.
 *
 * A sealed pool is divided into POOL_EXTENTS extents, and its header has a checksum of each.  The
 * seal itself is one word, the checksum of the header.  A writer clears that word before it changes
 * anything, and waits for no sync.  So a power cut may leave the old seal on disk above changed
 * pages, and the extents' checksums then tell.
 *
 * Opening a sealed pool reads none of it.  pool_at() checks each extent before it first hands out
 * an address in it, and the host has pool_check_extents() do the rest in the background.
 */
#ifndef PMACCEL_SEAL_H
#define PMACCEL_SEAL_H

#include "pmem/pool.h"

/* Values of PoolHeader.seal that are no checksum. */
#define SEAL_BROKEN 0
#define SEAL_PENDING 1

/* Does the seal hold?  Nobody may be writing to the pool. */
extern bool seal_is_sound(const PoolHeader *header);

/* For a pool that is open: has it been sealed, and not written to since? */
static inline bool
seal_is_intact(const PoolHeader *header)
{
	return header->seal > SEAL_PENDING;
}

/* Call in the epoch, before any change to the pool. */
static inline void
seal_break(Pool *pool)
{
	_Atomic uint64_t *seal = &pool_header(pool)->seal;

	if (UNLIKELY(*seal != SEAL_BROKEN))
		*seal = SEAL_BROKEN;
}

/*
 * Sealing keeps no writer waiting; a writer makes it fail instead.  The steps are:
 *
 * 1. seal_begin().  Then wait for every epoch on the pool to end.  A writer that enters one later
 *    sees SEAL_PENDING and clears it, since both sides use sequentially consistent operations.
 * 2. seal_sum_extents(), and pool_sync().  The first checks any extent that is still unchecked, so
 *    that a new seal never covers old damage.  It breaks the seal if "goes_on" says no, and stops
 *    early once the seal is broken.
 * 3. Fill in PoolHeader.claims, and call seal_commit().  That returns false if the seal was broken.
 *
 * Only one process at a time may seal a pool.
 */
extern void seal_begin(Pool *pool);
extern PoolStatus seal_sum_extents(Pool *pool, bool (*goes_on)(void));
extern bool seal_commit(Pool *pool);

/*
 * Marks every extent of a pool with a sound seal as unchecked.  Call it after zeroing the live
 * area, and before any process follows an offset.
 */
extern void seal_open(Pool *pool);

/* For pool_at(): checks those extents of a mapped range that nobody has checked yet. */
extern PoolStatus seal_check_range(Pool *pool, PoolOffset offset, uint64_t size);

/* Checks all that are left.  It needs no epoch, and calls check_interrupts() between extents. */
extern PoolStatus pool_check_extents(Pool *pool);

#endif
