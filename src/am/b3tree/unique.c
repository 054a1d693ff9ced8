/*
 * Insertion into a unique b3tree index.  Inserters of equal keys exclude each other by a lock on
 * the key's hash, look at the rows of all equal entries with a dirty snapshot, and wait outside
 * the lock for any transaction that has yet to decide the matter.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "utils/snapmgr.h"

#include "am/b3tree/callbacks.h"
#include "am/b3tree/keys.h"
#include "am/handle.h"

#define EQUAL_BATCH 16

typedef struct Search
{
	const Insertion *insertion;
	SnapshotData dirty; /* after a conflict, says whom to wait for */
	bool has_conflict;
} Search;

bool
b3tree_exempt_from_unique(Relation index, const bool *isnull)
{
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
		if (isnull[i] && !index->rd_index->indnullsnotdistinct)
			return true;
	return false;
}

/* A column without a hash function adds nothing, which costs only concurrency. */
static LWLock *
key_lock(const Insertion *insertion)
{
	const KeyLayout *layout = insertion->handle->index.shape;
	uint64 hash = insertion->entry.prefix + insertion->handle->tag;

	for (int i = 0; i < layout->key_count; i++)
	{
		const Column *column = &layout->columns[i];

		if (insertion->isnull[i])
			continue;
		if (kind_is_word(column->kind))
			hash = mix_word(hash) + word_of(column->kind, insertion->values[i]);
		else if (column->hash != NULL)
			hash = mix_word(hash) + DatumGetUInt32(FunctionCall1Coll(
										column->hash, column->collation, insertion->values[i]));
	}
	return shared_lock(LOCK_UNIQUE_KEY, (uint32) mix_word(hash));
}

static bool
row_is_visible(Relation heap, RowId row, Snapshot snapshot)
{
	ItemPointerData tid;

	row_to_tid(row, &tid);
	return table_index_fetch_tuple_check(heap, &tid, snapshot, NULL);
}

static PoolStatus
examine_batch(Search *search, const B3Batch *batch)
{
	const Insertion *insertion = search->insertion;

	for (uint32 i = 0; i < batch->count && !search->has_conflict; i++)
	{
		RowId row = b3_row(&batch->keys[i]);

		/* Our own entry is there already in a deferred check, or after a rebuild. */
		POOL_TRY(handle_check_row(insertion->handle, row));
		search->has_conflict =
			row != insertion->entry.row && row_is_visible(insertion->heap, row, &search->dirty);
	}
	return POOL_OK;
}

static PoolStatus
find_conflict(Search *search)
{
	const PoolIndex *index = &search->insertion->handle->index;
	B3Key key = b3_key_of(&search->insertion->entry);
	B3Place lower = b3_place_before(index->shape, &key);
	B3Place upper = lower;
	B3Key keys[EQUAL_BATCH];
	uint64 bodies[B3_MAX_PAGE_SIZE / sizeof(uint64)];
	B3Batch batch = {
		.keys = keys, .limit = EQUAL_BATCH, .bodies = (char *) bodies, .body_room = sizeof(bodies)};

	lower.key.tail = b3_tail(b3_flag(&key), B3_FIRST_ROW);
	upper.key.tail = b3_tail(b3_flag(&key), B3_LAST_ROW);
	for (;;)
	{
		POOL_TRY(b3tree_read(index, &lower, &upper, false, &batch));
		POOL_TRY(examine_batch(search, &batch));
		if (search->has_conflict || !batch.more)
			return POOL_OK;

		/* Interrupts are held here, so damage must not be able to keep this going. */
		if (keys[batch.count - 1].tail < lower.key.tail)
			return pool_fail(index->pool, POOL_DAMAGED, "equal keys are out of order");
		lower.key.tail = keys[batch.count - 1].tail + 1;
	}
}

static void
report_duplicate(const Insertion *insertion)
{
	const char *name = RelationGetRelationName(insertion->index);
	char *key = BuildIndexValueDescription(insertion->index, insertion->values, insertion->isnull);

	ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
			errmsg("duplicate key value violates unique constraint \"%s\"", name),
			key != NULL ? errdetail("Key %s already exists.", key) : 0,
			errtableconstraint(insertion->heap, name));
}

static TransactionId
undecided_transaction(const Search *search)
{
	return TransactionIdIsValid(search->dirty.xmin) ? search->dirty.xmin : search->dirty.xmax;
}

/* Inserts the entry unless it must wait or fail, which leaves a conflict in the search. */
static PoolStatus
try_insert(Insertion *insertion, IndexUniqueCheck check, Search *search)
{
	POOL_TRY(find_conflict(search));

	/* A concurrent build may come to a row that has died since its snapshot. */
	if (search->has_conflict && check != UNIQUE_CHECK_PARTIAL &&
		!TransactionIdIsValid(undecided_transaction(search)))
		search->has_conflict = row_is_visible(insertion->heap, insertion->entry.row, SnapshotSelf);
	if (check == UNIQUE_CHECK_EXISTING || (search->has_conflict && check != UNIQUE_CHECK_PARTIAL))
		return POOL_OK;
	return insertion_apply(insertion);
}

static void
wait_for_conflict(const Insertion *insertion, const Search *search)
{
	TransactionId other = undecided_transaction(search);
	ItemPointerData tid;

	if (!TransactionIdIsValid(other))
	{
		/* A serializable transaction that saw the key free should be told to retry instead. */
		CheckForSerializableConflictIn(insertion->index, NULL, InvalidBlockNumber);
		report_duplicate(insertion);
	}
	row_to_tid(insertion->entry.row, &tid);
	if (search->dirty.speculativeToken != 0)
		SpeculativeInsertionWait(other, search->dirty.speculativeToken);
	else
		XactLockTableWait(other, insertion->index, &tid, XLTW_InsertIndex);
}

bool
b3tree_insert_unique(Insertion *insertion, IndexUniqueCheck check)
{
	IndexHandle *handle = insertion->handle;
	LWLock *lock;

	if (b3tree_exempt_from_unique(insertion->index, insertion->isnull))
	{
		if (check != UNIQUE_CHECK_EXISTING)
			insertion_run(insertion);
		return true;
	}
	lock = key_lock(insertion);
	for (;;)
	{
		Search search = {.insertion = insertion};
		PoolStatus status;

		InitDirtySnapshot(search.dirty);
		handle_begin_write(handle, insertion->index);
		LWLockAcquire(lock, LW_EXCLUSIVE);
		status = try_insert(insertion, check, &search);
		LWLockRelease(lock);
		handle_end(handle, insertion->index, status);
		if (!search.has_conflict || check == UNIQUE_CHECK_PARTIAL)
			return !search.has_conflict;
		wait_for_conflict(insertion, &search);
	}
}
