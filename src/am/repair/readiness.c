/*
 * The transitions between a pool's states.  Each is made under the index's maintenance lock.
 */
#include "postgres.h"

#include "am/pools/maintenance_lock.h"
#include "am/pools/metapage.h"
#include "am/pools/trust.h"
#include "am/repair/readiness.h"
#include "am/repair/repair.h"
#include "pmem/ghost_ring.h"

static void
require_repairable(IndexHandle *handle, Relation index, Verdict verdict)
{
	if (verdict == VERDICT_STANDBY)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot use index \"%s\" during recovery", RelationGetRelationName(index)),
				errdetail("It writes no WAL, so a standby cannot keep it up to date."),
				errhint("It is rebuilt when this server is promoted."));
	if (!handle->name.temporary)
		pool_directory_require();
	if (handle->building)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot use index \"%s\" while it is being built",
					   RelationGetRelationName(index)));
}

/* Takes the maintenance lock, which waits for any repair under way, and says if one is needed. */
static bool
lock_for_repair(IndexHandle *handle, Relation index)
{
	maintenance_lock(index);
	return trust_require(handle, index) != VERDICT_READY;
}

/* Releases the lock to a worker, and takes it again once the worker is done. */
static bool
wait_for_worker(IndexHandle *handle, Relation index)
{
	maintenance_unlock(index);
	maintenance_await_worker(index);
	return lock_for_repair(handle, index);
}

void
make_ready(IndexHandle *handle, Relation index)
{
	Verdict verdict = trust_require(handle, index);
	bool can_release_lock;
	bool needs_repair;

	if (verdict == VERDICT_READY)
		return;
	require_repairable(handle, index, verdict);
	can_release_lock = !maintenance_lock_is_held(index);
	needs_repair = lock_for_repair(handle, index);

	/* A worker of the launcher's may have reserved the index, and may give up on the lock. */
	if (needs_repair && can_release_lock && maintenance_is_reserved(index))
		needs_repair = wait_for_worker(handle, index);
	if (needs_repair && can_release_lock && repair_delegate(index))
		needs_repair = wait_for_worker(handle, index);

	/* If a worker failed, we meet its error ourselves, and so the user gets to see it. */
	if (needs_repair)
		repair_here(handle, index);
	maintenance_unlock(index);
}

void
make_ready_by_worker(IndexHandle *handle, Relation index)
{
	if (lock_for_repair(handle, index) && repair_delegate(index))
		wait_for_worker(handle, index);
	maintenance_unlock(index);
}

bool
make_writable(IndexHandle *handle, Relation index)
{
	bool ready;

	maintenance_lock(index);
	ready = trust_require_afresh(handle, index) == VERDICT_READY;
	if (ready)
	{
		if (pool_header(&handle->pool)->control.state != POOL_DIRTY)
		{
			trust_set_state(handle, index, POOL_DIRTY);

			/*
			 * A copy may have replaced the file while it was clean.  Make backends that map the old
			 * one look again, or they would miss our writes.
			 */
			shared_advance_generation(handle->tag);
		}
		pool_header(&handle->pool)->live.writable = true;
	}
	maintenance_unlock(index);
	return ready;
}

/* After a failed sync the kernel may have dropped what it could not write. */
static void
sync_or_condemn(IndexHandle *handle, Relation index)
{
	if (enableFsync && pool_sync(&handle->pool) != POOL_OK)
		handle_raise(handle, index,
					 handle_lacks_resources(handle) ? POOL_SYSTEM_ERROR : POOL_DAMAGED);
}

static void
clean_locked(IndexHandle *handle, Relation index)
{
	Pool *pool = &handle->pool;

	pool_header(pool)->live.writable = false;
	shared_drain(handle->tag);
	if (pool_header(pool)->control.state == POOL_DIRTY)
	{
		XLogRecPtr flushed = wal_barrier();

		handle_begin(handle, index);
		ghost_ring_raise_watermark(pool, flushed);
		handle_end(handle, index, ghost_ring_clear(pool));
	}
	sync_or_condemn(handle, index);
	pool_directory_sync();
	trust_set_state(handle, index, POOL_CLEAN);
}

void
make_clean(IndexHandle *handle, Relation index)
{
	Assert(maintenance_lock_is_held(index));
	if (trust_examine(handle, index) == VERDICT_READY &&
		trust_wants_cleaning(pool_header(&handle->pool)))
	{
		/* Most of the writing is done while writers can still come. */
		sync_or_condemn(handle, index);
		if (trust_wants_cleaning(pool_header(&handle->pool)))
			clean_locked(handle, index);
	}
}
