/*
 * Turns the child's rows into records of a tree, and the tree's groups into scan tuples.
 */
#ifndef PMACCEL_AGG_GROUPER_H
#define PMACCEL_AGG_GROUPER_H

#include "agg/general_aggregate.h"
#include "agg/keys.h"
#include "agg/storage.h"
#include "agg/word_aggregate.h"

typedef struct Grouper
{
	Storage storage; /* first, so that the host's context is the grouper too */
	CbtHost host;
	CbtShape shape;
	Cbt *tree; /* NULL until the input is read */
	CbtBatch *batch;

	Stage stage;
	Layout layout;
	Keys keys;

	/* The first fields: the keys, and any other columns that the output takes from a first row. */
	int column_count;
	Input *columns;
	int last_input_column;

	int word_count;
	WordAggregate *words;
	uint64 *seen_masks; /* for each flag column, the flags that merge */

	int general_count;
	GeneralAggregate *generals;
	AggState *caller;
	Flag is_folded; /* the record holds states instead of arguments */
	bool can_fold;

	/* Room for the fields of a record. */
	Datum *values;
	bool *nulls;
	MemoryContext compare_memory;

	/* In STAGE_ROWS, the records yet to be returned. */
	CbtGroup group;
} Grouper;

/* grouper_setup.c */
extern void grouper_init(Grouper *grouper, CustomScanState *node);

/* Reads all of the child's rows.  They are evaluated in "context", which is reset for each. */
extern void grouper_fill(Grouper *grouper, PlanState *child, ExprContext *context);

/* Fills in the next scan tuple, whose values may be allocated in the current context. */
extern bool grouper_next(Grouper *grouper, TupleTableSlot *slot);

/* Discards the tree. */
extern void grouper_reset(Grouper *grouper);

#endif
