/*
 * A scan copies matches in batches, through the structure's cursor.  Between calls it holds no
 * lock, epoch or pointer, so VACUUM, splits and even a rebuild can pass it by.
 */
#include "postgres.h"

#include "pgstat.h"
#include "utils/memutils.h"

#include "am/heap/heap_lookahead.h"
#include "am/methods/fbrtree/callbacks.h"
#include "am/methods/fbrtree/cluster.h"
#include "am/methods/fbrtree/search.h"
#include "am/repair/readiness.h"
#include "am/scan_hold.h"
#include "common/compat.h"

/* What an index-only scan returns, unless it is NULL. */
typedef struct ValueTuple
{
	IndexTupleData header;
	RestoredValue value;
} ValueTuple;

StaticAssertDecl(offsetof(ValueTuple, value) == MAXALIGN(sizeof(IndexTupleData)),
				 "the value must lie where an index tuple has its first column");

typedef struct SpatialScan
{
	IndexHandle *handle;
	MemoryContext memory;
	MemoryContext key_memory; /* lasts until the next rescan */
	bool is_started;
	bool has_window;
	FbrCursor *cursor; /* made when first needed */
	FbrBatch batch;
	uint32 taken; /* from the batch */
	uint32 batch_sweeps;
	HeapLookahead lookahead;
	ValueTuple tuple;
	IndexTuple null_tuple;
	ClusterRows *cluster_rows;
	Datum distance;
	bool distance_is_null;
	Search search;
} SpatialScan;

typedef struct BitmapFill
{
	SpatialScan *scan;
	TIDBitmap *bitmap;
	int64 count;
} BitmapFill;

static IndexScanDesc
begin_scan(Relation index, int key_count, int order_count)
{
	IndexScanDesc description = RelationGetIndexScan(index, key_count, order_count);
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "fbrtree scan", ALLOCSET_DEFAULT_SIZES);
	SpatialScan *scan = MemoryContextAllocZero(memory, sizeof(SpatialScan));

	scan->handle = handle_get(index);
	scan->memory = memory;
	scan->key_memory = AllocSetContextCreate(memory, "fbrtree keys", ALLOCSET_SMALL_SIZES);
	scan->search.shape = scan->handle->index.shape;
	scan->search.conditions = MemoryContextAlloc(memory, key_count * sizeof(Condition));
	scan->tuple.header.t_info = sizeof(ValueTuple);
	description->opaque = scan;
	description->xs_itupdesc = RelationGetDescr(index);
	description->xs_orderbyvals = &scan->distance;
	description->xs_orderbynulls = &scan->distance_is_null;
	return description;
}

static void
forget_cluster_rows(SpatialScan *scan)
{
	if (scan->cluster_rows != NULL)
		cluster_rows_end(scan->cluster_rows);
	scan->cluster_rows = NULL;
}

static void
rescan(IndexScanDesc description, ScanKey keys, int key_count, ScanKey orders, int order_count)
{
	SpatialScan *scan = description->opaque;

	if (keys != NULL && description->numberOfKeys > 0)
		memmove(description->keyData, keys, description->numberOfKeys * sizeof(ScanKeyData));
	if (orders != NULL && description->numberOfOrderBys > 0)
		memmove(description->orderByData, orders,
				description->numberOfOrderBys * sizeof(ScanKeyData));
	forget_cluster_rows(scan);
	scan->is_started = false;
}

static void
end_scan(IndexScanDesc description)
{
	SpatialScan *scan = description->opaque;

	scan_hold_release();
	forget_cluster_rows(scan);
	MemoryContextDelete(scan->memory);
}

static void
start_search(IndexScanDesc description)
{
	SpatialScan *scan = description->opaque;
	MemoryContext caller;

	if (!scan->key_memory->isReset)
		MemoryContextReset(scan->key_memory);
	caller = MemoryContextSwitchTo(scan->key_memory);
	scan->has_window = search_start(&scan->search, description);
	MemoryContextSwitchTo(caller);
	count_index_search(description);
}

static void
start_window(SpatialScan *scan)
{
	fbrtree_cursor_start(scan->cursor, &scan->search.query);
	scan->batch = (FbrBatch){.more = scan->has_window};
	scan->taken = 0;
}

static void
start_cursor(IndexScanDesc description)
{
	SpatialScan *scan = description->opaque;
	MemoryContext caller = MemoryContextSwitchTo(scan->memory);

	start_search(description);
	if (scan->cursor == NULL)
		scan->cursor = fbrtree_cursor_create(shared_host(), &scan->search.shape->core,
											 (size_t) work_mem * 1024);
	start_window(scan);
	description->xs_recheck = search_needs_recheck(&scan->search);
	description->xs_recheckorderby = description->numberOfOrderBys > 0 &&
									 !scan->search.orders_by_null &&
									 scan->search.shape->type->restore == NULL;
	if (description->xs_snapshot->snapshot_type == SNAPSHOT_ANY && description->numberOfKeys == 0)
		scan->cluster_rows = cluster_rows_begin(description->heapRelation,
												description->indexRelation, &scan->search.query);
	scan->is_started = true;
	MemoryContextSwitchTo(caller);
}

static PoolStatus
read_batch(SpatialScan *scan)
{
	scan->taken = 0;
	scan->batch_sweeps = sweeps_finished(scan->handle);
	POOL_TRY(fbrtree_cursor_next(scan->cursor, &scan->handle->index, &scan->batch));
	for (uint32 i = 0; i < scan->batch.count; i++)
		POOL_TRY(handle_check_row(scan->handle, scan->batch.matches[i].row));
	return POOL_OK;
}

static PoolStatus
drop_swept_matches(SpatialScan *scan)
{
	scan->batch_sweeps = sweeps_finished(scan->handle);
	return fbrtree_batch_recheck(&scan->handle->index, &scan->batch, scan->taken);
}

static void
run_in_epoch(IndexScanDesc description, PoolStatus (*step)(SpatialScan *scan))
{
	SpatialScan *scan = description->opaque;
	MemoryContext caller;

	handle_begin_read(scan->handle, description->indexRelation);
	caller = MemoryContextSwitchTo(scan->memory);
	handle_end(scan->handle, description->indexRelation, step(scan));
	MemoryContextSwitchTo(caller);
}

/* Returns false at the end.  The batch may be empty. */
static bool
next_batch(IndexScanDesc description)
{
	SpatialScan *scan = description->opaque;

	if (!scan->batch.more)
	{
		scan->has_window = scan->has_window && search_advance(&scan->search);
		if (!scan->has_window)
			return false;
		start_window(scan);
	}
	run_in_epoch(description, read_batch);
	return true;
}

static const FbrMatch *
next_match(IndexScanDesc description)
{
	SpatialScan *scan = description->opaque;
	bool must_hold = description->xs_want_itup || !IsMVCCSnapshot(description->xs_snapshot);

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		if (scan->taken == scan->batch.count)
		{
			if (!next_batch(description))
				return NULL;
		}
		else if (must_hold && scan_hold(scan->handle) != scan->batch_sweeps)
			run_in_epoch(description, drop_swept_matches); /* see scan_hold.h */
		else if (search_accepts(&scan->search, &scan->batch.matches[scan->taken++],
								&scan->tuple.value))
			return &scan->batch.matches[scan->taken - 1];
	}
}

/* An index-only scan of a type that cannot be restored wants no column, as for count(*). */
static IndexTuple
tuple_of(IndexScanDesc description, const FbrMatch *match)
{
	SpatialScan *scan = description->opaque;

	if (match->key != NULL && scan->search.shape->type->restore != NULL)
		return &scan->tuple.header;
	if (scan->null_tuple == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scan->memory);

		scan->null_tuple = index_form_tuple(description->xs_itupdesc, &(Datum){0}, &(bool){true});
		MemoryContextSwitchTo(caller);
	}
	return scan->null_tuple;
}

/* The executor reads this only to put rows in order whose distances were lower bounds. */
static void
report_distance(SpatialScan *scan, const FbrMatch *match)
{
	scan->distance_is_null = match->key == NULL;
	if (match->key != NULL)
		scan->distance =
			Float8GetDatum(scan->search.query.order != FBR_UNORDERED ? match->distance : -INFINITY);
}

static bool
get_tuple(IndexScanDesc description, ScanDirection direction)
{
	SpatialScan *scan = description->opaque;
	const FbrMatch *match;

	if (!scan->is_started)
		start_cursor(description);
	if (unlikely(scan->cluster_rows != NULL))
		return cluster_rows_next(scan->cluster_rows, &description->xs_heaptid);
	match = next_match(description);
	if (match == NULL)
	{
		scan_hold_release();
		return false;
	}
	row_to_tid(match->row, &description->xs_heaptid);
	if (description->xs_recheckorderby)
		report_distance(scan, match);
	if (description->xs_want_itup)
		description->xs_itup = tuple_of(description, match);
	else if (scan->taken + 1 < scan->batch.count)
		heap_look_ahead(&scan->lookahead, description->heapRelation, match[2].row);
	return true;
}

static void
add_to_bitmap(void *context, const FbrMatch *matches, uint32_t count)
{
	BitmapFill *fill = context;
	const Search *search = &fill->scan->search;

	CHECK_FOR_INTERRUPTS();
	for (uint32 i = 0; i < count; i++)
	{
		ItemPointerData tid;

		handle_require_row(matches[i].row);
		if (!search_accepts(search, &matches[i], &fill->scan->tuple.value))
			continue;
		row_to_tid(matches[i].row, &tid);
		tbm_add_tuples(fill->bitmap, &tid, 1, search_needs_recheck(search));
		fill->count++;
	}
}

static int64
get_bitmap(IndexScanDesc description, TIDBitmap *bitmap)
{
	SpatialScan *scan = description->opaque;
	BitmapFill fill = {.scan = scan, .bitmap = bitmap};

	start_search(description);
	for (; scan->has_window; scan->has_window = search_advance(&scan->search))
	{
		handle_begin_read(scan->handle, description->indexRelation);
		handle_end(scan->handle, description->indexRelation,
				   fbrtree_search(&scan->handle->index, &scan->search.query, add_to_bitmap, &fill));
	}
	return fill.count;
}

void
fbrtree_describe_scans(IndexAmRoutine *routine)
{
	routine->ambeginscan = begin_scan;
	routine->amrescan = rescan;
	routine->amgettuple = get_tuple;
	routine->amgetbitmap = get_bitmap;
	routine->amendscan = end_scan;
}
