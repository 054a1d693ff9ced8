/*
 * Adds a row to an index.  The executor calls adapter_insert() after it has inserted the heap
 * tuple.
 *
 * The entry goes into the pool, and then into the log, both in one epoch.  So an entry that the
 * pool refuses is never logged, and whoever has drained the pool finds in the log all that it has
 * of live rows.  While the pool is not ready, the log alone gets the entry, and the writer does not
 * wait.  A statement that adds many rows may take these steps for many at a time; see backlog.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/execnodes.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "am/backlog.h"
#include "am/insert.h"
#include "am/log/metapage.h"
#include "am/pools/handle.h"
#include "am/repair/readiness.h"
#include "am/unique.h"
#include "am/workers/tidier.h"

/* A statement with fewer rows would gain less from a backlog than it takes to make one. */
#define ROWS_BEFORE_BACKLOG 16

/* What one statement keeps for one index, in IndexInfo.ii_AmCache. */
typedef struct StatementState
{
	MemoryContext row_memory;
	uint64 rows;
	uint64 bytes; /* of the entries that it has added */
	LogWriter writer;
	Backlog *backlog; /* or NULL */
} StatementState;

/*
 * A comparison can fail, as on a record with a json field.  The insert must then fail even though
 * no pool compares the key now, or else every later load of the log would.
 */
static void
require_comparable(const IndexHandle *handle, const IndexEntry *entries, uint32 count)
{
	SortOrder room;
	const SortOrder *order = handle_sort_order(handle, &room);

	for (uint32 i = 0; order != NULL && i < count; i++)
		sorts_before(order, &entries[i], &entries[i]);
}

static inline PoolStatus
apply_entries(const Insertion *insertion, const IndexEntry *entries, uint32 count)
{
	IndexHandle *handle = insertion->handle;
	const IndexOps *ops = handle->method->ops;

	Assert(handle_in_epoch(handle));
	if (likely(handle->mode >= MODE_JOINING))
	{
		handle_note_write(handle);
		POOL_TRY(count == 1 ? ops->insert(&handle->index, entries)
							: ops->insert_many(&handle->index, entries, count));
	}
	else
		require_comparable(handle, entries, count);
	log_write(insertion->writer, insertion->index, entries, count);
	return POOL_OK;
}

PoolStatus
insertion_apply(Insertion *insertion)
{
	return apply_entries(insertion, &insertion->entry, 1);
}

/* Only a pool that has all entries can tell whether a body of another size is allowed. */
static bool
needs_ready_pool(const Insertion *insertion)
{
	return insertion->handle->method->bodies_have_one_size && insertion->entry.size > 0 &&
		   insertion->entry.size != log_state(insertion->index).body_size;
}

/* Enters an epoch in which handle->mode says what to do; see handle_try_begin() for the order. */
static inline void
begin_insertion(const Insertion *insertion)
{
	IndexHandle *handle = insertion->handle;

	for (;;)
	{
		bool knows_mode;

		handle_begin(handle, insertion->index);
		knows_mode = handle_knows_mode(handle);
		if (likely(knows_mode && (handle->mode == MODE_DIRECT || !needs_ready_pool(insertion))))
			return;
		handle_end(handle, insertion->index, POOL_OK);
		if (knows_mode)
			make_ready(handle, insertion->index);
		else
			make_appendable(handle, insertion->index);
	}
}

static void
run_entries(const Insertion *insertion, const IndexEntry *entries, uint32 count)
{
	do
		begin_insertion(insertion);
	while (!handle_try_end(insertion->handle, insertion->index,
						   apply_entries(insertion, entries, count)));
}

void
insertion_run(Insertion *insertion)
{
	run_entries(insertion, &insertion->entry, 1);
}

void
insertion_check_predicate_locks(const Insertion *insertion)
{
	if (!IsolationIsSerializable())
		return;
	if (insertion->handle->method->check_predicate_locks != NULL)
		insertion->handle->method->check_predicate_locks(insertion);
	else
		CheckForSerializableConflictIn(insertion->index, NULL, InvalidBlockNumber);
}

static StatementState *
state_of_statement(IndexHandle *handle, IndexInfo *info)
{
	StatementState *state = info->ii_AmCache;

	if (likely(state != NULL))
		return state;
	state = MemoryContextAllocZero(info->ii_Context, sizeof(StatementState));
	state->row_memory =
		AllocSetContextCreate(info->ii_Context, "pmaccel insert", ALLOCSET_DEFAULT_SIZES);
	log_writer_begin(&state->writer, info->ii_Context);
	info->ii_AmCache = state;

	/* Have each statement see to it that a pool which is not ready gets repaired. */
	if (handle->mode != MODE_DIRECT)
		handle_forget_pool(handle);
	return state;
}

static void
add_backlog(void *context, Relation index, const IndexEntry *entries, uint32 count)
{
	StatementState *statement = context;
	Insertion insertion = {
		.handle = handle_get(index), .index = index, .writer = &statement->writer};

	run_entries(&insertion, entries, count);
	if (tidier_is_wanted(insertion.handle))
		tidier_keep_up(insertion.handle, index, statement->bytes);
}

bool
adapter_insert(Relation index, Datum *values, bool *isnull, ItemPointer tid, Relation heap,
			   IndexUniqueCheck check, bool unchanged, IndexInfo *info)
{
	IndexHandle *handle = handle_get(index);
	StatementState *statement = state_of_statement(handle, info);
	Insertion insertion = {.handle = handle,
						   .index = index,
						   .heap = heap,
						   .values = values,
						   .isnull = isnull,
						   .writer = &statement->writer};
	MemoryContext caller = MemoryContextSwitchTo(statement->row_memory);
	bool is_unique = false;

	handle_encode(handle, index, values, isnull, tid, &insertion.entry);
	statement->bytes += sizeof(RowId) + insertion.entry.size;
	log_writer_prepare(&statement->writer, index);
	if (unlikely(++statement->rows == ROWS_BEFORE_BACKLOG))
		statement->backlog = backlog_begin(index, info, add_backlog, statement);
	if (check != UNIQUE_CHECK_NO)
		is_unique = unique_insert(&insertion, check);
	else if (statement->backlog == NULL ||
			 !backlog_add(statement->backlog, index, &insertion.entry))
		insertion_run(&insertion);

	/* Only now, since a scan that locked after an earlier check could have missed our entry. */
	insertion_check_predicate_locks(&insertion);
	if (unlikely(tidier_is_wanted(handle)))
		tidier_keep_up(handle, index, statement->bytes);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(statement->row_memory);
	return is_unique;
}
