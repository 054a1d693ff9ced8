/*
 * Index scans.  The executor does not say how many rows it wants, so a scan asks for neighbours in
 * rounds of growing size.  Between rounds it keeps only row numbers and distances.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relscan.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "am/methods/sstree/round.h"
#include "am/methods/sstree/scan.h"
#include "am/methods/sstree/scan_keys.h"
#include "am/methods/sstree/sort_key.h"
#include "am/methods/sstree/ties.h"
#include "am/repair/readiness.h"
#include "common/compat.h"

/* The first round is a little larger than the last scan turned out to need, within limits. */
#define DEFAULT_DEMAND 10
#define SPARE_NEIGHBORS 2
#define LARGEST_FIRST_ROUND 1024

/* For a scan that has no order, and so is likely to be read to its end. */
#define FIRST_ROUND_IN_BALL 1024
#define FIRST_ROUND_WITHOUT_KEYS 16384

typedef struct NeighborScan
{
	IndexHandle *handle;
	MemoryContext scan_memory; /* reset by a rescan */
	MemoryContext round_memory;
	HeapLookahead lookahead;
	uint64 returned;
	uint64 demand; /* what the ordered scan before this one returned */

	bool has_started;
	ScanKeys keys;
	uint32 round_size;

	/* The round's results.  With several ORDER BY keys, "ties" gives them instead. */
	SstreeNeighbor *results;
	uint32 result_count;
	uint32 next_result;
	TieBreaker *ties;
} NeighborScan;

/* So that a prepared statement, too, learns its LIMIT. */
static Oid last_scanned_index;
static uint64 last_demand;

static IndexScanDesc
begin_scan(Relation index, int key_count, int order_count)
{
	IndexScanDesc scan = RelationGetIndexScan(index, key_count, order_count);
	NeighborScan *state = palloc0(sizeof(NeighborScan));

	state->handle = handle_get(index);
	state->scan_memory =
		AllocSetContextCreate(CurrentMemoryContext, "sstree scan", ALLOCSET_DEFAULT_SIZES);
	state->round_memory =
		AllocSetContextCreate(CurrentMemoryContext, "sstree round", ALLOCSET_DEFAULT_SIZES);
	state->demand = RelationGetRelid(index) == last_scanned_index ? last_demand : DEFAULT_DEMAND;
	scan->opaque = state;

	/* The order is exact, so the executor needs no distances from us. */
	if (order_count > 0)
	{
		scan->xs_orderbyvals = palloc0(order_count * sizeof(Datum));
		scan->xs_orderbynulls = palloc0(order_count * sizeof(bool));
	}
	return scan;
}

static void
forget_round(NeighborScan *state)
{
	if (state->ties != NULL)
		ties_end(state->ties);
	state->ties = NULL;
	state->result_count = state->next_result = 0;
}

static void
rescan(IndexScanDesc scan, ScanKey keys, int key_count, ScanKey orders, int order_count)
{
	NeighborScan *state = scan->opaque;

	if (keys != NULL && scan->numberOfKeys > 0)
		memmove(scan->keyData, keys, scan->numberOfKeys * sizeof(ScanKeyData));
	if (orders != NULL && scan->numberOfOrderBys > 0)
		memmove(scan->orderByData, orders, scan->numberOfOrderBys * sizeof(ScanKeyData));
	if (state->returned > 0)
		state->demand = state->returned;
	forget_round(state);
	MemoryContextReset(state->scan_memory);
	state->has_started = false;
	state->returned = 0;
}

static void
end_scan(IndexScanDesc scan)
{
	NeighborScan *state = scan->opaque;

	if (state->returned > 0 && state->keys.order_count > 0)
	{
		last_scanned_index = RelationGetRelid(scan->indexRelation);
		last_demand = state->returned;
	}
	forget_round(state);
	MemoryContextDelete(state->scan_memory);
	MemoryContextDelete(state->round_memory);
	pfree(state);
}

static uint32
first_round_size(const NeighborScan *state)
{
	if (state->keys.order_count > 0)
		return Min(state->demand + SPARE_NEIGHBORS, LARGEST_FIRST_ROUND);
	return state->keys.search.query != NULL ? FIRST_ROUND_IN_BALL : FIRST_ROUND_WITHOUT_KEYS;
}

static void
start(IndexScanDesc scan, NeighborScan *state)
{
	MemoryContext caller = MemoryContextSwitchTo(state->scan_memory);

	count_index_search(scan);
	scan_keys_read(scan, state->handle, &state->keys);
	state->round_size = first_round_size(state);
	state->has_started = true;

	/* An index-only scan can want no column of ours, as for count(*). */
	if (scan->xs_want_itup)
	{
		Datum nothing = 0;
		bool isnull = true;

		scan->xs_itupdesc = RelationGetDescr(scan->indexRelation);
		scan->xs_itup = index_form_tuple(scan->xs_itupdesc, &nothing, &isnull);
	}
	MemoryContextSwitchTo(caller);
}

static void
run_round(IndexScanDesc scan, NeighborScan *state)
{
	SstreeScan from = state->keys.search;
	MemoryContext caller;
	uint32 count;

	CHECK_FOR_INTERRUPTS();
	forget_round(state);
	MemoryContextReset(state->round_memory);
	caller = MemoryContextSwitchTo(state->round_memory);
	state->results = palloc(state->round_size * sizeof(SstreeNeighbor));
	search_round(state->handle, scan->indexRelation, &state->keys.search, 1, state->round_size,
				 state->results, &count);
	if (state->keys.order_count > 1)
		state->ties = ties_begin(state->handle, scan->indexRelation, &state->keys, &from);
	else
	{
		state->result_count = count;
		prefetch_neighbors(&state->lookahead, scan->heapRelation, state->results,
						   state->returned == 0 ? Min(count, state->demand) : count);
	}
	state->round_size = next_round_size(state->round_size);
	MemoryContextSwitchTo(caller);
}

static bool
next_in_round(NeighborScan *state, RowId *row, bool *is_misfit)
{
	if (state->next_result == state->result_count)
		return state->ties != NULL && ties_next(state->ties, row, is_misfit);
	*row = state->results[state->next_result].row;
	*is_misfit = state->keys.order_count > 0 &&
				 state->results[state->next_result].rank == SSTREE_RANK_MISFIT;
	state->next_result++;
	return true;
}

static bool
next_row(IndexScanDesc scan, NeighborScan *state)
{
	bool is_misfit;
	RowId row;

	while (!next_in_round(state, &row, &is_misfit))
	{
		if (state->keys.search.finished)
			return false;
		run_round(scan, state);
	}
	if (unlikely(is_misfit))
		sort_key_note_misfit();
	row_to_tid(row, &scan->xs_heaptid);
	state->returned++;
	return true;
}

/*
 * An index-only scan trusts the visibility map, which VACUUM may have set since the round, after
 * it removed the row.  A row that our snapshot sees cannot have been removed.
 */
static bool
is_visible(IndexScanDesc scan)
{
	ItemPointerData tid = scan->xs_heaptid;

	CHECK_FOR_INTERRUPTS();
	return table_index_fetch_tuple_check(scan->heapRelation, &tid, scan->xs_snapshot, NULL);
}

static bool
get_tuple(IndexScanDesc scan, ScanDirection direction)
{
	NeighborScan *state = scan->opaque;

	if (!state->has_started)
		start(scan, state);
	scan->xs_recheck = state->keys.needs_recheck;
	scan->xs_recheckorderby = false;
	while (next_row(scan, state))
		if (!scan->xs_want_itup || is_visible(scan))
			return true;
	return false;
}

typedef struct BitmapScan
{
	TIDBitmap *bitmap;
	bool needs_recheck;
	int64 count;
} BitmapScan;

static void
add_to_bitmap(void *context, const IndexEntry *entry)
{
	BitmapScan *scan = context;
	ItemPointerData tid;

	handle_require_row(entry->row);
	row_to_tid(entry->row, &tid);
	tbm_add_tuples(scan->bitmap, &tid, 1, scan->needs_recheck);
	scan->count++;
}

/* A bitmap has no order, so one pass finds all of it. */
static int64
get_bitmap(IndexScanDesc scan, TIDBitmap *bitmap)
{
	NeighborScan *state = scan->opaque;
	SstreeScan *search = &state->keys.search;
	BitmapScan filling = {.bitmap = bitmap};
	MemoryContext caller;

	start(scan, state);
	if (search->finished)
		return 0;
	filling.needs_recheck = state->keys.needs_recheck;
	caller = MemoryContextSwitchTo(state->scan_memory);
	handle_begin_read(state->handle, scan->indexRelation);
	handle_end(state->handle, scan->indexRelation,
			   sstree_visit(&state->handle->index, search,
							search->last_rank != 0 ? search->last_rank : SSTREE_RANK_NULL,
							add_to_bitmap, &filling));
	MemoryContextSwitchTo(caller);
	return filling.count;
}

void
sstree_describe_scans(IndexAmRoutine *routine)
{
	routine->ambeginscan = begin_scan;
	routine->amrescan = rescan;
	routine->amgettuple = get_tuple;
	routine->amgetbitmap = get_bitmap;
	routine->amendscan = end_scan;
}
