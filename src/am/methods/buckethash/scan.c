/*
 * A scan copies the matches of one bucket at a time, and goes on from the place where that ended.
 * Between calls it holds no lock, epoch or pointer, so splits, merges and rebuilds can pass it by.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "am/heap/heap_lookahead.h"
#include "am/methods/buckethash/callbacks.h"
#include "am/methods/ordered/ranges.h"
#include "am/repair/readiness.h"
#include "am/scan_hold.h"
#include "common/compat.h"
#include "index/buckethash/buckethash.h"

typedef struct BhScan
{
	IndexHandle *handle;
	MemoryContext key_memory; /* lasts until the next rescan */
	Conditions conditions;
	Ranges ranges;

	int64 ranges_begun;
	BhRange unread; /* of the last range begun */

	uint32 taken; /* from the batch */
	uint32 batch_sweeps;
	TupleRoom tuple;
	HeapLookahead lookahead;
	BhBatch batch;
} BhScan;

static IndexScanDesc
begin_scan(Relation index, int key_count, int order_count)
{
	IndexScanDesc description = RelationGetIndexScan(index, key_count, order_count);
	BhScan *scan = palloc(sizeof(BhScan));

	memset(scan, 0, offsetof(BhScan, batch.entries));
	scan->handle = handle_get(index);
	scan->key_memory =
		AllocSetContextCreate(CurrentMemoryContext, "buckethash scan", ALLOCSET_SMALL_SIZES);
	conditions_init(&scan->conditions, scan->handle->index.shape, key_count);
	description->opaque = scan;
	description->xs_itupdesc = RelationGetDescr(index);
	return description;
}

static void
rescan(IndexScanDesc description, ScanKey keys, int key_count, ScanKey orders, int order_count)
{
	BhScan *scan = description->opaque;

	ranges_restart(&scan->ranges, &scan->conditions, description, keys, scan->key_memory);
	scan->ranges_begun = 0;
	scan->unread = (BhRange){0, 0};
	scan->taken = scan->batch.count = 0;
}

static void
end_scan(IndexScanDesc description)
{
	BhScan *scan = description->opaque;

	scan_hold_release();
	MemoryContextDelete(scan->key_memory);
	conditions_free(&scan->conditions);
	pfree(scan);
}

static inline B3Key
key_of(BhPlace entry)
{
	return (B3Key){bh_key(entry), bh_tail(entry), NULL};
}

static void
begin_range(IndexScanDesc description)
{
	BhScan *scan = description->opaque;
	B3Place lower;
	B3Place upper;

	ranges_get(&scan->ranges, scan->ranges_begun++, &lower, &upper);
	scan->unread = (BhRange){bh_place(lower.key.prefix, lower.key.tail),
							 bh_place(upper.key.prefix, upper.key.tail)};
	count_index_search(description);
}

static PoolStatus
read_batch(BhScan *scan)
{
	scan->batch_sweeps = sweeps_finished(scan->handle);
	POOL_TRY(buckethash_read(&scan->handle->index, &scan->unread, &scan->batch));
	for (uint32 i = 0; i < scan->batch.count; i++)
		POOL_TRY(handle_check_row(scan->handle, bh_row(scan->batch.entries[i])));
	return POOL_OK;
}

static void
filter_batch(BhScan *scan)
{
	BhBatch *batch = &scan->batch;
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "buckethash filter", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	uint32 kept = 0;

	for (uint32 i = 0; i < batch->count; i++)
	{
		B3Key key = key_of(batch->entries[i]);

		if (conditions_hold(&scan->conditions, &key))
			batch->entries[kept++] = batch->entries[i];
	}
	batch->count = kept;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

/* Returns false at the end of the scan. */
static bool
next_batch(IndexScanDesc description)
{
	BhScan *scan = description->opaque;

	for (scan->taken = scan->batch.count = 0; scan->batch.count == 0;)
	{
		if (scan->unread.from >= scan->unread.to)
		{
			if (scan->ranges_begun == scan->ranges.count)
				return false;
			begin_range(description);
			continue;
		}
		CHECK_FOR_INTERRUPTS();
		handle_begin_read(scan->handle, description->indexRelation);
		handle_end(scan->handle, description->indexRelation, read_batch(scan));
		if (scan->ranges.needs_filter)
			filter_batch(scan);
	}
	return true;
}

static pg_noinline bool
is_still_there(IndexScanDesc description, const void *entry)
{
	BhScan *scan = description->opaque;
	BhPlace place = *(const BhPlace *) entry;
	BhRange only = {place, place + 1};
	BhBatch found;

	found.count = 0;
	handle_begin_read(scan->handle, description->indexRelation);
	handle_end(scan->handle, description->indexRelation,
			   buckethash_read(&scan->handle->index, &only, &found));
	return found.count > 0;
}

static bool
get_tuple(IndexScanDesc description, ScanDirection direction)
{
	BhScan *scan = description->opaque;
	bool needs_hold = description->xs_want_itup || !IsMVCCSnapshot(description->xs_snapshot);
	const BhPlace *entry;

	do
	{
		if (scan->taken == scan->batch.count && !next_batch(description))
		{
			scan_hold_release();
			return false;
		}
		entry = &scan->batch.entries[scan->taken++];
	} while (needs_hold && !scan_hold_entry(scan->handle, scan->batch_sweeps, description, entry,
											is_still_there));

	row_to_tid(bh_row(*entry), &description->xs_heaptid);
	description->xs_recheck = false;
	if (description->xs_want_itup)
	{
		B3Key key = key_of(*entry);

		description->xs_itup = keys_tuple(scan->conditions.layout, &key, &scan->tuple);
	}
	else if (scan->batch.count == 1)
		heap_look_ahead(&scan->lookahead, description->heapRelation, bh_row(entry[0]));
	else if (scan->taken + 1 < scan->batch.count)
		heap_look_ahead(&scan->lookahead, description->heapRelation, bh_row(entry[2]));
	return true;
}

static int64
get_bitmap(IndexScanDesc description, TIDBitmap *bitmap)
{
	const BhBatch *batch = &((BhScan *) description->opaque)->batch;
	ItemPointerData tids[BH_BUCKET_SLOTS];
	int64 count = 0;

	for (; next_batch(description); count += batch->count)
	{
		for (uint32 i = 0; i < batch->count; i++)
			row_to_tid(bh_row(batch->entries[i]), &tids[i]);
		tbm_add_tuples(bitmap, tids, (int) batch->count, false);
	}
	return count;
}

void
buckethash_describe_scans(IndexAmRoutine *routine)
{
	routine->ambeginscan = begin_scan;
	routine->amrescan = rescan;
	routine->amgettuple = get_tuple;
	routine->amgetbitmap = get_bitmap;
	routine->amendscan = end_scan;
}
