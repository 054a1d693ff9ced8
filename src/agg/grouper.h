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

	/* The key is in the hash and there is no other field, so it is staged like the fast paths. */
	bool is_plain;
	Staged staged_key;
	int staged_count; /* the batch's last records are still to be completed */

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

	/* The records yet to be returned, in STAGE_ROWS or of a series. */
	CbtGroup group;
} Grouper;

/* grouper_setup.c */
extern void grouper_init(Grouper *grouper, CustomScanState *node);
extern void grouper_reset(Grouper *grouper);

/* grouper_input.c.  Reads all of the child's rows, and resets "context" for each. */
extern void grouper_fill(Grouper *grouper, PlanState *child, ExprContext *context);

/* grouper_merge.c: the tree's callbacks. */
extern bool grouper_same_key(void *context, uint32_t a, uint32_t b);
extern void grouper_merge(void *context, const CbtPair *pairs, uint32_t count);
extern void grouper_fold(void *context, const CbtGroup *group);

/* Merges the records' fast paths into the leader, and advances the other aggregates. */
extern void grouper_absorb(Grouper *grouper, const CbtGroup *group);

/* grouper_output.c.  Fills in the next scan tuple, from the batch and the current context. */
extern bool grouper_next(Grouper *grouper, TupleTableSlot *slot);

#endif
