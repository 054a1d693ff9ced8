/*
 * The Grouper, which runs a CBT Aggregate that cannot use the fast paths.  It turns the child's
 * rows into records of a tree, one by one, and never merges them.  node.c is its only user.
 *
 * If there are aggregates, all run through their own support functions (grouper_general.c).  In
 * STAGE_ROWS there are none, and the records are returned with each group's side by side.
 */
#ifndef PMACCEL_AGG_GROUPER_H
#define PMACCEL_AGG_GROUPER_H

#include "agg/general/general_aggregate.h"
#include "agg/general/group_table.h"
#include "agg/records/keys.h"
#include "agg/records/storage.h"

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

	/* The records that are yet to be returned one by one, in STAGE_ROWS. */
	CbtGroup group;
} Grouper;

/* grouper_setup.c */
extern void grouper_init(Grouper *grouper, CustomScanState *node);

/* Frees the groups, so that grouper_fill() can start again. */
extern void grouper_reset(Grouper *grouper);

/* The tree's same_key callback. */
extern bool grouper_same_key(void *context, uint32_t a, uint32_t b);

/* grouper_general.c */

/* Reads all of the child's rows. */
extern void grouper_fill(Grouper *grouper, PlanState *child);

extern bool grouper_next_of_table(Grouper *grouper, TupleTableSlot *slot);

/* Computes the aggregates of one of the tree's groups, and reads any later parts of it. */
extern void grouper_output_general(Grouper *grouper, CbtGroup *group, TupleTableSlot *slot);

/* grouper_output.c */

/* Fills in the next scan tuple.  Its values point into the groups, or into the current context. */
extern bool grouper_next(Grouper *grouper, TupleTableSlot *slot);

/* Whether grouper_rewind() may work, after cbt_keep_groups(). */
extern bool grouper_can_keep_groups(const Grouper *grouper);

/* Makes grouper_next() start again.  If this returns false, the caller must reset the grouper. */
extern bool grouper_rewind(Grouper *grouper);

/* Puts a record's first "count" fields in grouper->values. */
static inline void
grouper_read_record(Grouper *grouper, uint32 record, int count)
{
	record_read(&grouper->layout, grouper->batch, record, count, grouper->values, grouper->nulls);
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
