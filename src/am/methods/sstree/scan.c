/*
 * sstree's part of a scan, called by the scan driver (am/scan.h).
 *
 * The executor does not say how many rows it wants, so a scan asks the structure for neighbours in
 * rounds of growing size.  A round's results are a batch, and the next round resumes after the last
 * distance and row.  With several ORDER BY keys, ties.c reorders each round and gives its rows one
 * at a time.  Below a Nearest Search, a scan asks its pacer before each round and each batch.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "utils/memutils.h"

#include "am/methods/sstree/pacer.h"
#include "am/methods/sstree/round.h"
#include "am/methods/sstree/sstree_method.h"
#include "am/methods/sstree/scan_keys.h"
#include "am/methods/sstree/sort_key.h"
#include "am/methods/sstree/ties.h"
#include "am/repair/readiness.h"
#include "am/scan.h"

/* The first round is a little larger than the last scan turned out to need, within limits. */
#define DEFAULT_DEMAND 10
#define SPARE_NEIGHBORS 2
#define LARGEST_FIRST_ROUND 1024

/* For a scan that has no order, and so is likely to be read to its end. */
#define FIRST_ROUND_IN_BALL 1024
#define FIRST_ROUND_WITHOUT_KEYS 16384

/* A paced scan hands a round out in batches of this size, so that it can be ended in between. */
#define PACED_BATCH 64

/* A first round wants this many times what is expected, which nearly always covers chance. */
#define EXPECTATION_MARGIN 1.6

/* A round that follows a guess spends at most this many times as much on its neighbours as on
 * codes. */
#define MOST_SURCHARGE 2.5

/*
 * What a pacer is told, in nanoseconds.  Each neighbour up to a round's last, returned before or
 * not, costs a few whole vectors, the details of many more, and three heaps.
 */
#define STREAMED_BYTES_PER_NS 25.0
#define NEIGHBOR_NS 300.0
#define NEIGHBOR_BYTES_PER_NS 0.5
#define FETCHED_ROW_NS 200.0

typedef struct NeighborScan
{
	ScanDriver driver;
	MemoryContext scan_memory; /* reset by a rescan */
	MemoryContext round_memory;
	uint64 returned; /* since the last rescan */
	uint64 demand;   /* what the ordered scan before this one returned */

	bool has_started;
	ScanKeys keys;
	SstreePlace *place; /* for dead neighbours; made when first needed */
	uint32 round_size;
	SstreeNeighbor *results; /* the batch, and the rest of its round */
	uint32 batch_count;
	uint32 rest_count;
	TieBreaker *ties; /* while it has rows of the last round */

	Pacer *pacer;      /* NULL for none */
	double round_work; /* of a paced round, beside that for its neighbours */
	double neighbor_work;
} NeighborScan;

/* Each execution of a prepared statement begins a new scan, which learns its LIMIT from these. */
static Oid last_scanned_index;
static uint64 last_demand;

static void
begin(IndexScanDesc scan)
{
	NeighborScan *state = scan->opaque;
	bool is_same_index = RelationGetRelid(scan->indexRelation) == last_scanned_index;

	state->scan_memory =
		AllocSetContextCreate(CurrentMemoryContext, "sstree scan", ALLOCSET_DEFAULT_SIZES);
	state->round_memory =
		AllocSetContextCreate(CurrentMemoryContext, "sstree round", ALLOCSET_DEFAULT_SIZES);
	state->returned = 0;
	state->demand = is_same_index ? last_demand : DEFAULT_DEMAND;
	state->has_started = false;
	state->ties = NULL;
	state->round_work = state->neighbor_work = 0;
	state->driver.batch.stride = sizeof(SstreeNeighbor);
	state->driver.batch.row_mask = PG_UINT64_MAX;
	state->driver.batch.is_prefetched = true;
	state->driver.batch.needs_accept = true;
}

static void
forget_ties(NeighborScan *state)
{
	if (state->ties != NULL)
		ties_end(state->ties);
	state->ties = NULL;
}

static void
restart(IndexScanDesc scan)
{
	NeighborScan *state = scan->opaque;

	if (state->returned > 0)
		state->demand = state->returned;
	forget_ties(state);
	MemoryContextReset(state->scan_memory);
	state->has_started = false;
	state->returned = 0;
}

static void
end(IndexScanDesc scan)
{
	NeighborScan *state = scan->opaque;

	if (state->returned > 0 && state->keys.order_count > 0)
	{
		last_scanned_index = RelationGetRelid(scan->indexRelation);
		last_demand = state->returned;
	}
	forget_ties(state);
	MemoryContextDelete(state->scan_memory);
	MemoryContextDelete(state->round_memory);
}

static uint32
first_round_size(const NeighborScan *state)
{
	if (state->keys.order_count > 0)
		return Min(state->demand + SPARE_NEIGHBORS, LARGEST_FIRST_ROUND);
	return state->keys.search.query != NULL ? FIRST_ROUND_IN_BALL : FIRST_ROUND_WITHOUT_KEYS;
}

static double
affordable_size(const NeighborScan *state)
{
	double size = MOST_SURCHARGE * state->round_work / state->neighbor_work;

	return Min(size + DEFAULT_DEMAND + SPARE_NEIGHBORS, round_size_limit());
}

/*
 * Each round streams the same codes again, so a paced one wants all that the LIMIT should still
 * take, at the rate at which rows have passed so far.
 */
static uint32
later_round_size(const NeighborScan *state)
{
	double progress = state->pacer->progress;
	double returned = (double) state->returned;
	double most = Max(state->round_size, affordable_size(state));
	double needed = progress > 0 ? returned * (1 / progress - 1) : most;

	return (uint32) Min(most, 2 * EXPECTATION_MARGIN * needed + returned / 2 + DEFAULT_DEMAND);
}

static void
meet_pacer(IndexScanDesc scan, NeighborScan *state)
{
	IndexHandle *handle = state->driver.handle;
	Pacer *pacer = state->pacer;
	SstreeWork work;

	state->keys.search.miss_rate = state->keys.order_count == 1 ? pacer->miss_rate : 0;
	pacer->vector_size = state->keys.search.query_size;
	if (pacer->may_spend == NULL)
	{
		state->pacer = NULL;
		return;
	}
	handle_begin_read(handle, scan->indexRelation);
	handle_end(handle, scan->indexRelation, sstree_estimate(&handle->index, &work));
	state->round_work = (double) work.first_round_bytes / STREAMED_BYTES_PER_NS;
	state->neighbor_work = NEIGHBOR_NS + pacer->vector_size / NEIGHBOR_BYTES_PER_NS;
	if (pacer->expected > 0)
		state->round_size =
			(uint32) Min(EXPECTATION_MARGIN * pacer->expected, affordable_size(state));
}

/* Ends the scan if it may not. */
static bool
may_spend(NeighborScan *state, double work)
{
	if (state->pacer == NULL || state->pacer->may_spend(state->pacer, work))
		return true;
	state->driver.batch.is_last = true;
	return false;
}

static void
start(IndexScanDesc scan, NeighborScan *state)
{
	MemoryContext caller = MemoryContextSwitchTo(state->scan_memory);

	count_index_search(scan);
	scan_keys_read(scan, state->driver.handle, &state->keys);
	state->driver.batch.needs_recheck = state->keys.needs_recheck;
	state->round_size = first_round_size(state);
	state->batch_count = state->rest_count = 0;
	state->pacer = scan->numberOfOrderBys > 0 ? pacer_of(scan->orderByData) : NULL;
	if (state->pacer != NULL)
		meet_pacer(scan, state);
	state->round_size = calibrated_round_size(state->round_size, state->keys.search.miss_rate);
	state->place = NULL;
	state->has_started = true;

	/* sstree returns no column, so an index-only scan is one that wants none, as for count(*). */
	if (scan->xs_want_itup)
		scan->xs_itup = index_form_tuple(scan->xs_itupdesc, &(Datum){0}, &(bool){true});
	MemoryContextSwitchTo(caller);
}

static void
run_round(IndexScanDesc scan, NeighborScan *state)
{
	ScanDriver *driver = &state->driver;
	SstreeScan from = state->keys.search;
	MemoryContext caller;
	uint32 count;

	if (state->pacer != NULL && state->returned > 0)
		state->round_size = later_round_size(state);
	if (!may_spend(state, state->round_work + (double) (state->returned + state->round_size) *
												  state->neighbor_work))
		return;
	MemoryContextReset(state->round_memory);
	caller = MemoryContextSwitchTo(state->round_memory);
	state->results = palloc(state->round_size * sizeof(SstreeNeighbor));
	state->batch_count = 0;
	search_round(driver->handle, scan->indexRelation, &state->keys.search, 1, state->round_size,
				 state->results, &count);
	if (state->keys.order_count > 1)
		state->ties = ties_begin(driver->handle, scan->indexRelation, &state->keys, &from);
	else
		state->rest_count = count;
	state->round_size = next_round_size(state->round_size);
	MemoryContextSwitchTo(caller);
}

static void
hand_out(IndexScanDesc scan, NeighborScan *state)
{
	ScanDriver *driver = &state->driver;
	uint32 count = state->pacer != NULL ? Min(state->rest_count, PACED_BATCH) : state->rest_count;

	if (!may_spend(state, count * FETCHED_ROW_NS))
		return;
	state->results += state->batch_count;
	state->rest_count -= count;
	driver->batch.count = state->batch_count = count;
	driver->batch.first_row = &state->results->row;
	prefetch_neighbors(&driver->lookahead, scan->heapRelation, state->results,
					   state->returned == 0 ? Min(count, state->demand) : count);
}

/* Tied rows come one at a time, because to read ahead could make ties.c sort again for nothing. */
static void
next_batch(IndexScanDesc scan)
{
	NeighborScan *state = scan->opaque;

	if (!state->has_started)
		start(scan, state);
	if (state->ties != NULL && ties_next(state->ties, state->results))
	{
		state->driver.batch.first_row = &state->results->row;
		state->driver.batch.count = may_spend(state, FETCHED_ROW_NS) ? 1 : 0;
		return;
	}
	forget_ties(state);
	if (state->rest_count > 0)
		hand_out(scan, state);
	else if (state->keys.search.finished && !scan_keys_advance(&state->keys))
		state->driver.batch.is_last = true;
	else
		run_round(scan, state);
}

/*
 * An index-only scan trusts the visibility map, which VACUUM may have set since the round, after it
 * removed the row.  An entry is too costly to find again, so we take no hold and look at the heap
 * instead: a row that our snapshot sees cannot have been removed.
 */
static bool
accept_entry(IndexScanDesc scan, uint32 position)
{
	NeighborScan *state = scan->opaque;
	const SstreeNeighbor *neighbor = &state->results[position];
	ItemPointerData tid;

	if (unlikely(neighbor->rank == SSTREE_RANK_MISFIT) && state->keys.order_count > 0)
		sort_key_note_misfit();
	state->returned++;
	if (!scan->xs_want_itup)
		return true;
	row_to_tid(neighbor->row, &tid);
	return table_index_fetch_tuple_check(scan->heapRelation, &tid, scan->xs_snapshot, NULL);
}

/* To find a neighbour again that is at no finite distance would be to read the whole index. */
static bool
locate_entry(IndexScanDesc scan, uint32 position, IndexEntry *entry)
{
	NeighborScan *state = scan->opaque;
	const SstreeScan *search = &state->keys.search;
	const SstreeNeighbor *neighbor = &state->results[position];
	uint32 size = sizeof(SstreePlace) + MAXALIGN(search->query_size);

	if (search->query_size == 0 || neighbor->rank >= SSTREE_RANK_INFINITE)
		return false;
	if (state->place == NULL)
	{
		state->place = MemoryContextAllocZero(state->scan_memory, size);
		*state->place = (SstreePlace){search->metric, search->query_size};
		memcpy(state->place->query, search->query, search->query_size);
	}
	*entry = (IndexEntry){neighbor->row, neighbor->rank, true, size, state->place};
	return true;
}

static void
add_to_bitmap(void *context, const IndexEntry *entry)
{
	IndexScanDesc scan = context;

	scan_add_to_bitmap(scan, entry->row, ((NeighborScan *) scan->opaque)->keys.needs_recheck);
}

/* A bitmap has no order, so one pass finds all of it. */
static void
fill_bitmap(IndexScanDesc scan)
{
	NeighborScan *state = scan->opaque;
	IndexHandle *handle = state->driver.handle;
	SstreeScan *search = &state->keys.search;
	MemoryContext caller;

	start(scan, state);
	if (search->finished)
		return;
	caller = MemoryContextSwitchTo(state->scan_memory);
	do
	{
		handle_begin_read(handle, scan->indexRelation);
		handle_end(handle, scan->indexRelation,
				   sstree_visit(&handle->index, search,
								search->last_rank != 0 ? search->last_rank : SSTREE_RANK_NULL,
								add_to_bitmap, scan));
	} while (scan_keys_advance(&state->keys));
	MemoryContextSwitchTo(caller);
}

const ScanOps sstree_scan_ops = {
	.state_size = sizeof(NeighborScan),
	.begin = begin,
	.end = end,
	.restart = restart,
	.next_batch = next_batch,
	.accept = accept_entry,
	.locate = locate_entry,
	.fill_bitmap = fill_bitmap,
};
