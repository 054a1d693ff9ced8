/*
 * Adds a row to an index.  The executor calls adapter_insert() after it has inserted the heap
 * tuple.
 *
 * The entry goes straight into the pool, and writes no WAL.  It can therefore outlive its row, if
 * the server crashes before the heap's WAL record is flushed.  So we first note the row in the
 * pool's ghost ring, from which recovery finds such entries.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "nodes/execnodes.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "am/insert.h"
#include "am/pools/handle.h"
#include "am/repair/readiness.h"
#include "am/repair/tidy.h"
#include "am/unique.h"
#include "am/workers/tidier.h"
#include "pmem/ghost_ring.h"

/*
 * A long statement wakes the WAL writer after every so many rows.  A slot of the ghost ring can be
 * reused only once its row's WAL is flushed, so this keeps the statement from waiting when the ring
 * wraps around.
 */
#define ROWS_BETWEEN_NUDGES 1024

/* What one statement keeps for one index, in IndexInfo.ii_AmCache. */
typedef struct StatementState
{
	MemoryContext row_memory;
	uint64 bytes; /* of the entries that it has added */
} StatementState;

static uint32 rows_noted;

PoolStatus
insertion_apply(Insertion *insertion)
{
	IndexHandle *handle = insertion->handle;
	const IndexEntry *entry = &insertion->entry;
	/*
	 * A rebuild or recovery indexes the rows of running transactions too.  If ours began before
	 * that, the entry may be in the pool already.
	 */
	uint64 first_unseen = pool_header(&handle->pool)->live.first_unseen_transaction;
	bool may_exist = U64FromFullTransactionId(GetTopFullTransactionIdIfAny()) < first_unseen;

	Assert(handle_in_epoch(handle));
	if (handle->method->ops->prefetch != NULL)
		handle->method->ops->prefetch(&handle->index, entry->prefix);

	/*
	 * This backend has just inserted the heap tuple, so XactLastRecEnd is at or past that record's
	 * LSN.  The exception is the validation pass of CREATE INDEX CONCURRENTLY, which inserts
	 * entries for other backends' rows.  But that index becomes valid only by a commit that follows
	 * them all.
	 */
	if (RelationIsPermanent(insertion->index))
	{
		POOL_TRY(ghost_ring_note(&handle->pool, entry_note(entry), XactLastRecEnd));
		if (++rows_noted % ROWS_BETWEEN_NUDGES == 0)
			XLogSetAsyncXactLSN(XactLastRecEnd);
	}
	return handle->method->ops->insert(&handle->index, entry, may_exist);
}

void
insertion_run(Insertion *insertion)
{
	do
		handle_begin_write(insertion->handle, insertion->index);
	while (!handle_try_end(insertion->handle, insertion->index, insertion_apply(insertion)));
}

static StatementState *
state_of_statement(IndexInfo *info)
{
	StatementState *state = info->ii_AmCache;

	if (likely(state != NULL))
		return state;
	state = MemoryContextAllocZero(info->ii_Context, sizeof(StatementState));
	state->row_memory =
		AllocSetContextCreate(info->ii_Context, "pmaccel insert", ALLOCSET_DEFAULT_SIZES);
	info->ii_AmCache = state;
	return state;
}

bool
adapter_insert(Relation index, Datum *values, bool *isnull, ItemPointer tid, Relation heap,
			   IndexUniqueCheck check, bool unchanged, IndexInfo *info)
{
	IndexHandle *handle = handle_get(index);
	Insertion insertion = {
		.handle = handle, .index = index, .heap = heap, .values = values, .isnull = isnull};
	StatementState *statement = state_of_statement(info);
	MemoryContext caller = MemoryContextSwitchTo(statement->row_memory);
	bool is_unique = false;

	handle_encode(handle, index, values, isnull, tid, &insertion.entry);
	statement->bytes += sizeof(RowId) + insertion.entry.size;
	if (check != UNIQUE_CHECK_NO)
		is_unique = unique_insert(&insertion, check);
	else
		insertion_run(&insertion);

	/*
	 * index_insert() made this check before it called us.  But a scan that took its predicate lock
	 * since then may have passed the place before our entry was there, so check again.
	 */
	if (IsolationIsSerializable())
		CheckForSerializableConflictIn(index, NULL, InvalidBlockNumber);
	if (unlikely(handle->index.wants_tidy))
		tidy_briefly(handle, index, statement->bytes);
	if (unlikely(handle->index.wants_worker != WORKER_UNNEEDED))
		tidier_call(handle, index);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(statement->row_memory);
	return is_unique;
}
