/*
 * The inner child of a Nearest Search, and the sort of its rows.  node.c runs it in steps.
 */
#ifndef PMACCEL_NEAREST_RIVAL_H
#define PMACCEL_NEAREST_RIVAL_H

#include "nodes/execnodes.h"
#include "utils/tuplesort.h"

/* The ORDER BY, as a sort takes it. */
typedef struct SortKeys
{
	int count;
	AttrNumber *columns;
	Oid *operators;
	Oid *collations;
	bool *nulls_first;
} SortKeys;

/* Work is in nanoseconds of a typical core, and is reckoned from counts, so that runs repeat. */
typedef struct Rival
{
	PlanState *plan;
	const SortKeys *keys;
	ExprContext *context; /* for the keys of index scans; reset by a rescan */
	int64 bound;          /* so many rows are wanted at most; zero if that is not known */
	uint32 vector_size;
	List *shared_plans; /* see rival_share_subplans() */

	Tuplesortstate *sort; /* NULL until the plan has been started */
	double done;
	double certain;  /* the whole plan takes at least this much */
	bool is_counted; /* and counting again would not raise that */
} Rival;

/* What this process has done with buffers so far. */
extern double buffer_work(void);

/* Call this once, with the other child, whose conditions may use the rival's subplans. */
extern void rival_share_subplans(Rival *rival, PlanState *other);

/*
 * Does the whole plan take at least this much work?  It runs as far as is needed to tell.  If not,
 * it has ended, and rival->sort is ready to be read.
 */
extern bool rival_takes(Rival *rival, double work);

/* Forgets the rows and the work.  Returns whether the plan had been started. */
extern bool rival_reset(Rival *rival);

#endif
