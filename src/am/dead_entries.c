/*
 * Drops dead entries early; see dead_entries.h.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "am/dead_entries.h"
#include "am/log/metapage.h"
#include "am/pools/maintenance_lock.h"
#include "am/pools/old_snapshot.h"
#include "am/pools/trust.h"
#include "am/scan_hold.h"
#include "pmem/seal.h"

/*
 * After a power cut, the disk may show the old seal above changed pages.  A writer prevents such a
 * pool from being opened by moving the log's end.  We append nothing, so we change the token.
 */
static void
outdate_seal(IndexHandle *handle, Relation index)
{
	Buffer metapage = metapage_lock(index, BUFFER_LOCK_EXCLUSIVE);

	if (tokens_are_equal(pool_claims(&handle->pool)->token, metapage_state(metapage)->token))
		XLogSetAsyncXactLSN(trust_issue_token(&handle->pool, index, metapage));
	UnlockReleaseBuffer(metapage);
}

PoolStatus
drop_in_epoch(IndexHandle *handle, Relation index, const IndexEntry *entries, uint32 count)
{
	bool was_sealed = pool_header(&handle->pool)->seal != SEAL_BROKEN;

	Assert(handle_in_epoch(handle));
	if (handle->mode != MODE_DIRECT)
		return POOL_OK;
	handle_note_write(handle);
	if (was_sealed)
		outdate_seal(handle, index);
	old_snapshot_note_removal(handle->tag);
	return handle->method->ops->drop(&handle->index, entries, count);
}

static void
drop_if_current(const DeadEntries *dead, uint32 count, IndexHandle *handle, Relation index)
{
	bool drops_alone = handle->method->ops->drops_alone;
	PoolStatus status = POOL_OK;

	/* Our own process may have the maintenance lock for work that has called a user's function. */
	if (drops_alone && (maintenance_lock_is_held(index) || maintenance_is_reserved(index) ||
						!maintenance_try_lock(index)))
		return;
	if (handle_try_begin(handle, index))
	{
		if (sweeps_finished(handle) == dead->sweeps)
			status = drop_in_epoch(handle, index, dead->entries, count);
		handle_end_or_condemn(handle, index, status);
	}
	if (drops_alone)
		maintenance_unlock(index);
}

/*
 * pmaccel_check() relies on its lock on the table to keep writers from the pool, so we need a
 * writer's lock.  A comparison function may need an active snapshot, and a portal has none by the
 * time that it ends its scans.
 */
void
dead_entries_drop(DeadEntries *dead, IndexHandle *handle, IndexScanDesc scan)
{
	bool lacks_snapshot = !ActiveSnapshotSet() && IsMVCCSnapshot(scan->xs_snapshot);
	uint32 count = dead->count;

	dead->count = dead->body_used = 0;
	scan_hold_release();
	if (count == 0 || !ConditionalLockRelation(scan->heapRelation, RowExclusiveLock))
		return;
	if (lacks_snapshot)
		PushActiveSnapshot(scan->xs_snapshot);
	drop_if_current(dead, count, handle, scan->indexRelation);
	if (lacks_snapshot)
		PopActiveSnapshot();
	UnlockRelation(scan->heapRelation, RowExclusiveLock);
}

static bool
repeats_body(const DeadEntries *dead, const IndexEntry *entry)
{
	const IndexEntry *last = &dead->entries[Max(dead->count, 1) - 1];

	return dead->count > 0 && entry->size > 0 && last->size == entry->size &&
		   memcmp(last->body, entry->body, entry->size) == 0;
}

void
dead_entries_note(DeadEntries *dead, IndexHandle *handle, IndexScanDesc scan,
				  const IndexEntry *entry, uint32 sweeps)
{
	IndexEntry copy = *entry;

	Assert(entry->size % sizeof(uint64) == 0);
	if (entry->size > DEAD_BODY_ROOM)
		return;
	if (dead->count == MAX_DROPPED_AT_ONCE || (dead->count > 0 && dead->sweeps != sweeps) ||
		(dead->body_used + entry->size > DEAD_BODY_ROOM && !repeats_body(dead, entry)))
		dead_entries_drop(dead, handle, scan);
	if (repeats_body(dead, entry))
		copy.body = dead->entries[dead->count - 1].body;
	else if (entry->size > 0)
	{
		copy.body = memcpy((char *) dead->bodies + dead->body_used, entry->body, entry->size);
		dead->body_used += entry->size;
	}
	dead->sweeps = sweeps;
	dead->entries[dead->count++] = copy;
}
