/*
 * The scan callbacks of fbrtree.  A scan returns the batches of matches.c, or the rows of
 * reorder.c.  Between calls it holds no lock, epoch or pointer into the pool, so VACUUM, splits and
 * even a rebuild can pass it by.
 */
#include "postgres.h"

#include "pgstat.h"
#include "utils/memutils.h"

#include "am/heap/heap_lookahead.h"
#include "am/methods/fbrtree/callbacks.h"
#include "am/methods/fbrtree/cluster.h"
#include "am/methods/fbrtree/reorder.h"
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
	MemoryContext memory;
	bool is_started;
	HeapLookahead lookahead;
	ValueTuple tuple;
	IndexTuple null_tuple;
	ClusterRows *cluster_rows;
	Reorder *reorder; /* made when first needed */
	Matches matches;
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

	scan->memory = memory;
	matches_init(&scan->matches, description, memory);
	scan->tuple.header.t_info = sizeof(ValueTuple);
	description->opaque = scan;
	description->xs_itupdesc = RelationGetDescr(index);

	/* The order is exact, so the executor reads no xs_orderbyvals. */
	description->xs_recheckorderby = false;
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
	if (scan->reorder != NULL)
		reorder_end(scan->reorder);
	matches_end(&scan->matches);
	MemoryContextDelete(scan->memory);
}

static void
start_cursor(IndexScanDesc description)
{
	SpatialScan *scan = description->opaque;
	const Search *search = &scan->matches.search;
	MemoryContext caller = MemoryContextSwitchTo(scan->memory);

	count_index_search(description);
	matches_start(&scan->matches);
	if (search_needs_reorder(search))
	{
		if (scan->reorder == NULL)
			scan->reorder = reorder_begin(&scan->matches);
		reorder_start(scan->reorder);
	}
	if (description->xs_snapshot->snapshot_type == SNAPSHOT_ANY && description->numberOfKeys == 0)
		scan->cluster_rows = cluster_rows_begin(description->heapRelation,
												description->indexRelation, &search->query);
	description->xs_recheck = search_needs_recheck(search);
	scan->is_started = true;
	MemoryContextSwitchTo(caller);
}

/* Also sets xs_recheck for the match. */
static const FbrMatch *
next_match(IndexScanDesc description)
{
	SpatialScan *scan = description->opaque;
	Matches *matches = &scan->matches;
	bool must_hold = description->xs_want_itup || !IsMVCCSnapshot(description->xs_snapshot);
	MatchVerdict verdict = MATCH_REJECTED;

	while (verdict == MATCH_REJECTED)
	{
		CHECK_FOR_INTERRUPTS();
		if (matches->taken == matches->batch.count)
		{
			if (!matches_next_batch(matches))
				return NULL;
		}
		else if (must_hold && scan_hold(matches->handle) != matches->batch_sweeps)
			matches_drop_swept(matches); /* see scan_hold.h */
		else
			verdict = search_test(&matches->search, &matches->batch.matches[matches->taken++],
								  &scan->tuple.value);
	}
	description->xs_recheck = verdict == MATCH_DOUBTFUL;
	return &matches->batch.matches[matches->taken - 1];
}

/* An index-only scan of a type that cannot be restored wants no column, as for count(*). */
static IndexTuple
tuple_of(IndexScanDesc description, const FbrMatch *match)
{
	SpatialScan *scan = description->opaque;

	if (match->key != NULL && scan->matches.search.shape->type->restore != NULL)
		return &scan->tuple.header;
	if (scan->null_tuple == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scan->memory);

		scan->null_tuple = index_form_tuple(description->xs_itupdesc, &(Datum){0}, &(bool){true});
		MemoryContextSwitchTo(caller);
	}
	return scan->null_tuple;
}

static bool
get_reordered_tuple(IndexScanDesc description)
{
	SpatialScan *scan = description->opaque;
	RowId row;

	/* An index-only scan cannot order by a column that the index does not return. */
	Assert(!description->xs_want_itup);
	if (!reorder_next(scan->reorder, &row))
		return false;
	row_to_tid(row, &description->xs_heaptid);
	return true;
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
	if (search_needs_reorder(&scan->matches.search))
		return get_reordered_tuple(description);
	match = next_match(description);
	if (match == NULL)
	{
		scan_hold_release();
		return false;
	}
	row_to_tid(match->row, &description->xs_heaptid);
	if (description->xs_want_itup)
		description->xs_itup = tuple_of(description, match);
	else if (scan->matches.taken + 1 < scan->matches.batch.count)
		heap_look_ahead(&scan->lookahead, description->heapRelation, match[2].row);
	return true;
}

static void
add_to_bitmap(void *context, const FbrMatch *matches, uint32_t count)
{
	BitmapFill *fill = context;
	const Search *search = &fill->scan->matches.search;

	CHECK_FOR_INTERRUPTS();
	for (uint32 i = 0; i < count; i++)
	{
		MatchVerdict verdict;
		ItemPointerData tid;

		handle_require_row(matches[i].row);
		verdict = search_test(search, &matches[i], &fill->scan->tuple.value);
		if (verdict == MATCH_REJECTED)
			continue;
		row_to_tid(matches[i].row, &tid);
		tbm_add_tuples(fill->bitmap, &tid, 1, verdict == MATCH_DOUBTFUL);
		fill->count++;
	}
}

static int64
get_bitmap(IndexScanDesc description, TIDBitmap *bitmap)
{
	SpatialScan *scan = description->opaque;
	Matches *matches = &scan->matches;
	BitmapFill fill = {.scan = scan, .bitmap = bitmap};

	count_index_search(description);
	matches_start_search(matches);
	for (; matches->has_window; matches->has_window = search_advance(&matches->search))
	{
		handle_begin_read(matches->handle, description->indexRelation);
		handle_end(
			matches->handle, description->indexRelation,
			fbrtree_search(&matches->handle->index, &matches->search.query, add_to_bitmap, &fill));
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
