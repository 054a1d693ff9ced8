/*
 * Looks for duplicate keys on behalf of check_index(); see check_unique.h.
 *
 * It searches the index for the key of each live row, as an insert of that row would.  So keys
 * count as equal exactly when they do for an insert, and no memory is needed beyond one row's.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/index.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "am/check_unique.h"
#include "am/unique.h"

typedef struct UniquenessCheck
{
	IndexHandle *handle;
	Relation heap;
	Snapshot snapshot;
	MemoryContext row_memory;
} UniquenessCheck;

/* A snapshot at the transaction's first command sees none of the rows that it has inserted. */
static bool
is_committed(const UniquenessCheck *check, RowId row)
{
	SnapshotData before_own_writes = *check->snapshot;
	ItemPointerData tid;

	before_own_writes.curcid = FirstCommandId;
	row_to_tid(row, &tid);
	return table_index_fetch_tuple_check(check->heap, &tid, &before_own_writes, NULL);
}

static void
report_duplicate(const Insertion *indexed, RowId other)
{
	const char *name = RelationGetRelationName(indexed->index);
	const char *key = BuildIndexValueDescription(indexed->index, indexed->values, indexed->isnull);
	RowId row = indexed->entry.row;

	ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
			errmsg("table \"%s\" has a duplicate key in unique index \"%s\"",
				   RelationGetRelationName(indexed->heap), name),
			errdetail("Key %s is in rows (%u,%u) and (%u,%u).", key != NULL ? key : "(hidden)",
					  row_block(row), row_offset(row), row_block(other), row_offset(other)),
			errhint("Delete or change one of the rows. The index need not be rebuilt."),
			errtableconstraint(indexed->heap, name));
}

static void
check_row(Relation index, ItemPointer tid, Datum *values, bool *isnull, bool alive, void *context)
{
	const UniquenessCheck *check = context;
	MemoryContext caller = MemoryContextSwitchTo(check->row_memory);
	Insertion indexed = {.handle = check->handle,
						 .index = index,
						 .heap = check->heap,
						 .values = values,
						 .isnull = isnull};
	RowId other;

	handle_encode(check->handle, index, values, isnull, tid, &indexed.entry);
	other = unique_find_duplicate(&indexed);

	/*
	 * A deferrable constraint lets this transaction's own rows be duplicates until it commits, so
	 * those are no fault.
	 */
	if (other != 0 && (index->rd_index->indimmediate ||
					   (is_committed(check, indexed.entry.row) && is_committed(check, other))))
		report_duplicate(&indexed, other);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(check->row_memory);
}

void
check_uniqueness(IndexHandle *handle, Relation heap, Relation index)
{
	IndexInfo *info = BuildIndexInfo(index);
	UniquenessCheck check = {
		.handle = handle,
		.heap = heap,
		.snapshot = RegisterSnapshot(GetLatestSnapshot()),
		.row_memory =
			AllocSetContextCreate(CurrentMemoryContext, "pmaccel row", ALLOCSET_DEFAULT_SIZES),
	};

	/* As in a concurrent build, the scan then shows just the rows that our snapshot sees. */
	info->ii_Concurrent = true;

	/* heapam asserts allow_sync when it is given a scan, and otherwise ignores it. */
	table_index_build_scan(heap, index, info, true, false, check_row, &check,
						   table_beginscan_strat(heap, check.snapshot, 0, NULL, true, false));
	UnregisterSnapshot(check.snapshot);
	MemoryContextDelete(check.row_memory);
}
