/*
 * Seals a quiet pool; see sealing.h, and pmem/seal.h for the steps.
 */
#include "postgres.h"

#include <time.h>

#include "access/xlog.h"
#include "utils/timestamp.h"

#include "am/log/batch.h"
#include "am/log/metapage.h"
#include "am/pools/maintenance_lock.h"
#include "am/pools/trust.h"
#include "am/repair/sealing.h"
#include "common/settings.h"
#include "pmem/seal.h"

/* Each sealing reads the whole pool, so the next waits this many times as long as that took. */
#define SEALING_PAUSE_FACTOR 50

bool
sealing_is_due(const PoolHeader *header)
{
	const PoolUse *use = use_in(header);
	uint32 now = (uint32) time(NULL);

	return !seal_is_intact(header) && setting_clean_after > 0 &&
		   now - use->last_write > (uint32) setting_clean_after && now >= use->next_seal;
}

static bool
goes_on(void)
{
	long_work_check();
	return true;
}

/* After a failed sync the kernel may have dropped what it could not write. */
static void
require_ok(IndexHandle *handle, Relation index, PoolStatus status)
{
	if (status != POOL_OK)
		handle_raise(handle, index, handle_lacks_resources(handle) ? status : POOL_DAMAGED);
}

/*
 * The pool may have strays.  The new token's record follows their rows in WAL, so a server whose
 * WAL lacks those rows, and would give their TIDs to others, lacks the token too.
 */
static XLogRecPtr
commit_seal(IndexHandle *handle, Relation index)
{
	Pool *pool = &handle->pool;
	Buffer metapage = metapage_lock(index, BUFFER_LOCK_EXCLUSIVE);
	XLogRecPtr logged = InvalidXLogRecPtr;

	/* Whoever has appended without writing to the pool has voided the token. */
	if (handle->mode == MODE_DIRECT &&
		tokens_are_equal(pool_claims(pool)->token, metapage_state(metapage)->token))
	{
		logged = trust_issue_token(pool, index, metapage);
		pool_claims(pool)->applied = metapage_state(metapage)->tail.end;
	}
	else if (handle->mode == MODE_DIRECT)
		seal_break(pool);
	pool_claims(pool)->shutdown = 0;
	seal_commit(pool);
	UnlockReleaseBuffer(metapage);
	return logged;
}

void
seal_quiet_pool(IndexHandle *handle, Relation index)
{
	Pool *pool = &handle->pool;
	TimestampTz began = GetCurrentTimestamp();

	Assert(maintenance_lock_is_held(index));
	if (trust_examine(handle, index) != VERDICT_READY || !sealing_is_due(pool_header(pool)))
		return;
	seal_begin(pool);
	shared_drain(handle->tag);
	log_batches_flush(index);
	require_ok(handle, index, seal_sum_extents(pool, goes_on));
	pool_use(pool)->next_seal = (uint32) (time(NULL) + (GetCurrentTimestamp() - began) *
														   SEALING_PAUSE_FACTOR / USECS_PER_SEC);
	if (pool_header(pool)->seal != SEAL_PENDING)
		return;
	if (enableFsync)
		require_ok(handle, index, pool_sync(pool));
	pool_directory_sync();
	XLogFlush(commit_seal(handle, index));
	if (enableFsync)
		require_ok(handle, index, pool_sync_header(pool));
}

void
check_sealed_pool(IndexHandle *handle, Relation index)
{
	Assert(maintenance_lock_is_held(index));
	if (verdict_is_open(trust_examine(handle, index)) &&
		pool_check_extents(&handle->pool) != POOL_OK)
		handle_condemn(handle, index);
}
