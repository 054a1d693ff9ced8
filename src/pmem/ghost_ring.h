/*
 * The ghost ring.
 *
 * An entry is durable at once, but its row only when the host's log is flushed.  A crash between
 * the two leaves a ghost: an entry whose row never existed, and whose place in the table another
 * row will take.  So each entry is noted in a ring first, and a slot is overwritten only when the
 * log is durable past its row.  Recovery need then compare only the ring with the table.
 */
#ifndef PMACCEL_GHOST_RING_H
#define PMACCEL_GHOST_RING_H

#include "pmem/alloc.h"

typedef struct GhostSlot
{
	uint64_t row; /* zero in a slot never used */
	uint64_t fingerprint;
	uint64_t prefix; /* helps to find the entry */
} GhostSlot;

STORED_SIZE(GhostSlot, 24);

/*
 * Call before inserting the entry, whose own fence makes the slot durable in time.  "logged_at" is
 * where the row's log record ends.
 */
extern PoolStatus ghost_ring_note(Pool *pool, GhostSlot slot, uint64_t logged_at);

/* Marks the ring's block.  Gives its slots, in no order, unless "slots" is NULL. */
extern PoolStatus ghost_ring_read(PoolMarks *marks, const GhostSlot **slots, uint32_t *count);

/* Records that the pool now relies on the log up to a position that is durable. */
extern void ghost_ring_raise_watermark(Pool *pool, uint64_t position);

/*
 * Drops the ring.  There must be no writers and no ghosts.  The watermark, or else the pool's
 * token, must rely on the log past every row.
 */
extern PoolStatus ghost_ring_clear(Pool *pool);

#endif
