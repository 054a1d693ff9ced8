/*
 * Drops the entries of dead rows from a pool before VACUUM comes.  The scan driver notes those that
 * the executor reports by kill_prior_tuple, and unique.c those that it meets itself.
 *
 * A drop is never logged.  The row may still be visible on a standby, and its deletion may yet be
 * undone: by a crash after an asynchronous commit, by pg_rewind or by point-in-time recovery.  In
 * all of those the pool is compared with the log or loaded from it, and so gets its entries back.
 * Only a pool in MODE_DIRECT ever lacks any, and only a seal with the metapage's token spares it
 * that comparison.  The record of that token follows the deletion's commit in WAL.
 *
 * A scan's note is of a copy, and VACUUM may since have given the TID to another row with the same
 * key.  So the scan enters the epoch, and drops only if no sweep has finished since it made the
 * copy.  VACUUM counts its sweep as finished, and then waits for all epochs before it frees a TID.
 */
#ifndef PMACCEL_DEAD_ENTRIES_H
#define PMACCEL_DEAD_ENTRIES_H

#include "access/relscan.h"

#include "am/pools/handle.h"

/* Enough for the longest vector. */
#define DEAD_BODY_ROOM 40960

typedef struct DeadEntries
{
	uint32 count;
	uint32 body_used;
	uint32 sweeps; /* sweeps_finished() from before the entries were copied */
	IndexEntry entries[MAX_DROPPED_AT_ONCE];
	uint64 bodies[DEAD_BODY_ROOM / sizeof(uint64)];
} DeadEntries;

/* Adds a copy of an entry, which shares the last one's body if it can, and drops the earlier ones
 * first if it does not go with them. */
extern void dead_entries_note(DeadEntries *dead, IndexHandle *handle, IndexScanDesc scan,
							  const IndexEntry *entry, uint32 sweeps);

/* Drops and forgets what was noted.  It waits for no heavyweight lock and no repair. */
extern void dead_entries_drop(DeadEntries *dead, IndexHandle *handle, IndexScanDesc scan);

/* For a writer that has found the entries in its present epoch. */
extern PoolStatus drop_in_epoch(IndexHandle *handle, Relation index, const IndexEntry *entries,
								uint32 count);

#endif
