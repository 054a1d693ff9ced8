/*
 * Reads the child's rows when node.c calls grouper_fill(), and computes aggregates that have no
 * fast path, for grouper_next() too.
 *
 * The state of such an aggregate is opaque, so it can be neither merged nor written to a record.
 * Groups that fit get a place in the group table, where each row advances their states at once.
 * Rows of the other groups go to the tree, as the columns that the aggregates read, and their
 * states are computed one group at a time when the tree is read.  The table never takes a group
 * once it has refused one, so a group lives in only one of the two and sees its rows in order.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "agg/general/grouper.h"

/* The states of a group with fewer records are too small to be worth measuring for EXPLAIN. */
#define MEASURED_GROUP 64

static void
start_states(Grouper *grouper, Transition *states)
{
	for (int i = 0; i < grouper->general_count; i++)
		general_aggregate_start(&grouper->generals[i], &states[i]);
}

static void
advance_states(Grouper *grouper, Transition *states, ExprContext *context)
{
	for (int i = 0; i < grouper->general_count; i++)
		general_aggregate_advance(&grouper->generals[i], &states[i], context);
}

static void
output_states(Grouper *grouper, const Transition *states, TupleTableSlot *slot)
{
	for (int i = 0; i < grouper->general_count; i++)
		general_aggregate_output(&grouper->generals[i], &states[i], slot);
}

/* Takes a row whose fields are in grouper->values.  Returns false if the table has no room. */
static bool
add_to_table(Grouper *grouper, uint64 hash, ExprContext *context)
{
	bool is_new;
	Transition *states =
		group_table_find(grouper->table, grouper->values, grouper->nulls, hash, &is_new);

	if (states == NULL)
		return false;
	grouper->caller->curaggcontext = grouper->table->state_values;
	if (is_new)
		start_states(grouper, states);
	advance_states(grouper, states, context);
	return true;
}

/* Puts the fields of the context's scan tuple in grouper->values, and returns the keys' hash. */
static uint64
evaluate_fields(Grouper *grouper, ExprContext *context)
{
	for (int i = 0; i < grouper->layout.field_count; i++)
		grouper->values[i] = input_value(&grouper->columns[i], context, &grouper->nulls[i]);
	if (!grouper->keys.in_hash)
		return keys_hash(&grouper->keys, grouper->values, grouper->nulls);
	return grouper->nulls[0] ? 0 : key_to_hash(&grouper->keys, grouper->values[0]);
}

/* Appends a record of grouper->values. */
static void
add_to_tree(Grouper *grouper, uint64 hash)
{
	uint32 record = cbt_append(grouper->tree);
	ListCell *cell;

	foreach(cell, grouper->layout.flag_columns)
		cbt_column(grouper->batch, lfirst_int(cell))[record] = 0;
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

void
grouper_fill(Grouper *grouper, PlanState *child)
{
	ExprContext *context = grouper->caller->tmpcontext;

	Assert(grouper->tree == NULL);
	grouper->host.same_key = grouper->keys.in_hash ? NULL : grouper_same_key;
	grouper->tree = cbt_create(&grouper->shape, &grouper->host);
	grouper->batch = cbt_batch(grouper->tree);
	for (TupleTableSlot *row = ExecProcNode(child); !TupIsNull(row); row = ExecProcNode(child))
	{
		MemoryContext outer;
		uint64 hash;

		slot_getsomeattrs(row, grouper->last_input_column);
		context->ecxt_scantuple = row;
		outer = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
		hash = evaluate_fields(grouper, context);
		if (grouper->table == NULL || !add_to_table(grouper, hash, context))
			add_to_tree(grouper, hash);
		MemoryContextSwitchTo(outer);
		reset_if_used(context->ecxt_per_tuple_memory);
	}
	if (grouper->table == NULL)
		return;
	grouper->table_memory = group_table_memory(grouper->table);
	group_table_rewind(grouper->table);
}

bool
grouper_next_of_table(Grouper *grouper, TupleTableSlot *slot)
{
	Transition *states = group_table_read(grouper->table, grouper->values, grouper->nulls);

	if (states == NULL)
		return false;
	grouper_output_columns(grouper, grouper->column_count, slot);
	grouper->caller->curaggcontext = grouper->table->state_values;
	output_states(grouper, states, slot);
	return true;
}

/* Turns each record back into the child's row, as far as the aggregates read it. */
static void
replay_records(Grouper *grouper, const CbtGroup *group)
{
	ExprContext *context = grouper->caller->tmpcontext;
	MemoryContext outer = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

	context->ecxt_scantuple = grouper->replayed_row;
	for (uint32 i = 0; i < group->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		record_prefetch(&grouper->layout, grouper->batch, group->records + i,
						group->count - i - 1 + group->following);
		grouper_read_record(grouper, group->records[i], grouper->layout.field_count);
		grouper_output_columns(grouper, grouper->layout.field_count, grouper->replayed_row);
		advance_states(grouper, grouper->states, context);
		ResetExprContext(context);
	}
	MemoryContextSwitchTo(outer);
}

void
grouper_output_general(Grouper *grouper, CbtGroup *group, TupleTableSlot *slot)
{
	Storage *storage = &grouper->storage;
	uint64 records = 0;

	Assert(group->begins);

	/* This frees the previous group's states, which its results may have pointed into. */
	ReScanExprContext(grouper->state_values);
	grouper->caller->curaggcontext = grouper->state_values;
	start_states(grouper, grouper->states);
	do
	{
		replay_records(grouper, group);
		records += group->count;
	} while (!group->ends && cbt_read(grouper->tree, group));
	output_states(grouper, grouper->states, slot);
	if (records >= MEASURED_GROUP)
		storage_note_memory(
			storage, MemoryContextMemAllocated(grouper->state_values->ecxt_per_tuple_memory, true));
}
