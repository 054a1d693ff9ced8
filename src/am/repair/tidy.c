/*
 * Calls IndexOps.tidy() with the budget that suits the caller.  Work beyond the budget is noted in
 * the pool's header, where the launcher and VACUUM find it.
 */
#include "postgres.h"

#include "am/pools/maintenance_lock.h"
#include "am/pools/trust.h"
#include "am/repair/tidy.h"
#include "common/settings.h"
#include "common/worker_requests.h"
#include "pmem/alloc.h"
#include "pmem/seal.h"

/* An sstree rewrites this much in milliseconds.  It is too little to train a basis on. */
#define INSERT_BUDGET (256U << 10)

static bool
worker_can_come(Relation index)
{
	return launcher_has_workers() && !RelationUsesLocalBuffers(index) &&
		   index->rd_createSubid == InvalidSubTransactionId &&
		   index->rd_firstRelfilelocatorSubid == InvalidSubTransactionId;
}

static PoolStatus
tidy_within(IndexHandle *handle, uint64 budget)
{
	PoolLive *live;
	PoolStatus status = POOL_OK;

	handle->index.tidy_budget = budget;
	handle->index.tidy_is_unfinished = false;
	handle->index.tidy_awaits_room = 0;
	if (handle->method->ops->tidy != NULL)
		status = handle->method->ops->tidy(&handle->index);

	/* The disk may lack room for a merge and still have room for our caller's entries. */
	if (pool_is_out_of_space(&handle->pool, status))
		status = POOL_OK;

	/* After any other failure, the next insert that asks will try again. */
	live = &pool_header(&handle->pool)->live;
	live->tidy_awaits_room = handle->index.tidy_awaits_room;
	live->wants_tidy = status == POOL_OK && handle->index.tidy_is_unfinished;
	return status;
}

/*
 * Where no worker can come, a statement may rewrite as much as it has itself inserted.  A bulk load
 * then merges its own rows, and still takes a time that does not depend on the size of the index.
 */
bool
tidy_briefly(IndexHandle *handle, Relation index, uint64 statement_bytes)
{
	bool has_worker = worker_can_come(index);
	uint64 budget = has_worker ? INSERT_BUDGET : Max(INSERT_BUDGET, statement_bytes);

	/* Whoever has the lock is at work on the pool already, and a later insert will ask again. */
	handle->index.wants_tidy = false;
	if (maintenance_is_reserved(index) || !maintenance_try_lock(index))
		return false;
	if (handle_try_begin_open(handle, index))
	{
		handle_note_write(handle);
		handle_try_end(handle, index, tidy_within(handle, budget));
	}
	maintenance_unlock(index);
	if (has_worker && handle->index.tidy_is_unfinished && handle->index.tidy_awaits_room == 0)
		launcher_request_visit(false);
	return true;
}

void
tidy_fully(IndexHandle *handle, Relation index)
{
	Assert(maintenance_lock_is_held(index));
	if (trust_examine(handle, index) != VERDICT_READY)
		return;
	handle_begin(handle, index);
	seal_break(&handle->pool);
	pool_choose_flusher(&handle->pool, setting_always_flush);
	handle_end(handle, index, tidy_within(handle, TIDY_UNLIMITED));
}

bool
tidy_is_due(IndexHandle *handle)
{
	const PoolLive *live = &pool_header(&handle->pool)->live;
	uint64 awaited = live->tidy_awaits_room;

	return live->wants_tidy && (awaited == 0 || pool_room(&handle->pool) >= awaited);
}
