/*
 * fbrtree's part of a scan, called by the scan driver (am/scan.h).
 *
 * search.c turns the scan keys into windows and an order.  The rows then come from one of three
 * sources, which are listed in RowSource.  A bitmap needs neither batches nor an order, and is
 * filled by one pass over each window.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "am/methods/fbrtree/callbacks.h"
#include "am/methods/fbrtree/cluster.h"
#include "am/methods/fbrtree/reorder.h"
#include "am/repair/readiness.h"
#include "am/scan.h"

/* What an index-only scan returns, unless it is NULL. */
typedef struct ValueTuple
{
	IndexTupleData header;
	RestoredValue value;
} ValueTuple;

StaticAssertDecl(offsetof(ValueTuple, value) == MAXALIGN(sizeof(IndexTupleData)),
				 "the value must lie where an index tuple has its first column");

typedef enum RowSource
{
	FROM_NOWHERE_YET, /* the scan keys have not been read since the last rescan */
	FROM_MATCHES,     /* the usual one: the batches of matches.c */
	FROM_REORDER,     /* an order that the keys only bound: one row at a time from reorder.c */
	FROM_CLUSTER      /* CLUSTER: one row at a time from cluster.c */
} RowSource;

typedef struct SpatialScan
{
	ScanDriver driver;
	MemoryContext memory;
	RowSource source;
	RowId lone_row; /* the batch, if the source gives one row at a time */
	ValueTuple tuple;
	IndexTuple null_tuple;     /* made when first needed */
	ClusterRows *cluster_rows; /* only for FROM_CLUSTER */
	Reorder *reorder;          /* made when first needed */
	Matches matches;
} SpatialScan;

static void
begin(IndexScanDesc scan)
{
	SpatialScan *state = scan->opaque;

	memset(&state->memory, 0, sizeof(SpatialScan) - offsetof(SpatialScan, memory));
	state->memory =
		AllocSetContextCreate(CurrentMemoryContext, "fbrtree scan", ALLOCSET_DEFAULT_SIZES);
	matches_init(&state->matches, scan, state->memory);
	state->tuple.header.t_info = sizeof(ValueTuple);
	state->driver.batch.stride = sizeof(FbrMatch);
	state->driver.batch.row_mask = PG_UINT64_MAX;
}

static void
restart(IndexScanDesc scan)
{
	SpatialScan *state = scan->opaque;

	if (state->source == FROM_CLUSTER)
		cluster_rows_end(state->cluster_rows);
	state->source = FROM_NOWHERE_YET;
}

static void
end(IndexScanDesc scan)
{
	SpatialScan *state = scan->opaque;

	restart(scan);
	if (state->reorder != NULL)
		reorder_end(state->reorder);
	matches_end(&state->matches);
	MemoryContextDelete(state->memory);
}

static void
choose_source(IndexScanDesc scan, SpatialScan *state)
{
	const Search *search = &state->matches.search;
	MemoryContext caller = MemoryContextSwitchTo(state->memory);

	count_index_search(scan);
	matches_start(&state->matches);
	state->source = FROM_MATCHES;
	if (search_needs_reorder(search))
	{
		/* An index-only scan cannot order by a column that the index does not return. */
		Assert(!scan->xs_want_itup);
		if (state->reorder == NULL)
			state->reorder = reorder_begin(&state->matches);
		reorder_start(state->reorder);
		state->source = FROM_REORDER;
	}
	else if (scan->xs_snapshot->snapshot_type == SNAPSHOT_ANY && scan->numberOfKeys == 0)
	{
		state->cluster_rows = cluster_rows_begin(scan->indexRelation, &search->query);
		state->source = FROM_CLUSTER;
	}
	state->driver.batch.needs_recheck = search_needs_recheck(search);
	state->driver.batch.needs_accept = state->source == FROM_MATCHES;
	state->driver.batch.is_prefetched = state->source != FROM_MATCHES || search->test_key != NULL;
	MemoryContextSwitchTo(caller);
}

/* reorder.c fetches rows to place each one, so to ask it for more than one would waste work. */
static pg_noinline void
next_lone_row(SpatialScan *state, ScanBatch *batch)
{
	bool found = state->source == FROM_REORDER
					 ? reorder_next(state->reorder, &state->lone_row)
					 : cluster_rows_next(state->cluster_rows, &state->lone_row);

	batch->first_row = &state->lone_row;
	batch->count = found ? 1 : 0;
	batch->is_last = !found;
}

/*
 * Search.test_key runs no operator, so a whole batch can be tested at once.  The rows that remain
 * are all returned, which makes it pay to prefetch them in groups.
 */
static void
drop_rejected(Matches *matches, ScanBatch *batch)
{
	FbrMatch *found = matches->batch.matches;
	uint32 kept = 0;

	batch->needs_recheck = false;
	for (uint32 i = 0; i < matches->batch.count; i++)
	{
		MatchVerdict verdict = search_test(&matches->search, &found[i], NULL);

		found[kept] = found[i];
		kept += verdict != MATCH_REJECTED;
		batch->needs_recheck |= verdict == MATCH_DOUBTFUL;
	}
	matches->batch.count = kept;
}

static void
next_batch(IndexScanDesc scan)
{
	SpatialScan *state = scan->opaque;
	ScanBatch *batch = &state->driver.batch;
	Matches *matches = &state->matches;

	if (state->source == FROM_NOWHERE_YET)
		choose_source(scan, state);
	if (state->source != FROM_MATCHES)
		next_lone_row(state, batch);
	else if (!matches_next_batch(matches))
		batch->is_last = true;
	else if (matches->batch.count > 0)
	{
		if (matches->search.test_key != NULL)
			drop_rejected(matches, batch);
		batch->first_row = &matches->batch.matches->row;
		batch->count = matches->batch.count;
		batch->sweeps = matches->batch_sweeps;
	}
}

/* For a NULL, and for a type that cannot be restored: its index-only scans want no column. */
static pg_noinline IndexTuple
null_tuple(IndexScanDesc scan, SpatialScan *state)
{
	if (state->null_tuple == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(state->memory);

		state->null_tuple = index_form_tuple(scan->xs_itupdesc, &(Datum){0}, &(bool){true});
		MemoryContextSwitchTo(caller);
	}
	return state->null_tuple;
}

static pg_noinline void
look_ahead(IndexScanDesc scan, SpatialScan *state, uint32 first)
{
	const FbrBatch *batch = &state->matches.batch;
	int count = (int) Min(HEAP_LOOKAHEAD_GROUP, batch->count - first);
	RowId rows[HEAP_LOOKAHEAD_GROUP];

	for (int i = 0; i < count; i++)
		rows[i] = batch->matches[first + i].row;
	heap_look_ahead_group(&state->driver.lookahead, scan->heapRelation, rows, count);
}

static bool
accept_entry(IndexScanDesc scan, uint32 position)
{
	SpatialScan *state = scan->opaque;
	const Search *search = &state->matches.search;
	const FbrMatch *match = &state->matches.batch.matches[position];
	MatchVerdict verdict;

	Assert(state->source == FROM_MATCHES);
	if (scan->xs_want_itup)
		scan->xs_itup = match->key != NULL && search->shape->type->restore != NULL
							? &state->tuple.header
							: null_tuple(scan, state);
	if (search->test_key != NULL)
	{
		if (position % HEAP_LOOKAHEAD_GROUP == 0 && !scan->xs_want_itup)
			look_ahead(scan, state, position);
		return true;
	}
	verdict = search_test(search, match, &state->tuple.value);
	scan->xs_recheck = verdict == MATCH_DOUBTFUL;
	return verdict != MATCH_REJECTED;
}

/* The other sources have kept no key. */
static bool
locate_entry(IndexScanDesc scan, uint32 position, IndexEntry *entry)
{
	SpatialScan *state = scan->opaque;
	const FbrMatch *match;

	if (state->source != FROM_MATCHES)
		return false;
	match = &state->matches.batch.matches[position];
	*entry = (IndexEntry){.row = match->row, .flag = match->key == NULL, .body = match->key};
	if (match->key != NULL)
		entry->size = fbr_key_length(state->driver.handle->index.shape) * sizeof(double);
	return true;
}

static bool
is_still_there(IndexScanDesc scan, uint32 position)
{
	SpatialScan *state = scan->opaque;
	bool is_there;

	/* CLUSTER's lock keeps VACUUM out.  The sweep was of a pool that shares our counter. */
	if (state->source == FROM_CLUSTER)
		return true;
	Assert(state->source == FROM_MATCHES);
	is_there = matches_recheck(&state->matches, position);
	state->driver.batch.count = state->matches.batch.count;
	state->driver.batch.sweeps = state->matches.batch_sweeps;
	return is_there;
}

static void
add_to_bitmap(void *context, const FbrMatch *matches, uint32_t count)
{
	IndexScanDesc scan = context;
	SpatialScan *state = scan->opaque;

	CHECK_FOR_INTERRUPTS();
	for (uint32 i = 0; i < count; i++)
	{
		MatchVerdict verdict =
			search_test(&state->matches.search, &matches[i], &state->tuple.value);

		if (verdict != MATCH_REJECTED)
			scan_add_to_bitmap(scan, matches[i].row, verdict == MATCH_DOUBTFUL);
	}
}

static void
fill_bitmap(IndexScanDesc scan)
{
	Matches *matches = &((SpatialScan *) scan->opaque)->matches;
	IndexHandle *handle = matches->handle;

	count_index_search(scan);
	matches_start_search(matches);
	for (; matches->has_window; matches->has_window = search_advance(&matches->search))
	{
		handle_begin_read(handle, scan->indexRelation);
		handle_end(handle, scan->indexRelation,
				   fbrtree_search(&handle->index, &matches->search.query, add_to_bitmap, scan));
	}
}

const ScanOps fbrtree_scan_ops = {
	.state_size = sizeof(SpatialScan),
	.begin = begin,
	.end = end,
	.restart = restart,
	.next_batch = next_batch,
	.accept = accept_entry,
	.locate = locate_entry,
	.is_still_there = is_still_there,
	.fill_bitmap = fill_bitmap,
};
