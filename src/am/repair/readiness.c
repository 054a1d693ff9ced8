/*
 * What a backend does about a pool that is not ready; see readiness.h.
 */
#include "postgres.h"

#include "am/log/metapage.h"
#include "am/pools/maintenance_lock.h"
#include "am/pools/trust.h"
#include "am/repair/follow.h"
#include "am/repair/readiness.h"
#include "am/repair/repair.h"
#include "common/worker_requests.h"

static void
require_usable(const IndexHandle *handle, Relation index, Verdict verdict)
{
	if (verdict == VERDICT_STANDBY)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot use index \"%s\" during recovery: %s",
					   RelationGetRelationName(index), handle->pool.fault));
	if (verdict == VERDICT_REINDEX)
		log_raise_damage(index, LOG_METAPAGE);
	if (handle->building)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot use index \"%s\" while it is being built",
					   RelationGetRelationName(index)));
}

/* Takes the maintenance lock, which waits for any repair under way, and looks at the pool again. */
static Verdict
lock_for_repair(IndexHandle *handle, Relation index)
{
	maintenance_lock(index);
	return trust_require(handle, index);
}

/* Releases the lock to a worker, and takes it again once the worker is done. */
static Verdict
wait_for_worker(IndexHandle *handle, Relation index)
{
	maintenance_unlock(index);
	maintenance_await_worker(index);
	return lock_for_repair(handle, index);
}

/* An open pool needs no worker, since a cancel undoes nothing of its catching up. */
static void
have_repaired(IndexHandle *handle, Relation index)
{
	bool can_release_lock = !maintenance_lock_is_held(index);
	Verdict verdict;

	if (!handle->name.temporary)
		pool_directory_require();
	verdict = lock_for_repair(handle, index);

	/* A worker of the launcher's may have reserved the index, and may give up on the lock. */
	if (!verdict_is_open(verdict) && can_release_lock && maintenance_is_reserved(index))
		verdict = wait_for_worker(handle, index);
	if (!verdict_is_open(verdict) && can_release_lock && repair_delegate(index))
		verdict = wait_for_worker(handle, index);

	/* If a worker failed, we meet its error ourselves, and so the user gets to see it. */
	if (verdict != VERDICT_READY)
		repair_here(handle, index);
	maintenance_unlock(index);
}

void
make_ready(IndexHandle *handle, Relation index)
{
	for (;;)
	{
		Verdict verdict = trust_require(handle, index);

		if (verdict != VERDICT_READY)
		{
			require_usable(handle, index, verdict);
			have_repaired(handle, index);
		}
		else if (handle->mode == MODE_DIRECT || follow_log(handle, index))
			return;
		CHECK_FOR_INTERRUPTS();
	}
}

/* If no worker can come, nobody but a writer would ever repair the pool. */
void
make_appendable(IndexHandle *handle, Relation index)
{
	Verdict verdict = trust_require(handle, index);

	require_usable(handle, index, verdict);
	if (verdict == VERDICT_READY)
		return;
	if (handle->name.temporary || !launcher_has_workers())
	{
		make_ready(handle, index);
		return;
	}
	launcher_request_visit(false);

	/* We must not be left in MODE_CLOSED without a log to append to. */
	if (handle->mode == MODE_CLOSED)
	{
		handle->mode = MODE_UNKNOWN;
		log_begin_if_absent(index);
		handle->mode = MODE_CLOSED;
	}
}
