/*
 * The working state of a CBT Aggregate node.  A Grouper turns the child's rows into records of a
 * tree, and the tree's groups into scan tuples.  node.c is its only user.
 *
 * It works in one of three ways.  If every aggregate has a fast path (word_aggregate.h), a record
 * holds their states, and the tree merges the records of a group.  If any aggregate has none, all
 * run through their own support functions (grouper_general.c).  In STAGE_ROWS there are no
 * aggregates, and the records are returned one by one.
 */
#ifndef PMACCEL_AGG_GROUPER_H
#define PMACCEL_AGG_GROUPER_H

#include "agg/general_aggregate.h"
#include "agg/group_table.h"
#include "agg/keys.h"
#include "agg/storage.h"
#include "agg/word_aggregate.h"

typedef struct Grouper
{
	Storage storage; /* must be first: CbtHost.context points to both structs */
	CbtHost host;
	CbtShape shape;
	Cbt *tree; /* NULL until the child has been read */
	CbtBatch *batch;

	Stage stage;
	Layout layout;
	Keys keys;

	/*
	 * Where each field of a record comes from.  The first column_count fields are the keys and any
	 * other columns that the output takes from a group's first row.  The rest are columns that only
	 * general aggregates read.
	 */
	Input *columns;
	int column_count;
	int last_input_column; /* how far the child's rows must be deformed */

	/*
	 * "is_plain" says that the only field is a key that lives in the hash (Keys.in_hash).  Such a
	 * key is staged, as the fast paths' inputs are; see Staged.
	 */
	bool is_plain;
	Staged staged_key;
	int staged_count; /* so many of the batch's last records are still to be filled in */

	/* At most one of word_count and general_count is above zero. */
	int word_count;
	WordAggregate *words;
	uint64 *seen_masks; /* for each flag column, the WordAggregate.seen flags in it */

	int general_count;
	GeneralAggregate *generals;
	AggState *caller;
	GroupTable *table;            /* NULL if every row goes to the tree */
	size_t table_memory;          /* what it held when the child ended */
	TupleTableSlot *replayed_row; /* a record, in the form of the child's row */
	Transition *states;           /* of the tree's current group */
	ExprContext *state_values;    /* the aggregate context for those */

	/* The fields of one record, on their way into it or out of it. */
	Datum *values;
	bool *nulls;
	MemoryContext compare_memory;

	/* The records that are yet to be returned one by one: in STAGE_ROWS, or if group.is_series. */
	CbtGroup group;
} Grouper;

/* grouper_setup.c */
extern void grouper_init(Grouper *grouper, CustomScanState *node);

/* Frees the groups, so that grouper_fill() can start again. */
extern void grouper_reset(Grouper *grouper);

/* grouper_input.c */

/* Reads all of the child's rows, and resets "context" after each. */
extern void grouper_fill(Grouper *grouper, PlanState *child, ExprContext *context);

/* Puts the fields of the context's scan tuple in grouper->values, and returns the keys' hash. */
extern uint64 grouper_evaluate_fields(Grouper *grouper, ExprContext *context);

/* Fills in a new record from grouper->values. */
extern void grouper_write_record(Grouper *grouper, uint32 record, uint64 hash);

/* grouper_merge.c */

/* The tree's same_key and merge callbacks. */
extern bool grouper_same_key(void *context, uint32_t a, uint32_t b);
extern void grouper_merge(void *context, const CbtPair *pairs, uint32_t count);

/* Merges a group that the tree gives in parts into its leader, and reads the later parts. */
extern void grouper_merge_parts(Grouper *grouper, CbtGroup *group);

/* grouper_general.c */
extern void grouper_fill_general(Grouper *grouper, PlanState *child);
extern bool grouper_next_of_table(Grouper *grouper, TupleTableSlot *slot);

/* Computes the aggregates of one of the tree's groups, and reads any later parts of it. */
extern void grouper_output_general(Grouper *grouper, CbtGroup *group, TupleTableSlot *slot);

/* grouper_output.c */

/* Fills in the next scan tuple.  Its values point into the groups, or into the current context. */
extern bool grouper_next(Grouper *grouper, TupleTableSlot *slot);

/* Call between grouper_fill() and grouper_next().  Returns whether grouper_rewind() may work. */
extern bool grouper_keep_groups(Grouper *grouper);

/* Makes grouper_next() start again.  If this returns false, the caller must reset the grouper. */
extern bool grouper_rewind(Grouper *grouper);

/* Puts a record's first "count" fields in grouper->values. */
static inline void
grouper_read_record(Grouper *grouper, uint32 record, int count)
{
	if (grouper->is_plain)
		grouper->nulls[0] = flag_is_set(grouper->batch, record, grouper->layout.fields[0].null);
	else
		record_read(&grouper->layout, grouper->batch, record, count, grouper->values,
					grouper->nulls);
	if (grouper->keys.in_hash)
		grouper->values[0] = unmix_word(cbt_column(grouper->batch, CBT_HASH_COLUMN)[record]);
}

/* Copies the first "count" of grouper->values to the columns of the slot that they came from. */
static inline void
grouper_output_columns(const Grouper *grouper, int count, TupleTableSlot *slot)
{
	for (int i = 0; i < count; i++)
	{
		const Input *column = &grouper->columns[i];

		/* A key that is not a column is a constant or a parameter, which its readers evaluate. */
		if (column->expression != NULL)
			continue;
		slot->tts_values[column->column] = grouper->values[i];
		slot->tts_isnull[column->column] = grouper->nulls[i];
	}
}

#endif
