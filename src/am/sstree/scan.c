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

#include "am/handle.h"
#include "am/sstree/scan.h"
#include "am/sstree/vector.h"
#include "compat.h"

/* The first round is a little larger than the last scan turned out to need, within limits. */
#define DEFAULT_DEMAND 10
#define SPARE_NEIGHBORS 2
#define LARGEST_FIRST_ROUND 1024

/* Later ones grow until they fill work_mem, or reach the least of these sizes if that is more. */
#define ROUND_GROWTH 4
#define LEAST_ROUND_LIMIT 16384
#define GREATEST_ROUND_LIMIT (1 << 23)

int sstree_traversal = SSTREE_NEAREST_FIRST;

typedef struct QueryVector
{
	const void *coordinates;
	uint32 size;
} QueryVector;

typedef struct NeighborScan
{
	IndexHandle *handle;
	const VectorType *type;
	MemoryContext scan_memory; /* reset by a rescan */
	MemoryContext round_memory;
	uint64 returned;
	uint64 demand; /* what the scan before this one returned */

	/* The ORDER BY keys, but for the NULL ones, which order nothing. */
	QueryVector *queries;
	int query_count;
	SstreeScan search;
	uint32 round_size;

	/* The round's results.  Each is its rank by every query, and then its row. */
	uint64 *results;
	size_t result_words;
	size_t result_count;
	size_t result_capacity;
	size_t next_result;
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
	state->type = state->handle->index.shape;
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
rescan(IndexScanDesc scan, ScanKey keys, int key_count, ScanKey orders, int order_count)
{
	NeighborScan *state = scan->opaque;

	if (scan->numberOfKeys > 0)
		elog(ERROR, "sstree takes no search conditions");
	if (orders != NULL && scan->numberOfOrderBys > 0)
		memmove(scan->orderByData, orders, scan->numberOfOrderBys * sizeof(ScanKeyData));
	if (state->returned > 0)
		state->demand = state->returned;
	MemoryContextReset(state->scan_memory);
	state->queries = NULL;
	state->returned = 0;
	state->result_count = state->next_result = 0;
}

static void
end_scan(IndexScanDesc scan)
{
	NeighborScan *state = scan->opaque;

	if (state->returned > 0)
	{
		last_scanned_index = RelationGetRelid(scan->indexRelation);
		last_demand = state->returned;
	}
	MemoryContextDelete(state->scan_memory);
	MemoryContextDelete(state->round_memory);
	pfree(state);
}

/* Without a query every entry ranks as NULL, and so comes in the table's order. */
static void
start(IndexScanDesc scan, NeighborScan *state)
{
	MemoryContext caller = MemoryContextSwitchTo(state->scan_memory);

	count_index_search(scan);
	state->queries = palloc0((scan->numberOfOrderBys + 1) * sizeof(QueryVector));
	state->query_count = 0;
	for (int i = 0; i < scan->numberOfOrderBys; i++)
	{
		QueryVector *query = &state->queries[state->query_count];

		if (scan->orderByData[i].sk_flags & SK_ISNULL)
			continue;
		query->coordinates = state->type->unpack(scan->orderByData[i].sk_argument, &query->size);
		state->query_count++;
	}
	state->search = (SstreeScan){.query = state->queries[0].coordinates,
								 .query_size = state->queries[0].size,
								 .traversal = sstree_traversal};
	state->round_size = state->query_count == 0
							? LEAST_ROUND_LIMIT
							: Min(state->demand + SPARE_NEIGHBORS, LARGEST_FIRST_ROUND);
	state->result_words = Max(state->query_count, 1) + 1;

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
rank_by_all_queries(void *context, const IndexEntry *entry)
{
	NeighborScan *state = context;
	uint64 *result;

	if (state->result_count == state->result_capacity)
	{
		state->result_capacity *= 2;
		state->results = repalloc_huge(state->results, state->result_capacity *
														   state->result_words * sizeof(uint64));
	}
	result = state->results + state->result_count++ * state->result_words;
	for (int i = 0; i < state->query_count; i++)
		result[i] = sstree_rank(&state->type->shape, entry, state->queries[i].coordinates,
								state->queries[i].size);
	result[state->query_count] = entry->row;
}

static int
compare_results(const void *left, const void *right, void *context)
{
	const NeighborScan *state = context;
	const uint64 *a = left;
	const uint64 *b = right;

	for (size_t i = 0; i < state->result_words; i++)
		if (a[i] != b[i])
			return a[i] < b[i] ? -1 : 1;
	return 0;
}

/*
 * Reads a round again, with all that ties with its last result, and orders it by every query.
 * The executor's own reordering will not do: it stops comparing at a NULL key.
 */
static PoolStatus
break_ties(NeighborScan *state, SstreeScan from)
{
	state->result_count = 0;
	POOL_TRY(sstree_visit(&state->handle->index, &from, state->search.position.rank,
						  rank_by_all_queries, state));
	state->search = from;
	qsort_arg(state->results, state->result_count, state->result_words * sizeof(uint64),
			  compare_results, state);
	return POOL_OK;
}

static PoolStatus
search(NeighborScan *state)
{
	SstreeScan from = state->search;
	uint32 count;

	POOL_TRY(sstree_search(&state->handle->index, &state->search, state->round_size,
						   (SstreeNeighbor *) state->results, &count));
	state->result_count = count;
	if (state->query_count > 1)
		POOL_TRY(break_ties(state, from));
	for (size_t i = 1; i <= state->result_count; i++)
		POOL_TRY(handle_check_row(state->handle, state->results[i * state->result_words - 1]));
	return POOL_OK;
}

static void
run_round(IndexScanDesc scan, NeighborScan *state)
{
	uint64 limit = (uint64) work_mem * 1024 / SSTREE_BYTES_PER_NEIGHBOR;
	MemoryContext caller;

	MemoryContextReset(state->round_memory);
	state->result_count = state->next_result = 0;
	state->result_capacity = state->round_size;
	state->results = MemoryContextAllocHuge(
		state->round_memory, state->result_capacity * state->result_words * sizeof(uint64));

	handle_begin_read(state->handle, scan->indexRelation);
	caller = MemoryContextSwitchTo(state->round_memory);
	handle_end(state->handle, scan->indexRelation, search(state));
	MemoryContextSwitchTo(caller);

	limit = Min(Max(limit, LEAST_ROUND_LIMIT), GREATEST_ROUND_LIMIT);
	state->round_size = Min((uint64) state->round_size * ROUND_GROWTH, limit);
}

static bool
next_row(IndexScanDesc scan, NeighborScan *state)
{
	while (state->next_result == state->result_count)
	{
		if (state->search.finished)
			return false;
		run_round(scan, state);
	}
	row_to_tid(state->results[++state->next_result * state->result_words - 1], &scan->xs_heaptid);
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

	if (state->queries == NULL)
		start(scan, state);
	scan->xs_recheck = false;
	scan->xs_recheckorderby = false;
	while (next_row(scan, state))
		if (!scan->xs_want_itup || is_visible(scan))
			return true;
	return false;
}

void
sstree_describe_scans(IndexAmRoutine *routine)
{
	routine->ambeginscan = begin_scan;
	routine->amrescan = rescan;
	routine->amgettuple = get_tuple;
	routine->amendscan = end_scan;
}
