/*
 * Insertion into a unique index, called by adapter_insert().  See unique.h.
 *
 * btree keeps two inserters of one key apart by its lock on the leaf page.  Our structures have no
 * such lock to lend, so an inserter takes a LOCK_UNIQUE_KEY lock, chosen by the key's hash.  Under
 * it, the inserter fetches the row of each equal entry with a dirty snapshot, and adds its own
 * entry if none is alive.  If a transaction in progress has yet to decide that, the inserter lets
 * go of everything, waits for that transaction, and starts again.
 *
 * Lock order: the epoch, the key's LWLock, and then a heap buffer lock, the structure's
 * own locks or the log's.  The epoch comes first because entering it may have to wait for a repair,
 * and nobody may wait for a heavyweight lock while holding an LWLock.
 *
 * The check takes no hold on the rows that it fetches.  Instead, adapter_bulk_delete() waits for
 * our epoch to end before it lets VACUUM free a TID.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "am/dead_entries.h"
#include "am/pools/handle.h"
#include "am/repair/readiness.h"
#include "am/unique.h"
#include "common/compat.h"

/* A key with a NULL equals no other, unless the index is NULLS NOT DISTINCT. */
static bool
is_exempt(Relation index, const bool *isnull)
{
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
		if (isnull[i] && !index->rd_index->indnullsnotdistinct)
			return true;
	return false;
}

static bool
row_is_visible(Relation heap, RowId row, Snapshot snapshot, bool *is_dead)
{
	ItemPointerData tid;

	row_to_tid(row, &tid);
	return table_index_fetch_tuple_check(heap, &tid, snapshot, is_dead);
}

/* A mere check has no writer. */
PoolStatus
unique_drop_dead(const UniqueSearch *search, const IndexEntry *entry)
{
	const Insertion *insertion = search->insertion;

	if (insertion->writer == NULL)
		return POOL_OK;
	return drop_in_epoch(insertion->handle, insertion->index, entry, 1);
}

PoolStatus
unique_examine_row(UniqueSearch *search, RowId row)
{
	const Insertion *insertion = search->insertion;
	IndexEntry entry = insertion->entry;
	bool is_dead = false;

	Assert(handle_in_epoch(insertion->handle));
	POOL_TRY(handle_check_row(insertion->handle, row));

	/* The index already has our own entry if this is the recheck of a deferred constraint. */
	if (!search->has_conflict && row != insertion->entry.row)
	{
		search->has_conflict = row_is_visible(insertion->heap, row, &search->dirty, &is_dead);
		search->conflict = row;
	}
	entry.row = row;
	return is_dead ? unique_drop_dead(search, &entry) : POOL_OK;
}

static void
restart_search(UniqueSearch *search)
{
	*search = (UniqueSearch){.insertion = search->insertion, .method_state = search->method_state};
	InitDirtySnapshot(search->dirty);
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

/* The transaction in progress that is inserting or deleting the conflicting row, if any. */
static TransactionId
undecided_transaction(const UniqueSearch *search)
{
	return TransactionIdIsValid(search->dirty.xmin) ? search->dirty.xmin : search->dirty.xmax;
}

/*
 * Inserts the entry, unless the search finds a conflict that the caller must wait for or report.
 * The caller holds the epoch and the key's lock.
 */
static PoolStatus
try_insert(const UniqueKeys *keys, Insertion *insertion, IndexUniqueCheck check,
		   UniqueSearch *search, LWLock *lock)
{
	Assert(handle_in_epoch(insertion->handle) && LWLockHeldByMeInMode(lock, LW_EXCLUSIVE));
	POOL_TRY(keys->find_conflict(search));
	if (search->has_doubts)
		return POOL_OK;

	/*
	 * CREATE INDEX CONCURRENTLY may insert a row that has died since its snapshot was taken.  A
	 * dead row conflicts with nothing, so look at our own row too, as btree does.
	 */
	if (search->has_conflict && check != UNIQUE_CHECK_PARTIAL &&
		!TransactionIdIsValid(undecided_transaction(search)))
		search->has_conflict =
			row_is_visible(insertion->heap, insertion->entry.row, SnapshotSelf, NULL);
	if (check == UNIQUE_CHECK_EXISTING || (search->has_conflict && check != UNIQUE_CHECK_PARTIAL))
		return POOL_OK;
	return insertion_apply(insertion);
}

/*
 * Waits until the conflict is decided, or raises the violation if it is.  Holds no lock or epoch.
 */
static void
wait_for_conflict(const Insertion *insertion, const UniqueSearch *search)
{
	TransactionId other = undecided_transaction(search);
	ItemPointerData tid;

	if (!TransactionIdIsValid(other))
	{
		/* A serializable transaction that saw the key free should be told to retry instead. */
		insertion_check_predicate_locks(insertion);
		report_duplicate(insertion);
	}
	row_to_tid(insertion->entry.row, &tid);
	if (search->dirty.speculativeToken != 0)
		SpeculativeInsertionWait(other, search->dirty.speculativeToken);
	else
		XactLockTableWait(other, insertion->index, &tid, XLTW_InsertIndex);
}

bool
unique_insert(Insertion *insertion, IndexUniqueCheck check)
{
	IndexHandle *handle = insertion->handle;
	const UniqueKeys *keys = handle->method->unique_keys;
	UniqueSearch search;
	LWLock *lock;

	if (is_exempt(insertion->index, insertion->isnull))
	{
		if (check != UNIQUE_CHECK_EXISTING)
			insertion_run(insertion);
		return true;
	}
	make_current(handle, insertion->index);
	lock = shared_lock(LOCK_UNIQUE_KEY, (uint32) mix_word(keys->hash(insertion) + handle->tag));
	search.insertion = insertion;
	search.method_state = NULL;
	for (;;)
	{
		PoolStatus status;

		restart_search(&search);
		handle_begin_read(handle, insertion->index);
		LWLockAcquire(lock, LW_EXCLUSIVE);
		status = try_insert(keys, insertion, check, &search, lock);
		LWLockRelease(lock);
		if (!handle_try_end(handle, insertion->index, status))
			continue;
		if (search.has_doubts)
			keys->settle_doubts(&search);
		else if (!search.has_conflict || check == UNIQUE_CHECK_PARTIAL)
			return !search.has_conflict;
		else
			wait_for_conflict(insertion, &search);
	}
}

RowId
unique_find_duplicate(const Insertion *indexed)
{
	IndexHandle *handle = indexed->handle;
	const UniqueKeys *keys = handle->method->unique_keys;
	UniqueSearch search = {.insertion = indexed};

	if (is_exempt(indexed->index, indexed->isnull))
		return 0;
	for (;;)
	{
		restart_search(&search);
		handle_begin_read(handle, indexed->index);
		handle_end(handle, indexed->index, keys->find_conflict(&search));
		if (!search.has_doubts)
			break;
		keys->settle_doubts(&search);
	}
	if (search.has_conflict &&
		row_is_visible(indexed->heap, indexed->entry.row, SnapshotSelf, NULL))
		return search.conflict;
	return 0;
}

void
unique_refuse_build(Relation index, Datum *values, bool *isnull)
{
	char *key;

	if (is_exempt(index, isnull))
		return;
	key = BuildIndexValueDescription(index, values, isnull);
	ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
			errmsg("could not create unique index \"%s\"", RelationGetRelationName(index)),
			key != NULL ? errdetail("Key %s is duplicated.", key)
						: errdetail("Duplicate keys exist."),
			errtableconstraint(table_open(index->rd_index->indrelid, NoLock),
							   RelationGetRelationName(index)));
}
