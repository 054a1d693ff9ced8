/*
 * Reads and filters the batches of a b3tree scan; see batches.h.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "am/methods/b3tree/batches.h"

/* Each batch of a range is this many times the last, up to the largest. */
#define BATCH_GROWTH 6
#define LARGEST_BATCH 1024

StaticAssertDecl(LIST_LOOKUP_ENTRIES <= LARGEST_BATCH, "a group of lookups fits a batch");

/* A wide batch starts this small, and grows by so much for as long as it pays. */
#define TRIAL_WIDTH 16
#define WIDTH_GROWTH 4
#define GREATEST_WIDTH 256
#define MOST_RANGES_BETWEEN_TRIALS 1024

/* A descent costs about as much as testing so many entries: of several words, or of other keys. */
#define DESCENT_IN_WORD_TUPLES 12
#define DESCENT_IN_OTHER_KEYS 4

static MemoryContext
enter_test_memory(B3Scan *state)
{
	if (state->test_memory == NULL)
		state->test_memory = AllocSetContextCreate(GetMemoryChunkContext(state), "b3tree batch",
												   ALLOCSET_DEFAULT_SIZES);
	return MemoryContextSwitchTo(state->test_memory);
}

static void
leave_test_memory(B3Scan *state, MemoryContext caller)
{
	MemoryContextSwitchTo(caller);
	MemoryContextReset(state->test_memory);
}

static void
use_later_keys(B3Scan *state, uint32 limit)
{
	if (state->later_keys == NULL)
		state->later_keys =
			MemoryContextAlloc(GetMemoryChunkContext(state), LARGEST_BATCH * sizeof(B3Key));
	state->batch.keys = state->later_keys;
	state->batch.limit = Min(limit, LARGEST_BATCH);
}

/* The place just before a key, or just beyond it, in the scan's direction. */
static inline B3Place
place_beside(const B3Scan *state, const B3Key *key, bool beyond)
{
	return beyond != state->driver.backward ? b3_place_after(&state->layout->shape, key)
											: b3_place_before(&state->layout->shape, key);
}

static inline bool
lies_behind(const B3Scan *state, const B3Key *key, const B3Place *place)
{
	return b3_precedes(key, place) != state->driver.backward;
}

/* The entry up to which the batch has looked, or NULL if it has reached the end that it was given.
 */
static inline const B3Key *
furthest_entry(const B3Batch *batch)
{
	return batch->more ? &batch->keys[batch->count - 1] : batch->has_beyond ? &batch->beyond : NULL;
}

typedef struct KeyEnd
{
	RangeEnd end;
	TupleRoom room;
} KeyEnd;

static const RangeEnd *
end_at(const B3Scan *state, const B3Key *key, KeyEnd *room)
{
	range_end_of_key(&state->ranges.rules, key, &room->room, &room->end);
	return &room->end;
}

/*
 * "from" is the key at which the batch began, or NULL for the start of the range.  Returns true if
 * the batch must be read again under new locks.
 */
static pg_noinline bool
lock_batch(IndexScanDesc scan, B3Scan *state, const B3Key *from)
{
	static const RangeEnd end_of_index = {.count = 0};
	const B3Batch *batch = &state->batch;
	const B3Key *furthest = furthest_entry(batch);
	Side start = state->driver.backward ? UPPER : LOWER;
	Stretch stretch = {.ends = {&state->ranges.ends[LOWER], &state->ranges.ends[UPPER]}};
	KeyEnd rooms[4];

	if (from != NULL)
		stretch.ends[start] = end_at(state, from, &rooms[0]);
	if (furthest != NULL)
		stretch.ends[!start] = end_at(state, furthest, &rooms[1]);
	else if (!state->ranges.rules.is_single)
		stretch.ends[!start] = &end_of_index;
	if (batch->count > 0)
	{
		stretch.entries[start] = end_at(state, &batch->keys[0], &rooms[2]);
		stretch.entries[!start] = end_at(state, &batch->keys[batch->count - 1], &rooms[3]);
	}
	return key_locks_take(scan, state->layout, &stretch, &state->locked);
}

static pg_attribute_always_inline PoolStatus
read_between(IndexScanDesc scan, B3Scan *state, const B3Place places[2], const B3Key *from)
{
	do
		POOL_TRY(b3tree_read(&state->driver.handle->index, &places[LOWER], &places[UPPER],
							 state->driver.backward, &state->batch));
	while (unlikely(state->locks_batches) && lock_batch(scan, state, from));
	return POOL_OK;
}

/* An entry on the wrong side of where we began would bring the scan back here for ever. */
static pg_attribute_always_inline PoolStatus
move_past_batch(B3Scan *state, const B3Place *start, Position *next)
{
	const B3Key *furthest = furthest_entry(&state->batch);

	if (furthest == NULL)
	{
		next->kind = POSITION_END;
		return POOL_OK;
	}
	if (lies_behind(state, furthest, start))
		return pool_fail(&state->driver.handle->pool, POOL_DAMAGED,
						 "a page has a key out of order");
	position_set(next, state->batch.more ? POSITION_AFTER : POSITION_AT, furthest);
	return POOL_OK;
}

/* Does a range end within the last few entries of a wide batch? */
static bool
ranges_are_dense(B3Scan *state)
{
	const B3Batch *batch = &state->batch;
	uint32 gap =
		state->layout->word_tuple_size != 0 ? DESCENT_IN_WORD_TUPLES : DESCENT_IN_OTHER_KEYS;
	bool backward = state->driver.backward;
	B3Place end;

	if (batch->count < 2 ||
		ranges_seek(&state->ranges, &batch->keys[batch->count - Min(gap, batch->count)],
					backward) == SOUGHT_NOTHING)
		return false;
	end = range_end_place(state->layout, &state->ranges.ends[backward ? LOWER : UPPER]);
	return !lies_behind(state, &batch->keys[batch->count - 1], &end);
}

/* Trials that fail become rarer, so that a sparse list pays almost nothing for them. */
static void
pace(B3Scan *state)
{
	Pacing *pacing = &state->pacing;

	if (pacing->width == 0)
	{
		if (!state->batch.more && --pacing->ranges_until_trial == 0)
			pacing->width = TRIAL_WIDTH;
	}
	else if (ranges_are_dense(state))
	{
		pacing->width = Min(pacing->width * WIDTH_GROWTH, GREATEST_WIDTH);
		pacing->ranges_between_trials = 1;
	}
	else
	{
		pacing->width = 0;
		pacing->ranges_between_trials =
			Min(2 * pacing->ranges_between_trials, MOST_RANGES_BETWEEN_TRIALS);
		pacing->ranges_until_trial = pacing->ranges_between_trials;
	}
}

static PoolStatus
read_next_range(IndexScanDesc scan, B3Scan *state, Position *next)
{
	bool backward = state->driver.backward;
	bool has_key = next->kind != POSITION_START;
	Side start = backward ? UPPER : LOWER;
	Sought sought = SOUGHT_AHEAD;
	B3Place places[2];
	B3Key key = {0};

	if (has_key)
	{
		key = position_key(next);
		sought = ranges_seek(&state->ranges, &key, backward);
	}
	else
		ranges_begin(&state->ranges, backward);
	if (sought == SOUGHT_NOTHING)
	{
		next->kind = POSITION_END;
		return POOL_OK;
	}
	ranges_get(&state->ranges, places);
	if (sought == SOUGHT_INSIDE)
		places[start] = place_beside(state, &key, next->kind == POSITION_AFTER);
	state->batch_is_wide = state->pacing.width > 0;
	state->batch.wants_beyond = !state->batch_is_wide;
	if (state->batch_is_wide)
		places[!start] = backward ? B3_START : B3_END;
	if (state->batch_is_wide || next->kind == POSITION_AFTER)
		use_later_keys(state, state->batch_is_wide ? state->pacing.width
												   : state->batch.limit * BATCH_GROWTH);
	if (next->kind != POSITION_AFTER || (sought == SOUGHT_AHEAD && !state->batch_is_wide))
		count_index_search(scan);
	POOL_TRY(read_between(scan, state, places, sought == SOUGHT_INSIDE ? &key : NULL));

	/* The entry beyond a range must be another than the one that led to it. */
	if (has_key && !state->batch.more)
		places[start] = place_beside(state, &key, true);
	POOL_TRY(move_past_batch(state, &places[start], next));
	if (next->kind != POSITION_END)
		pace(state);
	return POOL_OK;
}

static pg_noinline PoolStatus
read_among_ranges(IndexScanDesc scan, B3Scan *state, Position *next)
{
	const Condition *list = ranges_long_word_list(&state->ranges, LEAST_LOOKED_UP_LIST);
	bool has_read = false;
	MemoryContext caller;
	PoolStatus status;

	if (list != NULL && !state->driver.backward && !state->locks_batches)
	{
		use_later_keys(state, state->batch.limit);
		POOL_TRY(lists_read(scan, state, list, next, &has_read));
	}
	if (has_read)
		return POOL_OK;
	caller = enter_test_memory(state);
	status = read_next_range(scan, state, next);
	leave_test_memory(state, caller);
	return status;
}

PoolStatus
batches_read(IndexScanDesc scan, B3Scan *state, Position *next)
{
	Side start = state->driver.backward ? UPPER : LOWER;
	B3Place places[2];
	B3Key last;

	Assert(handle_in_epoch(state->driver.handle) && next->kind != POSITION_END);
	state->batch.count = 0;
	state->batch_is_wide = state->batch.wants_beyond = false;
	if (!state->ranges.rules.is_single)
		return read_among_ranges(scan, state, next);
	ranges_get(&state->ranges, places);
	if (next->kind == POSITION_START)
		count_index_search(scan);
	else
	{
		last = position_key(next);
		places[start] = place_beside(state, &last, true);
		use_later_keys(state, state->batch.limit * BATCH_GROWTH);
	}
	POOL_TRY(read_between(scan, state, places, next->kind != POSITION_START ? &last : NULL));
	return move_past_batch(state, &places[start], next);
}

static inline bool
repeats_key(const B3Key *key, const B3Key *before)
{
	return key->body == before->body && key->prefix == before->prefix &&
		   b3_flag(key) == b3_flag(before);
}

static pg_noinline void
test_entries(B3Scan *state)
{
	MemoryContext caller = enter_test_memory(state);
	B3Batch *batch = &state->batch;
	bool holds = false;
	uint32 kept = 0;

	/* Entries move only down, so keys[i - 1] is still what it was. */
	for (uint32 i = 0; i < batch->count; i++)
	{
		const B3Key *key = &batch->keys[i];

		if (i == 0 || !repeats_key(key, key - 1))
		{
			keys_check_for_tests(state->layout, key);
			holds = conditions_hold(&state->conditions, key, state->batch_is_wide);
		}
		if (holds)
			batch->keys[kept++] = *key;
	}
	batch->count = kept;
	leave_test_memory(state, caller);
}

/* The executor will take the keys of an index-only scan apart, so a damaged one must stop here. */
static inline void
check_keys(const B3Scan *state, uint32 count)
{
	const B3Key *keys = state->batch.keys;

	for (uint32 i = 0; i < count; i++)
		if ((state->layout->form != FORM_WORD || keys[i].body != NULL) &&
			(i == 0 || !repeats_key(&keys[i], &keys[i - 1])))
			keys_check(state->layout, &keys[i]);
}

/*
 * Equal keys are neighbours, and bodies are copied in order.  Only an odd float has a body that its
 * equals lack.
 */
static inline bool
has_one_key(const B3Scan *state)
{
	const B3Batch *batch = &state->batch;
	const B3Key *first = batch->keys;

	return batch->count > 1 && repeats_key(first, &first[batch->count - 1]) &&
		   (first->body != NULL || kind_is_integral(state->layout->columns[0].kind));
}

void
batches_filter(IndexScanDesc scan, B3Scan *state)
{
	if (state->ranges.rules.needs_filter || state->batch_is_wide)
		test_entries(state);
	if (!scan->xs_want_itup)
		return;
	state->driver.batch.has_one_tuple = has_one_key(state);
	check_keys(state, state->driver.batch.has_one_tuple ? 1 : state->batch.count);
	if (state->driver.batch.has_one_tuple)
		scan->xs_itup = keys_tuple(state->layout, state->batch.keys, &state->tuple);
}
