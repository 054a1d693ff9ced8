/*
 * Entries write no WAL, so a pool is only a copy of what is in the table, and it is used only
 * where it can be shown to be a true one.  The rules are in docs/operations.md.
 */
#include "postgres.h"

#include <time.h>

#include "access/transam.h"
#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "utils/timestamp.h"

#include "am/pools/maintenance_lock.h"
#include "am/pools/metapage.h"
#include "am/pools/old_snapshot.h"
#include "am/pools/run.h"
#include "am/pools/trust.h"
#include "common/settings.h"

static Verdict
give_reason(IndexHandle *handle, Verdict verdict, const char *reason)
{
	strlcpy(handle->pool.fault, reason, sizeof(handle->pool.fault));
	return verdict;
}

/* For a system call that failed with errno.  A shortage in this process condemns no pool. */
static Verdict
judge_failure(IndexHandle *handle, const char *reason)
{
	pool_record_fault(&handle->pool, POOL_SYSTEM_ERROR, "%s", reason);
	return handle_lacks_resources(handle) ? VERDICT_UNKNOWN : VERDICT_REBUILD;
}

/* Why a pool that an earlier run left dirty may lack stores or hold ghosts beyond its ring. */
static const char *
obstacle_to_recovery(const Pool *pool)
{
	const PoolHeader *header = pool_header(pool);
	const PoolControl *control = &header->control;
	XLogRecPtr replayed = GetXLogReplayRecPtr(NULL);

	if (control->run != this_run.previous)
		return "the pool was left dirty by a run of the server other than the last";
	if (this_run.began_in_archive_recovery || control->timeline != GetWALInsertionTimeLine())
		return "the pool is dirty, and the server has been through archive recovery";
	if (control->medium != pool->medium || control->unsafe_shutdowns != pool->unsafe_shutdowns)
		return "the pool is dirty, and its device has changed or had an unsafe shutdown";
	if (control->boot != this_run.boot && pool->medium != POOL_MEDIUM_PMEM)
		return "the pool was dirty when the machine stopped, or its file system was mounted again";
	if (XLogRecPtrIsInvalid(replayed))
		return "the pool was not sealed at shutdown";
	if (replayed < header->watermark)
		return "the pool is ahead of the WAL";
	return NULL;
}

static void
open_live(Pool *pool, OpenedBy opened_by, TimestampTz began)
{
	PoolLive *live = &pool_header(pool)->live;

	live->identity = token_generate().words[0];
	live->opened_by = opened_by;
	live->open_ms = (float) (GetCurrentTimestamp() - began) / 1000;
	live->last_write = (uint32) time(NULL);
	live->run = this_run.id;
}

void
trust_open_live(Pool *pool, OpenedBy opened_by, TimestampTz began)
{
	PoolLive *live = &pool_header(pool)->live;

	/* Rows of running transactions may have been indexed ahead of their own inserts. */
	if (opened_by != OPENED_BY_BUILD)
		live->first_unseen_transaction = U64FromFullTransactionId(ReadNextFullTransactionId());
	old_snapshot_note_removal(pool->tag);
	live->writable = true;
	open_live(pool, opened_by, began);
}

/* The header is sound, and the metapage locked. */
static Verdict
judge(IndexHandle *handle, PoolToken token, TimestampTz began)
{
	Pool *pool = &handle->pool;
	PoolHeader *header = pool_header(pool);
	const PoolControl *control = &header->control;
	const char *obstacle;

	if (!token_equal(control->token, token) || control->system != GetSystemIdentifier() ||
		header->kind != handle->method->ops->kind)
		return give_reason(handle, VERDICT_REBUILD, "the pool's token is not the index's");
	if (handle->method->is_outdated != NULL && handle->method->is_outdated(&handle->index))
		return give_reason(handle, VERDICT_REBUILD, "an earlier release encoded its keys wrongly");
	if (control->state == POOL_DIRTY && !file_equal(pool->file, control->file))
		return give_reason(handle, VERDICT_REBUILD, "the pool is a copy of a dirty one");
	if (header->live.run == this_run.id)
		return VERDICT_READY;
	if (control->state == POOL_DIRTY)
	{
		obstacle = obstacle_to_recovery(pool);
		return obstacle != NULL ? give_reason(handle, VERDICT_REBUILD, obstacle)
								: give_reason(handle, VERDICT_RECOVER, "the server crashed");
	}

	/* Else an old copy of the data directory would accept a pool that was sealed later. */
	if (control->state != POOL_CLEAN && run_sealed_age(control->run) < 0)
		return give_reason(
			handle, VERDICT_REBUILD,
			"the pool was sealed at a shutdown that this data directory has not seen");
	if (!pool_file_fill_holes(pool->path))
		return judge_failure(handle, "the pool file may have holes, which could not be filled");

	/* Only the wish for a worker outlasts a shutdown. */
	header->live = (PoolLive){.wants_tidy = header->live.wants_tidy};
	open_live(pool, OPENED_BY_CLEAN_START, began);
	return VERDICT_READY;
}

/* Makes the handle map whatever file now bears the pool's name.  VERDICT_READY if it is mapped. */
static Verdict
map_pool(IndexHandle *handle)
{
	Pool *pool = &handle->pool;
	char path[MAXPGPATH];
	PoolStatus status;

	if (pool->base != NULL && pool_is_linked(pool) && header_fault(pool_header(pool)) == NULL)
		return VERDICT_READY;
	pool_close(pool);
	if (!handle->name.temporary)
		pool_file_path(&handle->name, path);
	else
		strlcpy(path, handle->temporary_file != 0 ? FilePathName(handle->temporary_file) : "",
				sizeof(path));
	status = pool_open(pool, shared_host(), handle->tag, path);
	if (status != POOL_SYSTEM_ERROR)
		return status == POOL_OK ? VERDICT_READY : VERDICT_REBUILD;
	if (handle_lacks_resources(handle))
		return VERDICT_UNKNOWN;
	if (pool->fault_errno == ENOENT)
		return give_reason(handle, VERDICT_REBUILD, "the pool file is missing");
	return give_reason(handle, VERDICT_REBUILD,
					   psprintf("%s: %s", pool->fault, strerror(pool->fault_errno)));
}

Verdict
trust_examine(IndexHandle *handle, Relation index)
{
	Verdict verdict;
	TimestampTz began;
	Buffer metapage;

	if (handle_is_current(handle))
		return VERDICT_READY;

	/* An index expression can run a query, and that can come here. */
	if (handle->building)
		return give_reason(handle, VERDICT_REBUILD, "the index is being built");
	began = GetCurrentTimestamp();
	handle->trusted = false;
	if (RecoveryInProgress())
		return give_reason(handle, VERDICT_STANDBY, "the server is in recovery");
	if (!handle->name.temporary && !pool_directory_is_usable())
		return judge_failure(handle, "the pool directory cannot be used");
	metapage = metapage_lock(index);
	if (!BufferIsValid(metapage))
		return give_reason(handle, VERDICT_REBUILD, "the index has not been built");

	handle_begin(handle, index);
	handle->generation = shared_generation(handle->tag);
	verdict = map_pool(handle);
	if (verdict == VERDICT_READY)
	{
		verdict = judge(handle, metapage_token(metapage), began);

		/* may_need_work() skips a pool that says it is open, so no worker would rebuild it. */
		if (verdict == VERDICT_REBUILD)
			pool_header(&handle->pool)->live.run = 0;
	}
	handle_end(handle, index, POOL_OK);
	UnlockReleaseBuffer(metapage);
	handle->trusted = verdict == VERDICT_READY;
	return verdict;
}

Verdict
trust_require(IndexHandle *handle, Relation index)
{
	Verdict verdict = trust_examine(handle, index);

	if (verdict == VERDICT_UNKNOWN)
		handle_raise(handle, index, POOL_SYSTEM_ERROR);
	return verdict;
}

Verdict
trust_require_afresh(IndexHandle *handle, Relation index)
{
	handle->trusted = false;
	return trust_require(handle, index);
}

void
trust_revoke(IndexHandle *handle, Relation index)
{
	Buffer metapage = metapage_lock(index);

	if (BufferIsValid(metapage))
	{
		if (!token_equal(metapage_token(metapage), VOID_TOKEN))
			metapage_set_token(index, metapage, VOID_TOKEN);
		UnlockReleaseBuffer(metapage);
	}
	handle_close(handle);

	/* Even if the file is missing, other backends may be writing to their mappings of it. */
	if (handle->name.temporary || !pool_file_remove(&handle->name))
	{
		shared_advance_generation(handle->tag);
		shared_drain(handle->tag);
	}
}

void
trust_set_state(IndexHandle *handle, Relation index, PoolState state)
{
	PoolControl control = run_control_data(&handle->pool, state, token_generate());
	Buffer metapage = metapage_lock(index);

	Assert(maintenance_lock_is_held(index));

	/* A crash between these two leaves tokens that differ, and the pool is rebuilt. */
	XLogFlush(metapage_set_token(index, metapage, control.token));
	header_set_control(pool_header(&handle->pool), &control);
	UnlockReleaseBuffer(metapage);

	/* No page may reach the disk changed while the header there still says clean. */
	if (enableFsync && pool_sync_header(&handle->pool) != POOL_OK)
		handle_raise(handle, index, POOL_DAMAGED);
}

bool
trust_wants_cleaning(const PoolHeader *header)
{
	if (header->live.run != this_run.id)
		return false;

	/* A seal is good only while the run that made it is remembered. */
	if (header->control.state == POOL_SEALED)
		return run_sealed_age(header->control.run) > REMEMBERED_RUNS / 2;
	return header->control.state == POOL_DIRTY && setting_clean_after > 0 &&
		   (uint32) time(NULL) - header->live.last_write > (uint32) setting_clean_after;
}

bool
trust_wants_worker(const PoolHeader *header)
{
	return trust_wants_cleaning(header) ||
		   (header->live.run == this_run.id && header->live.wants_tidy);
}
