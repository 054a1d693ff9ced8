/*
 * Turns each of the tree's groups into a scan tuple.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "agg/grouper.h"

/* The states of fewer records do not show in the peak of memory. */
#define MEASURED_GROUP 64

static inline void
output_record(Grouper *grouper, uint32 record, TupleTableSlot *slot)
{
	const CbtBatch *batch = grouper->batch;
	Datum *values = grouper->values;
	bool *nulls = grouper->nulls;

	if (grouper->is_plain)
		nulls[0] = flag_is_set(batch, record, grouper->layout.fields[0].null);
	else
		record_read(&grouper->layout, batch, record, grouper->column_count, values, nulls);
	if (grouper->keys.in_hash)
		values[0] = unmix_word(cbt_column(batch, CBT_HASH_COLUMN)[record]);
	for (int i = 0; i < grouper->column_count; i++)
	{
		const Input *column = &grouper->columns[i];

		/* A key that is no column is a constant, which the output has for itself. */
		if (column->expression != NULL)
			continue;
		slot->tts_values[column->column] = values[i];
		slot->tts_isnull[column->column] = nulls[i];
	}
	for (int i = 0; i < grouper->word_count; i++)
	{
		const WordAggregate *aggregate = &grouper->words[i];

		slot->tts_values[aggregate->output] =
			word_aggregate_result(aggregate, batch, record, &slot->tts_isnull[aggregate->output]);
	}
}

static void
output_generals(Grouper *grouper, TupleTableSlot *slot, uint64 records)
{
	MemoryContext states = grouper->caller->curaggcontext->ecxt_per_tuple_memory;
	Storage *storage = &grouper->storage;

	for (int i = 0; i < grouper->general_count; i++)
		general_aggregate_output(&grouper->generals[i], slot);
	if (records >= MEASURED_GROUP)
		storage->peak_memory =
			Max(storage->peak_memory, MemoryContextMemAllocated(storage->memory, false) +
										  MemoryContextMemAllocated(states, true));
}

/* Takes a group's first part, and reads any others. */
static void
output_group(Grouper *grouper, CbtGroup *group, TupleTableSlot *slot)
{
	uint64 records = 0;

	if (grouper->general_count > 0)
		ReScanExprContext(grouper->caller->curaggcontext);
	do
	{
		grouper_absorb(grouper, group);
		records += group->count;
	} while (!group->ends && cbt_read(grouper->tree, group));
	group->count = 0;
	output_record(grouper, group->leader, slot);
	if (grouper->general_count > 0)
		output_generals(grouper, slot, records);
}

bool
grouper_next(Grouper *grouper, TupleTableSlot *slot)
{
	CbtGroup *group = &grouper->group;

	while (group->count == 0)
		if (!cbt_read(grouper->tree, group))
			return false;
	if (group->is_series || grouper->stage == STAGE_ROWS)
	{
		group->count--;
		record_prefetch(&grouper->layout, grouper->batch, group->records,
						group->count + group->following);
		output_record(grouper, *group->records++, slot);
	}
	else
		output_group(grouper, group, slot);
	return true;
}
