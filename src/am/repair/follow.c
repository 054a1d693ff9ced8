/*
 * Applies a log to its pool; see follow.h.
 *
 * Inserts are applied in short steps under LOCK_FOLLOW, by whichever process needs them.  Deletes
 * need a sweep of the whole pool, so we pass over them at first.  That is harmless until their
 * CHUNK_RELEASE, before which VACUUM frees no TID.  VACUUM sweeps its own pool between
 * CHUNK_DELETES_END and that, which gives a standby's worker the time to do the same.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "am/log/batch.h"
#include "am/log/metapage.h"
#include "am/log/reader.h"
#include "am/pools/maintenance_lock.h"
#include "am/pools/trust.h"
#include "am/repair/follow.h"
#include "am/repair/row_set.h"
#include "am/repair/tidy.h"

/* One step takes about a millisecond. */
#define BYTES_IN_A_STEP (16U << 10)

typedef enum Outcome
{
	FOLLOW_GOES_ON,
	FOLLOW_DONE,
	FOLLOW_NEEDS_SWEEP,
	FOLLOW_LOST
} Outcome;

typedef struct Follower
{
	IndexHandle *handle;
	Relation index;
	LogState log;
	LogReader *reader;
	uint64 bytes;    /* that this call has applied */
	uint64 unshared; /* no writer has added an entry that lies before this byte of the log */
	Outcome outcome;
} Follower;

typedef struct DeleteSweep
{
	IndexSweep sweep; /* first, so that it can be cast */
	row_set_hash *rows;
} DeleteSweep;

static LWLock *
lock_position(const IndexHandle *handle)
{
	LWLock *lock = shared_lock(LOCK_FOLLOW, handle->tag);

	LWLockAcquire(lock, LW_EXCLUSIVE);
	return lock;
}

/* Enters an epoch, unless the pool is closed. */
static bool
begin_open(IndexHandle *handle, Relation index)
{
	while (!handle_try_begin_open(handle, index))
		if (!verdict_is_open(trust_require_afresh(handle, index)))
			return false;
	return true;
}

/*
 * Leaves the epoch.  The structure refuses an entry of the log only if it is an sstree whose
 * vectors have all been replaced by ones of another length.  Loading it again mends that, as it
 * does damage.
 */
static bool
end_step(IndexHandle *handle, Relation index, PoolStatus status)
{
	if (status == POOL_SYSTEM_ERROR || (status == POOL_OK && pool_use(&handle->pool)->is_stuck))
		pool_use(&handle->pool)->is_stuck = status != POOL_OK && !handle_lacks_resources(handle);
	return handle_end_or_condemn(handle, index, status);
}

/* As apply_entries(), for a chunk whose entries their writers may have added. */
static PoolStatus
apply_entries_together(const Follower *follower)
{
	IndexHandle *handle = follower->handle;
	const IndexOps *ops = handle->method->ops;
	uint32 room = follower->reader->chunk.count;
	IndexEntry *entries = palloc(room * sizeof(IndexEntry));
	bool *is_there = palloc(room * sizeof(bool));
	uint32 count = 0;
	bool alive;

	while (count < room && log_read_entry(follower->reader, &entries[count], &alive))
		count++;
	POOL_TRY(ops->contains_many(&handle->index, entries, count, is_there));
	for (uint32 i = pool_claims(&handle->pool)->applied_beyond; i < count; i++)
	{
		if (!is_there[i])
			POOL_TRY(ops->insert(&handle->index, &entries[i]));
		pool_claims(&handle->pool)->applied_beyond = i + 1;
	}
	return POOL_OK;
}

static PoolStatus
apply_entries(const Follower *follower)
{
	IndexHandle *handle = follower->handle;
	const IndexOps *ops = handle->method->ops;
	uint32 applied_before = pool_claims(&handle->pool)->applied_beyond;
	bool is_shared =
		handle->mode == MODE_JOINING && follower->reader->at.bytes > follower->unshared;
	IndexEntry entry;
	bool alive;

	if (is_shared && ops->contains_many != NULL)
		return apply_entries_together(follower);
	for (uint32 count = 1; log_read_entry(follower->reader, &entry, &alive); count++)
	{
		bool is_there = count <= applied_before;

		/* Its writer may have added it. */
		if (!is_there && is_shared)
			POOL_TRY(ops->contains(&handle->index, &entry, &is_there));
		if (is_there)
			continue;
		POOL_TRY(ops->insert(&handle->index, &entry));
		pool_claims(&handle->pool)->applied_beyond = count;
	}
	return POOL_OK;
}

static PoolStatus
apply_chunk(Follower *follower)
{
	const LogReader *reader = follower->reader;
	PoolClaims *claims;

	if (reader->chunk.kind == CHUNK_ENTRIES)
		POOL_TRY(apply_entries(follower));
	claims = pool_claims(&follower->handle->pool);
	if (reader->chunk.kind == CHUNK_DELETES)
	{
		if (!has_pending_deletes(claims))
			claims->deletes = claims->applied;
		claims->deletes_end = reader->at.bytes;
	}
	else if (reader->chunk.kind == CHUNK_DELETES_END)
		claims->deletes_have_ended = has_pending_deletes(claims);
	else if (reader->chunk.kind == CHUNK_RELEASE && has_pending_deletes(claims))
	{
		follower->outcome = FOLLOW_NEEDS_SWEEP;
		return POOL_OK;
	}

	/* has_reached() reads the position without the lock. */
	pg_write_barrier();
	claims->applied = reader->at;
	claims->applied_beyond = 0;
	return POOL_OK;
}

static bool
has_reached(const Follower *follower)
{
	const volatile PoolClaims *claims = pool_claims(&follower->handle->pool);
	bool has = follower->handle->mode == MODE_DIRECT ||
			   claims->applied.bytes >= follower->log.tail.end.bytes;

	pg_read_barrier();
	return has;
}

/* Runs in an epoch, under LOCK_FOLLOW. */
static PoolStatus
apply_some(Follower *follower)
{
	IndexHandle *handle = follower->handle;
	LogCursor from = pool_claims(&handle->pool)->applied;
	LogReader *reader = follower->reader = log_reader_begin(follower->index, &follower->log);

	handle_note_write(handle);
	log_reader_seek(reader, &from, &follower->log.tail);
	while (follower->outcome == FOLLOW_GOES_ON && !has_reached(follower) &&
		   reader->at.bytes - from.bytes < BYTES_IN_A_STEP)
	{
		if (log_read_chunk(reader))
			POOL_TRY(apply_chunk(follower));
		else
			follower->outcome = FOLLOW_LOST;
	}
	follower->bytes += reader->at.bytes - from.bytes;
	return POOL_OK;
}

static bool
take_step(Follower *follower)
{
	IndexHandle *handle = follower->handle;
	PoolStatus status = POOL_OK;

	follower->outcome = FOLLOW_GOES_ON;
	if (!begin_open(handle, follower->index))
		return false;

	/* A new index may have got the file number of one whose pool we still map. */
	if (pool_claims(&handle->pool)->log_identity != follower->log.identity)
		follower->outcome = FOLLOW_LOST;
	else if (has_reached(follower))
		follower->outcome = FOLLOW_DONE;
	else
	{
		MemoryContext memory =
			AllocSetContextCreate(CurrentMemoryContext, "pmaccel follow", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(memory);
		LWLock *lock = lock_position(handle);

		status = apply_some(follower);
		LWLockRelease(lock);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(memory);
		return end_step(handle, follower->index, status);
	}
	handle_end(handle, follower->index, status);
	return true;
}

static bool
follow_to_end(IndexHandle *handle, Relation index, uint64 unshared)
{
	Follower follower = {
		.handle = handle, .index = index, .log = log_state(index), .unshared = unshared};

	while (take_step(&follower))
	{
		if (follower.outcome == FOLLOW_DONE)
		{
			handle->releases_followed = follower.log.releases;
			return true;
		}
		if (follower.outcome == FOLLOW_LOST)
		{
			trust_close(handle, index);
			return false;
		}
		if (follower.outcome == FOLLOW_NEEDS_SWEEP && !follow_deletes(handle, index))
			return false;
		if (handle->index.wants_tidy)
			tidy_briefly(handle, index, follower.bytes);
		long_work_check();
	}
	return false;
}

bool
follow_log(IndexHandle *handle, Relation index)
{
	return follow_to_end(handle, index, 0);
}

static bool
row_is_deleted(IndexSweep *sweep, RowId row)
{
	return row_set_lookup(((DeleteSweep *) sweep)->rows, row) != NULL;
}

/* Reads as many of the pending deletes as fit maintenance_work_mem. */
static row_set_hash *
read_deletes(LogReader *reader, uint64 end)
{
	uint64 most = Min((uint64) maintenance_work_mem * 1024 / ROW_SET_BYTES_PER_ROW, PG_INT32_MAX);
	row_set_hash *rows = row_set_begin();
	IndexEntry delete;
	bool alive;

	while (reader->at.bytes < end && rows->members < most && log_read_chunk(reader))
	{
		while (reader->chunk.kind == CHUNK_DELETES && log_read_entry(reader, &delete, &alive))
			row_set_add(rows, delete.row);
		long_work_check();
	}
	return rows;
}

/*
 * The maintenance lock keeps the pool from being replaced, and other sweeps out.  Others may apply
 * more of the log meanwhile, but they cannot pass a CHUNK_RELEASE.  So no entry that we remove by
 * its row is a newer one.
 */
static bool
sweep_once(IndexHandle *handle, Relation index, const PoolClaims *pending)
{
	LogState log = log_state(index);
	LogReader *reader = log_reader_begin(index, &log);
	DeleteSweep deletes = {.sweep.is_doomed = row_is_deleted};
	PoolStatus status;

	log_reader_seek(reader, &pending->deletes, &log.tail);
	deletes.rows = read_deletes(reader, pending->deletes_end);
	if (reader->is_broken || deletes.rows->members == 0)
	{
		trust_close(handle, index);
		return false;
	}
	if (!begin_open(handle, index))
		return false;
	handle_note_write(handle);
	status = handle->method->ops->sweep(&handle->index, &deletes.sweep);
	if (status == POOL_OK)
	{
		LWLock *lock = lock_position(handle);
		PoolClaims *claims = pool_claims(&handle->pool);

		claims->deletes = reader->at;
		claims->deletes_have_ended &= has_pending_deletes(claims);
		LWLockRelease(lock);
	}
	return end_step(handle, index, status);
}

static bool
read_position(IndexHandle *handle, Relation index, PoolClaims *claims)
{
	LWLock *lock;

	if (!begin_open(handle, index))
		return false;
	lock = lock_position(handle);
	*claims = *pool_claims(&handle->pool);
	LWLockRelease(lock);
	handle_end(handle, index, POOL_OK);
	return true;
}

bool
follow_deletes(IndexHandle *handle, Relation index)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "pmaccel deletes", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	PoolClaims claims;
	bool is_open;

	maintenance_lock(index);

	/* In MODE_DIRECT, VACUUM sweeps the pool itself before it frees any TID. */
	while ((is_open = read_position(handle, index, &claims)) && handle->mode != MODE_DIRECT &&
		   has_pending_deletes(&claims) && (is_open = sweep_once(handle, index, &claims)))
		MemoryContextReset(memory);
	maintenance_unlock(index);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return is_open;
}

/*
 * From MODE_JOINING on, a writer adds its entry to the pool before it logs it.  Once all who began
 * earlier have left their epochs, and their batches are logged, the log has every entry that the
 * pool lacks.  The first pass only keeps the second short.
 *
 * The second looks up only the entries that were logged once writers had been let in.  It must not
 * fall behind them: nothing else can spill a wbtree meanwhile, so its lookups get ever slower.
 */
bool
follow_and_join(IndexHandle *handle, Relation index)
{
	uint64 unshared = 0;

	Assert(maintenance_lock_is_held(index) && !RecoveryInProgress());
	if (handle->mode == MODE_FOLLOWING)
	{
		if (!follow_log(handle, index))
			return false;
		unshared = log_state(index).tail.end.bytes;
		trust_advance(handle, index, MODE_JOINING);
	}
	shared_drain(handle->tag);
	log_batches_flush(index);
	if (!follow_to_end(handle, index, unshared) || handle->mode != MODE_JOINING)
		return false;
	trust_advance(handle, index, MODE_DIRECT);
	return true;
}
