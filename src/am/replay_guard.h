/*
 * Keeps an index-only scan on a standby from returning a row that replay has vacuumed away.
 *
 * The danger is the one in scan_hold.h, but replay waits for no hold.  So the scan makes sure of
 * each row itself.  VACUUM logs a CHUNK_RELEASE before it frees any TID.  If we find a row's page
 * all-visible, and after that find no release beyond those that the pool had applied when the scan
 * began, then the row is there and visible.  Any other row we look up in the table.
 */
#ifndef PMACCEL_REPLAY_GUARD_H
#define PMACCEL_REPLAY_GUARD_H

#include "access/relscan.h"

#include "am/pools/handle.h"

typedef struct ReplayGuard
{
	bool is_needed; /* the scan began on a pool that follows its log */
	uint64 releases;

	/* Pinned from the first row on.  Replay needs no cleanup lock on either. */
	Buffer metapage;
	Buffer visibility_map;
} ReplayGuard;

/* Call just after make_current(). */
static inline void
replay_guard_begin(ReplayGuard *guard, const IndexHandle *handle)
{
	*guard = (ReplayGuard){.is_needed = handle->mode == MODE_FOLLOWING,
						   .releases = handle->releases_followed};
}

/* How many releases the log has now.  It is read after any earlier look at the visibility map. */
extern uint64 replay_guard_releases(ReplayGuard *guard, Relation index);

/* For a scan that starts over: catches up with any new release, to spare it the table. */
extern void replay_guard_renew(ReplayGuard *guard, IndexHandle *handle, Relation index);

/* Does the scan's snapshot see this row? */
extern bool replay_guard_passes(ReplayGuard *guard, IndexScanDesc scan, RowId row);

static inline void
replay_guard_end(const ReplayGuard *guard)
{
	if (BufferIsValid(guard->metapage))
		ReleaseBuffer(guard->metapage);
	if (BufferIsValid(guard->visibility_map))
		ReleaseBuffer(guard->visibility_map);
}

#endif
