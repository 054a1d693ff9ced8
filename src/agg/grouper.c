/*
 * Each row becomes a record.  If all aggregates have fast paths, records of one key are merged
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
/* The states of fewer records do not show in the peak of memory. */
#define MEASURED_GROUP 64

static bool
same_key(void *context, uint32_t a, uint32_t b)
{
	Grouper *grouper = context;

	return keys_equal(&grouper->keys, &grouper->layout, grouper->batch, a, b,
					  grouper->compare_memory);
}

static void
merge_words(void *context, const CbtPair *pairs, uint32_t count)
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
	MemoryContextReset(scratch);
}

/* Merges the fast paths into the leader, and advances the other aggregates. */
static void
absorb(Grouper *grouper, uint32 leader, const uint32 *records, uint32 count)
{
	for (uint32 i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (records[i] != leader && grouper->word_count > 0)
			merge_words(grouper, &(CbtPair){.into = leader, .from = records[i]}, 1);
		if (grouper->general_count > 0)
			advance_generals(grouper, records[i]);
	}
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

static void
fold(void *context, const uint32_t *records, uint32_t count)
{
	Grouper *grouper = context;
	MemoryContext scratch = grouper->caller->tmpcontext->ecxt_per_tuple_memory;
	MemoryContext outer;
	size_t replaced = count * grouper->layout.words * sizeof(uint64);
	size_t largest;

	for (uint32 i = 0; i < count && grouper->layout.has_bodies; i++)
		replaced += cbt_body_size(grouper->batch, records[i]);
	absorb(grouper, records[0], records, count);
	outer = MemoryContextSwitchTo(scratch);
	largest = export_fields(grouper, records[0]);
	record_write(&grouper->layout, grouper->tree, records[0], grouper->values, grouper->nulls);
	flag_assign(grouper->batch, records[0], grouper->is_folded, true);
	MemoryContextSwitchTo(outer);
	MemoryContextReset(scratch);
	ReScanExprContext(grouper->caller->curaggcontext);
	if (largest > MAX_FOLDED_STATE || largest > replaced * 2)
		grouper->host.fold = NULL;
}

static inline bool
passes(bool has_filter, const Input *filter, ExprContext *context)
{
	bool null = false;

	return !has_filter || (DatumGetBool(input_value(filter, context, &null)) && !null);
}

static void
evaluate_generals(Grouper *grouper, uint32 record, ExprContext *context)
{
	memset(grouper->nulls + grouper->column_count, true,
		   grouper->layout.field_count - grouper->column_count);
	for (int i = 0; i < grouper->general_count; i++)
	{
		GeneralAggregate *aggregate = &grouper->generals[i];
		int field = aggregate->first_argument_field;
		int count = aggregate->argument_count;

		if (grouper->stage == STAGE_FINALIZE)
		{
			field = aggregate->state_field;
			count = 1;
			flag_assign(grouper->batch, record, grouper->is_folded, true);
		}
		else if (!passes(aggregate->has_filter, &aggregate->filter, context))
		{
			count = 0;
			flag_assign(grouper->batch, record, aggregate->rejected, true);
		}
		for (int j = 0; j < count; j++)
			grouper->values[field + j] =
				input_value(&aggregate->inputs[j], context, &grouper->nulls[field + j]);
	}
}

static inline void
add_row(Grouper *grouper, uint32 record, ExprContext *context)
{
	const CbtBatch *batch = grouper->batch;
	ListCell *cell;

	foreach(cell, grouper->layout.flag_columns)
		cbt_column(batch, lfirst_int(cell))[record] = 0;
	for (int i = 0; i < grouper->column_count; i++)
		grouper->values[i] = input_value(&grouper->columns[i], context, &grouper->nulls[i]);
	for (int i = 0; i < grouper->word_count; i++)
	{
		const WordAggregate *aggregate = &grouper->words[i];
		bool null = !passes(aggregate->has_filter, &aggregate->filter, context);
		Datum value = 0;

		if (!null && aggregate->has_input)
			value = input_value(&aggregate->input, context, &null);
		word_aggregate_start(aggregate, batch, record, value, null);
	}
	if (grouper->general_count > 0)
		evaluate_generals(grouper, record, context);

	if (!grouper->keys.in_hash)
		cbt_column(batch, CBT_HASH_COLUMN)[record] =
			keys_hash(&grouper->keys, grouper->values, grouper->nulls);
	else if (grouper->nulls[0])
		grouper->host.same_key = same_key;
	else
		grouper->values[0] = key_to_hash(&grouper->keys, grouper->values[0]);
	record_write(&grouper->layout, grouper->tree, record, grouper->values, grouper->nulls);
}

void
grouper_fill(Grouper *grouper, PlanState *child, ExprContext *context)
{
	bool merges = grouper->stage != STAGE_ROWS && grouper->general_count == 0;

	grouper->host.same_key = grouper->keys.in_hash ? NULL : same_key;
	grouper->host.merge = merges ? merge_words : NULL;
	grouper->host.fold = grouper->can_fold ? fold : NULL;
	grouper->tree = cbt_create(&grouper->shape, &grouper->host);
	grouper->batch = cbt_batch(grouper->tree);
	for (;;)
	{
		TupleTableSlot *row = ExecProcNode(child);
		MemoryContext outer;
		uint32 record;

		if (TupIsNull(row))
			return;
		record = cbt_append(grouper->tree);
		slot_getsomeattrs(row, grouper->last_input_column);
		context->ecxt_scantuple = row;
		outer = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
		add_row(grouper, record, context);
		MemoryContextSwitchTo(outer);
		if (!context->ecxt_per_tuple_memory->isReset)
			ResetExprContext(context);
	}
}

static inline void
output_columns(Grouper *grouper, uint32 record, TupleTableSlot *slot)
{
	record_read(&grouper->layout, grouper->batch, record, grouper->column_count, grouper->values,
				grouper->nulls);
	if (grouper->keys.in_hash)
		grouper->values[0] = key_from_hash(&grouper->keys, grouper->values[0]);
	for (int i = 0; i < grouper->column_count; i++)
	{
		const Input *column = &grouper->columns[i];

		/* A key that is no column is a constant, which the output has for itself. */
		if (column->expression != NULL)
			continue;
		slot->tts_values[column->column] = grouper->values[i];
		slot->tts_isnull[column->column] = grouper->nulls[i];
	}
}

static void
output_generals(Grouper *grouper, TupleTableSlot *slot, uint64 records)
{
	MemoryContext states = grouper->caller->curaggcontext->ecxt_per_tuple_memory;
	Storage *storage = &grouper->storage;

	for (int i = 0; i < grouper->general_count; i++)
	{
		GeneralAggregate *aggregate = &grouper->generals[i];
		bool *null = &slot->tts_isnull[aggregate->output];

		slot->tts_values[aggregate->output] = grouper->stage == STAGE_PARTIAL
												  ? general_aggregate_export(aggregate, null)
												  : general_aggregate_result(aggregate, null);
	}
	if (records >= MEASURED_GROUP)
		storage->peak_memory =
			Max(storage->peak_memory, MemoryContextMemAllocated(storage->memory, false) +
										  MemoryContextMemAllocated(states, true));
}

static bool
next_row(Grouper *grouper, TupleTableSlot *slot)
{
	CbtGroup *group = &grouper->group;

	while (group->count == 0)
		if (!cbt_read(grouper->tree, group))
			return false;
	group->count--;
	output_columns(grouper, *group->records++, slot);
	return true;
}

bool
grouper_next(Grouper *grouper, TupleTableSlot *slot)
{
	CbtGroup group;
	uint64 records = 0;

	if (grouper->stage == STAGE_ROWS)
		return next_row(grouper, slot);
	if (grouper->general_count > 0)
		ReScanExprContext(grouper->caller->curaggcontext);
	do
	{
		if (!cbt_read(grouper->tree, &group))
			return false;
		if (grouper->general_count > 0 || group.count > 1 || !group.begins)
			absorb(grouper, group.leader, group.records, group.count);
		records += group.count;
	} while (!group.ends);

	output_columns(grouper, group.leader, slot);
	for (int i = 0; i < grouper->word_count; i++)
	{
		const WordAggregate *aggregate = &grouper->words[i];

		slot->tts_values[aggregate->output] = word_aggregate_result(
			aggregate, grouper->batch, group.leader, &slot->tts_isnull[aggregate->output]);
	}
	if (grouper->general_count > 0)
		output_generals(grouper, slot, records);
	return true;
}

void
grouper_reset(Grouper *grouper)
{
	if (grouper->caller != NULL)
		ReScanExprContext(grouper->caller->curaggcontext);
	storage_reset(&grouper->storage);
	grouper->tree = NULL;
	grouper->group.count = 0;
}
