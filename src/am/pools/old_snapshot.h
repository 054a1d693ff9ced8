/*
 * Support for old_snapshot_threshold, which PostgreSQL 15 and 16 have.
 *
 * Under that setting, pruning and VACUUM may remove a row that an expired snapshot can still see.
 * A scan with such a snapshot must then fail with "snapshot too old", and not just miss the row.
 * btree compares the LSN of each index page with the snapshot's.  A pool has no LSNs, so we keep
 * one for each pool in shared memory: that of the last time it may have lost entries.
 */
#ifndef PMACCEL_OLD_SNAPSHOT_H
#define PMACCEL_OLD_SNAPSHOT_H

#include "utils/snapshot.h"

#include "am/pools/method.h"

/* Call before scans can notice that the pool with this tag has lost entries of dead rows. */
extern void old_snapshot_note_removal(uint32 tag);

/*
 * Raises "snapshot too old" if the snapshot has expired, and since it was taken either the index
 * may have lost entries or the heap page of one of these rows has changed.  Call it after reading
 * the index, even if that found nothing.
 */
extern void old_snapshot_check(Relation index, Snapshot snapshot, const RowId *rows, uint32 count);

#endif
