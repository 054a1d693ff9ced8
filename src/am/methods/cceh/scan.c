/*
 * A scan copies matching entries in batches, and keeps a cursor made of a hash and a row.  Between
 * calls it holds no lock, epoch or pointer, so VACUUM, splits and even a rebuild can pass it by.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "am/heap/heap_lookahead.h"
#include "am/methods/cceh/callbacks.h"
#include "am/methods/cceh/probes.h"
#include "am/methods/cceh/row_key.h"
#include "am/repair/readiness.h"
#include "am/scan_hold.h"
#include "common/compat.h"

/* With a list of hashes, the bucket so many ahead is asked for. */
#define PREFETCH_DISTANCE 4

typedef struct CcehScan
{
	IndexHandle *handle;
	int64 searches_begun;
	CcehCursor cursor;
	uint32 taken; /* from the batch */
	uint32 batch_sweeps;
	HeapLookahead lookahead;
	PackedTuple tuple;
	MemoryContext row_memory; /* for a key read from the table; made when first needed */
	Probes probes;
	CcehBatch batch;
} CcehScan;

static IndexScanDesc
begin_scan(Relation index, int key_count, int order_count)
{
	IndexScanDesc description = RelationGetIndexScan(index, key_count, order_count);
	CcehScan *scan = palloc(sizeof(CcehScan));

	memset(scan, 0, offsetof(CcehScan, probes));
	scan->handle = handle_get(index);
	probes_begin(&scan->probes, scan->handle->index.shape, key_count);
	description->xs_itupdesc = RelationGetDescr(index);
	description->opaque = scan;
	return description;
}

static void
rescan(IndexScanDesc description, ScanKey keys, int key_count, ScanKey orders, int order_count)
{
	CcehScan *scan = description->opaque;

	for (int i = 0; keys != NULL && i < description->numberOfKeys; i++)
		description->keyData[i] = keys[i];
	probes_set(&scan->probes, description->keyData, description->numberOfKeys);
	scan->searches_begun = 0;
	scan->cursor.is_done = true;
	scan->batch.count = scan->taken = 0;
}

static void
end_scan(IndexScanDesc description)
{
	CcehScan *scan = description->opaque;

	scan_hold_release();
	probes_end(&scan->probes);
	if (scan->row_memory != NULL)
		MemoryContextDelete(scan->row_memory);
	pfree(scan);
}

/* Points the cursor at the next hash.  False if there is none. */
static inline bool
begin_search(IndexScanDesc description)
{
	CcehScan *scan = description->opaque;
	const Probes *probes = &scan->probes;

	if (scan->searches_begun == (probes->reads_all ? 1 : probes->hashes.count))
		return false;
	scan->cursor = probes->reads_all ? CCEH_WHOLE_TABLE
									 : cceh_cursor_on(probes->hashes.words[scan->searches_begun]);
	scan->searches_begun++;
	count_index_search(description);
	return true;
}

static inline PoolStatus
read_batch(CcehScan *scan)
{
	const Probes *probes = &scan->probes;
	int64 ahead = scan->searches_begun + PREFETCH_DISTANCE;
	CcehBatch *batch = &scan->batch;
	uint32 kept = 0;

	if (!probes->reads_all && ahead <= probes->hashes.count)
		cceh_prefetch(&scan->handle->index, probes->hashes.words[ahead - 1]);
	scan->batch_sweeps = sweeps_finished(scan->handle);
	POOL_TRY(cceh_read(&scan->handle->index, &scan->cursor, batch));
	for (uint32 i = 0; i < batch->count; i++)
	{
		POOL_TRY(handle_check_row(scan->handle, b3_row(&batch->keys[i])));
		if (!probes_want(probes, &batch->keys[i]))
			continue;
		if (kept != i)
			batch->keys[kept] = batch->keys[i];
		kept++;
	}
	batch->count = kept;
	return POOL_OK;
}

static inline bool
next_batch(IndexScanDesc description)
{
	CcehScan *scan = description->opaque;

	scan->batch.count = scan->taken = 0;
	while (scan->batch.count == 0)
	{
		if (scan->cursor.is_done && !begin_search(description))
			return false;
		CHECK_FOR_INTERRUPTS();
		handle_begin_read(scan->handle, description->indexRelation);
		handle_end(scan->handle, description->indexRelation, read_batch(scan));
	}
	return true;
}

static inline bool
needs_recheck(const CcehScan *scan, const CcehKey *key)
{
	return scan->probes.plain_needs_recheck || b3_flag(key);
}

static pg_noinline bool
is_still_there(IndexScanDesc description, const void *key)
{
	CcehScan *scan = description->opaque;
	bool is_there = false;

	handle_begin_read(scan->handle, description->indexRelation);
	handle_end(scan->handle, description->indexRelation,
			   cceh_contains(&scan->handle->index, key, &is_there));
	return is_there;
}

static inline bool
outlasts_sweeps(IndexScanDesc description, const CcehKey *key)
{
	const CcehScan *scan = description->opaque;

	return scan_hold_entry(scan->handle, scan->batch_sweeps, description, key, is_still_there);
}

static bool
meets_conditions(IndexScanDesc description, const RowKey *key)
{
	for (int i = 0; i < description->numberOfKeys; i++)
	{
		ScanKey condition = &description->keyData[i];
		int number = condition->sk_attno - 1;

		if (key->isnull[number] != ((condition->sk_flags & SK_SEARCHNULL) != 0))
			return false;
		if (condition->sk_flags == 0 &&
			!DatumGetBool(FunctionCall2Coll(&condition->sk_func, condition->sk_collation,
											key->values[number], condition->sk_argument)))
			return false;
	}
	return true;
}

/* Returns false if the scan cannot see the row, or its key does not match. */
static bool
consult_table(IndexScanDesc description, RowId row)
{
	CcehScan *scan = description->opaque;
	bool matches = false;
	MemoryContext caller;
	HeapTuple tuple;
	RowKey key;

	if (scan->row_memory == NULL)
		scan->row_memory =
			AllocSetContextCreate(GetMemoryChunkContext(scan), "cceh row", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(scan->row_memory);
	caller = MemoryContextSwitchTo(scan->row_memory);
	tuple = row_key_fetch(description->heapRelation, row, description->xs_snapshot);
	if (tuple != NULL)
	{
		row_key_form(description->heapRelation, description->indexRelation, tuple, &key);
		matches = meets_conditions(description, &key);
	}
	if (matches && description->xs_want_itup)
		description->xs_itup = index_form_tuple(description->xs_itupdesc, key.values, key.isnull);
	MemoryContextSwitchTo(caller);
	return matches;
}

/*
 * An index-only scan needs the table for the values of a flagged entry.  A scan with a dirty
 * snapshot is rechecked here and not by its caller: a logical replication worker would not do it,
 * and the recheck of ON CONFLICT rejects every NULL, even where NULLs are not distinct.
 */
static inline bool
prepare_entry(IndexScanDesc description, const CcehKey *key)
{
	CcehScan *scan = description->opaque;
	const FieldLayout *layout = scan->probes.layout;

	if (unlikely(!IsMVCCSnapshot(description->xs_snapshot)) && needs_recheck(scan, key))
		return consult_table(description, b3_row(key)) && outlasts_sweeps(description, key);
	if (!description->xs_want_itup)
		return IsMVCCSnapshot(description->xs_snapshot) || outlasts_sweeps(description, key);
	if (unlikely(b3_flag(key) || !layout->is_packed))
		return consult_table(description, b3_row(key));
	description->xs_itup = fields_unpack(layout, key->prefix, &scan->tuple);
	return outlasts_sweeps(description, key);
}

static bool
get_tuple(IndexScanDesc description, ScanDirection direction)
{
	CcehScan *scan = description->opaque;
	const CcehKey *key;

	do
	{
		if (scan->taken == scan->batch.count && !next_batch(description))
		{
			scan_hold_release();
			return false;
		}
		key = &scan->batch.keys[scan->taken++];
	} while (!prepare_entry(description, key));

	row_to_tid(b3_row(key), &description->xs_heaptid);
	description->xs_recheck = needs_recheck(scan, key) && IsMVCCSnapshot(description->xs_snapshot);
	if (description->xs_want_itup)
		return true;
	if (scan->batch.count == 1)
		heap_look_ahead(&scan->lookahead, description->heapRelation, b3_row(key));
	else if (scan->batch.count - scan->taken >= 2)
		heap_look_ahead(&scan->lookahead, description->heapRelation, b3_row(&key[2]));
	return true;
}

static int64
get_bitmap(IndexScanDesc description, TIDBitmap *bitmap)
{
	CcehScan *scan = description->opaque;
	int64 count = 0;

	for (; next_batch(description); count += scan->batch.count)
	{
		ItemPointerData tids[lengthof(scan->batch.keys)];
		bool recheck = false;

		for (uint32 i = 0; i < scan->batch.count; i++)
		{
			row_to_tid(b3_row(&scan->batch.keys[i]), &tids[i]);
			recheck |= needs_recheck(scan, &scan->batch.keys[i]);
		}
		tbm_add_tuples(bitmap, tids, (int) scan->batch.count, recheck);
	}
	return count;
}

void
cceh_describe_scans(IndexAmRoutine *routine)
{
	routine->ambeginscan = begin_scan;
	routine->amrescan = rescan;
	routine->amgettuple = get_tuple;
	routine->amgetbitmap = get_bitmap;
	routine->amendscan = end_scan;
}
