/*
 * Breaks the ties of an sstree scan's first ORDER BY key by the later keys.  See ties.h.
 *
 * The executor's reorder queue cannot do this, because it stops comparing at a NULL key, and holds
 * any number of rows in memory.  Any number of entries can tie, so they go through a tuplesort.
 * The first one is bounded, so that a query with a LIMIT writes no temporary file.  If the executor
 * reads past that bound, a second pass over the index sorts the rest.
 */
#include "postgres.h"

#include "am/methods/sstree/ties.h"
#include "am/repair/readiness.h"
#include "am/sort/word_sort.h"

/* A record of the sort is an entry's rank by each key, and then its row. */
struct TieBreaker
{
	IndexHandle *handle;
	Relation index;
	const ScanKeys *keys;
	MemoryContext memory;
	SstreeScan from;
	uint64 last_rank; /* by the first key */
	WordSort *sort;
	uint64 *record;   /* scratch */
	uint64 *returned; /* the last record so far.  No rank is zero, so zeros precede every record. */
};

static bool
was_returned(const TieBreaker *ties, const uint64 *record)
{
	for (int i = 0; i <= ties->keys->order_count; i++)
		if (record[i] != ties->returned[i])
			return record[i] < ties->returned[i];
	return true;
}

static void
put_entry(void *context, const IndexEntry *entry)
{
	TieBreaker *ties = context;

	for (int i = 0; i < ties->keys->order_count; i++)
	{
		const QueryVector *order = &ties->keys->orders[i];

		ties->record[i] = sstree_rank_by(ties->handle->index.shape, order->metric, entry,
										 order->coordinates, order->size);
	}
	ties->record[ties->keys->order_count] = entry->row;
	if (!was_returned(ties, ties->record))
		word_sort_put(ties->sort, ties->record);
}

/* Returns the search as it stands after the round's entries. */
static SstreeScan
sort_entries(TieBreaker *ties, bool is_bounded)
{
	MemoryContext caller = MemoryContextSwitchTo(ties->memory);
	int length = ties->keys->order_count + 1;
	SstreeScan search = ties->from;

	ties->sort = word_sort_begin(length, length, is_bounded);
	handle_begin_read(ties->handle, ties->index);
	handle_end(ties->handle, ties->index,
			   sstree_visit(&ties->handle->index, &search, ties->last_rank, put_entry, ties));
	word_sort_perform(ties->sort);
	MemoryContextSwitchTo(caller);
	return search;
}

TieBreaker *
ties_begin(IndexHandle *handle, Relation index, ScanKeys *keys, const SstreeScan *from)
{
	TieBreaker *ties = palloc(sizeof(TieBreaker));
	size_t record_size = (keys->order_count + 1) * sizeof(uint64);

	*ties = (TieBreaker){.handle = handle,
						 .index = index,
						 .keys = keys,
						 .memory = CurrentMemoryContext,
						 .from = *from,
						 .last_rank = keys->search.position.rank,
						 .record = palloc(record_size),
						 .returned = palloc0(record_size)};
	keys->search = sort_entries(ties, true);
	return ties;
}

bool
ties_next(TieBreaker *ties, SstreeNeighbor *next)
{
	while (!word_sort_get(ties->sort, ties->returned))
	{
		if (!word_sort_is_truncated(ties->sort))
			return false;
		word_sort_end(ties->sort);
		sort_entries(ties, false);
	}
	*next = (SstreeNeighbor){ties->returned[0], ties->returned[ties->keys->order_count]};
	for (int i = 1; i < ties->keys->order_count; i++)
		if (ties->returned[i] == SSTREE_RANK_MISFIT)
			next->rank = SSTREE_RANK_MISFIT;
	return true;
}

void
ties_end(TieBreaker *ties)
{
	word_sort_end(ties->sort);
}
