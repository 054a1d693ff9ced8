/*
 * Reads a table as an index should hold it: for each HOT chain, the key of its newest member that
 * is not dead, under the line pointer at which the chain starts.  Builds, upgrades and
 * pmaccel_check() call it.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/subtrans.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "am/heap/heap_reader.h"

/* Whether computing a row's entry raises an error.  See heap_reader_begin() in the header. */
typedef enum Fitness
{
	FIT, /* it does not, or the error is to be raised */
	UNTRIED,
	UNFIT
} Fitness;

struct HeapReader
{
	IndexHandle *handle;
	Relation heap;
	Relation index;
	IndexInfo *info;
	EState *estate;
	ExprState *predicate;
	TupleTableSlot *slot;
	BufferAccessStrategy strategy;
	TransactionId oldest_xmin;
	BlockNumber blocks;
	bool passed_versions;
	bool has_long_keys; /* the latest entry had a body of several cache lines */
	bool forgives;      /* leave out deleted or uncommitted rows that cannot be indexed */

	/*
	 * The current block stays pinned but not locked.  Pruning needs a cleanup lock, so the tuples
	 * stay in place while we evaluate expressions on them.
	 */
	Buffer buffer;
	Page page;
	BlockNumber block;
	OffsetNumber last;
	RowState states[MaxHeapTuplesPerPage + 1];
	Fitness fitness[MaxHeapTuplesPerPage + 1];
	HeapTupleData members[MaxHeapTuplesPerPage + 1];
};

/*
 * Reads an expression from pg_index.  The relcache's copy has SQL functions inlined, under whatever
 * search path the session had when it first asked.
 */
static void *
stored_expression(Relation index, AttrNumber column)
{
	bool isnull;
	Datum stored = SysCacheGetAttr(INDEXRELID, index->rd_indextuple, column, &isnull);

	return isnull ? NULL : stringToNode(TextDatumGetCString(stored));
}

HeapReader *
heap_reader_begin(IndexHandle *handle, Relation heap, Relation index, bool is_for_new_index)
{
	HeapReader *reader = palloc0(sizeof(HeapReader));

	reader->handle = handle;
	reader->heap = heap;
	reader->index = index;
	reader->info = BuildIndexInfo(index);
	reader->info->ii_Expressions = stored_expression(index, Anum_pg_index_indexprs);
	reader->info->ii_Predicate =
		make_ands_implicit(stored_expression(index, Anum_pg_index_indpred));
	reader->estate = CreateExecutorState();
	reader->slot = MakeSingleTupleTableSlot(RelationGetDescr(heap), &TTSOpsHeapTuple);
	GetPerTupleExprContext(reader->estate)->ecxt_scantuple = reader->slot;
	reader->predicate = ExecPrepareQual(reader->info->ii_Predicate, reader->estate);
	reader->strategy = GetAccessStrategy(BAS_BULKREAD);
	reader->oldest_xmin = GetOldestNonRemovableTransactionId(heap);
	reader->blocks = RelationGetNumberOfBlocks(heap);

	/*
	 * Catching a row's error takes a subtransaction, which a parallel query may not begin.  If the
	 * query fails for that reason, a worker's next attempt will not.
	 */
	reader->forgives = !is_for_new_index && !IsInParallelMode();
	return reader;
}

static void
release_block(HeapReader *reader)
{
	ExecClearTuple(reader->slot);
	if (BufferIsValid(reader->buffer))
		ReleaseBuffer(reader->buffer);
	reader->buffer = InvalidBuffer;
	reader->last = 0;
}

void
heap_reader_end(HeapReader *reader)
{
	release_block(reader);
	ExecDropSingleTupleTableSlot(reader->slot);
	FreeExecutorState(reader->estate);
	FreeAccessStrategy(reader->strategy);
	pfree(reader);
}

BlockNumber
heap_reader_blocks(const HeapReader *reader)
{
	return reader->blocks;
}

bool
heap_reader_passed_versions(const HeapReader *reader)
{
	return reader->passed_versions;
}

static inline bool
read_tuple(const HeapReader *reader, OffsetNumber offset, HeapTuple tuple)
{
	Page page = reader->page;
	ItemId item;

	if (offset < FirstOffsetNumber || offset > reader->last)
		return false;
	item = PageGetItemId(page, offset);
	if (!ItemIdIsNormal(item))
		return false;
	tuple->t_data = (HeapTupleHeader) PageGetItem(page, item);
	tuple->t_len = ItemIdGetLength(item);
	tuple->t_tableOid = RelationGetRelid(reader->heap);
	ItemPointerSet(&tuple->t_self, reader->block, offset);
	return true;
}

static RowState
tuple_state(const HeapReader *reader, HeapTuple tuple)
{
	if (PageIsAllVisible(reader->page))
		return ROW_LIVE;
	switch (HeapTupleSatisfiesVacuum(tuple, reader->oldest_xmin, reader->buffer))
	{
		case HEAPTUPLE_DEAD:
			return ROW_DEAD;
		case HEAPTUPLE_RECENTLY_DEAD:
			return ROW_DELETED;
		case HEAPTUPLE_LIVE:
			return ROW_LIVE;
		case HEAPTUPLE_INSERT_IN_PROGRESS:
			return ROW_ARRIVING;
		default:
			return ROW_LEAVING;
	}
}

/*
 * Follows the HOT chain that starts at a line pointer, and returns the state of its newest member
 * that is not dead.  That member is left in reader->members.  The caller holds the buffer lock.
 */
static RowState
judge_chain(HeapReader *reader, OffsetNumber root)
{
	ItemId item = PageGetItemId(reader->page, root);
	OffsetNumber offset = ItemIdIsRedirected(item) ? ItemIdGetRedirect(item) : root;
	TransactionId updater = InvalidTransactionId;
	RowState newest = ItemIdIsUsed(item) ? ROW_DEAD : ROW_ABSENT;
	HeapTupleData tuple;

	for (int length = 0; length < reader->last && read_tuple(reader, offset, &tuple); length++)
	{
		RowState state;

		if (offset == root && HeapTupleIsHeapOnly(&tuple))
			return ROW_ABSENT;

		/*
		 * After an aborted update, t_ctid may lead to a line pointer that another row has since
		 * taken.
		 */
		if (TransactionIdIsValid(updater) && updater != HeapTupleHeaderGetXmin(tuple.t_data))
			break;
		state = tuple_state(reader, &tuple);
		if (state != ROW_DEAD)
		{
			reader->passed_versions |= newest != ROW_DEAD;
			newest = state;
			reader->members[root] = tuple;
		}
		if (!HeapTupleIsHotUpdated(&tuple))
			break;
		updater = HeapTupleHeaderGetUpdateXid(tuple.t_data);
		offset = ItemPointerGetOffsetNumber(&tuple.t_data->t_ctid);
	}
	return newest;
}

static inline bool
may_be_unfit(const HeapReader *reader, OffsetNumber offset)
{
	if (reader->states[offset] != ROW_ARRIVING)
		return reader->states[offset] == ROW_DELETED;
	return !TransactionIdIsCurrentTransactionId(
		HeapTupleHeaderGetXmin(reader->members[offset].t_data));
}

/* Rows lie backwards in a page, which the processor is slow to foresee. */
static pg_attribute_always_inline void
prefetch_rows(const HeapReader *reader)
{
	if (reader->has_long_keys)
		for (int at = ((PageHeader) reader->page)->pd_upper; at < BLCKSZ; at += CACHE_LINE)
			__builtin_prefetch(reader->page + at);
	else
		for (OffsetNumber offset = FirstOffsetNumber; offset <= reader->last; offset++)
			__builtin_prefetch(reader->page + ItemIdGetOffset(PageGetItemId(reader->page, offset)));
}

OffsetNumber
heap_reader_load(HeapReader *reader, BlockNumber block)
{
	/* An index's expression may run a query that uses another pool. */
	Assert(!handle_in_epoch(NULL));
	release_block(reader);
	long_work_check();
	if (block >= reader->blocks)
		return 0;

	/*
	 * VACUUM may remove a deleted row's toasted values as soon as the horizon has passed it.  With
	 * an old horizon we would take that row for recently dead, and fail to read them.
	 */
	if (OidIsValid(reader->heap->rd_rel->reltoastrelid))
		reader->oldest_xmin = GetOldestNonRemovableTransactionId(reader->heap);
	reader->block = block;
	reader->buffer =
		ReadBufferExtended(reader->heap, MAIN_FORKNUM, block, RBM_NORMAL, reader->strategy);
	reader->page = BufferGetPage(reader->buffer);
	LockBuffer(reader->buffer, BUFFER_LOCK_SHARE);
	reader->last = Min(PageGetMaxOffsetNumber(reader->page), MaxHeapTuplesPerPage);
	prefetch_rows(reader);
	for (OffsetNumber offset = FirstOffsetNumber; offset <= reader->last; offset++)
	{
		reader->states[offset] = judge_chain(reader, offset);
		reader->fitness[offset] = reader->forgives && may_be_unfit(reader, offset) ? UNTRIED : FIT;
	}
	LockBuffer(reader->buffer, BUFFER_LOCK_UNLOCK);
	return reader->last;
}

RowState
heap_reader_state(const HeapReader *reader, OffsetNumber offset)
{
	return offset >= FirstOffsetNumber && offset <= reader->last ? reader->states[offset]
																 : ROW_ABSENT;
}

/* A HOT update adds no entry, and a prepared transaction has no process. */
bool
heap_reader_writer_is_running(const HeapReader *reader, OffsetNumber offset)
{
	HeapTupleHeader row = reader->members[offset].t_data;

	return heap_reader_state(reader, offset) == ROW_ARRIVING && !HeapTupleHeaderIsHeapOnly(row) &&
		   BackendXidGetPid(SubTransGetTopmostTransaction(HeapTupleHeaderGetXmin(row))) != 0;
}

/* Returns false if a partial index leaves the row out. */
static inline bool
compute_values(HeapReader *reader, HeapTuple row, Datum *values, bool *isnull)
{
	IndexInfo *info = reader->info;

	if (index_is_plain(info))
	{
		for (int i = 0; i < info->ii_NumIndexAttrs; i++)
			values[i] = heap_getattr(row, info->ii_IndexAttrNumbers[i],
									 RelationGetDescr(reader->heap), &isnull[i]);
		return true;
	}
	ExecStoreHeapTuple(row, reader->slot, false);
	if (reader->predicate != NULL &&
		!ExecQual(reader->predicate, GetPerTupleExprContext(reader->estate)))
		return false;
	FormIndexDatum(info, reader->slot, reader->estate, values, isnull);
	return true;
}

static bool
form_entry(HeapReader *reader, OffsetNumber offset, IndexEntry *entry)
{
	ExprContext *context = GetPerTupleExprContext(reader->estate);
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	ItemPointerData root;
	MemoryContext caller;

	if (!context->ecxt_per_tuple_memory->isReset)
		ResetExprContext(context);
	if (!compute_values(reader, &reader->members[offset], values, isnull))
		return false;
	caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	ItemPointerSet(&root, reader->block, offset);
	handle_encode(reader->handle, reader->index, values, isnull, &root, entry);
	reader->has_long_keys = entry->size >= 2 * CACHE_LINE;
	MemoryContextSwitchTo(caller);
	return true;
}

/*
 * Do a row's own values cause this error, so that it comes whenever anyone tries to index the row?
 * A user's function may raise any SQLSTATE, so we list the errors that circumstances cause instead.
 */
static bool
is_fault_of_row(int code)
{
	switch (ERRCODE_TO_CATEGORY(code))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_INVALID_TRANSACTION_STATE:
		case ERRCODE_INVALID_SCHEMA_NAME:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION:
			/* Input functions such as tsquery's report a bad value as a syntax error. */
			return code == ERRCODE_SYNTAX_ERROR;
		case ERRCODE_PROGRAM_LIMIT_EXCEEDED:
			return code != ERRCODE_STATEMENT_TOO_COMPLEX;
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
		case ERRCODE_CONFIG_FILE_ERROR:
		case ERRCODE_FDW_ERROR:
		case ERRCODE_INTERNAL_ERROR:
			return false;
		default:
			return true;
	}
}

/*
 * Tries the block's untried rows, as far as the first that is unfit.  They share one
 * subtransaction, which costs many times what an entry does.
 */
static void
try_rows(HeapReader *reader)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(caller);
	PG_TRY();
	{
		IndexEntry entry;

		for (OffsetNumber offset = FirstOffsetNumber; offset <= reader->last; offset++)
		{
			if (reader->fitness[offset] != UNTRIED)
				continue;
			reader->fitness[offset] = UNFIT;
			form_entry(reader, offset, &entry);
			reader->fitness[offset] = FIT;
		}
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
		MemoryContextSwitchTo(caller);
		CurrentResourceOwner = owner;
		if (!is_fault_of_row(error->sqlerrcode))
			ReThrowError(error);
		FreeErrorData(error);

		/*
		 * The error may have left a function's fn_extra half changed, so prepare the expressions
		 * anew.
		 */
		reader->info->ii_ExpressionsState = NIL;
		reader->predicate = ExecPrepareQual(reader->info->ii_Predicate, reader->estate);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
}

bool
heap_reader_entry(HeapReader *reader, OffsetNumber offset, IndexEntry *entry)
{
	while (unlikely(reader->fitness[offset] == UNTRIED))
		try_rows(reader);
	return reader->fitness[offset] == FIT && form_entry(reader, offset, entry);
}
