/*
 * A pool is a cache of its index's log, and is used only where it is known to match.  That is so
 * while it is open, and when it was sealed at a point of the log that still exists.  Any other pool
 * is compared with the log, entry by entry, or loaded again.
 */
#include "postgres.h"

#include <time.h>

#include "access/xlog.h"
#include "utils/timestamp.h"

#include "am/log/metapage.h"
#include "am/pools/old_snapshot.h"
#include "am/pools/run.h"
#include "am/pools/trust.h"
#include "pmem/seal.h"

#define VOID_TOKEN ((PoolToken){0})

/* A guess, which paces a pool's first scrub. */
#define SCRUB_BYTES_PER_MS 50000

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

static XLogRecPtr
set_token(Relation index, Buffer metapage, PoolToken token)
{
	LogState log = *metapage_state(metapage);

	log.token = token;
	return metapage_update(index, metapage, &log);
}

XLogRecPtr
trust_issue_token(Pool *pool, Relation index, Buffer metapage)
{
	PoolToken token = {this_run.id, random_identity()};

	pool_claims(pool)->token = token;
	return set_token(index, metapage, token);
}

/*
 * The generation advances before the lock is released.  So whoever next finds the token void, and
 * appends an entry, knows that no backend will begin a read of the old pool.
 */
static void
void_token(const IndexHandle *handle, Relation index, Buffer metapage)
{
	const LogState *log = metapage_state(metapage);

	if (log->magic != LOG_MAGIC || tokens_are_equal(log->token, VOID_TOKEN) || RecoveryInProgress())
		return;
	set_token(index, metapage, VOID_TOKEN);
	shared_advance_generation(handle->tag);
}

static void
open_live(Pool *pool, PoolMode mode, OpenedBy opened_by, TimestampTz began)
{
	PoolLive *live = &pool_header(pool)->live;
	PoolUse *use = pool_use(pool);

	live->identity = random_identity();
	use->mode = mode;
	use->opened_by = opened_by;
	use->open_ms = (float) (GetCurrentTimestamp() - began) / 1000;
	use->file = pool->file;
	use->last_write = use->last_scrub = (uint32) time(NULL);
	use->scrub_ms = pool_header(pool)->space.used / SCRUB_BYTES_PER_MS;
	live->run = this_run.id;
}

void
trust_open(Pool *pool, const LogState *log, OpenedBy opened_by, TimestampTz began)
{
	*pool_claims(pool) = (PoolClaims){.log_identity = log->identity, .applied = log->tail.end};
	open_live(pool, MODE_FOLLOWING, opened_by, began);
}

/*
 * Why a sealed pool cannot simply be opened, or NULL.
 *
 * A writer breaks the seal only in memory, so after a power cut the disk may show an old seal above
 * changed pages.  The checksums would tell, but only by failing a query.  So we want the log to end
 * where it did at the sealing, or the server to have been shut down since.
 */
static const char *
obstacle_to_opening(const PoolHeader *header, const LogState *log)
{
	const PoolClaims *claims = claims_in(header);
	bool is_at_end = cursors_are_equal(&claims->applied, &log->tail.end);
	bool is_from_shutdown = claims->shutdown != 0 && claims->shutdown == this_run.last_shutdown;

	if (!seal_is_sound(header))
		return "the pool is not sealed";
	if (!is_at_end && !is_from_shutdown)
		return "the log has changed since the pool was sealed";

	/* If it is behind, the first read of the log tests its cursor. */
	if (tokens_are_equal(claims->token, VOID_TOKEN))
		return (is_at_end ? claims->applied_beyond == 0
						  : claims->applied.bytes < log->tail.end.bytes)
				   ? NULL
				   : "the pool is ahead of the log";

	/* Such a pool may have strays, which no delete in the log would remove. */
	if (RecoveryInProgress())
		return "the pool was last used by a primary";

	/* With a token of this run, it is a copy of a pool that other backends may be writing to. */
	if (!tokens_are_equal(claims->token, log->token) || log->token.run == this_run.id)
		return "the pool's token is not the index's";
	return NULL;
}

/*
 * A new token keeps a copy of this pool from being opened after writers have changed the original.
 * If a crash loses its record, the pool is merely recovered.
 */
static void
renew_token(Pool *pool, Relation index, Buffer metapage)
{
	seal_begin(pool);
	XLogSetAsyncXactLSN(trust_issue_token(pool, index, metapage));
	pool_claims(pool)->applied = metapage_state(metapage)->tail.end;
	seal_commit(pool);
}

static Verdict
open_sealed(IndexHandle *handle, Relation index, Buffer metapage, TimestampTz began)
{
	Pool *pool = &handle->pool;
	PoolHeader *header = pool_header(pool);
	const char *obstacle = obstacle_to_opening(header, metapage_state(metapage));
	bool has_followed = tokens_are_equal(claims_in(header)->token, VOID_TOKEN);

	if (obstacle != NULL)
		return give_reason(handle, VERDICT_RECOVER, obstacle);
	if (!pool_file_fill_holes(pool->path))
		return judge_failure(handle, "the pool file may have holes, which could not be filled");
	if (!has_followed)
		renew_token(pool, index, metapage);

	/* Only the wish for a worker outlasts a shutdown. */
	header->live = (PoolLive){.wants_tidy = header->live.wants_tidy != 0};
	seal_open(pool);
	open_live(pool, has_followed ? MODE_FOLLOWING : MODE_DIRECT, OPENED_BY_CLEAN_START, began);
	return VERDICT_READY;
}

/* The pool is mapped, and its header has no fault. */
static Verdict
judge_pool(IndexHandle *handle, Relation index, Buffer metapage, TimestampTz began)
{
	const LogState *log = metapage_state(metapage);
	const PoolHeader *header = pool_header(&handle->pool);
	Verdict verdict;

	if (claims_in(header)->log_identity != log->identity ||
		header->kind != handle->method->ops->kind)
		return give_reason(handle, VERDICT_REBUILD, "the pool belongs to another index");
	if (header->live.run != this_run.id &&
		(verdict = open_sealed(handle, index, metapage, began)) != VERDICT_READY)
		return verdict;
	if (!file_equal(use_in(header)->file, handle->pool.file))
		return give_reason(handle, VERDICT_RECOVER, "a copy has replaced the pool");
	if (use_in(header)->mode == MODE_FOLLOWING)
	{
		handle->mode = MODE_FOLLOWING;
		return RecoveryInProgress() ? VERDICT_READY : VERDICT_JOIN;
	}
	if (!tokens_are_equal(claims_in(header)->token, log->token) || log->token.run != this_run.id)
		return give_reason(handle, VERDICT_RECOVER, "the pool's token is not the index's");
	handle->mode = use_in(header)->mode == MODE_DIRECT ? MODE_DIRECT : MODE_JOINING;
	return handle->mode == MODE_DIRECT ? VERDICT_READY : VERDICT_JOIN;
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

static Verdict
judge(IndexHandle *handle, Relation index, Buffer metapage, TimestampTz began)
{
	const LogState *log = metapage_state(metapage);
	Verdict verdict;

	if (log->magic != LOG_MAGIC && log->magic != FORMAT_1_MAGIC)
		return give_reason(handle, VERDICT_REINDEX, "the index's metapage is damaged");
	if (log->magic == FORMAT_1_MAGIC || !log->has_base)
		return give_reason(handle, RecoveryInProgress() ? VERDICT_STANDBY : VERDICT_REBUILD,
						   "the index was made by release 1.0, and has no log yet");
	if (!handle->name.temporary && !pool_directory_is_usable())
		return judge_failure(handle, "the pool directory cannot be used");
	verdict = map_pool(handle);
	if (verdict != VERDICT_READY)
		return verdict;
	verdict = judge_pool(handle, index, metapage, began);

	/* A worker passes over a pool that says it is open. */
	if (!verdict_is_open(verdict) && pool_header(&handle->pool)->live.run == this_run.id)
		pool_header(&handle->pool)->live.run = 0;
	return verdict;
}

Verdict
trust_examine(IndexHandle *handle, Relation index)
{
	Verdict verdict;
	Buffer metapage;

	if (handle_is_current(handle) && (handle->mode == MODE_DIRECT || RecoveryInProgress()))
		return VERDICT_READY;

	/* An index expression can run a query, and that can come here. */
	if (handle->building)
		return give_reason(handle, VERDICT_REBUILD, "the index is being built");
	handle_forget_pool(handle);
	if (!RelationIsPermanent(index) && RecoveryInProgress())
		return give_reason(handle, VERDICT_STANDBY, "the table is unlogged");
	if (RelationGetNumberOfBlocks(index) == 0)
		return give_reason(handle, VERDICT_REINDEX, "the index has no metapage");

	metapage = metapage_lock(index, BUFFER_LOCK_EXCLUSIVE);
	handle_begin(handle, index);
	handle->generation = shared_generation(handle->tag);
	verdict = judge(handle, index, metapage, GetCurrentTimestamp());
	handle_end(handle, index, POOL_OK);
	if (verdict != VERDICT_UNKNOWN && handle->mode < MODE_JOINING && verdict != VERDICT_READY)
	{
		PoolMode mode = Max(handle->mode, MODE_CLOSED);

		/* If this fails, the handle must not let its backend append. */
		handle->mode = MODE_UNKNOWN;
		void_token(handle, index, metapage);
		handle->mode = verdict <= VERDICT_REBUILD ? mode : MODE_UNKNOWN;
	}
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
	handle_forget_pool(handle);
	return trust_require(handle, index);
}

void
trust_close(IndexHandle *handle, Relation index)
{
	Buffer metapage = metapage_lock(index, BUFFER_LOCK_EXCLUSIVE);

	void_token(handle, index, metapage);

	/* A pool that has been removed has no blocks, so a store to it could fail on a full disk. */
	if (handle->pool.base != NULL && pool_is_linked(&handle->pool))
	{
		seal_break(&handle->pool);
		pool_header(&handle->pool)->live.run = 0;
	}
	shared_advance_generation(handle->tag);
	UnlockReleaseBuffer(metapage);
}

void
trust_revoke(IndexHandle *handle, Relation index)
{
	Buffer metapage = metapage_lock(index, BUFFER_LOCK_EXCLUSIVE);

	void_token(handle, index, metapage);
	UnlockReleaseBuffer(metapage);
	handle_close(handle);

	/* Even if the file is missing, other backends may be writing to their mappings of it. */
	if (handle->name.temporary || !pool_file_remove(&handle->name))
	{
		shared_advance_generation(handle->tag);
		shared_drain(handle->tag);
	}
}

void
trust_advance(IndexHandle *handle, Relation index, PoolMode mode)
{
	Pool *pool = &handle->pool;
	Buffer metapage = metapage_lock(index, BUFFER_LOCK_EXCLUSIVE);

	Assert(mode > handle->mode && handle->mode >= MODE_FOLLOWING);
	seal_break(pool);
	if (handle->mode == MODE_FOLLOWING)
		trust_issue_token(pool, index, metapage);
	pool_use(pool)->mode = mode;

	/* The pool may lack entries of dead rows that an earlier one had. */
	old_snapshot_note_removal(handle->tag);
	shared_advance_generation(handle->tag);
	UnlockReleaseBuffer(metapage);
}
