/*
 * Reads a b3tree scan's batch by looking up several values of its list at once.  batches.c tries
 * this first, for a list on an index of one word column.
 */
#include "postgres.h"

#include "am/methods/b3tree/batches.h"

/* Values that lie this close on average mostly share leaves, and a wide batch reads those faster.
 */
#define DENSE_STEP 4

/* The stored prefix of the value that comes so many after the first, in the index's order. */
static inline uint64
prefix_of_element(const KeyLayout *layout, const Condition *list, int number)
{
	return layout->columns->descending ? ~list->operands[list->count - 1 - number]
									   : list->operands[number];
}

static int
first_element_from(const KeyLayout *layout, const Condition *list, uint64 prefix)
{
	int low = 0;

	for (int high = list->count; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (prefix_of_element(layout, list, middle) < prefix)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Is the scan about to begin a value?  A NULL may share its prefix with one that has been read. */
static bool
is_between_values(const Position *next, bool flag)
{
	return next->kind == POSITION_START ||
		   (next->kind == POSITION_AT && b3_flag(&next->key) == flag);
}

PoolStatus
lists_read(IndexScanDesc scan, B3Scan *state, const Condition *list, Position *next, bool *has_read)
{
	const KeyLayout *layout = state->layout;
	uint64 words[LOOKUP_GROUP];
	ListGroup group = {
		.words = words, .flag = layout->columns->nulls_first, .entries = state->batch.keys};
	int first;

	*has_read = false;
	if (!is_between_values(next, group.flag))
		return POOL_OK;
	first = next->kind == POSITION_START ? 0 : first_element_from(layout, list, next->key.prefix);
	group.count = list_lookup_width(&state->list_pace, list->count - first);
	for (uint32 i = 0; i < group.count; i++)
		words[i] = prefix_of_element(layout, list, first + (int) i);
	if (group.count == 0 || words[group.count - 1] - words[0] < (uint64) group.count * DENSE_STEP)
		return POOL_OK;
	POOL_TRY(list_look_up(scan, &state->list_pace, &group));
	*has_read = group.settled > 0;
	if (!*has_read)
		return POOL_OK;
	state->batch.count = group.entry_count;
	first += (int) group.settled;
	if (first == list->count)
		next->kind = POSITION_END;
	else
		position_set(next, POSITION_AT,
					 &(B3Key){prefix_of_element(layout, list, first),
							  b3_tail(group.flag, B3_FIRST_ROW), NULL});
	return POOL_OK;
}
