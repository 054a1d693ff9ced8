/*
 * Reads the child's rows into the tree, when node.c calls grouper_fill().  The loop here serves
 * fast paths and STAGE_ROWS.  grouper_general.c has the loop for other aggregates.
 *
 * The loop appends a record for each row at once, but only stages the aggregates' inputs.  They are
 * turned into states STAGED_ROWS at a time, in tight loops over one column each.
 */
#include "postgres.h"

#include "agg/grouper.h"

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

uint64
grouper_evaluate_fields(Grouper *grouper, ExprContext *context)
{
	for (int i = 0; i < grouper->layout.field_count; i++)
		grouper->values[i] = input_value(&grouper->columns[i], context, &grouper->nulls[i]);
	if (!grouper->keys.in_hash)
		return keys_hash(&grouper->keys, grouper->values, grouper->nulls);
	return grouper->nulls[0] ? 0 : key_to_hash(&grouper->keys, grouper->values[0]);
}

void
grouper_write_record(Grouper *grouper, uint32 record, uint64 hash)
{
	clear_flags(grouper, record, 1);
	if (!grouper->keys.in_hash)
		cbt_column(grouper->batch, CBT_HASH_COLUMN)[record] = hash;
	else if (!grouper->nulls[0])
		grouper->values[0] = hash;
	else
	{
		/* NULL shares its hash with a real key, so from now on equal hashes prove nothing. */
		grouper->host.same_key = grouper_same_key;
	}
	record_write(&grouper->layout, grouper->tree, record, grouper->values, grouper->nulls);
}

/* Does what grouper_write_record() would, for the staged keys of a Grouper that is_plain. */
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

/* Fills in the records of the staged rows.  The tree also calls this before it sorts the batch. */
static void
complete_staged(void *context)
{
	Grouper *grouper = context;
	int count = grouper->staged_count;
	uint32 first_record = grouper->batch->count - count;

	Assert(count <= STAGED_ROWS && (uint32) count <= grouper->batch->count);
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
		grouper_write_record(grouper, record, grouper_evaluate_fields(grouper, context));
	for (WordAggregate *aggregate = grouper->words; aggregate < end; aggregate++)
	{
		Staged *staged = &aggregate->staged;

		if (aggregate->has_filter && !input_is_true(&aggregate->filter, context))
			staged->nulls[row] = true;
		else if (aggregate->has_input)
			staged->values[row] = input_value(&aggregate->input, context, &staged->nulls[row]);
		else
			staged->nulls[row] = false;
	}
	if (row + 1 == STAGED_ROWS)
		complete_staged(grouper);
}

static void
fill_staged(Grouper *grouper, PlanState *child, ExprContext *context)
{
	MemoryContext outer = CurrentMemoryContext;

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

void
grouper_fill(Grouper *grouper, PlanState *child, ExprContext *context)
{
	bool merges = grouper->stage != STAGE_ROWS && grouper->general_count == 0;

	Assert(grouper->tree == NULL);
	Assert(grouper->word_count == 0 || grouper->general_count == 0);
	grouper->host.complete = complete_staged;
	grouper->host.same_key = grouper->keys.in_hash ? NULL : grouper_same_key;
	grouper->host.merge = merges ? grouper_merge : NULL;
	grouper->tree = cbt_create(&grouper->shape, &grouper->host);
	grouper->batch = cbt_batch(grouper->tree);
	if (grouper->general_count > 0)
		grouper_fill_general(grouper, child);
	else
		fill_staged(grouper, child, context);
}
