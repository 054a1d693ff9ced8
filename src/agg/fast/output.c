/*
 * Turns each of the fast grouper's groups into a scan tuple, for node.c.
 */
#include "postgres.h"

#include "agg/fast/fast.h"

/*
 * The records are in the order of their hashes, which the hardware cannot prefetch.  A result that
 * is just its state's word is copied out here; for the others we prefetch the words.
 */
static void
gather_states(FastGrouper *fast, const uint32 *records, int count)
{
	const CbtBatch *batch = fast->groups.batch;

	for (FastResult *result = fast->results; result < fast->results + fast->result_count; result++)
	{
		const State *state = result->state;
		const uint64 *words = cbt_column(batch, state->column);
		const uint64 *flags = cbt_column(batch, state->seen.column);
		uint64 seen = state->seen.mask;
		Vector *vector = result->words;

		for (int i = 0; i < count && vector != NULL; i++)
		{
			vector->values[i] = words[records[i]];
			vector->nulls[i] = (flags[records[i]] & seen) != seen;
		}
		for (int word = 0; word < state_words(state->kind) && vector == NULL; word++)
			for (int i = 0; i < count; i++)
				__builtin_prefetch(words + word * batch->stride + records[i]);
	}
}

static pg_noinline bool
gather_groups(FastGrouper *fast)
{
	MemoryContext outer;
	int count;

	while (fast->series.count == 0)
		if (!store_read(&fast->groups, &fast->series) &&
			(!fast_shares_work(fast) || !fast_import_groups(fast)))
			return false;
	count = (int) Min(fast->series.count, VECTOR_ROWS);
	reset_if_used(fast->gathered_values);
	outer = MemoryContextSwitchTo(fast->gathered_values);
	store_gather(&fast->groups, fast->series.records, count, fast->gathered);
	MemoryContextSwitchTo(outer);
	gather_states(fast, fast->series.records, count);
	fast->gathered_records = fast->series.records;
	fast->gathered_count = count;
	fast->returned_count = 0;
	fast->series.records += count;
	fast->series.count -= count;
	return true;
}

/* The planner has computed the value of each GROUPING() in each grouping set. */
static void
output_groupings(const FastGrouper *fast, int row, TupleTableSlot *slot)
{
	int set = fast_numbers_sets(fast) ? DatumGetInt32(fast->gathered[0].values[row]) : 0;
	int output = slot->tts_tupleDescriptor->natts - list_length(fast->groupings);
	ListCell *cell;

	foreach(cell, fast->groupings)
	{
		slot->tts_values[output] = Int32GetDatum(list_nth_int(lfirst(cell), set));
		slot->tts_isnull[output++] = false;
	}
}

bool
fast_next(FastGrouper *fast, TupleTableSlot *slot)
{
	Stored stored = {.layout = &fast->groups.layout, .batch = fast->groups.batch};
	int row;

	if (fast->returned_count == fast->gathered_count && !gather_groups(fast))
		return false;
	row = fast->returned_count++;
	for (int i = 0; i < fast->column_count; i++)
	{
		if (fast->outputs[i] < 0)
			continue;
		slot->tts_values[fast->outputs[i]] = fast->gathered[i].values[row];
		slot->tts_isnull[fast->outputs[i]] = fast->gathered[i].nulls[row];
	}
	stored.record = fast->gathered_records[row];
	for (const FastResult *result = fast->results; result < fast->results + fast->result_count;
		 result++)
	{
		if (result->words != NULL)
		{
			slot->tts_values[result->output] = result->words->values[row];
			slot->tts_isnull[result->output] = result->words->nulls[row];
			continue;
		}
		stored.state = result->state;
		slot->tts_values[result->output] =
			state_result(&stored, result->statistic, &slot->tts_isnull[result->output]);
	}
	if (fast->groupings != NIL)
		output_groupings(fast, row, slot);
	return true;
}

bool
fast_rewind(FastGrouper *fast)
{
	fast->series.count = 0;
	fast->gathered_count = fast->returned_count = 0;
	return cbt_rewind(fast->groups.tree);
}

Usage
fast_usage(const FastGrouper *fast)
{
	Usage usage = fast->side_usage;

	storage_add_usage(&fast->groups.storage, fast->groups.tree, &usage);
	return usage;
}
