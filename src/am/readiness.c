/*
 * The transitions between a pool's states.  Each is made under the index's upkeep lock.
 */
#include "postgres.h"

#include "access/table.h"

#include "am/build.h"
#include "am/metapage.h"
#include "am/readiness.h"
#include "am/recovery.h"
#include "am/trust.h"
#include "am/upkeep.h"
#include "pmem/ghost_ring.h"

static void
recover_or_rebuild(IndexHandle *handle, Relation index, Verdict verdict)
{
	Relation heap = table_open(index->rd_index->indrelid, AccessShareLock);

	if (verdict == VERDICT_RECOVER && recover_pool(handle, heap, index))
		ereport(LOG, errmsg("pmaccel recovered index \"%s\"", RelationGetRelationName(index)),
				errhidestmt(true));
	else
	{
		ereport(LOG,
				errmsg("pmaccel is rebuilding index \"%s\": %s", RelationGetRelationName(index),
					   handle->pool.fault),
				errhidestmt(true));
		rebuild_pool(handle, heap, index);
	}
	table_close(heap, AccessShareLock);
}

void
make_ready(IndexHandle *handle, Relation index)
{
	Verdict verdict = trust_examine(handle, index);

	if (verdict == VERDICT_READY)
		return;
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
	check_stack_depth();
	upkeep_lock(index);
	verdict = trust_examine(handle, index);
	if (verdict != VERDICT_READY)
	{
		recover_or_rebuild(handle, index, verdict);

		/* Trying again would only loop. */
		if (trust_examine(handle, index) != VERDICT_READY)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("could not open index \"%s\": %s", RelationGetRelationName(index),
						   handle->pool.fault));
	}
	upkeep_unlock(index);
}

bool
make_writable(IndexHandle *handle, Relation index)
{
	bool ready;

	upkeep_lock(index);
	ready = trust_examine_afresh(handle, index) == VERDICT_READY;
	if (ready)
	{
		if (pool_header(&handle->pool)->stamp.state != POOL_DIRTY)
		{
			trust_restamp(handle, index, POOL_DIRTY);

			/* A copy of a clean pool is as good as the pool, so others may have mapped one. */
			shared_advance_generation(handle->tag);
		}
		pool_header(&handle->pool)->live.writable = true;
	}
	upkeep_unlock(index);
	return ready;
}

/* After a failed sync the kernel may have dropped what it could not write. */
static void
sync_or_condemn(IndexHandle *handle, Relation index)
{
	if (enableFsync && pool_sync(&handle->pool) != POOL_OK)
		handle_raise(handle, index, POOL_DAMAGED);
}

static void
clean_locked(IndexHandle *handle, Relation index)
{
	Pool *pool = &handle->pool;

	pool_header(pool)->live.writable = false;
	shared_drain(handle->tag);
	if (pool_header(pool)->stamp.state == POOL_DIRTY)
	{
		XLogRecPtr flushed = wal_barrier();

		handle_begin(handle, index);
		ghost_ring_raise_watermark(pool, flushed);
		handle_end(handle, index, ghost_ring_clear(pool));
	}
	sync_or_condemn(handle, index);
	pool_directory_sync();
	trust_restamp(handle, index, POOL_CLEAN);
}

void
make_clean(IndexHandle *handle, Relation index)
{
	if (!upkeep_try_lock(index))
		return;
	if (trust_examine(handle, index) == VERDICT_READY &&
		trust_wants_cleaning(pool_header(&handle->pool)))
	{
		/* Most of the writing is done while writers can still come. */
		sync_or_condemn(handle, index);
		if (trust_wants_cleaning(pool_header(&handle->pool)))
			clean_locked(handle, index);
	}
	upkeep_unlock(index);
}
