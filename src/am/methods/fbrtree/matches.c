/*
 * Reads the batches of an fbrtree scan from the structure's cursor.  See matches.h.
 *
 * Each batch of a cursor is a search from the root.  Among many equal or overlapping keys every
 * such search examines the same entries, so reading them all would take quadratic time.  When the
 * cursor reports that, the rest of its matches go through a tuplesort in one pass.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "am/methods/fbrtree/matches.h"
#include "am/repair/readiness.h"
#include "am/scan_hold.h"

/* A match as a record of the sort.  Only as much of the key is stored as the index has. */
typedef union SortedMatch
{
	struct
	{
		uint64 rank;
		RowId row;
		double distance;
		double key[FBR_MAX_KEY_LENGTH];
	};
	uint64 words[3 + FBR_MAX_KEY_LENGTH];
} SortedMatch;

#define SORT_KEY_WORDS ((int) (offsetof(SortedMatch, distance) / sizeof(uint64)))
#define WORDS_BEFORE_KEY ((int) (offsetof(SortedMatch, key) / sizeof(uint64)))

static int
key_length(const Matches *matches)
{
	return fbr_key_length(&matches->search.shape->core);
}

void
matches_init(Matches *matches, IndexScanDesc scan, MemoryContext memory)
{
	matches->scan = scan;
	matches->handle = handle_get(scan->indexRelation);
	matches->memory = memory;
	matches->search_memory = AllocSetContextCreate(memory, "fbrtree keys", ALLOCSET_SMALL_SIZES);
	matches->search.memory = memory;
	matches->search.shape = matches->handle->index.shape;
	matches->search.conditions = MemoryContextAlloc(memory, scan->numberOfKeys * sizeof(Condition));
}

void
matches_end(Matches *matches)
{
	if (matches->sorted != NULL)
		word_sort_end(matches->sorted);
	matches->sorted = NULL;
}

void
matches_start_search(Matches *matches)
{
	MemoryContext caller;

	matches_end(matches);
	if (!matches->search_memory->isReset)
		MemoryContextReset(matches->search_memory);
	caller = MemoryContextSwitchTo(matches->search_memory);
	matches->has_window = search_start(&matches->search, matches->scan);
	MemoryContextSwitchTo(caller);
}

static void
start_window(Matches *matches)
{
	fbrtree_cursor_start(matches->cursor, &matches->search.query);
	matches->batch = (FbrBatch){.more = matches->has_window};
}

void
matches_start(Matches *matches)
{
	matches_start_search(matches);
	if (matches->cursor == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(matches->memory);

		matches->cursor = fbrtree_cursor_create(shared_host(), &matches->search.shape->core,
												(size_t) work_mem * 1024);
		MemoryContextSwitchTo(caller);
	}
	start_window(matches);
}

static void
run_in_epoch(Matches *matches, PoolStatus (*step)(Matches *matches))
{
	Relation index = matches->scan->indexRelation;
	MemoryContext caller;

	handle_begin_read(matches->handle, index);
	caller = MemoryContextSwitchTo(matches->memory);
	handle_end(matches->handle, index, step(matches));
	MemoryContextSwitchTo(caller);
}

static PoolStatus
read_cursor(Matches *matches)
{
	Assert(handle_in_epoch(matches->handle));
	matches->batch_sweeps = sweeps_finished(matches->handle);
	return fbrtree_cursor_next(matches->cursor, &matches->handle->index, &matches->batch);
}

static void
put_in_sort(void *context, const FbrMatch *found, uint32_t count)
{
	Matches *matches = context;
	SortedMatch record;

	CHECK_FOR_INTERRUPTS();
	for (uint32 i = 0; i < count; i++)
	{
		record.rank = fbrtree_distance_rank(found[i].distance);
		record.row = found[i].row;
		record.distance = found[i].distance;
		memcpy(record.key, found[i].key, key_length(matches) * sizeof(double));
		word_sort_put(matches->sorted, record.words);
	}
}

static PoolStatus
drain_cursor(Matches *matches)
{
	Assert(handle_in_epoch(matches->handle));
	matches->sorted_sweeps = sweeps_finished(matches->handle);
	return fbrtree_cursor_drain(matches->cursor, &matches->handle->index, put_in_sort, matches);
}

static void
sort_the_rest(Matches *matches)
{
	MemoryContext caller = MemoryContextSwitchTo(matches->memory);
	size_t capacity = fbrtree_cursor_batch_limit(matches->cursor);

	if (matches->sorted_batch == NULL)
	{
		matches->sorted_batch = palloc(capacity * sizeof(FbrMatch));
		matches->sorted_keys =
			palloc_extended(capacity * key_length(matches) * sizeof(double), MCXT_ALLOC_HUGE);
	}
	matches->sorted =
		word_sort_begin(WORDS_BEFORE_KEY + key_length(matches), SORT_KEY_WORDS, false);
	MemoryContextSwitchTo(caller);
	run_in_epoch(matches, drain_cursor);
	word_sort_perform(matches->sorted);
}

/* After the sort's last batch, the cursor goes on with the NULLs. */
static void
read_sorted(Matches *matches)
{
	uint32 capacity = fbrtree_cursor_batch_limit(matches->cursor);
	FbrBatch *batch = &matches->batch;
	double *key = matches->sorted_keys;
	SortedMatch record;

	*batch = (FbrBatch){.matches = matches->sorted_batch, .more = true};
	matches->batch_sweeps = matches->sorted_sweeps;
	while (batch->count < capacity && word_sort_get(matches->sorted, record.words))
	{
		memcpy(key, record.key, key_length(matches) * sizeof(double));
		batch->matches[batch->count++] = (FbrMatch){record.row, record.distance, key};
		key += key_length(matches);
	}
	if (batch->count < capacity)
		matches_end(matches);
}

bool
matches_next_batch(Matches *matches)
{
	if (!matches->batch.more)
	{
		matches->has_window = matches->has_window && search_advance(&matches->search);
		if (!matches->has_window)
			return false;
		start_window(matches);
	}
	if (unlikely(matches->batch.is_stalled))
		sort_the_rest(matches);
	if (unlikely(matches->sorted != NULL))
		read_sorted(matches);
	else
		run_in_epoch(matches, read_cursor);
	return true;
}

/* Among equal keys a search for one match reads them all, so the later matches share a search. */
bool
matches_recheck(Matches *matches, uint32 position)
{
	const PoolIndex *index = &matches->handle->index;
	FbrBatch current = {.matches = &matches->batch.matches[position], .count = 1};
	PoolStatus status;

	handle_begin_read(matches->handle, matches->scan->indexRelation);
	matches->batch_sweeps = sweeps_finished(matches->handle);
	status = fbrtree_batch_recheck(index, &current, 0);
	if (status == POOL_OK)
		status = fbrtree_batch_recheck(index, &matches->batch, position + 1);
	handle_end(matches->handle, matches->scan->indexRelation, status);
	return current.count == 1;
}
