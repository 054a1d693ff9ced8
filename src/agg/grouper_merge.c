/*
 * If all aggregates have fast paths, records of one key are merged
 * wherever they meet.  Otherwise a record keeps the arguments of the others, and only a long run
 * of records is folded into one that holds their states.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "agg/grouper.h"

/* Folding stops for good at a larger state: it probably grows with its rows, as array_agg's does.
 */
#define MAX_FOLDED_STATE 1024
#define MERGED_AT_ONCE 256

bool
grouper_same_key(void *context, uint32_t a, uint32_t b)
{
	Grouper *grouper = context;

	return keys_equal(&grouper->keys, &grouper->layout, grouper->batch, a, b,
					  grouper->compare_memory);
}

void
grouper_merge(void *context, const CbtPair *pairs, uint32_t count)
{
	Grouper *grouper = context;
	ListCell *cell;

	foreach(cell, grouper->layout.flag_columns)
	{
		uint64 *flags = cbt_column(grouper->batch, lfirst_int(cell));
		uint64 mask = grouper->seen_masks[lfirst_int(cell)];

		for (uint32 i = 0; i < count && mask != 0; i++)
			flags[pairs[i].into] |= flags[pairs[i].from] & mask;
	}
	for (int i = 0; i < grouper->word_count; i++)
		word_aggregate_merge(&grouper->words[i], grouper->batch, pairs, count);
}

static void
advance_generals(Grouper *grouper, uint32 record)
{
	MemoryContext scratch = grouper->caller->tmpcontext->ecxt_per_tuple_memory;
	MemoryContext outer = MemoryContextSwitchTo(scratch);
	bool folded = flag_is_set(grouper->batch, record, grouper->is_folded);

	record_read(&grouper->layout, grouper->batch, record, grouper->layout.field_count,
				grouper->values, grouper->nulls);
	for (int i = 0; i < grouper->general_count; i++)
	{
		GeneralAggregate *aggregate = &grouper->generals[i];

		if (folded)
			general_aggregate_add_state(aggregate, grouper->values[aggregate->state_field],
										grouper->nulls[aggregate->state_field]);
		else if (!flag_is_set(grouper->batch, record, aggregate->rejected))
			general_aggregate_add_row(aggregate, grouper->values + aggregate->first_argument_field,
									  grouper->nulls + aggregate->first_argument_field);
	}
	MemoryContextSwitchTo(outer);
	if (!scratch->isReset)
		MemoryContextReset(scratch);
}

static void
merge_group(Grouper *grouper, const CbtGroup *group)
{
	CbtPair pairs[MERGED_AT_ONCE];

	for (uint32 done = group->begins ? 1 : 0; done < group->count;)
	{
		uint32 count = 0;

		while (count < MERGED_AT_ONCE && done < group->count)
			pairs[count++] = (CbtPair){.into = group->leader, .from = group->records[done++]};
		grouper_merge(grouper, pairs, count);
	}
}

void
grouper_absorb(Grouper *grouper, const CbtGroup *group)
{
	for (uint32 i = 0; i < group->count && grouper->general_count > 0; i++)
	{
		CHECK_FOR_INTERRUPTS();
		record_prefetch(&grouper->layout, grouper->batch, group->records + i,
						group->count - i - 1 + group->following);
		advance_generals(grouper, group->records[i]);
	}
	if (grouper->word_count > 0)
		merge_group(grouper, group);
}

/* Sets the fields of a folded record.  Returns the size of its largest state. */
static size_t
export_fields(Grouper *grouper, uint32 leader)
{
	const Field *fields = grouper->layout.fields;
	size_t largest = 0;

	memset(grouper->nulls, true, grouper->layout.field_count);
	record_read(&grouper->layout, grouper->batch, leader, grouper->column_count, grouper->values,
				grouper->nulls);
	for (int i = 0; i < grouper->column_count; i++)
		if (!grouper->nulls[i])
			grouper->values[i] =
				datumCopy(grouper->values[i], fields[i].by_value, fields[i].length);
	for (int i = 0; i < grouper->general_count; i++)
	{
		int field = grouper->generals[i].state_field;
		Datum state = general_aggregate_export(&grouper->generals[i], &grouper->nulls[field]);

		grouper->values[field] = state;
		if (!grouper->nulls[field])
			largest =
				Max(largest, datumGetSize(state, fields[field].by_value, fields[field].length));
	}
	return largest;
}

void
grouper_fold(void *context, const CbtGroup *group)
{
	Grouper *grouper = context;
	MemoryContext scratch = grouper->caller->tmpcontext->ecxt_per_tuple_memory;
	MemoryContext outer;
	size_t replaced = (size_t) group->count * grouper->layout.words * sizeof(uint64);
	size_t largest;

	grouper_absorb(grouper, group);
	for (uint32 i = 0; i < group->count && grouper->layout.has_bodies; i++)
		replaced += cbt_body_size(grouper->batch, group->records[i]);
	outer = MemoryContextSwitchTo(scratch);
	largest = export_fields(grouper, group->leader);
	record_write(&grouper->layout, grouper->tree, group->leader, grouper->values, grouper->nulls);
	flag_set(grouper->batch, group->leader, grouper->is_folded);
	MemoryContextSwitchTo(outer);
	MemoryContextReset(scratch);
	ReScanExprContext(grouper->caller->curaggcontext);
	if (largest > MAX_FOLDED_STATE || largest > replaced * 2)
		grouper->host.fold = NULL;
}
