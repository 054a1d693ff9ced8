/*
 * Turns each of the child's rows into a record.
 */
#include "postgres.h"

#include "agg/grouper.h"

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
			flag_set(grouper->batch, record, grouper->is_folded);
		}
		else if (!passes(aggregate->has_filter, &aggregate->filter, context))
		{
			count = 0;
			flag_set(grouper->batch, record, aggregate->rejected);
		}
		for (int j = 0; j < count; j++)
			grouper->values[field + j] =
				input_value(&aggregate->inputs[j], context, &grouper->nulls[field + j]);
	}
}

static void
clear_flags(Grouper *grouper, uint32 first_record, int count)
{
	ListCell *cell;

	foreach(cell, grouper->layout.flag_columns)
	{
		uint64 *flags = cbt_column(grouper->batch, lfirst_int(cell)) + first_record;

		for (int i = 0; i < count; i++)
			flags[i] = 0;
	}
}

static void
write_fields(Grouper *grouper, uint32 record, ExprContext *context)
{
	clear_flags(grouper, record, 1);
	for (int i = 0; i < grouper->column_count; i++)
		grouper->values[i] = input_value(&grouper->columns[i], context, &grouper->nulls[i]);
	if (grouper->general_count > 0)
		evaluate_generals(grouper, record, context);

	if (!grouper->keys.in_hash)
		cbt_column(grouper->batch, CBT_HASH_COLUMN)[record] =
			keys_hash(&grouper->keys, grouper->values, grouper->nulls);
	else if (grouper->nulls[0])
		grouper->host.same_key = grouper_same_key;
	else
		grouper->values[0] = key_to_hash(&grouper->keys, grouper->values[0]);
	record_write(&grouper->layout, grouper->tree, record, grouper->values, grouper->nulls);
}

static void
write_staged_keys(Grouper *grouper, uint32 first_record, int count)
{
	uint64 *hashes = cbt_column(grouper->batch, CBT_HASH_COLUMN) + first_record;

	clear_flags(grouper, first_record, count);
	for (int i = 0; i < count; i++)
	{
		hashes[i] = key_to_hash(&grouper->keys, grouper->staged_key.values[i]);
		if (unlikely(grouper->staged_key.nulls[i]))
		{
			hashes[i] = 0;
			flag_set(grouper->batch, first_record + i, grouper->layout.fields[0].null);
			grouper->host.same_key = grouper_same_key;
		}
	}
}

static void
complete_staged(void *context)
{
	Grouper *grouper = context;
	int count = grouper->staged_count;
	uint32 first_record = grouper->batch->count - count;

	if (count == 0)
		return;
	if (grouper->is_plain)
		write_staged_keys(grouper, first_record, count);
	for (int i = 0; i < grouper->word_count; i++)
		word_aggregate_start(&grouper->words[i], grouper->batch, first_record, count);
	grouper->staged_count = 0;
}

static inline void
add_row(Grouper *grouper, uint32 record, ExprContext *context)
{
	WordAggregate *end = grouper->words + grouper->word_count;
	int row = grouper->staged_count++;

	if (grouper->is_plain)
		grouper->staged_key.values[row] =
			input_value(grouper->columns, context, &grouper->staged_key.nulls[row]);
	else
		write_fields(grouper, record, context);
	for (WordAggregate *aggregate = grouper->words; aggregate < end; aggregate++)
	{
		Staged *staged = &aggregate->staged;

		if (!passes(aggregate->has_filter, &aggregate->filter, context))
			staged->nulls[row] = true;
		else if (aggregate->has_input)
			staged->values[row] = input_value(&aggregate->input, context, &staged->nulls[row]);
		else
			staged->nulls[row] = false;
	}
	if (row + 1 == STAGED_ROWS)
		complete_staged(grouper);
}

void
grouper_fill(Grouper *grouper, PlanState *child, ExprContext *context)
{
	bool merges = grouper->stage != STAGE_ROWS && grouper->general_count == 0;
	MemoryContext outer = CurrentMemoryContext;

	grouper->host.complete = complete_staged;
	grouper->host.same_key = grouper->keys.in_hash ? NULL : grouper_same_key;
	grouper->host.merge = merges ? grouper_merge : NULL;
	grouper->host.fold = grouper->can_fold ? grouper_fold : NULL;
	grouper->tree = cbt_create(&grouper->shape, &grouper->host);
	grouper->batch = cbt_batch(grouper->tree);
	for (;;)
	{
		TupleTableSlot *row = ExecProcNode(child);
		uint32 record;

		if (TupIsNull(row))
			break;
		record = cbt_append(grouper->tree);
		slot_getsomeattrs(row, grouper->last_input_column);
		context->ecxt_scantuple = row;
		MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
		add_row(grouper, record, context);
		MemoryContextSwitchTo(outer);
		if (!context->ecxt_per_tuple_memory->isReset)
			ResetExprContext(context);
	}
	complete_staged(grouper);
}
