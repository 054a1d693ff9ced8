/*
 * buckethash's part of a scan, called by the scan driver (am/scan.h).
 *
 * The scan keys become ranges of keys, as in b3tree.  A batch is what one bucket holds of one
 * range, in no order.  The scan goes on from the key at which that bucket ended, so it meets every
 * entry once however buckets split or merge in the meantime.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "am/methods/buckethash/callbacks.h"
#include "am/methods/list_lookup.h"
#include "am/methods/ordered/aim.h"
#include "am/methods/ordered/key_locks.h"
#include "am/repair/readiness.h"
#include "am/scan.h"
#include "index/buckethash/buckethash.h"

#ifdef WORDS_BIGENDIAN
#error "the driver is told that the row is in the first word of a BhPlace"
#endif

typedef struct BhScan
{
	ScanDriver driver;
	MemoryContext key_memory; /* lasts until the next rescan */
	Conditions conditions;
	Ranges ranges;
	bool has_range; /* the present one is yet to be begun */
	BhRange unread; /* the rest of the last range begun */
	ListPace list_pace;
	TupleRoom tuple;
	BhBatch batch;
} BhScan;

static void
begin(IndexScanDesc scan)
{
	BhScan *state = scan->opaque;

	state->key_memory =
		AllocSetContextCreate(CurrentMemoryContext, "buckethash scan", ALLOCSET_SMALL_SIZES);
	conditions_init(&state->conditions, state->driver.handle->index.shape);
	ranges_init(&state->ranges, state->conditions.layout);
	state->driver.batch.first_row = (const uint64 *) state->batch.entries;
	state->driver.batch.stride = sizeof(BhPlace);
}

static void
restart(IndexScanDesc scan)
{
	BhScan *state = scan->opaque;

	ranges_restart(&state->ranges, &state->conditions, scan, state->key_memory);
	state->has_range = !state->ranges.rules.is_impossible;
	if (state->has_range && !state->ranges.rules.is_single)
		ranges_begin(&state->ranges, false);
	state->unread = (BhRange){0, 0};
	state->list_pace = FIRST_LIST_PACE;
	state->driver.batch.is_last = !state->has_range;
}

static void
end(IndexScanDesc scan)
{
	BhScan *state = scan->opaque;

	MemoryContextDelete(state->key_memory);
	rules_free(&state->ranges.rules);
	conditions_free(&state->conditions);
}

static inline B3Key
key_of(BhPlace entry)
{
	return (B3Key){bh_key(entry), bh_tail(entry), NULL};
}

static inline bool
is_empty(BhRange range)
{
	return range.from >= range.to;
}

/* Contradictory limits give an empty range. */
static inline void
begin_range(IndexScanDesc scan, BhScan *state)
{
	Ranges *ranges = &state->ranges;
	B3Place places[2];

	if (unlikely(IsolationIsSerializable()))
		key_locks_take_range(scan, ranges);
	ranges_get(ranges, places);
	state->unread = (BhRange){bh_place(places[LOWER].key.prefix, places[LOWER].key.tail),
							  bh_place(places[UPPER].key.prefix, places[UPPER].key.tail)};
	state->has_range = !ranges->rules.is_single && ranges_next(ranges);
	count_index_search(scan);
}

/* Drops the entries that fail a condition which the ranges do not imply. */
static pg_noinline void
filter_batch(BhScan *state)
{
	BhBatch *batch = &state->batch;
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "buckethash filter", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	uint32 kept = 0;

	for (uint32 i = 0; i < batch->count; i++)
	{
		B3Key key = key_of(batch->entries[i]);

		if (conditions_hold(&state->conditions, &key, false))
			batch->entries[kept++] = batch->entries[i];
	}
	batch->count = kept;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

static inline void
read_bucket(IndexScanDesc scan, IndexHandle *handle, BhRange *range, BhBatch *batch)
{
	handle_begin_read(handle, scan->indexRelation);
	handle_end(handle, scan->indexRelation, buckethash_read(&handle->index, range, batch));
}

StaticAssertDecl(LIST_LOOKUP_ENTRIES <= BH_BUCKET_SLOTS, "a group of lookups fits a batch");

/* Makes a batch of the next values of a long list.  Returns false if the next needs a search. */
static pg_noinline bool
read_from_list(IndexScanDesc scan, BhScan *state)
{
	const Condition *list = ranges_long_word_list(&state->ranges, LEAST_LOOKED_UP_LIST);
	int first = state->ranges.rules.columns->choice;
	IndexHandle *handle = state->driver.handle;
	B3Key entries[LIST_LOOKUP_ENTRIES];
	ListGroup group = {.entries = entries};

	if (list == NULL || IsolationIsSerializable())
		return false;
	group.words = &list->operands[first];
	group.count = list_lookup_width(&state->list_pace, list->count - first);
	if (group.count == 0)
		return false;
	handle_begin_read(handle, scan->indexRelation);
	handle_end(handle, scan->indexRelation, list_look_up(scan, &state->list_pace, &group));
	for (uint32 i = 0; i < group.settled; i++)
		state->has_range = ranges_next(&state->ranges);
	for (uint32 i = 0; i < group.entry_count; i++)
		state->batch.entries[i] = bh_place(entries[i].prefix, entries[i].tail);
	state->driver.batch.count = group.entry_count;
	return group.settled > 0;
}

static void
next_batch(IndexScanDesc scan)
{
	BhScan *state = scan->opaque;

	if (is_empty(state->unread) && (state->ranges.rules.is_single || !read_from_list(scan, state)))
		begin_range(scan, state);
	if (!is_empty(state->unread))
	{
		read_bucket(scan, state->driver.handle, &state->unread, &state->batch);
		if (state->ranges.rules.needs_filter)
			filter_batch(state);
		state->driver.batch.count = state->batch.count;
	}
	state->driver.batch.is_last = is_empty(state->unread) && !state->has_range;
}

static bool
accept_entry(IndexScanDesc scan, uint32 position)
{
	BhScan *state = scan->opaque;
	B3Key key = key_of(state->batch.entries[position]);

	scan->xs_itup = keys_tuple(state->conditions.layout, &key, &state->tuple);
	return true;
}

static bool
locate_entry(IndexScanDesc scan, uint32 position, IndexEntry *entry)
{
	*entry = bh_entry_at(((BhScan *) scan->opaque)->batch.entries[position]);
	return true;
}

static bool
is_still_there(IndexScanDesc scan, uint32 position)
{
	BhScan *state = scan->opaque;
	BhPlace entry = state->batch.entries[position];
	BhRange only = {entry, entry + 1};
	BhBatch found;

	found.count = 0;
	read_bucket(scan, state->driver.handle, &only, &found);
	return found.count > 0;
}

static Aim
aim(IndexScanDesc scan, const ScanKeyData *keys, uint64 *word, bool *flag)
{
	return ordered_aim(&((BhScan *) scan->opaque)->conditions, keys, scan->numberOfKeys, word,
					   flag);
}

static IndexTuple
tuple_of(IndexScanDesc scan, const IndexEntry *entry)
{
	BhScan *state = scan->opaque;
	B3Key key = b3_key_of(entry);

	return keys_tuple(state->conditions.layout, &key, &state->tuple);
}

const LookupOps buckethash_lookup_ops = {
	.look_up = buckethash_look_up,
	.aim = aim,
	.expected_aim = ordered_expected_aim,
	.tuple_of = tuple_of,
};

const ScanOps buckethash_scan_ops = {
	.state_size = sizeof(BhScan),
	.begin = begin,
	.end = end,
	.restart = restart,
	.next_batch = next_batch,
	.accept = accept_entry,
	.locate = locate_entry,
	.is_still_there = is_still_there,
};
