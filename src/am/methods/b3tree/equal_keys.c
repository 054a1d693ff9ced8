/*
 * b3tree's UniqueKeys: finds the entries that a new one would duplicate.  Called by am/unique.c.
 */
#include "postgres.h"

#include "am/methods/b3tree/callbacks.h"
#include "am/methods/ordered/keys.h"
#include "am/pools/handle.h"
#include "am/unique.h"

#define EQUAL_BATCH 16

/*
 * The hash only chooses the lock for the key.  A column without a hash function adds nothing to it,
 * so more inserters share a lock, but none is missed.
 */
static uint64
hash_key(const Insertion *insertion)
{
	const KeyLayout *layout = insertion->handle->index.shape;
	uint64 hash = insertion->entry.prefix;

	for (int i = 0; i < layout->key_count; i++)
	{
		const Column *column = &layout->columns[i];

		if (insertion->isnull[i])
			continue;
		if (kind_is_word(column->kind))
			hash = mix_word(hash) + word_of(column->kind, insertion->values[i]);
		else
			hash = mix_word(hash) + equality_hash(&column->equality, insertion->values[i]);
	}
	return hash;
}

/* Equal keys are adjacent, in the order of their rows, so they form one range. */
static PoolStatus
find_conflict(UniqueSearch *search)
{
	const PoolIndex *index = &search->insertion->handle->index;
	B3Key key = b3_key_of(&search->insertion->entry);
	B3Place lower = b3_place_before(index->shape, &key);
	B3Place upper = lower;
	B3Key keys[EQUAL_BATCH];
	uint64 bodies[B3_MAX_PAGE_SIZE / sizeof(uint64)];
	B3Batch batch = {
		.keys = keys, .limit = EQUAL_BATCH, .bodies = (char *) bodies, .body_room = sizeof(bodies)};

	Assert(handle_in_epoch(search->insertion->handle));
	lower.key.tail = b3_tail(b3_flag(&key), B3_FIRST_ROW);
	upper.key.tail = b3_tail(b3_flag(&key), B3_LAST_ROW);
	for (;;)
	{
		POOL_TRY(b3tree_read(index, &lower, &upper, false, &batch));
		for (uint32 i = 0; i < batch.count; i++)
			POOL_TRY(unique_examine_row(search, b3_row(&keys[i])));
		if (search->has_conflict || !batch.more)
			return POOL_OK;

		/*
		 * The caller may hold an LWLock, under which no cancel request can stop us.  So a damaged
		 * page must not be able to make this loop for ever.
		 */
		if (keys[batch.count - 1].tail < lower.key.tail)
			return pool_fail(index->pool, POOL_DAMAGED, "equal keys are out of order");
		lower.key.tail = keys[batch.count - 1].tail + 1;
	}
}

const UniqueKeys b3tree_unique_keys = {.hash = hash_key, .find_conflict = find_conflict};
